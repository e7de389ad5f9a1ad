"""Make a `Dataset` of the chosen images, in an order that depends on their pixels alone."""

import posixpath
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from tasks.data.dataset import TEST_SHARE, Dataset, fingerprints
from tasks.data.decoding import decode_dataset
from tasks.data.description import LEAVE_ONE_OUT, Source
from tasks.data.listing import ImageFile
from tasks.data.preparation import Prepared
from tasks.data.selection import Chosen
from tasks.data.wording import several
from tasks.errors import InputError

_PARTS = 32  # The images are reordered a part at a time, so that there is no second copy of them.
_NEARLY_ALL = 0.9  # A file is called unlike the rest only if this share of them agree.
_DARK = 1 / 4  # Images that stay below this share of white were probably read on a wrong scale.


def assemble(
    chosen: Chosen,
    prepared: Prepared,
    source: Source,
    classes: Sequence[str] | None = None,
    columns: Sequence[str] = (),
) -> Dataset:
    """Make the dataset. Its images are sorted in place, so that their names affect no rate.

    Parameters
    ----------
    classes
        The classes of a built-in dataset, which keeps its published order.
    columns
        The headings of the columns that a table's rows were read from.
    """
    images, hidden, sets = prepared.images, prepared.hidden, chosen.sets
    hashes, tested = fingerprints(images, hidden), sets.tested
    remarks = [*chosen.remarks, *prepared.remarks, *_odd_shades(prepared, chosen.names)]
    order = list(range(len(images)))
    if classes is None:
        classes, order = _sorted(chosen, list(zip(tested.tolist(), hashes.tolist(), strict=True)))
        for part in np.array_split(images.reshape(len(images), -1), _PARTS, axis=1):
            part[:] = part[order]
    dataset = Dataset(
        images,
        _numbered([chosen.labels.cells[index] for index in order], classes),
        tuple(classes),
        tuple(chosen.names[index] for index in order),
        is_test=tested[order] if tested.any() else None,
        test_share=TEST_SHARE if source.test_share is None else float(source.test_share),
        scale=prepared.scale,
        is_val=sets.val[order] if sets.val.any() else None,
        tests={name: members[order] for name, members in sets.tests.items() if name},
        train_per_class=source.train_per_class,
        remarks=tuple(remarks),
        hidden=None if hidden is None else hidden[order],
        columns=tuple(columns),
        labels_from=chosen.labels.origin,
        split_from=chosen.split_from,
    )
    if chosen.groups:
        groups = [chosen.groups.cells[index] for index in order]
        numbers = _numbered(groups, list(dict.fromkeys(groups)))
        dataset = replace(dataset, groups=numbers, groups_from=chosen.groups.origin)
    if source.folds:
        folds = dataset.most_folds if source.folds == LEAVE_ONE_OUT else int(source.folds)
        dataset = replace(dataset, folds=folds)
    vars(dataset)["fingerprints"] = hashes[order]  # Fills the cached property.
    return dataset


def assemble_files(files: Sequence[ImageFile], chosen: Chosen, source: Source) -> Dataset:
    """Make the dataset of the `chosen` files, with remarks on those that are unlike the rest."""
    if source.stored_size or source.array_names:
        raise InputError("stored_size and arrays are for arrays, not image files; use size")
    files = [replace(file, page=source.page) for file in compress(files, chosen.used)]
    prepared, stored = decode_dataset(files, ~chosen.sets.tested, source.size, source.scale)
    plain = [posixpath.basename(name).lower().replace(".jpeg", ".jpg") for name in chosen.names]
    letters = [re.sub(r"[\W\d_]", "", name) for name in plain]
    endings = [posixpath.splitext(name.partition("[")[0])[1] for name in plain]
    odd = {
        "name": _odd_ones(chosen.names, letters) or _odd_ones(chosen.names, endings),
        "size": _odd_ones(chosen.names, [one.size for one in stored]),
        "depth": _odd_ones(chosen.names, [one.extent.kind for one in stored]),
    }
    chosen.remarks.extend(
        f"unlike the rest in {trait}: {odd[trait]}" for trait in odd if odd[trait]
    )
    animated = [name for name, one in zip(chosen.names, stored, strict=True) if one.is_animated]
    if animated and not source.page:
        chosen.remarks.append(f"animated, and read by the first frame: {several(animated)}")
    return assemble(chosen, prepared, source)


def _sorted(chosen: Chosen, keys: Sequence[tuple[bool, bytes]]) -> tuple[list[str], list[int]]:
    """Return the classes, and the indices of the images class by class, both in order of `keys`."""
    members: dict[str, list[int]] = {}
    for index in sorted(range(len(keys)), key=lambda index: (keys[index], chosen.names[index])):
        members.setdefault(chosen.labels.cells[index], []).append(index)
    classes = sorted(members, key=lambda name: ([keys[index] for index in members[name]], name))
    return classes, [index for name in classes for index in members[name]]


def _numbered(cells: Sequence[str], values: Sequence[str]) -> np.ndarray:
    numbers = {value: number for number, value in enumerate(values)}
    return np.array([numbers[cell] for cell in cells])


def _odd_ones(names: Sequence[str], traits: Sequence[Hashable]) -> str:
    """Name the files whose trait differs from the one that nearly all have."""
    (_, usual), *others = Counter(traits).most_common()
    if usual < _NEARLY_ALL * len(names):
        return ""
    examples = [
        (f"{count:,} such as " if count > 1 else "") + names[traits.index(trait)]
        for trait, count in others[:3]
    ]
    rest = sum(count for _, count in others[3:])
    return "; ".join([*examples, f"and {rest:,} more"] if rest else examples)


def _odd_shades(prepared: Prepared, names: Sequence[str]) -> Iterator[str]:
    rows = prepared.images.reshape(len(names), -1)
    brightest = rows.max(axis=1)
    if blank := list(compress(names, rows.min(axis=1) == brightest)):
        yield f"of one shade all over: {several(blank)}"
    if prepared.scale.kind != "features" and (usual := np.quantile(brightest, 0.9)) < _DARK:
        yield (
            f"nine images in ten reach no more than {usual:.0%} of white; "
            "if they are not meant to be dark, state scale: [black, white]"
        )
