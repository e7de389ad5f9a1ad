import json

from study.tracking.views import experiment_tags


def view(**study):
    return experiment_tags(**study)["mlflow.sharedViewState.study"]


def test_charts_that_do_not_apply_are_left_out():
    saved = view(axes=["algorithm"], conditions=["clean"], distances=["l1"], objective=None)
    state = json.loads(json.loads(saved)["state"])
    assert [s["name"] for s in state["compareRunSections"]] == [
        "Sparseness plane",
        "Parallel coordinates",
    ]


def test_a_large_study_fits_into_a_tag_and_shows_its_objective():
    names = [f"{'x' * 60}{i}" for i in range(100)]
    saved = view(
        axes=["r", "s_w", "s_h", *names],
        conditions=["clean", *names],
        distances=names,
        objective=f"{names[70]}/{names[80]}",
    )
    assert len(saved) < 20_000
    assert f"rr/{names[70]}/{names[80]}" in saved
