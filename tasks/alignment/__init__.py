"""Align images: undo the shift, turn and zoom that careless cropping gave each of them.

Read `poses.py` first, which says how a move is written down. `search.py` finds the pose in which
an image agrees best with some templates, with its inner loops in `kernels.py`. Two modules use
that search. `training.py` brings the training images into line with each other, and
`registration.py` brings a test image into line with them. `methods.py` offers both to the
pipeline as ``align: true``.
"""
