"""A trained recogniser to take home: as a file, or as a scikit-learn estimator."""
