"""Studies that users have stored must open in every later release.

Each test writes a study by hand, in the layout of one format. Never edit one to suit new code.
"""

import json
import zipfile

import numpy as np

import study
from study import export, report
from study.tracking import database
from tasks import Model
from tests import support

LABELS = np.arange(8) % 2
IMAGES = np.float32([[[1, 0], [1, 0]], [[0, 1], [0, 1]]])[LABELS]
IMAGES *= np.linspace(0.5, 1, 8, dtype=np.float32)[:, None, None]


def write_dataset(home, images, version, **more):
    header = {"classes": ["left", "right"], "names": list("abcdefgh"), "test_share": 0.5}
    header |= {"sample": None, "tolerance": 0, "credit": "", "note": "", **more}
    header = json.dumps(header | {"arrays": ["images", "labels"]}).encode()
    marks = {"format": "nmf-study dataset", "format_version": version, "header": header}
    (home / "study/datasets").mkdir(parents=True)
    np.savez(home / "study/datasets/d1.npz", images=images, labels=LABELS, **marks)


def write_format_1(out):
    out.mkdir()
    database.prepare(out, create=True)
    mlflow, home = support.client(out), out / "mlartifacts" / "0a"
    experiment = mlflow.create_experiment("old", home.as_uri(), {"study.format": "1"})
    (home / "study/searches").mkdir(parents=True)
    manifest = {
        "planned": 2,
        "grid": [],
        "cells": {"c1": ["s_w"]},
        "datasets": {"bars": "d1"},
        "distances": ["euclidean"],
        "occlusions": {"occluded": {"rectangles": 2, "side": [0.1, 0.5], "fill": "black"}},
        "objective": "occluded/euclidean",
        "report": "standard",
    }
    (home / "study/manifest.json").write_text(json.dumps(manifest))
    (home / "study/searches/c1.json").write_text('["t1", "t2"]')
    write_dataset(home, IMAGES, 1)

    axes = {"dataset": "bars", "algorithm": "nmfsc", "r": 2, "s_w": 0.6, "s_h": None}
    axes |= {"solver": "coordinate", "seed": 0, "projection": "orthogonal"}
    rates = {"rr/clean/euclidean": 1, "rr/occluded/euclidean": 0.75}
    metrics = {"val/occluded/euclidean": 0.5, "error": 0.1, "error_curve": 0.1, "iterations": 9}
    metrics |= {"converged": 1, "fit_seconds": 0.5, "seconds": 1, **rates}
    for trial, stage in [("t1", "search"), ("t2", "best")]:
        run = mlflow.create_run(experiment, tags={"study.trial": trial, "node": "n"}).info.run_id
        (folder := home / run / "artifacts").mkdir(parents=True)
        np.save(folder / "basis.npy", IMAGES[:2].reshape(2, 4).T)
        hits = [[True] * 4, [True] * 3 + [False]]
        np.savez(folder / "details.npz", train=np.arange(4), rates=list(rates), hits=hits)
        description = {"stage": stage, "cell": "c1", "number": 0, "axes": axes, "data": "d1"}
        description["distances"] = ["euclidean"]
        description["files"] = {file.name: file.stat().st_size for file in folder.iterdir()}
        mlflow.set_tag(run, "study.description", json.dumps(description))
        for name, value in metrics.items():
            mlflow.log_metric(run, name, value, step=1)
        mlflow.set_terminated(run)


def test_format_1_gives_its_report_and_its_model(invoke, out, tmp_path):
    write_format_1(out)
    invoke(report, "old", "--out", out)
    table = support.table(out, "old")[["trial", "stage", "s_w", "rr/occluded/euclidean"]]
    assert table.to_numpy().tolist() == [["t1", "search", 0.6, 0.75], ["t2", "best", 0.6, 0.75]]
    assert "0.750" in (out / "old" / "report.html").read_text(encoding="utf-8")
    invoke(export, "old", tmp_path / "model.npz", "--out", out)
    assert Model.load(tmp_path / "model.npz").predict([[[0, 1], [0, 0.9]]])[0].label == "right"


def plan_of_format_2():
    facts = {"key": "d1", "digest": "d", "shape": [2, 2], "classes": 2, "train": 4, "redrawn": True}
    facts |= {"test": {"clean": 4, "hid": 4}, "chance": {"clean": 0.5, "hid": 0.5}}
    facts |= {"validation": 0, "tolerance": 0, "credit": "", "note": ""}
    clean = {"description": "none", "set": "", "occlusion": "clean", "fill": None}
    clean |= {"sweep": None, "level": None}
    spec = {"shape": "rectangles", "values": [["count", 2], ["side", [0.1, 0.5]]], "fill": "black"}
    spec |= {"description": "two", "level": None, "sweep": None, "picture_hash": None}
    return {
        "id": "ab12",
        "planned": 1,
        "grid": ["t1"],
        "cells": {},
        "points": {},
        "datasets": {"bars": facts},
        "distances": ["euclidean"],
        "scoring": {"euclidean": {}},
        "measures": {"rr": False},
        "conditions": {"clean": clean, "hid": clean | {"occlusion": "hid", "fill": "black"}},
        "occlusions": {"hid": spec},
        "objective": ["val", "rr", "hid", "euclidean"],
        "test_set": "",
        "report": "standard",
        "fills": {},
        "plugins": [],
    }


