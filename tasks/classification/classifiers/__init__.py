"""The built-in classifiers, one to a file. `tasks.methods.catalogue` finds each by its decorator.

Read `lrc.py` first, which is the simplest.
"""
