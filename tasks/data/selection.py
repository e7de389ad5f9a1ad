"""Choose a dataset's images, their classes and their split, whatever they were read from."""

import fnmatch
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, compress
from typing import NamedTuple

import numpy as np

from tasks.data.dataset import TEST_SHARE, Dataset, fingerprints
from tasks.data.description import LEAVE_ONE_OUT, Source
from tasks.data.listing import as_text
from tasks.data.preparation import Prepared, check_limits, some
from tasks.data.split_words import is_divided, may_split, split_of
from tasks.errors import InputError

MOST_SETS = 10  # What has more values than this is not taken for a split.
_PLACES = re.compile(r"(\d+)\.\.(\d*)")
# What spreadsheets, pandas, R and databases write where there is no value.
_NO_VALUE = re.compile(r"#\D\S*[!?]|#N/?[A-Z]|N/?A|n/a|<NA>|NaN|nan|NULL|null|None")


class Selection(NamedTuple):
    """Which of the listed images are `used`, and for those, their names, classes and split."""

    used: np.ndarray
    names: list[str]
    classes: list[str]
    is_test: np.ndarray
    is_val: np.ndarray
    tests: Mapping[str, np.ndarray]
    remarks: list[str]
    groups: list[str]


def as_label(value: object) -> str:
    """Spell a label: text as it is, 7.0 as 7, and a missing one as ""."""
    if isinstance(value, np.ndarray | list):  # Such as a cell of a MATLAB cell array.
        value = np.ravel(value)[0] if np.size(value) == 1 and value is not np.ma.masked else None
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, float | np.floating):
        value = None if np.isnan(value) else int(value) if float(value).is_integer() else value
    return "" if value is None else as_text(str(value))


def labels_by(expression: str, names: Sequence[str], wrapper: str = "") -> list[str]:
    """Return what a regular expression finds in each name: its groups, or else its whole match."""
    compiled = re.compile(as_text(expression))
    found = [compiled.search(name) or compiled.search(wrapper + name) for name in names]
    return ["_".join(filter(None, m.groups() or [m.group()])) if m else "" for m in found]


def matches(names: Sequence[str], patterns: Sequence[str], wrapper: str = "") -> list[list[int]]:
    """Return the names that each shell pattern takes: whole, from a folder on, or by a folder.

    Args:
        wrapper: The folders that were dropped from every name, which a pattern may still spell.
    """
    spelled = (as_text(pattern).replace("\\", "/").removeprefix("./") for pattern in patterns)
    globs = [pattern.removeprefix(wrapper).strip("/") for pattern in spelled]
    # Those that are plain names are looked up, as a protocol may list thousands.
    found: dict[str, list[int]] = {glob: [] for glob in globs}
    for index, name in enumerate(names if globs else ()):
        parts = name.split("/")
        for start, end in combinations(range(len(parts) + 1), 2):
            if (run := "/".join(parts[start:end])) in found:
                found[run].append(index)
    for glob in found:
        if not found[glob] and re.search(r"[*?[]", glob):
            fits = re.compile("|".join(map(fnmatch.translate, [f"*/{glob}", f"*/{glob}/*"]))).match
            # The second slash is for a pattern like */ada/*, where ada is at the top.
            found[glob] = [index for index, name in enumerate(names) if fits(f"//{name}")]
    return [found[glob] for glob in globs]


def kept(names: Sequence[str], source: Source, wrapper: str = "") -> np.ndarray:
    """Return which names `exclude` leaves."""
    left = np.ones(len(names), bool)
    for indices in matches(names, source.exclude, wrapper):
        left[indices] = False
    return left