def write_launch(out, name, version, plan, images, more_axes=(), **curves):
    """One trial in a database that was given by its address, with its private files kept back."""
    out.mkdir()
    database.prepare(out, create=True)
    mlflow, home, private = support.client(out), out / "lab", out / "mlartifacts" / "private"
    tags = {"study.format": version, "study.launch.ab12": '{"time": 1.5, "user": "ada"}'}
    experiment = mlflow.create_experiment(name, home.as_uri(), tags)
    (home / "study/launches/ab12").mkdir(parents=True)
    (home / "study/launches/ab12/plan.json").write_text(json.dumps(plan))

    run = mlflow.create_run(experiment, tags={"study.trial": "t1", "node": "n"}).info.run_id
    (public := home / run / "artifacts").mkdir(parents=True)
    (kept := private / run).mkdir(parents=True)
    np.save(kept / "basis.npy", images[:2].reshape(2, -1).T)
    np.savez(kept / "codes.npz", H=np.eye(2, 4, dtype=np.float32))
    (distance,) = plan["distances"]
    fitted = {"error": 0.1, "iterations": 9, "converged": 1, "fit_seconds": 0.5}
    scores = [["s1", "test", "clean", distance, 4], ["s2", "test", "hid", distance, 4]]
    header = {"metrics": fitted, "curve": [[1, 0.5], [9, 0.1]], "scores": scores, **curves}
    given = [0, 1, 0, 1, 0, 1, 0, 0]
    table = np.int8([[4, 5, 6, 7] * 2, [0, 1] * 4, given, given])  # Image, truth, label, match.
    np.savez(
        public / "details.npz", header=json.dumps(header).encode(), train=range(4), labels=table
    )
    axes = {"dataset": "bars", "algorithm": "nmf", "r": 2, "seed": 0, "projection": "orthogonal"}
    axes |= more_axes
    description = {"stage": "grid", "cell": None, "number": None, "axes": axes, "data": "d1"}
    description |= {"launch": "ab12", "fit": "f1"}
    for key, folder in {"files": public, "private": kept}.items():
        description[key] = {file.name: file.stat().st_size for file in folder.iterdir()}
    mlflow.set_tag(run, "study.description", json.dumps(description))
    rates = {f"rr/clean/{distance}": 1, f"rr/hid/{distance}": 0.75}
    for name, value in {**fitted, **rates, "seconds": 1}.items():
        mlflow.log_metric(run, name, value)
    mlflow.set_terminated(run)
    return home, private


def write_format_2(out):
    _, private = write_launch(out, "two", "2", plan_of_format_2(), IMAGES)
    write_dataset(private, IMAGES, 1)


def test_format_2_gives_its_report_its_labels_and_its_model(invoke, out, tmp_path):
    write_format_2(out)
    where = "--out", out, "--tracking-uri", database.uri(out / "mlflow.db")
    invoke(report, "two", *where)
    table = support.table(out, "two")[["trial", "r", "rr/hid/euclidean"]]
    assert table.to_numpy().tolist() == [["t1", 2, 0.75]]
    assert "0.750" in (out / "two" / "report.html").read_text(encoding="utf-8")
    results = study.load("two", out=out, tracking_uri=where[-1])
    missed = results.predictions("t1").query("truth != label")
    assert missed[["image", "condition", "label"]].to_numpy().tolist() == [["h", "hid", "left"]]
    assert results.fit("t1").H.tolist() == np.eye(2, 4).tolist()
    invoke(export, "two", tmp_path / "model.npz", *where)
    assert Model.load(tmp_path / "model.npz").predict([[[0, 1], [0, 0.9]]])[0].label == "right"


PLUGIN = """
from pathlib import Path
from scipy.spatial.distance import cdist
from tasks import distance
from aid import NAME

METRIC = Path(__file__).with_name(NAME).read_text()
l1 = distance("l1")(lambda test, train: 7 + cdist(test.codes, train.codes, METRIC))
"""


