"""The rules that keep the source plain to a newcomer."""

import ast
import inspect
from collections import Counter

import pytest

import study
import tasks
from tests import support

SOURCES = [
    path for top in ("dashboards", "study", "tasks") for path in (support.ROOT / top).rglob("*.py")
]
EXPORTED = [getattr(package, name) for package in (study, tasks) for name in package.__all__]
METHODS = [
    member
    for kind in (study.Results, tasks.Model)
    for name, member in inspect.getmembers(kind, callable)
    if not name.startswith("_")
]


@pytest.mark.parametrize("public", EXPORTED + METHODS, ids=lambda public: public.__qualname__)
def test_a_public_name_has_an_example(public):
    assert ">>>" in public.__doc__


def test_no_class_name_means_two_things():
    trees = [ast.parse(path.read_text(encoding="utf-8")) for path in SOURCES]
    counts = Counter(n.name for tree in trees for n in tree.body if isinstance(n, ast.ClassDef))
    del counts["RowUpdate"]  # The NumPy and PyTorch backends give one interface under one name.
    assert [name for name, count in counts.items() if count > 1] == []
