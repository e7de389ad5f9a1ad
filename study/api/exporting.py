"""Write a model to a file, and log it to MLflow."""

from pathlib import Path

from dashboards.wording import marked
from study.cli import terminal
from study.results.results import Results
from study.tracking.models import log_model
from tasks import names
from tasks.models.weighing import describe_rejection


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
        stored, reasons = results.stored(run_id), []
        distance = distance or results.judge.usual_distance(stored)
    else:
        winner, trial, distance = results.judge.for_model(
            dataset, condition, distance, unfinished=unfinished
        )
        stored = results.stored(trial)
        reasons = [f"The winner is {marked(winner)}. {winner.explain()}"]
        if results.missing or results.failed:
            reasons += [f"Left out: {results.missing:,} trials not run, {results.failed:,} failed."]
    model = stored.model(distance, whole_gallery=gallery == "all")
    file.parent.mkdir(parents=True, exist_ok=True)
    model.save(file)

    record = stored.record
    ignores_fit = stored.launch.ignores_fit(record.axes, distance)
    setting = f"{names.describe(record.axes)} with {distance}"
    if ignores_fit:
        setting = f"{distance} on {record.axes['dataset']}"
    terminal.say(f"{setting} (run {record.run_id})", "bold")
    for line in reasons:
        terminal.say(line)
    measured = {name: value for name, value in record.metrics.items() if name in model.about}
    if measured:
        terminal.say("This model's own trial measured:")
    for name, value in sorted(measured.items()):
        terminal.say(f"  {name}: {value:.3f}")
    if gallery == "all":
        terminal.say("Its gallery has every image, so no rate was measured for it.")
    if model.can_predict:
        terminal.say(describe_rejection(model.calibration))
    terminal.say(f"Model:   {file}")

    if upload or results.store.at_home:
        with results.store.using():
            address = log_model(
                results.store,
                record,
                file,
                choices={"distance": distance, "gallery": gallery},
                metrics=measured,
                plugins=results.store.plugins(stored.launch, record) if model.from_plugins else (),
                method=distance if ignores_fit else f"{record.axes['algorithm']}-{distance}",
            )
        terminal.say(f"MLflow:  {address}")
    else:
        terminal.say(
            "MLflow:  not logged, since a model holds images; add --upload-images to do so"
        )
    plugin = " --plugin FILE.py" if model.from_plugins else ""
    terminal.say(f"Label images:  nmf-study predict {file} IMAGE_OR_FOLDER{plugin}")
