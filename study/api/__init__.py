"""What the commands do, as functions that raise and return.

Each imports MLflow, pandas and Matplotlib only once it needs them, as they take seconds.
"""
