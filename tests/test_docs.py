"""The examples in the docs are run as they stand."""

import io
import re
import shlex
import subprocess
import sys

import pandas as pd
import pytest

from study.config.loading import load
from study.planning.plan import expand
from tasks import Model
from tests import support

PAGES = [support.ROOT / "README.md", *sorted((support.ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    text = (support.ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def test_the_plugin_example_runs_on_ray_and_its_winner_can_be_taken_home(tmp_path):
    (tmp_path / "my_method.py").write_text(blocks("reference/plugins.md", "python")[0])
    (tmp_path / "mine.yaml").write_text(blocks("reference/plugins.md", "yaml")[0])
    done = support.run("launch", "mine.yaml", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    table = support.table(tmp_path / "runs", "mine")
    assert table.groupby("algorithm")["penalty"].nunique().to_dict() == {"lasso_nmf": 4, "nmf": 0}
    assert table["rr/clean/minkowski"].min() > 0.8
    assert "lasso_nmf" in (tmp_path / "runs" / "mine" / "report.html").read_text(encoding="utf-8")

    (tmp_path / "my_method.py").unlink()
    done = support.run("export", "mine", "model.npz", "--distance", "minkowski", cwd=tmp_path)
    address = re.search(r"models:/\S+", done.stdout)[0]
    script = f"""
import mlflow, sklearn.datasets
mlflow.set_tracking_uri("sqlite:///runs/mlflow.db")
digits = sklearn.datasets.load_digits()
labels = mlflow.pyfunc.load_model("{address}").predict(digits.images[:200] / 16)["label"]
print((labels.astype(int) == digits.target[:200]).mean())
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert float(printed) > 0.9


def test_the_python_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(blocks("reference/results.md", "python")[0], found := {})
    own_rate = found["results"].table.set_index("trial")["rr/occluded/euclidean"]
    mistakes = found["mistakes"].query("condition == 'occluded'")
    assert len(mistakes) == round(599 * (1 - own_rate[found["winner"].trial]))
    assert Model.load("model.npz").W.shape == found["W"].shape


def test_the_example_of_damage_recovers_its_matrix():
    exec(blocks("guides/damage.md", "python")[0], found := {})
    V, hidden = found["V"], found["hidden"]
    assert abs(found["completed"] - V)[hidden].mean() < 0.02 * V.mean()
    assert abs(found["repaired"] - V)[found["spiked"] != V].mean() < 0.1 * V.mean()


def test_the_example_of_a_large_fit_gives_the_same_factors_on_any_number_of_cores(capsys):
    exec(blocks("guides/large-fits.md", "python")[0], {})
    assert capsys.readouterr().out == "True\n"


def test_the_config_example_is_valid(tmp_path):
    (path := tmp_path / "faces.yaml").write_text(blocks("reference/config.md", "yaml")[0])
    assert len(expand(load(path))) == 2 * 2 * 3 * (3 + 2 * 21)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_tutorial_runs_from_photos_to_a_prediction(tmp_path):
    (script,), (config,) = blocks("tutorial.md", "python"), blocks("tutorial.md", "yaml")
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    (tmp_path / "first.yaml").write_text(config)
    printed = []
    for line in "".join(blocks("tutorial.md", "sh")).splitlines():
        _, *words = shlex.split(line)
        done = support.run(*words, cwd=tmp_path)
        assert done.returncode == 0, line
        assert "of the impostors" in done.stderr if "--reject" in words else not done.stderr
        printed.append(done.stdout)
    _, extended, _, before, _, after = printed
    assert "12 trials, 4 reused" in extended
    assert (tmp_path / "runs" / "first" / "report.html").is_file()
    labels = pd.read_csv(io.StringIO(before))["label"].tolist()
    assert labels == ["place3"] * 12 + ["unknown"] * 12
    assert set(pd.read_csv(io.StringIO(after))["label"]) == {"place12"}
