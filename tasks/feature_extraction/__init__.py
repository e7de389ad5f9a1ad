"""Features: what is factorized of an image.

Each built-in kind is one file, which `tasks.methods.catalogue` finds by itself. Read `grey.py`
first. `extraction.py` runs any of them, and checks the result.
"""
