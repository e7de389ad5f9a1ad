"""What the first screen and the terminal say, on studies whose right answers are known."""

import re

import pytest

from dashboards import glossary, record
from study.cli import summary
from study.config.schema import CompareSettings
from tasks import names
from tasks.methods import catalogue
from tests.dashboards import make
from tests.dashboards.make import ONE, by, cells


def answer(results):
    (found,) = make.shown(results)[0].sections[0].answers
    return found


def said(results):
    return [finding.text for finding in answer(results).findings]


def printed(results, capsys):
    summary.show(results)
    return capsys.readouterr().out


def test_the_best_factorization_leads_although_robust_wins(capsys):
    def rate(row, condition, distance):
        own = row["r"] / 20 + row["s_w"] / 100 + 0.002 * (row["algorithm"] == "modnmf")
        return {"robust": 0.9, "arc": own, "l1": own - 0.1}[distance]

    rows = make.grid(algorithm=["nmfsc", "modnmf"], r=[4, 8], s_w=[0.2, 0.7])
    results = make.study(rows, rate, distances=("l1", "arc", "robust"))
    found = answer(results)
    assert found.headline == (
        "The best factorization is modnmf, with rank 8, basis sparseness 0.7 and the arc distance."
    )
    assert found.numbers[0].value == results.verdict().factorization.value == 0.409
    assert said(results)[:4] == [
        "The algorithm modnmf ties with nmfsc (a gap of 0.002 may be chance).",
        "Rank 8 beats rank 4 by 0.200 (p < 0.001).",
        "Basis sparseness 0.7 ties with sparseness 0.2 (a gap of 0.005 may be chance).",
        "The distance arc beats l1 by 0.100 (p < 0.001).",
    ]
    assert said(results)[4].startswith(
        "The recognition rate runs from 0.202 to 0.409 over the settings tried. The choice of "
        "rank r matters most, and explains 100%"
    )
    assert said(results)[5].startswith("The winner overall is robust, with 0.900.")
    assert cells(found.tables[0], "method", "rate")[1] == ["robust", 0.9]
    assert [figure.name for figure in found.figures] == ["samples-faces", "answer-faces"]

    text = printed(results, capsys)
    assert all(line in text for line in [found.headline, *said(results)])
    assert f"Winner on faces: {results.winner().method}\n" in text
    assert not re.search(r"\de-\d", text)


def test_a_search_is_named_by_the_values_that_won():
    rows = make.search("a", [0.2, 0.6], r=4) + make.search("b", [0.7], r=4, seed=1)
    found = answer(make.study(rows, distances=ONE))
    first, second = (f"{rows[place]['s_w']:.3g}" for place in (1, 3))
    assert f"basis sparseness {second} " in found.headline
    assert found.winner == f"Winner on faces: nmfsc r=4 s_w={second} with euclidean"
    assert first in found.choices[2].meaning
    assert "Those of seed 1 are named" in found.meaning


def test_a_searched_method_is_compared_with_a_plain_one_that_beats_it():
    rows = make.search("a", [0.2, 0.9], algorithm="mine", r=4) + make.grid(algorithm="nmf", r=4)
    results = make.study(rows, by(mine=0.695, nmf=0.82), distances=ONE)
    assert said(results)[0] == "The algorithm nmf beats mine by 0.125 (p < 0.001)."
    assert "answer-faces" in make.shown(results)[2]


def test_switching_a_term_off_is_a_comparison_of_its_own():
    rows = make.grid(r=4, lam=[0, 0.1, 1.0])
    results = make.study(rows, lambda row, *_: 0.6 + 0.2 * bool(row["lam"]), distances=ONE)
    assert said(results) == [
        "lam=0.1 beats lam=0 by 0.200 (p < 0.001), but ties with lam=1 (the difference is under "
        "0.001)."
    ]


def test_the_users_own_method_gets_a_sentence_although_it_has_not_won():
    rows = make.grid(algorithm=["mine", "a", "b", "c"], r=4)
    rate = by(mine=0.7, a=0.9, b=0.701, c=0.5)
    compare = CompareSettings(against="mine", names={"mine": "Ours"})
    results = make.study(rows, rate, distances=ONE, launched={"compare": compare})
    assert said(results) == [
        "Ours has 0.700. It beats c by 0.200 (p < 0.001), ties with b (a gap of 0.001 may be "
        "chance) and loses to a by 0.200 (p < 0.001)."
    ]


