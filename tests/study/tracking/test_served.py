"""A study on a real `mlflow server`: its faults, and what it is and isn't sent."""

import json
import re
import shutil
import sys
from collections import Counter
from urllib.parse import unquote

import numpy as np
import pytest
from mlflow import MlflowClient
from pandas.testing import assert_frame_equal
from PIL import Image

import study
from study import export, report, ui
from study.tracking import connection, database
from study.tracking.records import FORMAT, Unavailable
from study.tracking.server import serve
from tests import support
from tests.study.tracking import gateway

pytestmark = pytest.mark.xdist_group("server")
SEARCH = "r=3", "power={low: 0.5, high: 2}"


@pytest.fixture(scope="module")
def port(empty_store, tmp_path_factory):
    home = shutil.copytree(empty_store, tmp_path_factory.mktemp("server") / "home")
    uri = database.prepare(home, create=False)
    with serve(uri, home, port := support.free_port(), proxy_artifacts=True):
        yield port


@pytest.fixture
def proxy(port, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "0")
    with gateway.before(port) as proxy:
        yield proxy


@pytest.fixture
def mlflow(port):
    return MlflowClient(f"http://127.0.0.1:{port}")


@pytest.fixture
def name(tmp_path):
    return tmp_path.name


@pytest.fixture
def served(launch, proxy, name):
    def run(*arguments, **options):
        return launch(f"name={name}", *arguments, "--tracking-uri", proxy.url, **options)

    return run


def statuses(mlflow, name):
    """Those of all runs, the deleted ones too."""
    id = mlflow.get_experiment_by_name(name).experiment_id
    return Counter(run.info.status for run in mlflow.search_runs([id], run_view_type=3))


def uploads(proxy):
    return {path.rpartition("/")[2] for method, path, _ in proxy.seen if method == "PUT"}


def test_an_outage_and_lost_answers_change_nothing(served, launch, proxy, mlflow, name, out):
    creations, dropped = [], []

    def rule(method, path, body):
        if path.endswith("runs/create"):
            creations.append(body)
            if len(creations) in (1, 3):
                return gateway.DROP_ANSWER
        if len(creations) > 4 and len(dropped) < 20:
            dropped.append(path)
            return gateway.DROP
        return None

    proxy.rule = rule
    assert "waiting for it" in served(*SEARCH)
    assert len(dropped) == 20
    assert statuses(mlflow, name) == {"FINISHED": 7 + 1}
    assert not (out / "mlflow.db").exists()
    launch(*SEARCH, out=out.with_name("embedded"))
    assert_frame_equal(
        support.outcome(out, name), support.outcome(out.parent / "embedded", "small")
    )


def test_a_503_from_each_endpoint_ends_nothing(served, invoke, proxy, mlflow, name, tmp_path):
    refused = set()

    def rule(method, path, body):
        if (kind := (method, re.sub(r"\?.*|/artifacts/.*", "", path))) not in refused:
            refused.add(kind)
            return 503, b"<h1>Service Unavailable</h1>"
        return None

    proxy.rule = rule
    served("--upload-images")
    assert statuses(mlflow, name) == {"FINISHED": 2}
    elsewhere = "--out", tmp_path / "laptop", "--tracking-uri", proxy.url
    refused.clear()
    assert "models:/" in invoke(export, name, tmp_path / "m.npz", "--upload-images", *elsewhere)


@pytest.mark.parametrize("fault", [gateway.DROP_ANSWER, gateway.DROP], ids=["answer", "request"])
def test_an_export_that_loses_one_of_each_call_logs_one_model(
    served, invoke, proxy, mlflow, name, out, tmp_path, fault
):
    served("r=3")
    lost = set()

    def rule(method, path, body):
        if method != "GET" and (kind := re.sub(r"/artifacts/.*", "", path)) not in lost:
            lost.add(kind)
            return fault
        return None

    proxy.rule = rule
    said = invoke(export, name, tmp_path / "m.npz", "--upload-images", "--out", out)
    assert {"logged-models", "outputs", "log-batch"} <= {kind.rpartition("/")[2] for kind in lost}
    (model,) = mlflow.search_logged_models([mlflow.get_experiment_by_name(name).experiment_id])
    assert (model.status, f"models:/{model.model_id}" in said) == ("READY", True)
    outputs = mlflow.get_run(model.source_run_id).outputs.model_outputs
    assert [output.model_id for output in outputs] == [model.model_id]


