"""Plain operations on stacks of images, which every step of the pipeline shares.

Read `stacks.py` first, which says how a stack is laid out. `filters.py` blurs and resizes them.
"""
