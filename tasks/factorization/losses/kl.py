"""The Kullback-Leibler divergence (Lee and Seung, NIPS 13, 2001)."""

from tasks.factorization.divergence import fit_divergence
from tasks.factorization.fit import Fit
from tasks.factorization.problem import NMFProblem
from tasks.factorization.solvers import SolvedLoss


def _kl(problem: NMFProblem) -> Fit:
    """Minimise Σ V log(V / WH) − V + WH, which is infinite unless WH is positive wherever V is."""
    V = problem.V.whole()
    return fit_divergence(V, problem.r, problem.rng, problem.max_iter, problem.tol, problem.mask)


kl = SolvedLoss("kl", _kl)
