"""`study.run` and `study.load`, and what they never compute twice."""

import shutil
from collections import Counter

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from sklearn.datasets import load_digits

import study
from study import report
from study.api import publishing
from study.execution import runner
from tasks import InputError
from tasks.trial import fit_step, score_step
from tests import support

CONFIG = {"name": "mine", "algorithm": "nmf", "r": [4, 6], "max_iter": 15, "distances": "euclidean"}
DIGITS = load_digits()
ARRAYS = {"few": (DIGITS.images[:150] / 16, np.char.add("d", DIGITS.target[:150].astype(str)))}


@pytest.fixture
def run(out, empty_store, monkeypatch):
    monkeypatch.setattr(publishing, "write_report", lambda studies, folder: folder)

    def run(out=out, options=None, **changes):
        if not out.exists():
            shutil.copytree(empty_store, out)
        options = {"out": out, "workers": 0, "quiet": True, **(options or {})}
        return study.run(CONFIG | changes, datasets=ARRAYS, **options)

    return run


@pytest.fixture
def computed(monkeypatch):
    """Counts the fits, and the scores of each distance."""
    counts, fit, compute = Counter(), fit_step.run, score_step.Scorer.compute

    def fitting(*arguments):
        counts["fit"] += 1
        return fit(*arguments)

    def scoring(scorer, part):
        score, block = part
        if block and not (block.repeat or block.run or block.rows.start):
            counts[score.distance] += 1
        return compute(scorer, part)

    monkeypatch.setattr(fit_step, "run", fitting)
    monkeypatch.setattr(score_step.Scorer, "compute", scoring)
    return counts


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"distances": ["euclidean", "l1"]}, {"l1": 4}),
        ({"occlusions": {}}, {}),
        ({"occlusions": {"occluded": {}, "scarf": {"band": [0.6, 1]}}}, {"euclidean": 2}),
        ({"projection": ["orthogonal", "nnls"]}, {"euclidean": 4}),
        ({"measures": ["macro_f1", "nmi"]}, {}),
    ],
)
def test_a_change_after_the_fit_refits_nothing(run, computed, tmp_path, changes, expected):
    run()
    computed.clear()
    extended = run(**changes).table.drop(columns=support.VARYING)
    assert computed == expected
    assert_frame_equal(
        extended, run(tmp_path / "new", **changes).table.drop(columns=support.VARYING)
    )


def test_trials_of_one_launch_share_their_fits_and_scores(run, computed):
    axes = {"projection": ["orthogonal", "nnls"], "smoothing": [1, 2, 3]}
    results = run(r=4, distances=["l1", "diffusion"], **axes)
    assert computed == {"fit": 1, "l1": 2 * 2, "diffusion": 2 * 3 * 2}
    bases = [results.fit(trial).W for trial in results.table["trial"]]
    assert len(bases) == 6
    assert all(np.array_equal(W, bases[0]) for W in bases)


def test_a_search_gains_a_distance_without_a_fit(run, computed):
    search = {"r": {"low": 2, "high": 20}, "search": {"trials": 6, "repeats": 1}}
    run(**search)
    computed.clear()
    assert not run(**search, distances=["euclidean", "l1"]).missing
    assert set(computed) == {"l1"}


def test_a_failed_score_keeps_its_fit(run, computed, tmp_path):
    plugin = tmp_path / "mine.py"
    header = "from tasks import distance\n@distance('mine')\ndef mine(test, train):\n    "
    plugin.write_text(header + "raise ValueError('no')")
    assert run(plugins=plugin, distances="mine").table["cause"].tolist() == ["ValueError: no"] * 2
    plugin.write_text(header + "return -test.codes @ train.codes.T")
    results = run(plugins=plugin, distances="mine")
    assert (results.failed, computed["fit"]) == (0, 2)
    assert results.fit(results.table["trial"][0]).H.shape == (4, 100)


def test_results_hold_the_table_the_factors_the_labels_and_the_model(run, out):
    results = run()
    loaded = study.load("mine", out=out)
    assert_frame_equal(loaded.table, results.table)
    assert list(support.table(out, "mine")) == list(results.table)
    row = loaded.table.iloc[1]
    fit, train = loaded.fit(row["trial"]), loaded.training(row["trial"]).damaged
    V = train.reshape(len(train), -1).T
    assert np.linalg.norm(V - fit.W @ fit.H) / np.linalg.norm(V) == pytest.approx(row["error"])

    predictions = loaded.predictions(row["trial"])
    assert list(predictions)[:5] == ["image", "condition", "distance", "truth", "label"]
    right = (predictions["truth"] == predictions["label"]).groupby(predictions["condition"]).mean()
    assert right.to_dict() == {c: row[f"rr/{c}/euclidean"] for c in ("clean", "occluded")}
    winner = loaded.winner()
    labels = [p.label for p in loaded.model().predict(loaded.shown(winner.trial, "occluded"))]
    assert (
        labels == loaded.predictions(winner.trial).query("condition != 'clean'")["label"].tolist()
    )


def test_bad_input_raises_and_writes_nothing(out):
    with pytest.raises(InputError, match="did you mean 'nmf'"):
        study.run({"algorithm": "nmff"}, out=out)
    with pytest.raises(InputError, match="doesn't use the arrays 'few'"):
        study.run("quick", datasets=ARRAYS, out=out)
    with pytest.raises(InputError, match="no study in"):
        study.load("mine", out=out)
    assert not out.exists()


