"""Compute the trials of a study, in this process or on Ray's workers.

Read `runner` first: it takes a plan, and returns the results. `dispatch` cuts the trials into
tasks, `worker` computes one task, and `pool` starts the workers. Only `cluster` knows Ray.
"""
