"""Write a model to a file, and log it to MLflow."""

from pathlib import Path

from study.cli import terminal
from study.results.results import Results
from study.tracking.models import log_model
from tasks import names


def export(
    results: Results,
    file: Path,
    *,
    run_id: str | None,
    dataset: str | None,
    condition: str | None,
    distance: str | None,
    gallery: str,
    unfinished: bool,
    upload: bool,
) -> None:
    """Write the winner, or the run with `run_id`, and say what it is and how it was chosen."""
    if run_id:
        trial, distance = run_id, distance or results.judge.usual_distance(results.stored(run_id))
        reasons = []
    else:
        winner, trial, distance = results.judge.for_model(
            dataset, condition, distance, unfinished=unfinished
        )
        reasons = [f"The winner is {winner.method}. {winner.explain()}"]
        if results.missing or results.failed:
            reasons += [f"Left out: {results.missing:,} trials not run, {results.failed:,} failed."]
    model, stored = results.model(trial, distance=distance, gallery=gallery), results.stored(trial)
    record = stored.record
    file.parent.mkdir(parents=True, exist_ok=True)
    model.save(file)

    ignores_fit = stored.launch.ignores_fit(record.axes, distance)
    setting = f"{distance} on {record.axes['dataset']}"
    if not ignores_fit:
        setting = f"{names.describe(record.axes)} with {distance}"
    terminal.say(f"{setting} (run {record.run_id})", "bold")
    for line in reasons:
        terminal.say(line)
    for key, value in sorted(model.about.items()):
        if key in record.metrics:
            terminal.say(f"  {key}: {value:.3f}")
    if gallery == "all":
        terminal.say("Its gallery has every image, so no rate was measured for it.")
    terminal.say(f"Model:   {file}")
    with_plugins = bool(model.from_plugins)
    if upload or results.store.at_home:
        with results.store.using():
            address = log_model(
                results.store,
                record,
                file,
                choices={"distance": distance, "gallery": gallery},
                metrics={key: value for key, value in record.metrics.items() if key in model.about},
                plugins=results.store.plugins(stored.launch, record) if with_plugins else (),
                method=distance if ignores_fit else f"{record.axes['algorithm']}-{distance}",
            )
        terminal.say(f"MLflow:  {address}")
    else:
        terminal.say(
            "MLflow:  not logged, since a model holds images; add --upload-images to do so"
        )
    plugin = " --plugin FILE.py" if with_plugins else ""
    terminal.say(f"Label images:  nmf-study predict {file} IMAGE_OR_FOLDER{plugin}")
