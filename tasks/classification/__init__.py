"""The last step of the pipeline: label an image by its nearest training image, or by a classifier.

Read `batch.py` first, which is what a distance is given, and then `distances/euclidean.py`.
"""
