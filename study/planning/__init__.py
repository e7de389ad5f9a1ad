"""Which trials a study has, and which of them runs next. Only this package uses Optuna.

Read `plan.py` first, which expands a config into points. `design.py` makes a trial of each point,
and `schedule.py` hands the trials out.
"""
