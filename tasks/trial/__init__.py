"""A trial: one point of a study, computed as one fit and the scores that follow from it.

Read `steps.py` first, which describes a trial. `fit_step.py` and `score_step.py` compute it.
"""
