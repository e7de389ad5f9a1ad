"""Whole commands, at the usual size and at ten times that."""

import os
import statistics
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from benchmarks import commands, overhead
from tasks.data.sources import Source, load


def whole_study(name: str, repeats: int) -> dict[str, float]:
    """Time a shipped study from launch to report.

    If the variable BASELINE names another checkout, the two take turns, to show what a change cost.
    """
    roots = {"seconds": Path(__file__).parents[1]}
    if baseline := os.environ.get("BASELINE"):
        roots["baseline"] = Path(baseline)
    rows = []
    for _ in range(repeats):
        row = {}
        for label, root in roots.items():
            with tempfile.TemporaryDirectory() as out:
                warm_up = "r=4", "s_w=0.5", "--workers", 0, "--out", Path(out, "compiling")
                commands.run("launch", *warm_up, root=root)
                row[label] = commands.run("launch", name, "--out", out, root=root).seconds
        rows.append(row)
    return _medians(rows)


def _medians(rows: list[dict[str, float]]) -> dict[str, float]:
    return {key: statistics.median(row[key] for row in rows) for key in rows[0]}


def everyday(repeats: int) -> dict[str, float]:
    """Seconds for each command on the `quick` study."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        out, model = ("--out", folder / "out"), folder / "model.npz"
        digits = load(Source("digits"), None)
        (folder / "digits").mkdir()
        for k in range(10_000):
            pixels = np.uint8(255 * digits.images[k % len(digits.images)])
            Image.fromarray(pixels).save(folder / "digits" / f"{k}.png")

        def fresh() -> str:
            return tempfile.mkdtemp(dir=folder)

        def seconds(command: str, *arguments: object, **variables: str) -> float:
            return commands.run(command, *arguments, root=None, **variables).seconds

        def redraw() -> float:
            (folder / "out" / "quick" / "report.html").unlink()
            return seconds("report", *out)

        seconds("launch", *out)
        timed = {
            "first launch": lambda: seconds("launch", "--out", fresh(), NUMBA_CACHE_DIR=fresh()),
            "quick": lambda: seconds("launch", "--out", fresh()),
            "relaunch": lambda: seconds("launch", *out),
            "dry run": lambda: seconds("launch", "paper", "--dry-run", "--out", fresh()),
            "help": lambda: seconds("launch", "--help"),
            "report": redraw,
            "export": lambda: seconds("export", "quick", model, *out),
            "predict 1": lambda: seconds("predict", model, folder / "digits" / "0.png"),
            "predict 10,000": lambda: seconds("predict", model, folder / "digits"),
        }
        return {label: commands.median(measure, repeats) for label, measure in timed.items()}


def many_trials() -> dict[str, Any]:
    """Studies of 300 and 3,000 idle trials: the launch, its resume and its report."""
    measured = {}
    for seeds in (10, 100):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            axes = f"seed={list(range(seeds))}", "r=[2,3,4,5,6]", "a=[0,.5,1]", "b=[0,1]"
            study = *overhead.SETTINGS, overhead.PAPER_DISTANCES, overhead.tiny_dataset(folder)
            steps = {"launch": commands.run("launch", *study, *axes, "--out", folder)}
            steps["resume"] = commands.run("launch", *study, *axes, "--out", folder)
            (folder / "idle" / "report.html").unlink()
            steps["report"] = commands.run("report", "--out", folder)
            measured[f"{30 * seeds} trials"] = {step: asdict(use) for step, use in steps.items()}
    return measured


def many_pixels() -> dict[str, Any]:
    """One trial with the paper's distances, and one with `robust`, as the data grow tenfold."""
    measured = {}
    for count, side in [(3000, 32), (30_000, 32), (3000, 100), (30_000, 100)]:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            np.savez(folder / "own.npz", **blobs(count, side))
            study = f"dataset={folder / 'own.npz'}", "algorithm=nmfsc", "r=50", "s_w=0.5"
            for label, distances in [
                ("paper", overhead.PAPER_DISTANCES),
                ("robust", "distances=robust"),
            ]:
                usage = commands.run("launch", *study, distances, "--out", folder)
                row = commands.results(folder, "quick").iloc[0]
                inside = row[["fit_seconds", "seconds", "iterations"]].astype(float).to_dict()
                inside["trial_seconds"] = inside.pop("seconds")
                measured[f"{count} of {side}x{side}, {label}"] = asdict(usage) | inside
    return measured


def blobs(count: int, side: int) -> dict[str, Any]:
    """Images in 50 classes: a smooth pattern for each, plus smooth variation and some noise."""
    rng = np.random.default_rng(0)
    patterns = ndimage.gaussian_filter(
        rng.normal(size=(100, side, side)), (0, side / 16, side / 16)
    )
    patterns = (patterns / patterns.std()).reshape(100, -1).astype(np.float32)
    labels = np.arange(count) % 50
    mixture = (np.eye(100)[labels] + 0.1 * rng.normal(size=(count, 100))).astype(np.float32)
    images = 120 + 25 * mixture @ patterns + rng.integers(0, 16, (count, side * side), np.uint8)
    return {
        "images": images.clip(0, 255).astype(np.uint8).reshape(-1, side, side),
        "labels": labels,
    }


PARTS = {
    "paper": lambda data, repeats: whole_study("paper", repeats),
    "quick": lambda data, repeats: whole_study("quick", repeats),
    "everyday": lambda data, repeats: everyday(repeats),
    "many-trials": lambda data, repeats: many_trials(),
    "many-pixels": lambda data, repeats: many_pixels(),
}
