"""A study on real PostgreSQL and S3, through a server and without one."""

import pytest
from mlflow import MlflowClient
from pandas.testing import assert_frame_equal

from study import export, report
from study.tracking.records import FORMAT
from tests import support
from tests.study.tracking import team

pytestmark = pytest.mark.xdist_group("team")


@pytest.fixture(scope="module")
def lab():
    with team.running() as running:
        yield running


@pytest.fixture
def in_bucket(lab, monkeypatch):
    """Create a study whose clients reach the bucket themselves, as with --no-serve-artifacts."""
    for variable, value in lab.variables.items():
        monkeypatch.setenv(variable, value)

    def create(name):
        location, tags = f"s3://{team.BUCKET}/{name}", {"study.format": str(FORMAT)}
        MlflowClient(lab.server).create_experiment(name, location, tags)

    return create


def stored(lab):
    return {file["Key"] for file in lab.s3.list_objects_v2(Bucket=team.BUCKET).get("Contents", [])}


@pytest.mark.parametrize("name", ["proxied", "unproxied"])
def test_images_reach_the_bucket_only_when_asked(
    lab, in_bucket, launch, invoke, out, tmp_path, name
):
    if name == "unproxied":
        in_bucket(name)
    before, there = stored(lab), ("--tracking-uri", lab.server)
    elsewhere = "--out", tmp_path / "laptop", *there
    launch(f"name={name}", *there)
    sent = {key.rpartition("/")[2] for key in stored(lab) - before}
    assert sent == {"plan.json", "0-faulty.py", "details.npz"}
    invoke(report, name, *elsewhere)
    assert_frame_equal(support.table(tmp_path / "laptop", name), support.table(out, name))
    assert "--upload-images" in invoke(export, name, tmp_path / "m.npz", *elsewhere, status=2)

    assert "2 reused" in launch(f"name={name}", *there, "--upload-images")
    assert "models:/" in invoke(export, name, tmp_path / "m.npz", "--upload-images", *elsewhere)


def test_a_study_goes_straight_to_the_database(lab, launch, invoke, out, tmp_path):
    there = "--tracking-uri", lab.database
    said = launch(*there) + invoke(export, "small", tmp_path / "m.npz", "--out", out, *there)
    assert "models:/" in said
    assert team.PASSWORD not in said
    assert "2 reused" in launch(*there, out=tmp_path / "desk")
    assert_frame_equal(support.table(tmp_path / "desk", "small"), support.table(out, "small"))


def test_a_wrong_login_or_database_fails_at_once(lab, launch):
    said = launch("--tracking-uri", lab.database.replace(team.PASSWORD, "hunter3"), status=2)
    assert "password authentication failed" in said
    assert "hunter3" not in said
    assert "does not exist" in launch("--tracking-uri", f"{lab.database}x", status=2)


def test_a_wrong_key_for_the_bucket_fails_at_once(lab, in_bucket, launch, monkeypatch):
    in_bucket("locked")
    # boto3 and MLflow would each reuse the key of an earlier test.
    monkeypatch.setattr("boto3.DEFAULT_SESSION", None)
    monkeypatch.setenv("MLFLOW_S3_IGNORE_TLS", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "stranger")
    said = launch("name=locked", "--tracking-uri", lab.server, status=2)
    assert "s3://lab/locked" in said
    assert "InvalidAccessKeyId" in said
    assert "waiting" not in said
