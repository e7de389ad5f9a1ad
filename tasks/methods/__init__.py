"""How methods are declared and found, whether they are built in or come from a plugin.

Read `declarations.py` first, which has the decorators, and then `catalogue.py`, which finds what
they declare. `plugins.py` reads and runs a user's file, with help from `helpers.py` and
`syntax.py`. `hashing.py` tells when a method's code has changed.
"""
