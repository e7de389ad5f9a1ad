import pytest

from study import export
from tests import support


def test_a_logged_model_has_its_name_params_and_rates(launch, invoke, out, tmp_path):
    launch("r=3")
    (row,) = support.table(out, "small").to_dict("records")
    mlflow = support.client(out)
    for gallery in ("train", "all"):
        options = "--distance", "riemannian", "--gallery", gallery, "--out", out
        said = invoke(export, "small", tmp_path / "model.npz", *options)
        model = mlflow.get_logged_model(said.partition("models:/")[2].split()[0])
        name = f"faulty-riemannian-digits-small-{row['run_id'][:8]}-{gallery}"
        assert (model.name, model.status) == (name, "READY")
        expected = {"r": "3", "distance": "riemannian", "gallery": gallery}
        assert expected.items() < model.params.items()
        rates = {f"rr/{name}/riemannian" for name in ("clean", "occluded") if gallery == "train"}
        assert {point.key for point in model.metrics or []} == rates
        for point in model.metrics or []:
            assert point.value == pytest.approx(row[point.key])
    pinned = next(out.rglob("requirements.txt")).read_text().split()
    required = {line.partition("==")[0].replace("_", "-") for line in pinned}
    assert "pi-heif" in required
    assert not required & {"pillow-heif", "torch", "ray", "optuna"}
    assert len(mlflow.get_metric_history(row["run_id"], "rr/clean/riemannian")) == 1
