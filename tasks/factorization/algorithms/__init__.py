"""The built-in algorithms, one to a file. `tasks.methods.catalogue` finds each by its decorator.

Read `lnmf.py` first, which is a whole algorithm in one short file.
"""
