import io

import numpy as np
import pandas as pd
import pytest

from dashboards import paper
from dashboards.figures import Looks
from dashboards.problems import problems
from tests.dashboards import make


def as_claimed(row, condition, distance):
    """Rates in a world where all nine claims are true."""
    dataset, algorithm, s_w = row["dataset"], row["algorithm"], row["s_w"]
    plain = distance in ("euclidean", "diffusion")
    noise = 0.002 * (row["seed"] % 2) * plain
    if dataset == "usps":
        lost = (0.2 + row["r"] / 1000 if algorithm == "nmfsc" else 0.02) * plain
        return (0.9 if condition == "clean" else 0.75) - lost + noise
    if condition == "clean":
        return 0.9 - 0.1 * plain - 0.05 * (row["r"] < 50) + noise
    order = {("orl", "nmfsc"): (0.5, 0.1, 0.9), ("cbcl", "nmfsc"): (0.5, 0.9, 0.1)}
    place = order.get((dataset, algorithm), (0.1, 0.5, 0.9)).index(s_w)
    return {"orl": 0.45 + 0.15 * plain, "cbcl": 0.3}[dataset] - 0.04 * place + noise


def claims(results):
    return paper.verdicts(problems(results)).items[0].rows


def drawn(results):
    return paper.figures(problems(results), Looks()).items


def verdicts(results):
    return dict(claims(results)[["claim", "verdict"]].to_numpy())


ALL_HOLD = dict.fromkeys(range(1, 10), "holds")


@pytest.mark.parametrize("seeds", [1, 5])
def test_true_claims_hold(seeds):
    assert verdicts(make.paper(as_claimed, seed=range(seeds))) == ALL_HOLD


PLAIN = ["euclidean", "diffusion"]
BREACHES = {
    1: ({"dataset": ["cbcl"], "condition": ["clean"], "r": [50]}, -0.05),
    2: ({"dataset": ["cbcl"], "distance": ["arc"], "s_w": [0.1]}, -0.03),
    3: ({"dataset": ["usps"], "distance": PLAIN, "condition": ["clean"], "r": [25]}, -0.2),
    4: ({"dataset": ["usps"], "distance": PLAIN, "algorithm": ["modnmf"]}, -0.1),
    5: ({"dataset": ["orl"], "distance": PLAIN, "condition": ["occluded"]}, -0.2),
    6: ({"dataset": ["orl"], "algorithm": ["modnmf"]}, -0.1),
    7: ({"dataset": ["cbcl"], "s_h": [0.9]}, -0.1),
    8: ({"dataset": ["cbcl"], "s_w": [0.1], "algorithm": ["modnmf"]}, -0.1),
    9: ({"dataset": ["cbcl"], "condition": ["occluded"]}, 0.2),
}


@pytest.mark.parametrize("claim", BREACHES)
def test_a_claim_alone_stops_holding_when_its_rates_are_changed(claim):
    where, change = BREACHES[claim]

    def rate(row, condition, distance):
        point = row | {"condition": condition, "distance": distance}
        hit = all(point[axis] in values for axis, values in where.items())
        return as_claimed(row, condition, distance) + change * hit

    verdict = "fails" if claim in (4, 5, 6) else "partly holds"
    assert verdicts(make.paper(rate, seed=range(5))) == ALL_HOLD | {claim: verdict}


def test_the_share_of_checks_that_hold_is_given():
    def rate(row, condition, distance):
        return as_claimed(row, condition, distance) + 0.2 * (row["dataset"] == "cbcl")

    ninth = claims(make.paper(lambda *point: min(rate(*point), 1))).set_index("claim").loc[9]
    assert list(ninth[["checks", "hold", "fail"]]) == [3, 2, 1]


def test_the_best_occluded_rate_is_the_fair_one():
    results = make.paper(dataset="usps", seed=[0, 1, 2])
    checks = paper.verdicts(problems(results)).items[1].rows
    (measured,) = checks.query("claim == 9 and dataset == 'usps'")["measured"]
    assert measured == pytest.approx(results.winner().value)
    assert measured < problems(results)[0].settings()[0].value


def test_a_claim_has_only_the_notes_of_its_own_datasets():
    table = paper.verdicts(problems(make.paper(as_claimed, dataset="cbcl"))).items[0]
    rows = pd.read_csv(io.BytesIO(table.csv()))
    assert list(rows.dropna(subset="note")["claim"]) == [1, 2, 7, 8, 9]


def test_seeds_that_disagree_leave_a_claim_open():
    def rate(row, condition, distance):
        swing = 0.04 * (row["seed"] - 2) * (row["algorithm"] == "modnmf")
        return as_claimed(row, condition, distance) + swing

    assert verdicts(make.paper(rate, seed=range(5)))[6] == "can't be told"


def test_what_did_not_run_cannot_be_told():
    found = verdicts(make.paper(as_claimed, dataset="usps", r=25))
    assert found == dict.fromkeys(ALL_HOLD, "can't be told") | {4: "holds"}


def test_each_solver_is_judged_and_drawn_on_its_own():
    def rate(row, condition, distance):
        return as_claimed(row, condition, distance) - 0.2 * (row["solver"] == "gradient")

    results = make.paper(rate, solver=["coordinate", "gradient"])
    ninth = claims(results).query("claim == 9").set_index("variant")["verdict"]
    assert dict(ninth) == {"default": "holds", "solver=gradient": "fails"}
    names = [figure.name for figure in drawn(results)]
    assert len(set(names)) == 4 + 2 * 6


def test_figures_have_the_papers_layout_and_the_measured_rates():
    results = make.paper(as_claimed, seed=[0, 1])
    figures = drawn(results)
    assert [figure.name for figure in figures] == [f"figure-{n:02}" for n in range(1, 11)]
    assert all(figure.notes for figure in figures[4:])
    sixth, ninth = figures[5].body, figures[8].body
    assert sixth.columns == ninth.columns == 2
    assert [p.title for p in sixth.panels[:3]] == [
        "clean, s_h=0.1",
        "occluded, s_h=0.1",
        "clean, s_h=0.5",
    ]
    assert [p.title for p in ninth.panels[-2:]] == ["nmfsc, s_w=0.9", "modnmf, s_w=0.9"]
    euclidean = ninth.panels[0].series[0]
    lowest = 0.55 - np.array([25, 50, 100]) / 1000
    assert euclidean.y == pytest.approx(lowest + 0.001)
    assert np.array(euclidean.band) == pytest.approx(np.array([lowest, lowest + 0.002]))


@pytest.mark.parametrize("other", [{"fill": "noise"}, {"square": 0.3}, {"side": [0.6, 0.9]}])
def test_another_occlusion_is_not_judged_though_it_is_called_occluded(other):
    results = make.paper(as_claimed, {"occluded": other})
    assert verdicts(results) == dict.fromkeys(ALL_HOLD, "can't be told") | {1: "holds"}
    assert "No condition of this study is the paper's" in paper.verdicts(problems(results)).text
    assert len(drawn(results)) == 4


def test_the_papers_occlusion_is_judged_under_any_name():
    def rate(row, condition, distance):
        return 0.5 if condition == "occluded" else as_claimed(row, condition, distance)

    assert verdicts(make.paper(rate, {"occluded": {"fill": "noise"}, "two": {}})) == ALL_HOLD


@pytest.mark.parametrize("axis", [{"loss": "robust"}, {"train_occlusion": "occluded"}])
def test_other_training_is_not_judged(axis):
    section = paper.verdicts(problems(make.paper(as_claimed, dataset="usps", **axis)))
    assert section.missing
    assert not section.items
