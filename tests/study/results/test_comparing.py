"""`Results.compare`, on made-up studies whose rates follow a rule."""

from dataclasses import replace

import numpy as np
import pytest

from dashboards.problems import problems
from study.config.schema import CompareSettings
from study.results.results import Results
from tasks.errors import InputError
from tests.dashboards import make


def rate(row, condition, distance):
    level = {"mine": 0.6, "nmf": 0.5, "pixels": 0.9}[row["algorithm"]]
    level += row.get("r", 0) / 100 + 0.1 * row.get("lam", 0) + 0.1 * row.get("labelled", 0)
    return level + 0.01 * row["seed"] - 0.2 * (distance == "l1") - 0.1 * (condition != "clean")


def study(distances=("arc",), compare=None, **axes):
    axes = {"seed": [0, 1, 2]} | axes
    rows = make.grid(algorithm="mine", r=[4, 8], lam=[0, 0.5, 1.0], **axes)
    rows += make.grid(algorithm="nmf", r=[4, 8], **axes) + make.grid(algorithm="pixels", **axes)
    launched = {"compare": CompareSettings(**compare or {})}
    return make.study(rows, rate, distances=distances, launched=launched)


def occluded(table, *columns):
    rows = table.query("condition == 'occluded'")[list(columns)]
    return rows.astype(object).where(rows.notna(), None).to_numpy().tolist()


def test_rows_are_the_named_axes_and_the_rest_is_tuned():
    table = study(distances=("l1", "arc")).compare(by=["algorithm"], against="nmf")
    assert list(table)[:6] == ["dataset", "condition", "algorithm", "mean", "sd", "p"]
    assert occluded(table, "algorithm", "mean", "lead", "outcome", "tuned") == [
        ["mine", pytest.approx(0.69), pytest.approx(0.2), "better", "r, lam, distance"],
        ["nmf", pytest.approx(0.49), None, None, "r, distance"],
        ["pixels", pytest.approx(0.81), pytest.approx(0.32), "better", "distance"],
    ]
    assert list(table["sd"]) == pytest.approx([0.01] * 6)
    assert list(table.query("condition == 'clean'")["mean"]) == pytest.approx([0.79, 0.59, 0.91])


def test_by_default_a_term_that_is_off_has_its_own_row_and_the_best_row_is_the_reference():
    assert occluded(study().compare(), "method", "tuned", "against") == [
        ["mine", "r, lam", None],
        ["mine lam=0", "r", "mine"],
        ["nmf", "r", "mine"],
        ["pixels", "", "mine"],
    ]


def test_the_config_gives_the_rows_their_names_and_the_best_match_is_the_reference():
    names = {"mine": "Ours", "mine lam=0": "Ours, no penalty"}
    results = study(compare={"by": ["algorithm", "lam"], "against": "mine", "names": names})
    assert occluded(results.compare(), "method", "against") == [
        ["Ours lam=1", None],
        ["Ours lam=0.5", "Ours lam=1"],
        ["Ours, no penalty", "Ours lam=1"],
        ["nmf", "Ours lam=1"],
        ["pixels", "Ours lam=1"],
    ]
    among_three = results.compare().set_index("method").loc["nmf", "p"]
    named = results.compare(against="mine lam=1.0").set_index("method").loc["nmf", "p"]
    assert np.allclose(among_three / named, 3)
    by_short_name = results.compare(against="Ours, no penalty")
    assert set(by_short_name["against"].dropna()) == {"Ours, no penalty"}


def test_the_users_own_method_has_the_tables_tests_from_its_own_side():
    results = study(labelled=[0.1, 0.5], compare={"by": ["algorithm"], "against": "mine"})
    name, leads = problems(results)[1].own_leads()
    table = results.compare().query("condition == 'occluded' and labelled == 0.5")
    assert name == "mine"
    assert {row: lead.outcome for row, lead in leads.items()} == {
        "nmf": "better",
        "pixels": "worse",
    }
    assert [lead.p for lead in leads.values()] == list(table["p"].dropna())
    assert leads["nmf"].first.value == pytest.approx(0.74)


def test_a_comparison_keeps_the_distance_the_same():
    table = study(distances=("l1", "arc", "robust")).compare(["algorithm", "distance"], "nmf")
    against = dict(occluded(table, "method", "against"))
    assert (against["mine with l1"], against["mine with arc"]) == ("nmf with l1", "nmf with arc")
    assert (against["nmf with l1"], against["robust"]) == (None, "nmf with arc")


def test_controls_are_never_pooled_with_the_factorizations():
    assert occluded(study().compare(by="r"), "method", "mean") == [
        ["r=8", pytest.approx(0.69)],
        ["r=4", pytest.approx(0.65)],
        ["pixels", pytest.approx(0.81)],
    ]


def test_a_search_is_one_row_although_its_seeds_choose_methods_with_other_parameters():
    rows = make.search("a", [0.5], (), seed=0, loss="mine", width=2)
    rows += make.search("b", [0.5], (), seed=1, loss="huber")
    spaces = {cell: {"loss": {"choose": ["mine", "huber"]}} for cell in "ab"}
    made = make.study(rows, distances=("l1",), scoring={"loss=mine": {"width": "width"}})
    launch = replace(made.launch, spaces=spaces, cells={c: {"loss": "mine|huber"} for c in "ab"})
    [row] = Results(made.store, launch, made.records).ranking()
    assert (row.seeds, row.searched) == ((0, 1), ("loss",))


@pytest.mark.parametrize("by", [["algorithm"], ["algorithm", "labelled"]])
def test_shares_of_labels_are_never_tuned(by):
    table = study(labelled=[0.1, 0.5]).compare(by, "nmf").query("algorithm == 'mine'")
    assert sorted(occluded(table, "labelled", "mean", "lead")) == [
        [0.1, pytest.approx(0.70), pytest.approx(0.2)],
        [0.5, pytest.approx(0.74), pytest.approx(0.2)],
    ]


@pytest.mark.parametrize(
    ("given", "said"),
    [({"by": "lamm"}, "lam"), ({"against": "mien"}, "mine"), ({"measure": "nmi"}, "rr")],
)
def test_an_unknown_name_is_refused(given, said):
    with pytest.raises(InputError, match=said):
        study(seed=0).compare(**given)


def test_the_verdict_and_the_table_give_a_rival_the_same_p_value():
    rows = make.grid(algorithm=["a", "b", "c"])
    results = make.study(rows, make.by(a=0.7, b=0.69, c=0.6), distances=("arc",))
    of_table = [p for (p,) in occluded(results.compare(), "p")[1:]]
    assert of_table == [each.p for each in results.verdict().rivals]


def test_other_rows_are_still_tested_where_the_configs_reference_is_none_of_them():
    results = study(compare={"by": ["algorithm", "lam"], "against": "mine lam=0.5"})
    assert occluded(results.compare(by="algorithm"), "against") == [[None], ["mine"], ["mine"]]


def test_a_row_that_has_none_of_the_axes_is_named_for_its_algorithm():
    assert ["nmf"] in occluded(study().compare(by="lam"), "method")


def test_equal_clusterings_tie():
    rows = make.grid(algorithm=["a", "b"], seed=[0, 1])
    results = make.study(rows, make.by(a=0.7, b=0.7), **make.CLUSTERING)
    assert results.verdict().rivals[0].outcome == "tie"
