"""The words by which a name says that its images are for training, validation or testing."""

import re
from collections.abc import Iterable
from functools import lru_cache

# Those of Hugging Face's `datasets`, and MNIST's.
SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing", "eval", "evaluation", "t10k"], "test"),
}
_FILLER = r"(?:sets?|data|dataset|images?|imgs?|split)"
_SPLIT = re.compile(rf"(?<![a-z])({'|'.join(SPLIT_WORDS)}){_FILLER}?(?![a-z])")
_GROUPING = re.compile(r"(?<![a-z])(split|(sub)?set|fold|partition|usage)s?(?![a-z])")


@lru_cache
def split_of(name: str) -> tuple[str, str]:
    """Read a name like `Test_set` or `PublicTest`: train, val, test or "", and the rest of it."""
    lower = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    if not (found := _SPLIT.search(lower)):
        return "", ""
    words = re.findall(r"[^\W_]+", f"{lower[: found.start()]} {lower[found.end() :]}")
    return SPLIT_WORDS[found[1]], "_".join(w for w in words if not re.fullmatch(_FILLER, w))


def may_split(title: str) -> bool:
    """Return whether the title of a column, an array or a file suggests that it holds a split."""
    return bool(split_of(title)[0] or _GROUPING.search(title.lower()))


def is_divided(names: Iterable[str]) -> bool:
    """Return whether these names include a set to train on and one to hold back."""
    words = [split_of(name) for name in set(names)]
    # Among other names, those like `eye test` are classes, and only bare words count.
    worded = all(split for split, _ in words)
    splits = {split for split, rest in words if worded or not rest}
    return "train" in splits and not splits.isdisjoint({"val", "test"})
