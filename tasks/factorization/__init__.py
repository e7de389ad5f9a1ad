"""Factorize V, a matrix of pixels by images, into a basis W and codes H.

Read `fitting.py` first. Its `factorize` checks the input, and calls one of the `algorithms`.

For nmf, nmfsc and modnmf, go on in this order:

- `solvers.py` passes an `NMFProblem` (`problem.py`) to one of the `losses`.
- `coordinate.py` is the default solver, and `gradient.py` is the published one.
- `targets.py` gives a solver its products with V, or with a cheaper approximation of V.
- `kernels.py` has the innermost loops for the CPU, and `torch_backend.py` has them for a GPU.
- `parallel.py` shares a large fit among threads.
- `weighted.py` fits images that have unknown or damaged pixels.
"""
