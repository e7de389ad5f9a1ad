"""Count a method's mistakes, from rows with an image's `truth`, its `label` and `correct`."""

import pandas as pd


def by_class(predictions: pd.DataFrame) -> pd.DataFrame:
    """Return each class's rate, the lowest first, and what it was most often taken for."""
    groups = predictions.groupby("truth", observed=True)["correct"]
    table = pd.DataFrame({"shown": groups.size(), "right": groups.sum(), "rate": groups.mean()})
    commonest = confusions(predictions).drop_duplicates("class").set_index("class")["taken for"]
    table["most often taken for"] = commonest
    return table.sort_values("rate", kind="stable").rename_axis("class").reset_index()


def confusions(predictions: pd.DataFrame) -> pd.DataFrame:
    """Return how often each class was taken for each other, the commonest pair first."""
    wrong = predictions[~predictions["correct"]]
    counts = wrong.groupby(["truth", "label"], observed=True).size()
    table = counts.sort_values(ascending=False, kind="stable").reset_index()
    table.columns = ["class", "taken for", "times"]
    shown = predictions["truth"].value_counts()
    return table.assign(**{"share of the class": table["times"] / shown[table["class"]].to_numpy()})