def test_a_model_whose_files_are_refused_is_not_left_behind(
    served, invoke, proxy, mlflow, name, out, tmp_path
):
    served("r=3")
    proxy.rule = lambda method, path, body: (403, b"") if method == "PUT" else None
    invoke(export, name, tmp_path / "m.npz", "--upload-images", "--out", out, status=2)
    assert not mlflow.search_logged_models([mlflow.get_experiment_by_name(name).experiment_id])


@pytest.mark.parametrize(
    ("where", "answer"),
    [
        ("details.npz", (413, b"<h1>413</h1>")),
        ("log-batch", (413, b"<h1>413</h1>")),
        ("log-batch", (413, b'{"message": "Request Too Long"}')),
        ("details.npz", (403, b"")),
    ],
)
def test_a_refusal_fails_at_once(served, proxy, mlflow, name, where, answer):
    proxy.rule = lambda method, path, body: answer if path.endswith(where) else None
    said = served("r=3", status=2)
    assert "could not store a trial" in said
    assert "waiting" not in said
    assert sum(path.endswith(where) for _, path, _ in proxy.seen) == 1
    assert statuses(mlflow, name) == {"KILLED": 1}


def test_a_download_waits_for_a_server_that_is_away_and_not_for_one_that_refuses(
    served, invoke, proxy, name, tmp_path
):
    served("r=3")
    elsewhere = "--out", tmp_path / "laptop", "--tracking-uri", proxy.url
    outage = []

    def away(method, path, body):
        if (outage or path.endswith("plan.json")) and len(outage) < 8:
            outage.append(path)
            return 503, b""
        return None

    proxy.rule = away
    assert "waiting for it" in invoke(report, name, *elsewhere)
    proxy.rule = lambda method, path, body: (403, b"") if path.endswith("plan.json") else None
    said = invoke(report, name, *elsewhere, status=2)
    assert "403" in said
    assert "waiting" not in said


def test_the_wait_for_a_server_ends(served, proxy, mlflow, name, monkeypatch):
    monkeypatch.setattr(connection, "RETRY_SECONDS", 0)
    proxy.rule = lambda method, path, body: (502, b"") if path.endswith("log-batch") else None
    assert "run the same command to go on" in served("r=3", status=2)
    proxy.rule = lambda method, path, body: None
    served("r=3")
    assert statuses(mlflow, name) == {"KILLED": 1, "FINISHED": 1}


def test_images_go_to_a_server_only_when_asked(served, invoke, proxy, name, out, tmp_path):
    images = np.random.default_rng(0).random((24, 6, 6))
    np.savez(tmp_path / "own.npz", images=images, labels=np.repeat(["Ada", "Grace"], 12))
    Image.new("L", (4, 4), 90).save(tmp_path / "scarf.png")
    own = f"dataset={tmp_path / 'own.npz'}", f"occlusions.occluded.fill={tmp_path / 'scarf.png'}"
    served(*own)
    assert "not logged" in invoke(export, name, tmp_path / "m.npz", "--out", out)
    assert uploads(proxy) == {"plan.json", "0-faulty.py", "details.npz"}
    assert not any(b"Grace" in body for _, _, body in proxy.seen)

    laptop = tmp_path / "laptop"
    elsewhere = "--out", laptop, "--tracking-uri", proxy.url
    invoke(report, name, *elsewhere)
    assert_frame_equal(support.table(laptop, name), support.table(out, name))
    assert "--upload-images" in invoke(export, name, tmp_path / "n.npz", *elsewhere, status=2)
    results = study.load(name, out=laptop, tracking_uri=proxy.url)
    with pytest.raises(Unavailable, match="--upload-images"):
        results.fit(trial := results.table["trial"][0])
    assert "2 reused" in served(*own, out=tmp_path / "desk")

    served(*own, "--upload-images")
    assert {"basis.npy", "codes.npz", "basis.png"} < uploads(proxy)
    assert np.array_equal(results.fit(trial).W, study.load(name, out=out).fit(trial).W)
    invoke(export, name, tmp_path / "n.npz", *elsewhere)


