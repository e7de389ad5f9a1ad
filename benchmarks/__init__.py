"""Benchmarks of speed and of accuracy. Run them with `python -m benchmarks PART`.

Read `__main__.py` first. Every other file lists what it measures under `PARTS`.
"""
