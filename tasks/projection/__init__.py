"""The projection: turn images into codes in a basis W.

Read `methods.py` first, which has the three projections. `basis.py` holds W and does the algebra.
"""