def test_a_dry_run_says_what_is_reused_and_stores_nothing(run, out, capsys):
    run()
    options = {"dry_run": True, "quiet": False}
    assert run(r=[4, 6, 8], projection=["orthogonal", "nnls"], options=options) is None
    said = capsys.readouterr().out
    assert "150 images of 8 by 8 in 10 classes" in said
    assert "6 trials, 2 reused, 4 to run (2 stored fits to score again)" in said
    assert len(study.launches("mine", out=out)) == 1


def test_an_earlier_launch_keeps_its_own_results(run, invoke, out):
    first = run()
    second = run(occlusions={"occluded": {"fill": "white"}})
    run(occlusions={"occluded": {"fill": "white"}})
    assert study.launches(out=out)["launch"].tolist() == [second.launch.id, first.launch.id]
    assert first.launch.id in invoke(report, "mine", "--list", "--out", out)
    assert_frame_equal(study.load(out=out, launch=first.launch.id).table, first.table)

    invoke(report, "--launch", first.launch.id, "--out", out)
    earlier = support.table(out / "mine" / "launches", first.launch.id)
    assert earlier["run_id"].tolist() == first.table["run_id"].tolist()
    assert support.table(out, "mine")["run_id"].tolist() == second.table["run_id"].tolist()
    runs = support.runs(support.client(out), "mine")
    assert len({run.info.run_name for run in runs}) == 4
    assert Counter("white" in run.data.params["conditions"] for run in runs) == {True: 2, False: 2}


def test_two_people_in_one_store_each_get_their_own(run, out, tmp_path, empty_store, monkeypatch):
    shared = shutil.copytree(empty_store, tmp_path / "shared")
    options = {"tracking_uri": f"sqlite:///{shared / 'mlflow.db'}"}
    client, other = support.client(shared), []
    finish = type(client).set_terminated

    def overlap(*arguments):
        """The second person's whole launch falls inside the writing of the first one's run."""
        monkeypatch.setattr(type(client), "set_terminated", finish)
        other.append(run(tmp_path / "bob", options, r=9))
        return finish(*arguments)

    monkeypatch.setattr(type(client), "set_terminated", overlap)
    mine = run(out, options)
    assert (mine.table["r"].tolist(), other[0].table["r"].tolist()) == ([4, 6], [9])
    assert [run.info.status for run in support.runs(client, "mine")] == ["FINISHED"] * 3
    assert study.load("mine", out=out).model().W.shape[1] in (4, 6)
    assert study.load("mine", out=tmp_path / "bob").model().W.shape[1] == 9
    assert len(list(out.rglob("basis.npy"))) == 2  # Nothing of Bob's went to the first folder.


def test_an_interrupted_relaunch_leaves_the_finished_table(run, out, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    run()
    before = (out / "mine" / "results.csv").read_bytes()
    monkeypatch.setattr(runner, "_drive", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run(distances="l1")
    assert (out / "mine" / "results.csv").read_bytes() == before


@pytest.mark.parametrize("name", ["results.csv", "report.html"])
def test_a_file_of_the_users_is_never_overwritten(out, name):
    (out / "mine").mkdir(parents=True)
    (out / "mine" / name).write_text("precious")
    with pytest.raises(InputError, match=f"{name} is not nmf-study's"):
        study.run(CONFIG, out=out)
    assert [path.read_text() for path in out.rglob("*.*")] == ["precious"]


def test_a_plugin_without_a_rank_keeps_its_basis_and_claims_no_convergence(run, tmp_path):
    (plugin := tmp_path / "mine.py").write_text(
        "from tasks import Fit, algorithm\n"
        "@algorithm('first', ranked=False)\n"
        "def first(V, r, rng):\n"
        "    return Fit(V[:, :7], V[:7])\n"
    )
    results = run(plugins=plugin, algorithm="first")
    assert results.model().W.shape == (64, 7)
    assert results.table["converged"].isna().all()


def test_searches_over_different_ranges_are_kept_apart_and_the_better_is_chosen(run):
    ranges = [{"low": 2, "high": 3}, {"low": 12, "high": 13}]
    results = run(r=ranges, seed=[0, 1], search={"repeats": 1})
    (row,) = results.ranking()
    assert (row.setting.split()[1], len(row.trials), row.among) == ("r=12..13", 2, 2)


def test_it_says_when_validation_cannot_tell_the_points_apart(run):
    search = {"trials": 4, "repeats": 1, "objective": "clean/euclidean"}
    idle = run(r=4, max_iter={"low": 1000, "high": 2000}, search=search)
    assert idle.judge.undecided == list(idle.searched)
    assert not run(
        r={"low": 1, "high": 30, "log": True}, search=search | {"trials": 8}
    ).judge.undecided


def test_named_test_sets_share_one_fit(out, tmp_path, computed, monkeypatch):
    from PIL import Image

    monkeypatch.setattr(publishing, "write_report", lambda studies, folder: folder)
    for k in range(120):
        path = tmp_path / "photos" / str(DIGITS.target[k]) / f"{'aabc'[k % 4]}{k}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(15 * DIGITS.images[k])).save(path)
    dataset = {"path": tmp_path / "photos", "train": "*/a*", "tests": {"b": "*/b*", "c": "*/c*"}}
    config = CONFIG | {"dataset": dataset, "r": 4, "search": {"objective": "c-occluded/euclidean"}}
    results = study.run(config, out=out, workers=0, quiet=True)
    assert list(results.conditions) == ["b", "b-occluded", "c", "c-occluded"]
    assert (computed["fit"], results.winner().condition) == (1, "c-occluded")
    images = results.predictions(results.winner().trial).query("condition == 'c'")["image"]
    assert len(images) == 30
    assert images.str.contains("/c").all()
    with pytest.raises(InputError, match="did you mean 'c-occluded'"):
        study.run(config, "search.objective=c-ocluded/euclidean", out=out, dry_run=True)
