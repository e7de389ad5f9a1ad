"""The built-in distances, one to a file. `tasks.methods.catalogue` finds each by its decorator.

Read `euclidean.py` first, which is the shortest.
"""