def select(
    names: Sequence[str],
    classes: Sequence[str] | None,
    groupings: Mapping[str, Sequence[str]],
    source: Source,
    wrapper: str = "",
) -> Selection:
    """Apply the config's patterns and its `label` to the images that a source lists.

    Args:
        classes: Each image's class, "" where it has none; or None if its folders give it.
        groupings: By its title, each column, array or level of folders that may hold a split.
    """
    left = kept(names, source, wrapper)
    if not left.any():
        raise InputError("exclude leaves no images" if names else "there are no images in it")
    remarks = [f"{np.sum(~left):,} left out by exclude"] if source.exclude else []
    names = list(compress(names, left))
    groupings = {title: list(compress(cells, left)) for title, cells in groupings.items()}
    classes = None if classes is None else list(compress(classes, left))
    classes = labels_by(source.label, names, wrapper) if source.label else classes
    groups = groupings.pop(source.group, None) if source.group else []
    if groups is None:
        groups = labels_by(str(source.group), names, wrapper)
    if missed := [name for name, group in zip(names, groups, strict=False) if not group]:
        raise InputError(f"group '{source.group}' finds no group for {some(missed)}; change it")
    splits = _grouping(groupings, classes or [name.partition("/")[0] for name in names], source)
    train, val, tests = _split(names, classes, splits, source, wrapper, remarks)
    tested = np.any([np.zeros_like(train), *tests.values()], axis=0)
    spelled = classes or _class_folders(names, train & ~val, tested | val)
    if source.test_share == 0:
        train, tested, tests = np.ones_like(train), np.zeros_like(train), {}

    used = train | val | tested
    if strays := np.flatnonzero(~used).tolist():
        if not (source.train or source.tests):
            raise InputError(
                f"{names[strays[0]]} is outside the training and test sets, in "
                f"{splits[strays[0]]!r}; place it with train or tests, or use exclude"
            )
        remarks.append(f"in no set, and so left out: {some([names[index] for index in strays])}")
    for name, members in {**tests, "train": train | val}.items():
        if not members.any():
            raise InputError(f"no images are left for {name or 'tests'}")
    names, spelled = list(compress(names, used)), list(compress(spelled, used))
    check_limits(len(names))
    spelled = _checked(spelled, names, source, typed=bool(classes and not source.label))
    left[left] = used
    sets = {name: members[used] for name, members in tests.items() if name}
    return Selection(
        left, names, spelled, tested[used], val[used], sets, remarks, [*compress(groups, used)]
    )


def _grouping(
    groupings: Mapping[str, Sequence[str]], classes: Sequence[str], source: Source
) -> Sequence[str]:
    """Return the grouping with a split's words or a pattern, or else one that could be a split."""
    if len(set(groupings.get("split", ()))) > 1:
        return groupings["split"]
    patterns = {*source.train, *source.val, *(p for _, some in source.tests for p in some)}
    possible = [t for t, cells in groupings.items() if _could_split(t, cells, classes)]
    found = [title for title, cells in groupings.items() if is_divided(cells)]
    found = found or [title for title in possible if patterns.intersection(groupings[title])]
    taken = {tuple(c in patterns or split_of(c)[0] == "test" for c in groupings[t]) for t in found}
    if len(taken) > 1:
        raise InputError(
            f"{' and '.join(found)} could each give the split; name one with "
            "columns: {split: HEADING}, or as split in arrays"
        )
    return groupings[(found or possible)[0]] if found or possible else [""] * len(classes)


def _could_split(title: str, cells: Sequence[str], classes: Sequence[str]) -> bool:
    """Its title may say so, or its few values cut across the classes. Numbers count as a flag."""
    counts = Counter(cell for cell, _ in set(zip(cells, classes, strict=True)))
    first, *others = sorted(counts.values(), reverse=True)  # How many classes each value is in.
    most = MOST_SETS if re.search(r"[^\W\d]", "".join(set(cells))) else 2
    across = 0 < len(others) < most and others[0] > 1 and first > len(set(classes)) / 2
    return across or bool(others and may_split(title))


