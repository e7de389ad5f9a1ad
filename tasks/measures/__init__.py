"""The built-in measures, which judge the labels or the clusters that images were given.

Read `labels.py` first. `tasks.methods.catalogue` finds each measure by its decorator.
"""