def test_a_control_that_beats_the_winner_is_said_to(capsys):
    rows = make.grid(algorithm=["nmf", "pixels"])
    results = make.study(rows, by(nmf=0.7, pixels=0.9), distances=ONE)
    words = "The control pixels with euclidean beats the winner, with 0.900 (p < 0.001)."
    assert said(results) == [words]
    assert printed(results, capsys).count(words) == 1


def test_parts_stands_beside_its_control_with_the_cost_of_each():
    def rate(row, condition, distance):
        return 0.5 + 0.1 * (distance == "arc") + 0.2 * (row["algorithm"] == "pixels")

    rows = make.grid(r=10) + make.grid(algorithm="pixels")
    (table,) = answer(make.study(rows, rate, distances=("arc", "parts"))).tables
    assert dict(cells(table, "method", "seconds")) == pytest.approx(
        {
            "nmfsc r=10 with arc": 0.2,
            "nmfsc r=10 with parts": 0.3,
            "pixels with arc": 0.11,
            "pixels with parts": 0.12,
        }
    )


@pytest.mark.parametrize("declined_first", [True, False])
def test_a_step_that_declined_is_no_measured_tie(declined_first, capsys):
    rows = make.grid(r=4, align=True, declined="align") + make.grid(r=4, align=False)
    results = make.study(rows[:: 1 if declined_first else -1], by(nmfsc=0.7), distances=ONE)
    assert said(results) == [
        f"{names.DECLINED['align']} This applies to nmfsc align=True with euclidean."
    ]
    assert ("with euclidean (align had no effect)" in printed(results, capsys)) == declined_first


def test_a_study_of_damage_opens_on_the_worst_damage_and_its_repair():
    def rate(row, condition, distance):
        harm = {"clean": 0, "occluded": 0.1, "speckle": 0.4}[row["train_occlusion"]]
        return 0.95 - harm * (0.1 if row["loss"] == "robust" else 1)

    damages = ["clean", "occluded", "speckle"]
    rows = make.grid(r=4, loss=["squared", "robust"], train_occlusion=damages)
    occlusions = {"occluded": {}, "speckle": {"pixels": 0.4}}
    results = make.study(rows, rate, distances=ONE, occlusions=occlusions)
    found = answer(results)
    assert found.headline == (
        "Damaging the training images by speckle takes the recognition rate from 0.950 to 0.550. "
        "The robust loss brings it back to 0.910."
    )
    assert cells(found.tables[0], "training images", "without repair", "rate") == [
        ["clean", 0.95, 0.95],
        ["occluded", 0.85, 0.94],
        ["speckle", 0.55, 0.91],
    ]
    assert found.figures[0].name == "repairs-faces"
    assert found.winner == f"Winner on faces: {results.winner().method}"


def test_a_clustering_of_one_seed_gives_the_direction_of_a_lead_but_no_test():
    def nmi(row, *_):
        own = {"squared": 0.4, "l1": 0.7}[row["loss"]] * (row["algorithm"] == "nmf")
        return (
            own
            if row["train_occlusion"] == "occluded"
            else {"nmf": 0.8, "pca": 0.9}[row["algorithm"]]
        )

    axes = {"r": 4, "train_occlusion": ["clean", "occluded"]}
    rows = make.grid(algorithm="nmf", loss=["squared", "l1"], **axes)
    rows += make.grid(algorithm="pca", loss="squared", **axes)
    repair, winner, control = said(make.study(rows, nmi, has_images=False, **make.CLUSTERING))
    assert repair == "The loss l1 is ahead of squared by 0.300 (not tested)."
    assert winner.startswith("With clean training images, the winner is nmf r=4")
    assert control == "The control pca r=4 is ahead of the winner, with 0.900."


def test_a_loss_that_repairs_nothing_is_not_said_to():
    def rate(row, condition, distance):
        return 0.9 if row["train_occlusion"] == "clean" else 0.5 + 0.002 * (row["loss"] == "l1")

    rows = make.grid(r=4, loss=["squared", "l1"], train_occlusion=["clean", "occluded"])
    assert "No loss does significantly better" in answer(make.study(rows, rate)).headline


def test_a_search_that_validation_cannot_decide_is_said_to_be_so():
    def shown(*scores):
        results = make.study(make.search("a", scores, r=4), distances=ONE)
        return len(answer(results).caveats), make.shown(results)[1]["searches"].rows.iloc[0, -1]

    assert (shown(0.50, 0.51), shown(0.3, 0.6)) == ((1, "no"), (0, "yes"))


