"""The tables of the claims of Soukup and Bajla (2008)."""

from math import inf
from typing import Any

import numpy as np
import pandas as pd

from dashboards.analysis import reproduction, verdicts
from dashboards.analysis.claims import Check
from dashboards.analysis.settings import Trials
from dashboards.analysis.verdicts import Outcome
from dashboards.page.outline import Section
from dashboards.page.tables import Table, number

MAX_VARIANTS = 4
_RULE = (
    "Each claim is a set of checks: a difference of rates, averaged over r and over the settings "
    "that the check does not name, and the range in which the claim puts it. A check holds if its "
    "95% interval lies inside that range, and fails if it lies outside. A claim holds if all its "
    "checks do. It partly holds if some fail but more hold, and fails if at least as many fail as "
    "hold. Otherwise it can't be told.\n"
    "The paper does not give the rectangles' sizes, the smoothing of the diffusion distance or the "
    "scale of the factors. A check may fail through our guess at one of them."
)
_INTERVALS = (
    f"With {verdicts.ENOUGH_SEEDS} seeds or more, an interval is Student's, over seeds: it covers "
    "the draw of splits, rectangles and starts on these very databases (CBCL has one split). With "
    "fewer, it is over the test images of one split, paired. Intervals are not adjusted for the "
    "number of checks."
)


def claims(trials: Trials) -> Section:
    """Tabulate the nine claims and all their checks, for each solver."""
    section = Section("The paper's claims", _RULE)
    variants = section.first(reproduction.variants(trials), MAX_VARIANTS, "variants")
    if not variants:
        section.text = (
            "No finished trial repeats the paper's settings on its data, so none is judged."
        )
        section.needs_items = False
        return section
    if not reproduction.occluded(trials):
        section.text += (
            "\nNo condition of this study is the paper's occlusion, two black rectangles of the "
            "default sizes. So the checks on occluded images were not run."
        )
    summary, details = [], []
    for variant, rows in variants:
        checked = verdicts.check_claims(reproduction.points(trials, rows))
        for place, (claim, outcomes) in enumerate(checked, 1):
            head = {"claim": place} | ({"variant": variant} if variant else {})
            said = {"the paper says": claim.says, "rule": claim.rule}
            found = {"we measure": _measured(outcomes), "checks": _share(outcomes)}
            summary.append(head | said | found | {"verdict": verdicts.verdict(outcomes)})
            details += [head | _detail(outcome) for outcome in outcomes]
        every = _share([outcome for _, outcomes in checked for outcome in outcomes])
        section.text += f"\nOf all the checks{variant and f' with {variant}'}, {every}."
    notes = trials.notes(name for _, rows in variants for name in rows["dataset"])
    table = pd.DataFrame(summary).sort_values("claim", kind="stable")
    caption = f"For each dataset, the claim's worst check, with its interval. {_INTERVALS}"
    section.items.append(Table("claims", "", caption, table, notes=notes))
    checks = pd.DataFrame(details)
    section.items.append(Table("checks", "Every check", _INTERVALS, checks, {}, notes, True))
    return section


def _share(outcomes: list[Outcome]) -> str:
    held, failed = (verdicts.tally(outcomes, wanted) for wanted in (verdicts.HOLDS, verdicts.FAILS))
    return f"{held} of {len(outcomes)} hold ({held / len(outcomes):.0%}) and {failed} fail"


def _measured(outcomes: list[Outcome]) -> str:
    lines = []
    for dataset in dict.fromkeys(outcome.dataset for outcome in outcomes):
        own = [outcome for outcome in outcomes if outcome.dataset == dataset]
        order = [verdicts.FAILS, verdicts.OPEN, verdicts.HOLDS]
        worst = min(own, key=lambda outcome: (order.index(outcome.verdict), outcome.slack))
        if all(outcome.estimate is None for outcome in own):
            lines.append(f"{dataset}: not run.")
            continue
        value = "was not run"
        if found := worst.estimate:
            form = "+.3f" if worst.check.against else ".3f"
            mean, low, high = (number(x, form) for x in (found.value, found.low, found.high))
            value = f"is {mean} [{low}, {high}]"
        held = f"{verdicts.tally(own, verdicts.HOLDS)} of {len(own)} hold"
        lines.append(f"{dataset}: {held}; {worst.check.what} {value}.")
    return "\n".join(lines)


def _detail(outcome: Outcome) -> dict[str, Any]:
    found = outcome.estimate
    return {
        "dataset": outcome.dataset,
        "check": outcome.check.what,
        "claimed": _claimed(outcome.check),
        "measured": found.value if found else np.nan,
        "low": found.low if found else np.nan,
        "high": found.high if found else np.nan,
        "seeds": outcome.seeds,
        "verdict": outcome.verdict,
    }


def _claimed(check: Check) -> str:
    if check.low == -inf:
        return f"≤ {check.high:g}"
    if check.high == inf:
        return f"≥ {check.low:g}"
    return f"±{check.high:g}" if check.low == -check.high else f"{check.low:g} to {check.high:g}"
