"""The parameters that nmf, nmfsc and modnmf share, and how each loss is handed their problem."""

from dataclasses import dataclass, replace
from typing import Any

from tasks.factorization.algebra import unit_codes
from tasks.factorization.devices import DEVICE
from tasks.factorization.fit import Fit
from tasks.factorization.problem import NMFProblem
from tasks.factorization.stopping import MAX_ITER, TOL
from tasks.factorization.weighted import Reweighted
from tasks.methods.declarations import LOSS, Loss
from tasks.methods.parameters import Choice

SETTINGS: dict[str, Any] = {
    "loss": LOSS,
    "solver": Choice(("coordinate", "gradient", "published")),  # The last two are the same.
    "max_iter": MAX_ITER,
    "tol": TOL,
    "device": DEVICE,
}


@dataclass(frozen=True)
class SolvedLoss(Loss):
    """A loss with a solver of its own: its function takes an `NMFProblem` and returns the `Fit`.

    Any other loss only turns residuals into weights. If a loss `gives_trust`, it takes NaN for an
    unknown entry, and its fit always has a trust.
    """

    gives_trust: bool = False


def solve(problem: NMFProblem) -> Fit:
    """Return the fit under the problem's loss, with rows of H of unit norm."""
    if isinstance(problem.loss.method, SolvedLoss):
        fit = problem.loss(problem)
    else:
        fit = Reweighted(problem).descend()
    W, H = unit_codes(fit.W, fit.H)
    return replace(fit, W=W, H=H)