def test_what_was_read_is_shown_and_repeated_images_are_a_caveat():
    results = make.study(make.grid(r=4), classes=("twin", "other"))
    data = results.images("faces")
    data.images[50] = data.images[0]
    for cached in ("fingerprints", "originals"):
        vars(data).pop(cached, None)
    found = answer(results)
    assert set(data.summary()) <= set(found.data)
    assert "repeat a training image: 1" in found.caveats[0]


def test_the_terminal_fits_a_grid_and_its_searches_on_one_screen(capsys):
    rows = make.grid(algorithm=["a", "b"], r=[4, 8], s_w=[0.2, 0.7])
    for name in "ab":
        rows += make.search(name, [0.2, 0.6], algorithm=name, r=4)
    results = make.study(rows, distances=(*make.FOUR, "robust"))
    assert len(printed(results, capsys).splitlines()) <= 24


def test_the_key_explains_every_built_in_name_and_says_which_are_a_plugins():
    results = make.study(make.grid(r=4, lam=0.1), launched={"own": ["distance arc"]})
    kinds = {"algorithm": catalogue.algorithms(), "distance": catalogue.recognisers()}
    kinds |= {"loss": catalogue.losses()}
    for kind, methods in kinds.items():
        general = glossary.meaning(results, kind, None)
        assert [n for n in methods if glossary.meaning(results, kind, n) == general] == []
        axes = {axis for method in methods.values() for axis in method.parameters}
        assert [axis for axis in axes if not glossary.meaning(results, axis, None)] == []
    key = glossary.key(results)
    assert {"rank r", "nmfsc", "with diffusion", "recognition rate"} <= set(key)
    assert "plugin" in key["lam"]
    assert "plugin" in key["with arc"]


def test_a_study_in_which_nothing_reads_the_fit_names_its_best_method():
    rows = make.grid(algorithm=["nmf", "nmfsc"], r=[4, 8], align=[False, True])
    results = make.study(rows, lambda row, *_: 0.5 + 0.3 * row["align"], distances=("robust",))
    assert answer(results).headline == "The best method is robust align=True."
    assert "align matters most, and explains 100%" in said(results)[0]


def test_a_method_that_failed_under_a_seed_is_said_to_lack_it():
    rows = make.grid(algorithm="nmf", seed=[0, 1, 2]) + make.grid(algorithm="mine", seed=[0, 1])
    rows += make.grid(algorithm="mine", seed=2, cause="diverged")
    results = make.study(rows, by(mine=0.8, nmf=0.7), distances=ONE)
    assert "no result for 1 of the 3 seeds" in answer(results).meaning
    table = make.shown(results)[1]["methods-faces"]
    assert list(table.rows["method"]) == ["mine (lacks some seeds)", "nmf", "chance"]


def test_a_usual_value_that_a_search_chose_is_named():
    rows = make.search("a", [0.2, 0.6], ("projection",), r=4)
    for row, word in zip(rows, ["nnls", "orthogonal", "orthogonal"], strict=True):
        row["projection"] = word
    results = make.study(rows, distances=ONE)
    results.launch.cells["a"]["projection"] = "nnls|orthogonal"
    assert "projection=orthogonal" in answer(results).headline


def test_tables_leave_out_a_parameter_that_never_varies():
    rows = make.grid(r=4, fixed=5, lam=[1, 2]) + make.grid(algorithm="pixels")
    found = answer(make.study(rows, by(nmfsc=0.7, pixels=0.6), distances=ONE))
    assert found.tables[0].rows["method"][0] == "nmfsc r=4 lam=1 with euclidean"
    assert "fixed=5" in found.winner


def test_an_unset_parameter_is_put_into_words():
    results = make.study(make.grid(r=4, s_h=[None, 0.5]), by(nmfsc=0.7), distances=ONE)
    assert said(results)[0].startswith("Leaving s_h unset ties with sparseness 0.5")


@pytest.mark.parametrize(("datasets", "key"), [(["a"], "dataset"), (["a", "b"], "dataset.NAME")])
def test_the_advice_on_moved_data_fits_the_number_of_datasets(datasets, key):
    results = make.study(make.grid(dataset=datasets), launched={"config": "name: x"})
    assert f" {key}.path=" in record.rerun(results).text
