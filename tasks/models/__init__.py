"""A trained recogniser to use after a study: as a file, or as a scikit-learn estimator.

Read `model.py` first. `model_file.py` has the file's layout, `estimators.py` the estimators, and
`weighing.py` the confidence and the repairs that both offer.
"""
