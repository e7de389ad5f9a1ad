import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from study.config.loading import load
from study.planning.design import Design
from study.planning.plan import expand
from tasks.data import sources
from tasks.trial import identity
from tests import support

DIGITS = sources.load(sources.Source("digits"), None)
BASE = {"r": 5, "s_w": 0.5, "distances": ["arc", "diffusion"]}
SCRIPT = """
import json
from tests.tasks.trial.test_identity import steps
nmfsc, pca = steps(), steps(algorithm="pca")
print(json.dumps({"trial": nmfsc[0], "nmfsc": nmfsc[1], "pca": pca[1], **nmfsc[2]}))
"""


def steps(data=DIGITS, **changes):
    """The identities of a trial, of its fit, and of its scores by name."""
    plan = expand(load(BASE | changes))
    trial = Design(plan.config, {"digits": data}).trial(plan.grid[0])
    return trial.id, trial.fit.id, {f"{s.condition}/{s.distance}": s.id for s in trial.scores}


@pytest.mark.parametrize(
    ("changes", "same_fit", "same_scores"),
    [
        ({"r": 6}, False, 0),
        ({"seed": 1}, False, 0),
        ({"train_occlusion": "occluded"}, False, 0),
        ({"distances": ["arc", "l1"]}, True, 2),
        ({"smoothing": 2}, True, 2),
        ({"projection": "nnls"}, True, 0),
        ({"occlusions": {"occluded": {"fill": "white"}}}, True, 2),
        ({"occlusions": {"renamed": {}}}, True, 4),
        ({"measures": ["balanced"]}, True, 4),
        ({"features": "colour"}, False, 0),
        ({"align": True}, False, 0),
    ],
)
def test_a_change_reaches_only_the_steps_that_depend_on_it(changes, same_fit, same_scores):
    before, after = steps(), steps(**changes)
    assert before[0] != after[0]
    assert (before[1] == after[1]) == same_fit
    assert len(set(before[2].values()) & set(after[2].values())) == same_scores


@pytest.mark.parametrize(
    ("changes", "shared"),
    [
        ({"r": 6, "algorithm": "pca", "features": "colour", "projection": "nnls"}, True),
        ({"loss": "robust"}, False),
        ({"projection": "robust"}, False),
        ({"train_occlusion": "occluded"}, False),
        ({"align": True}, False),
    ],
)
def test_robust_is_shared_by_the_fits_that_leave_its_images_alone(changes, shared):
    assert (steps(distances="robust")[2] == steps(distances="robust", **changes)[2]) == shared


def test_the_order_of_distances_does_not_count():
    assert steps(distances=["diffusion", "arc"]) == steps()


def test_other_test_images_keep_the_fit():
    divided = replace(DIGITS, is_test=np.arange(len(DIGITS.labels)) % 3 == 0)
    images = DIGITS.images.copy()
    images[0] /= 2
    before, after = steps(divided), steps(replace(divided, images=images))
    assert before[1] == after[1]
    assert not set(before[2].values()) & set(after[2].values())


def test_an_edit_changes_only_the_steps_that_run_it(tmp_path):
    for package in ("tasks", "study", "configs"):
        shutil.copytree(
            identity.ROOT.parent / package,
            tmp_path / package,
            ignore=shutil.ignore_patterns("__pycache__"),
        )

    def after(edits):
        for file, text in edits.items():
            path = tmp_path / "tasks" / file
            path.write_bytes(path.read_bytes() + text.encode())
        command = [sys.executable, "-c", SCRIPT]
        return json.loads(subprocess.check_output(command, cwd=tmp_path, env=support.environment()))

    def changed(edits):
        nonlocal ids
        before, ids = ids, after(edits)
        return {name for name in ids if ids[name] != before[name]}

    code, comment = "EDITED = True\n", "# Edited.\n"
    ids = after({})
    idle = dict.fromkeys(
        ("data/dataset.py", "models/model.py", "classification/distances/l1.py"), code
    )
    assert not changed(
        idle | dict.fromkeys(("trial/fit_step.py", "factorization/coordinate.py"), comment)
    )
    edits = dict.fromkeys(
        ("factorization/algorithms/pca.py", "classification/distances/arc.py"), code
    )
    assert changed(edits) == {"pca", "trial", "clean/arc", "occluded/arc"}
    occluded = {"occluded/arc", "occluded/diffusion"}
    assert changed({"conditions/changes/covers.py": code}) == {"trial", *occluded}
    scores = {"clean/arc", "clean/diffusion", *occluded}
    edits = dict.fromkeys(("factorization/coordinate.py", "conditions/changes/covers.py"), code)
    assert changed(edits) == {"nmfsc", "trial", *scores}
    assert changed({"trial/result.py": code}) == {"trial"}
    assert changed({"trial/score_step.py": code}) == {"trial", *scores}
