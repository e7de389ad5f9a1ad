import shutil

import pytest

from tasks.conditions.conditions import Occlusion
from tasks.methods import catalogue, hashing
from tasks.methods.plugins import Plugin

CALLER = b"""
from tasks import algorithm, factorize
mine = algorithm("mine")(lambda V, r, rng: factorize(V, "pca", r))
"""
LONER = b"""
from tasks import Fit, algorithm
own = algorithm("own")(lambda V, r, rng: Fit(V[:, :r], V[:r]))
"""
PLUGINS = Plugin("caller.py", CALLER), Plugin("loner.py", LONER)


def forget():
    for function in vars(hashing).values():
        if hasattr(function, "cache_clear"):
            function.cache_clear()


def digests():
    forget()
    methods = catalogue.algorithms(PLUGINS) | catalogue.recognisers()
    names = "pca", "lnmf", "mine", "own", "l1", "euclidean"
    return {name: hashing.method_digest(methods[name], PLUGINS) for name in names} | {
        "pipeline": hashing.source_digest("tasks.pipeline"),
        "square": Occlusion.parse({"square": 0.3}).digest(),
        "moved": Occlusion.parse({"rotate": 5}).digest(),
    }


@pytest.fixture
def copy(tmp_path, monkeypatch):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(hashing._ROOT / "tasks", tmp_path / "tasks", ignore=ignored)
    monkeypatch.setattr(hashing, "_ROOT", tmp_path)
    yield tmp_path / "tasks"
    forget()


@pytest.mark.parametrize(
    ("file", "changed"),
    [
        ("factorization/algorithms/pca.py", {"pca", "mine"}),
        ("classification/distances/l1.py", {"l1"}),
        ("classification/answers.py", {"pipeline"}),
        ("classification/manhattan.py", {"l1", "euclidean"}),  # Imported inside a function.
        ("conditions/changes/disturbances.py", {"moved"}),
        ("conditions/painting.py", {"square", "moved"}),
        ("data/dataset.py", set()),
        ("models/model.py", set()),
    ],
)
def test_an_edit_changes_only_what_runs_it(copy, file, changed):
    before = digests()
    (copy / file).write_bytes((copy / file).read_bytes() + b"EDITED = True\n")
    assert {name for name, digest in digests().items() if digest != before[name]} == changed


def test_comments_docstrings_and_line_ends_change_nothing(copy):
    before = digests()
    for file in copy.rglob("*.py"):
        text = file.read_text("utf-8").replace('"""Return', '"""Give back')
        file.write_text(f"# A comment.\n{text}", "utf-8", newline="\r\n")
    assert digests() == before
