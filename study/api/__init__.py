"""What the commands do, as functions that raise errors and return results.

Read `launching.py` first, which is `study.run`.
"""