def test_no_name_of_a_file_class_or_folder_goes_to_a_server(served, invoke, proxy, name, tmp_path):
    home, rng = tmp_path / "secret home", np.random.default_rng(0)
    for k in range(16):
        (folder := home / "faces" / f"secret-person-{k % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(8, 8), dtype="u1")).save(folder / f"secret{k}.png")
    for picture in ("secret-scarf.png", "secret-hand.jpg"):
        Image.new("L", (4, 4), len(picture)).save(home / picture)
    (home / "secret-weights.txt").write_text("secret")
    (home / "mine.py").write_text(
        "from pathlib import Path\nfrom tasks import features\n"
        "(file,) = Path(__file__).parent.glob('*.txt')\n"
        "@features('mine')\ndef mine(images): return images * len(file.read_text())\n"
    )
    out = home / "secret runs"
    dataset = {"path": str(home / "faces"), "exclude": "secret-person-0/secret0.png"}
    dataset["tests"] = {"later": ["*/secret1?.png"]}
    occlusions = {
        "one": {"square": [0.2, 0.4], "fill": str(home / "secret-scarf.png")},
        "two": [{"square": 0.3, "fill": str(home / "secret-hand.jpg")}, {"shift": 0.1}],
    }
    config = {"dataset": dataset, "occlusions": occlusions, "plugins": str(home / "mine.py")}
    config |= {"algorithm": "nmf", "r": 2, "features": "mine", "train_occlusion": "two"}
    served(*(f"{key}={json.dumps(value)}" for key, value in config.items()), out=out)
    invoke(report, "--out", out)
    invoke(export, name, home / "secret-model.npz", "--out", out)
    invoke(ui, "--out", out)
    assert uploads(proxy) == {"plan.json", "0-mine.py", "details.npz"}
    for _, path, body in proxy.seen:
        for word in (b"secret", bytes(tmp_path)):
            assert word not in unquote(path).encode() + body
    assert "secret1?.png" in study.load(out=out).launch.config


def test_a_failure_goes_to_a_server_without_its_folders(served, proxy, name, out, tmp_path):
    (plugin := tmp_path / "lost.py").write_text(
        "import os\nfrom tasks import distance\n@distance('lost')\n"
        "def lost(test, train): open(os.environ['STUDY_LOST'])\n"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STUDY_LOST", str(tmp_path / "secret home" / "weights.npy"))
        served(f"plugins={plugin}", "algorithm=pca", "r=3", "distances=lost", status=1)
    assert "weights.npy" in support.table(out, name)["cause"][0]
    assert not any(b"secret" in body for _, _, body in proxy.seen)


def test_a_plain_path_that_a_machine_lacks_is_named_and_does_not_block_it(
    served, invoke, proxy, mlflow, name, tmp_path
):
    mlflow.create_experiment(name, str(root := tmp_path / "srv"), {"study.format": str(FORMAT)})
    served()
    assert not list(root.rglob("basis.npy"))
    shutil.rmtree(root)  # As another machine finds it.
    elsewhere = "--out", tmp_path / "laptop", "--tracking-uri", proxy.url
    assert f"Mount {root} here" in invoke(report, name, *elsewhere, status=2)
    assert "0 reused" in served(out=tmp_path / "laptop")
    assert "2 reused" in served(out=tmp_path / "laptop")


def test_a_missing_s3_driver_is_named(served, mlflow, name, monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    mlflow.create_experiment(name, "s3://bucket/runs", {"study.format": str(FORMAT)})
    assert "pip install boto3" in served(status=2)


def test_the_ui_follows_the_launch_and_no_password_is_kept(
    launch, invoke, proxy, name, out, monkeypatch
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", proxy.url.replace("//", "//me:hunter2@"))
    out.mkdir()
    said = launch(f"name={name}") + invoke(ui, "--out", out)
    assert said.count(f"{proxy.url}/#/experiments/") == 2
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    said += invoke(ui, "--out", out, status=2)
    kept = [file.read_bytes() for file in out.rglob("*") if file.is_file()]
    assert not any(b"hunter2" in text for text in (said.encode(), *kept))
    assert not any(b"hunter2" in body for _, _, body in proxy.seen)


def test_on_databricks_a_study_is_in_the_users_folder(
    launch, invoke, proxy, mlflow, name, out, monkeypatch
):
    me = 200, json.dumps({"userName": "ada@lab.test"}).encode()
    proxy.rule = lambda method, path, body: me if "/scim/v2/Me" in path else None
    monkeypatch.setenv("DATABRICKS_HOST", proxy.url)
    monkeypatch.setenv("DATABRICKS_TOKEN", "token")
    monkeypatch.setenv("MLFLOW_ENABLE_DB_SDK", "false")
    # The stand-in has no DBFS, so the experiment is given a folder for its files.
    path, tags = f"/Users/ada@lab.test/{name}", {"study.format": str(FORMAT)}
    id = mlflow.create_experiment(path, out.with_name("dbfs").as_uri(), tags)
    said = launch(f"name={name}", "--tracking-uri", "databricks")
    assert f"{proxy.url}/ml/experiments/{id}" in said
    assert statuses(mlflow, path) == {"FINISHED": 2}
    assert str(out / name / "results.csv") in invoke(report, "--out", out)
