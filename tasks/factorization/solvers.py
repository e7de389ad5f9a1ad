"""The two solvers by name. Each module offers `nmfsc`, `modnmf` and its stopping `rule`."""

from tasks.factorization import coordinate, gradient
from tasks.parameters import Choice

SOLVERS = {"coordinate": coordinate, "gradient": gradient}
SOLVER = Choice(tuple(SOLVERS))
