"""Conditions: changes that cover, move or add noise to images before any method sees them.

Read `conditions.py` first, which turns a config's entry into a condition. `painting.py` applies
one to images, and `changes/` has the built-in changes.
"""