def _split(
    names: Sequence[str],
    classes: Sequence[str] | None,
    splits: Sequence[str],
    source: Source,
    wrapper: str,
    remarks: list[str],
) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """Return the training images, the validation images and the test sets, and add to `remarks`."""
    values, index = np.unique(splits, return_inverse=True)
    divided = is_divided(values)
    if divided and (source.test_share or source.folds):
        key = "folds" if source.folds else "test_share"
        raise InputError(f"it has its own test images, so leave {key} out")
    if not (divided or source.train or source.tests) and len(values) > 1:
        groups = ", ".join(map(repr, values[:5].tolist()))
        if source.test_share is None and not (source.train_per_class or source.folds):
            raise InputError(
                f"its images are grouped as {groups}, which could be a split; say which is which "
                "with train: NAME or tests: NAME, or draw a split with test_share: 0.33"
            )
        remarks.append(f"pooled, and not taken for a split: {groups}")
    own, sets = np.array([split_of(value) if divided else ("", "") for value in values]).T[:, index]
    if not (source.tests or "test" in own):  # What it holds back is all that there is to test on.
        own, sets = np.where(own == "val", "test", own), np.full(len(own), "")

    def take(key: str, patterns: Sequence[str], barred: np.ndarray) -> np.ndarray:
        taken, idle = np.zeros(len(names), bool), []
        for pattern, indices in zip(patterns, matches(names, patterns, wrapper), strict=True):
            if pattern in values:
                indices = np.flatnonzero(values[index] == pattern).tolist()
            elif span := _PLACES.fullmatch(pattern):
                places = _places(names, classes, own)
                within = (places >= int(span[1])) & (places <= int(span[2] or len(names)))
                indices = np.flatnonzero(within).tolist()
            taken[indices] = ~barred[indices]
            idle += [] if taken[indices].any() else [repr(pattern)]
        if not taken.any():
            among = " in its part of the data's own split" if barred.any() else ""
            raise InputError(f"{key} matches no image{among}; their names are like {names[0]}")
        remarks.extend([f"in {key}, no image matches {some(idle)}"] if idle else [])
        return taken

    keys = {name: f"tests.{name}".rstrip(".") for name, _ in source.tests}
    tests = {name: take(keys[name], patterns, own == "train") for name, patterns in source.tests}
    for name in (own_sets := [] if tests else np.unique(sets[own == "test"]).tolist()):
        tests[(name or "test") if len(own_sets) > 1 else ""] = (own == "test") & (sets == name)
    tested = np.any([np.zeros(len(names), bool), *tests.values()], axis=0)
    val = take("val", source.val, own == "test") if source.val else (own == "val") & ~tested
    train = own == "train" if divided else ~tested
    train = take("train", source.train, own == "test") if source.train else train
    for name, members in tests.items():
        for key, others in ("train", train), ("val", val):
            if both := list(compress(names, members & others)):
                raise InputError(f"{key} and {keys[name]} both take {some(both)}")
    return train, val, tests or ({"": ~(train | val)} if source.train else {})


def _places(names: Sequence[str], classes: Sequence[str] | None, own: np.ndarray) -> np.ndarray:
    """Number the pictures of each class from 1, in order of name, where 2 comes before 10."""
    padded = [re.sub(r"\d+", lambda number: number[0].zfill(20), name) for name in names]
    groups = list(zip(classes or map(posixpath.dirname, names), own.tolist(), strict=True))
    places, counts = np.empty(len(names), int), Counter[tuple[str, str]]()
    for index in sorted(range(len(names)), key=padded.__getitem__):
        counts[groups[index]] += 1
        places[index] = counts[groups[index]]
    return places


def _class_folders(names: Sequence[str], train: np.ndarray, held: np.ndarray) -> list[str]:
    """Return each image's top folder, or the next where the top ones follow the split."""
    paths = [[*name.split("/")[:-1], "", "", ""] for name in names]
    trained, others = ({path[0] for path in compress(paths, part)} for part in (train, held))
    deeper = any(path[1] for path in paths) or is_divided(trained | others)
    if not (others and trained.isdisjoint(others) and deeper):
        return [path[0] for path in paths]
    # Archives often repeat a folder, as in train/train/ada.
    return [path[2] if path[0] == path[1] and path[2] else path[1] for path in paths]


