"""The words by which a name says that its images are for training, validation or testing."""

import re
from collections.abc import Iterable
from functools import lru_cache

# These are the words of Hugging Face's `datasets`, and MNIST's.
SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing", "eval", "evaluation", "t10k"], "test"),
}
_FILLER = r"(?:sets?|data|dataset|images?|imgs?|split)"
_SPLIT = re.compile(rf"(?<![a-z])({'|'.join(SPLIT_WORDS)}){_FILLER}?(?![a-z])")
_SPLIT_TITLE = re.compile(r"(?<![a-z])(split|(sub)?set|fold|partition|usage)s?(?![a-z])")


@lru_cache
def split_of(name: str) -> tuple[str, str]:
    """Return the set that a name stands for ("train", "val", "test" or ""), and the rest of it.

    For example, `Test_set` gives ("test", ""), and `PublicTest` gives ("test", "public").
    """
    lower = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    if not (found := _SPLIT.search(lower)):
        return "", ""
    words = re.findall(r"[^\W_]+", f"{lower[: found.start()]} {lower[found.end() :]}")
    return SPLIT_WORDS[found[1]], "_".join(w for w in words if not re.fullmatch(_FILLER, w))


def may_split(title: str) -> bool:
    """Return whether the title of a column, an array or a file suggests that it holds a split."""
    return bool(split_of(title)[0] or _SPLIT_TITLE.search(title.lower()))


def is_divided(names: Iterable[str]) -> bool:
    """Return whether these names include a set to train on and a set to hold back.

    Among other names, `steam train` and `eye test` are classes. There the two must be alike but
    for the word of the split, as `seg_train` and `seg_test` are.
    """
    parsed = [split_of(name) for name in set(names)]
    trained = {rest for split, rest in parsed if split == "train"}
    held_back = {rest for split, rest in parsed if split in ("val", "test")}
    if all(split for split, _ in parsed):
        return bool(trained and held_back)
    return bool(trained & held_back)