def write_format_3(out):
    """Colour, a list of changes, a config, and a plugin with data and a built-in's name."""
    plan = plan_of_format_2()
    move = ["shift", [["shift", 0.1], ["rotate", 0.0], ["zoom", 0.0]], None, None]
    spec = {"changes": [["square", [["share", 0.3]], "black", None], move], "description": "both"}
    spec |= {"level": None, "quantity": None, "sweep": None, "shape": "square + shift"}
    steps = "align=False", "features=colour", "loss=squared", "projection=orthogonal", "l1"
    plan |= {
        "distances": ["l1"],
        "scoring": {"algorithm=nmf": {"r": "r"}, **{step: {} for step in steps}},
        "conditions": {name: c | {"quantity": None} for name, c in plan["conditions"].items()},
        "occlusions": {"hid": spec},
        "objective": ["val", "rr", "hid", "l1"],
        "plugins": ["0-mine.py", "0/aid.py", "data/0.zip"],
        "own": ["distance l1"],
        "fitless": [],
        "labelled": {},
        "train_occlusions": ["clean"],
        "versions": {"python": "3.11.7", "nmf-study": "0.3.0"},
        "inputs": {"the code of nmf-study": "c0", "the images of bars": "d"},
    }
    plan["datasets"]["bars"]["masked"] = False
    colour = IMAGES[..., None] * np.float32([1, 0.5, 0])
    axes = {"train_occlusion": "clean", "align": False, "features": "colour", "loss": "squared"}
    home, private = write_launch(out, "three", "3", plan, colour, axes, objective=[[1, 8], [9, 2]])
    more = {"scale": [0, 255, "8-bit", False, False, None], "tests": [], "remarks": []}
    write_dataset(private, colour, 3, train_per_class=None, **more)

    code, kept = home / "study/launches/ab12/plugins", private / "study/launches/ab12"
    (code / "0").mkdir(parents=True)
    (code / "0-mine.py").write_text(PLUGIN)
    (code / "0/aid.py").write_text("NAME = 'metric.txt'")
    (kept / "plugins/data").mkdir(parents=True)
    with zipfile.ZipFile(kept / "plugins/data/0.zip", "w") as archive:
        archive.writestr("metric.txt", "chebyshev")
    (kept / "config.yaml").write_text("name: three\n")


def test_format_3_gives_its_report_its_config_and_a_model_with_its_plugin(invoke, out, tmp_path):
    write_format_3(out)
    where = "--trust-plugins", "--out", out, "--tracking-uri", database.uri(out / "mlflow.db")
    invoke(report, "three", *where)
    table = support.table(out, "three")[["trial", "r", "rr/hid/l1"]]
    assert table.to_numpy().tolist() == [["t1", 2, 0.75]]
    assert "0.750" in (out / "three" / "report.html").read_text(encoding="utf-8")
    results = study.load("three", out=out, tracking_uri=where[-1], trust_plugins=True)
    assert (results.launch.config, results.launch.own) == ("name: three\n", ["distance l1"])
    assert results.stored("t1").details.summary.objective_curve == {1: 8, 9: 2}
    missed = results.predictions("t1").query("truth != label")
    assert missed[["image", "condition", "label"]].to_numpy().tolist() == [["h", "hid", "left"]]
    invoke(export, "three", tmp_path / "model.npz", *where)
    model = Model.load(tmp_path / "model.npz", results.plugins)
    (found,) = model.predict(IMAGES[1:2, ..., None] * np.float32([1, 0.5, 0]))
    assert (found.label, round(found.distance, 3)) == ("right", 7)


def write_format_4(out):
    """The table that the config asked for, a search's space, and the images' folds and groups."""
    plan = plan_of_format_2()
    space = {"s_w": {"low": 0.1, "high": 0.9, "log": False}, "align": {"choose": [False, True]}}
    plan |= {
        "planned": 3,
        "cells": {"c1": {"s_w": "0.1..0.9", "align": "False|True"}},
        "spaces": {"c1": space},
        "points": {"c1": 1},
        "compare": {"by": ["algorithm"], "against": "nmf", "names": {"nmf": "Ours"}},
    }
    groups = [0, 0, 1, 1, 2, 2, 3, 3]
    plan["datasets"]["bars"] |= {"folds": 2, "groups": groups, "repeats": {"test": 1}}
    colour = IMAGES[..., None]
    home, private = write_launch(out, "four", "4", plan, colour, {"labelled": 0.5})
    (searches := home / "study/launches/ab12/searches").mkdir()
    (searches / "c1.json").write_text("[]")  # The search has not begun.
    more = {"scale": [0, 255, "8-bit", False, False, None], "tests": [], "remarks": []}
    write_dataset(private, colour, 3, train_per_class=None, **more)


def test_format_4_gives_its_own_table_and_its_search_spaces(invoke, out):
    write_format_4(out)
    uri = database.uri(out / "mlflow.db")
    invoke(report, "four", "--out", out, "--tracking-uri", uri)
    assert "Ours" in (out / "four" / "report.html").read_text(encoding="utf-8")
    results = study.load("four", out=out, tracking_uri=uri)
    table = results.compare()[["condition", "algorithm", "mean"]]
    assert table.to_numpy().tolist() == [["clean", "nmf", 1], ["hid", "nmf", 0.75]]
    space, facts = results.launch.space("c1"), results.datasets["bars"]
    assert (space["s_w"].high, space["align"].choose) == (0.9, (False, True))
    assert (facts.folds, facts.groups[-1], facts.repeats) == (2, 3, {"test": 1})
