"""The built-in changes to images, which `tasks.methods.catalogue` finds by itself.

Read `covers.py` first: those hide pixels. `disturbances.py` has the noise and the moves.
"""
