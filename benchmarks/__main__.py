"""`python -m benchmarks [PART ...]`: measure, print and save. See docs/performance.md."""

import json
import os
import platform
from pathlib import Path
from typing import Any

import click
from threadpoolctl import threadpool_info

from benchmarks import (
    ablation,
    distances,
    guesses,
    kills,
    logging_rate,
    losses,
    overhead,
    plot,
    record,
    recovery,
    robust_release,
    solver_races,
    solver_rates,
    solver_release,
    steering,
    strangers,
    studies,
    throughput,
    wide,
)
from tasks.system import cores

PARTS = {
    "nmfsc": solver_races.nmfsc,
    "modnmf": solver_races.modnmf,
    "nmf": solver_races.nmf,
    "sweep": solver_races.sweep,
    "large-yale": solver_release.large_yale,
    "large-blobs": lambda data, repeats: solver_release.large_blobs(),
    "paper-fits": lambda data, repeats: solver_release.paper_fits(data),
    "src-rates": lambda data, repeats: solver_rates.rates(data),
    "masked": losses.masked,
    "robust-loss": losses.robust,
    "recovery": lambda data, repeats: recovery.errors(data, "orl"),
    "recovery-usps": lambda data, repeats: recovery.errors(data, "usps"),
    "recovery-cbcl": lambda data, repeats: recovery.errors(data, "cbcl"),
    "repair": lambda data, repeats: recovery.rates(data, "orl"),
    "repair-usps": lambda data, repeats: recovery.rates(data, "usps"),
    "repair-cbcl": lambda data, repeats: recovery.rates(data, "cbcl"),
    "distances": distances.measure,
    "record": lambda data, repeats: record.measure(data),
    "robust": robust_release.measure,
    "ablation": lambda data, repeats: ablation.measure(data),
    "strangers": lambda data, repeats: strangers.measure(data),
    "methods": throughput.methods,
    "photos": lambda data, repeats: throughput.photos(repeats),
    "threads": throughput.threads,
    "overhead": lambda data, repeats: overhead.measure(repeats),
    "logging": lambda data, repeats: logging_rate.embedded(repeats),
    "logging-served": lambda data, repeats: logging_rate.served(repeats),
    "paper": lambda data, repeats: studies.paper(repeats),
    "quick": lambda data, repeats: studies.quick(repeats),
    "search": lambda data, repeats: steering.measure(data),
    "guesses": guesses.measure,
    "everyday": lambda data, repeats: studies.everyday(repeats),
    "many-trials": lambda data, repeats: studies.many_trials(),
    "many-pixels": lambda data, repeats: studies.many_pixels(),
    "wide": lambda data, repeats: wide.measure(),
    "kills": lambda data, repeats: kills.measure(),
}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--repeats", default=3, show_default=True, help="Each time is a median of so many.")
@click.option("--out", type=Path, default="runs/benchmarks", show_default=True)
def main(parts: tuple[str, ...], repeats: int, out: Path) -> None:
    """Run the named parts, or all of them. STUDY_DATA says where the databases are."""
    data = Path(os.environ["STUDY_DATA"]) if os.environ.get("STUDY_DATA") else None
    kernels = {library.get("architecture", "") for library in threadpool_info()}
    click.echo(f"{cores()} cores, {platform.machine()}, BLAS kernels: {' '.join(kernels)}")
    out.mkdir(parents=True, exist_ok=True)
    for part in parts or PARTS:
        figures = PARTS[part](data, repeats)
        (out / f"{part}.json").write_text(json.dumps(figures))
        if part == "nmfsc":
            plot.error_against_time(figures["cases"], out / "error-against-time.png")
        click.echo(f"{part}: {_brief(figures)}")


def _brief(figures: Any, indent: str = "\n  ") -> str:
    if isinstance(figures, float):
        return f"{figures:.4g}"
    if not isinstance(figures, dict):
        return str(figures)
    shown = {name: value for name, value in figures.items() if not isinstance(value, list)}
    nested = any(isinstance(value, dict) for value in shown.values())
    items = [f"{name}: {_brief(value, indent + '  ')}" for name, value in shown.items()]
    return indent + indent.join(items) if nested else ", ".join(items)


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
