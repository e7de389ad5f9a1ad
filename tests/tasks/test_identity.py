import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from tasks import identity
from tasks.methods.catalogue import Plugin
from tasks.occlusions.conditions import Occlusion
from tasks.trial import Trial, Validation

TRIAL = Trial({"algorithm": "nmfsc", "r": 5, "seed": 0}, ("arc", "l1"), {"a": Occlusion.parse({})})
SCRIPT = """
from tasks.identity import identify
from tasks.trial import Trial
for name in ("nmfsc", "pca"):
    print(identify(Trial({"algorithm": name}, ("arc",), {}), "data"))
"""


def test_each_part_of_a_description_counts_but_not_its_order():
    others = [
        replace(TRIAL, axes={**TRIAL.axes, "r": 6}),
        replace(TRIAL, distances=("arc",)),
        replace(TRIAL, occlusions={"b": Occlusion.parse({})}),
        replace(TRIAL, occlusions={"a": Occlusion.parse({"fill": "white"})}),
        replace(TRIAL, validation=Validation(0.25, 1)),
        replace(TRIAL, plugins=(Plugin("a.py", b"x = 1"),)),
        replace(TRIAL, plugins=(Plugin("a.py", b"x = 2"),)),
    ]
    same = replace(TRIAL, axes=dict(reversed(TRIAL.axes.items())), distances=("l1", "arc"))
    ids = {identity.identify(trial, "data") for trial in [TRIAL, same, *others]}
    assert len(ids | {identity.identify(TRIAL, "other data")}) == len(others) + 2


@pytest.mark.parametrize(
    ("file", "changed"),
    [
        ("factorization/algorithms/pca.py", [False, True]),
        ("recognition/distances/arc.py", [True, True]),
        ("estimators.py", [False, False]),
    ],
)
def test_an_edit_changes_the_trials_that_run_it(tmp_path, file, changed):
    def ids():
        command = [sys.executable, "-c", SCRIPT]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout.split()

    shutil.copytree(identity.ROOT, tmp_path / "tasks", ignore=shutil.ignore_patterns("__pycache__"))
    before = ids()
    with (tmp_path / "tasks" / file).open("a") as source:
        source.write("EDITED = True\n")
    assert [a != b for a, b in zip(before, ids(), strict=True)] == changed