def _checked(classes: list[str], names: Sequence[str], source: Source, typed: bool) -> list[str]:
    """Refuse a missing class, and spellings that could be one class or two.

    Args:
        typed: Whether the classes are the values of a table or an array, and not parts of names.
    """
    if source.test_share == 0 and not any(classes) and not source.label:
        return ["unlabelled"] * len(classes)
    if missed := [name for name, label in zip(names, classes, strict=True) if not label]:
        if source.label:
            problem = f"label '{source.label}' finds no class in {some(missed)}; change it"
        elif typed:
            problem = f"there is no label for {some(missed)}; fill it in"
        else:
            problem = (
                f"{missed[0]} has no class; put each image in a subfolder named for its class, add "
                "a metadata.csv, say where a name has its class, as in label: 'obj(\\d+)'"
            )
        raise InputError(f"{problem}, or leave such images out with exclude")
    if source.exact_labels:
        return classes
    distinct, spellings = set(classes), dict[str, str]()
    whole = {
        x: n for x in distinct if typed and (n := re.sub(r"^(-?\d+)\.0+$", r"\1", x)) in distinct
    }
    for label in sorted({whole.get(label, label) for label in distinct}):
        if typed and _NO_VALUE.fullmatch(label):
            raise InputError(
                f"the label of {names[classes.index(label)]} is {label!r}, which stands for no "
                "value; fill it in, use exclude, or keep it as a class with exact_labels: true"
            )
        # The letters A and a are two classes, and so are 007 and 7.
        plain = re.sub(r"^(-?\d+\.\d+?)0+$", r"\1", " ".join(label.split()).casefold())
        if (other := spellings.setdefault(plain if len(label) > 1 else label, label)) != label:
            raise InputError(
                f"it has the labels {other!r} and {label!r}; spell them alike, "
                "or keep them as two classes with exact_labels: true"
            )
    return [whole.get(label, label) for label in classes]


def assemble(
    chosen: Selection, prepared: Prepared, source: Source, classes: Sequence[str] | None = None
) -> Dataset:
    """Make the dataset. Its classes and images are put in order of their pixels, in place.

    Args:
        classes: Those of a built-in dataset, which keeps its published order.
    """
    images, hidden, order = prepared.images, prepared.hidden, list(range(len(chosen.names)))
    hashes = fingerprints(images, hidden)
    remarks = [*chosen.remarks, *prepared.remarks, *_odd_shades(prepared, chosen.names)]
    if classes is None:
        keys = list(zip(chosen.is_test.tolist(), hashes.tolist(), strict=True))
        members: dict[str, list[int]] = {}
        for index in sorted(order, key=lambda index: (keys[index], chosen.names[index])):
            members.setdefault(chosen.classes[index], []).append(index)
        classes = sorted(members, key=lambda name: ([keys[index] for index in members[name]], name))
        order = [index for name in classes for index in members[name]]
        for part in np.array_split(images.reshape(len(images), -1), 32, axis=1):
            part[:] = part[order]  # A part at a time, so that there is no second copy of them all.
    numbers = {name: number for number, name in enumerate(classes)}
    groups: dict[str, int] = {}  # They are numbered as they occur, so their names play no part.
    if chosen.groups:
        numbered = np.array([groups.setdefault(chosen.groups[i], len(groups)) for i in order])
    dataset = Dataset(
        images,
        np.array([numbers[chosen.classes[index]] for index in order]),
        tuple(classes),
        tuple(chosen.names[index] for index in order),
        is_test=chosen.is_test[order] if chosen.is_test.any() else None,
        test_share=TEST_SHARE if source.test_share is None else float(source.test_share),
        scale=prepared.scale,
        is_val=chosen.is_val[order] if chosen.is_val.any() else None,
        tests={name: members[order] for name, members in chosen.tests.items()},
        train_per_class=source.train_per_class,
        remarks=tuple(remarks),
        hidden=None if hidden is None else hidden[order],
        groups=numbered if groups else None,
    )
    if source.folds:
        folds = dataset.most_folds if source.folds == LEAVE_ONE_OUT else int(source.folds)
        dataset = replace(dataset, folds=folds)
    vars(dataset)["fingerprints"] = hashes[order]  # Fills the cached property.
    return dataset


def _odd_shades(prepared: Prepared, names: Sequence[str]) -> Iterable[str]:
    rows = prepared.images.reshape(len(names), -1)
    brightest = rows.max(axis=1)
    if blank := list(compress(names, rows.min(axis=1) == brightest)):
        yield f"of one shade all over: {some(blank)}"
    if prepared.scale.kind != "features" and (usual := np.quantile(brightest, 0.9)) < 1 / 4:
        yield (
            f"nine images in ten reach no more than {usual:.0%} of white; "
            "if they are not meant to be dark, state scale: [black, white]"
        )
