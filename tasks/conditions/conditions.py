"""Read a condition from a config: the changes that are made to each image, in order."""

import hashlib
import io
import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from tasks.data.decoding import read_picture
from tasks.data.listing import ImageFile
from tasks.errors import InputError, unknown
from tasks.methods import catalogue, hashing
from tasks.methods.declarations import Change
from tasks.methods.parameters import Choice, Number, Span
from tasks.methods.plugins import Plugin

FILLS = ("black", "white", "gray", "noise", "salt_pepper", "texture")
MAX_LEVELS = 100
MAX_CHANGES = 20
MAX_PICTURE_SIDE = 512
COVERED_SHARE = "covered share (%)"

Entry = Mapping[str, Any] | Sequence[Mapping[str, Any]]
"""A condition as a config gives it: one change, or a list of them."""

_IMPLIED = ("rectangles", "shift")  # A config may leave these names out, as in {rotate: 10}.
_PICTURE_ENDINGS = (".pgm", ".ppm")
_QUANTITIES = {
    "share": COVERED_SHARE,
    "count": "number of rectangles",
    "shift": "largest shift (%)",
    "rotate": "largest turn (degrees)",
    "zoom": "largest zoom (%)",
    "sigma": "σ of the Gaussian noise",
    "b": "scale of the Laplace noise",
}


@dataclass(frozen=True)
class Applied:
    """One change of a condition.

    Attributes
    ----------
    name
        The name of an `@occlusion`.
    values
        Each of its parameters, with its value.
    fill
        One of `FILLS`, or "picture" and the start of a hash. It is None if no pixel is hidden.
    pictures
        The picture that fills it, as a PGM file, and also as a PPM file if it has colour.
    """

    name: str
    values: tuple[tuple[str, Any], ...]
    fill: str | None
    picture_hash: str | None = None
    pictures: tuple[bytes, ...] = field(default=(), repr=False, compare=False)

    @property
    def moves(self) -> bool:
        """Whether it is the built-in change that shifts, turns and zooms the images."""
        return self.name == "shift" and self.fill is None

    def method(self, plugins: tuple[Plugin, ...] = ()) -> Change:
        """Return the change's declaration."""
        if self.name not in (known := catalogue.occlusions(plugins)):
            raise unknown("occlusion", self.name, known)
        return known[self.name]


@dataclass(frozen=True)
class Occlusion:
    """A condition: a list of changes. `Occlusion.parse` makes one.

    Attributes
    ----------
    level
        How severe it is, if one number says so: its value in a sweep, or its single share.
    quantity
        What the level measures, as the label of an axis. With "(%)", it is 100 times the level.
    sweep
        The name of the config's entry, if that lists several levels.
    """

    changes: tuple[Applied, ...]
    description: str
    level: float | None = None
    quantity: str | None = None
    sweep: str | None = None

    @classmethod
    def parse(cls, entry: Entry, folder: Path = Path(), plugins: tuple[Plugin, ...] = ()) -> Self:
        """Return the one condition that an entry such as `{"square": 0.3}` describes."""
        changes = tuple(_applied(mapping, folder, plugins) for mapping in _mappings(entry))
        description = ", then ".join(_caption(change, plugins) for change in changes)
        method = changes[0].method(plugins)
        first = next(iter(method.parameters), "")
        if len(changes) > 1 or changes[0].moves or not _is_share(method, first):
            return cls(changes, description)
        return cls(changes, description, changes[0].values[0][1], _quantity(method, first))

    @classmethod
    def restore(
        cls, spec: Mapping[str, Any], files: Mapping[str, bytes], plugins: tuple[Plugin, ...] = ()
    ) -> Self:
        """Return the condition that gave this `spec()`. Painting needs its `files()` too."""
        if "description" not in spec:  # Format 1 stored the config's own mapping.
            return cls.parse(spec, plugins=plugins)
        if "changes" not in spec:
            spec = _from_format_2(spec)
        changes = []
        for name, values, fill, key in spec["changes"]:
            values = tuple((name, tuple(v) if isinstance(v, list) else v) for name, v in values)
            stored = (files.get(f"{key}{ending}") for ending in _PICTURE_ENDINGS)
            changes.append(Applied(name, values, fill, key, tuple(filter(None, stored))))
        facts = (spec[key] for key in ("description", "level", "quantity", "sweep"))
        return cls(tuple(changes), *facts)

    @property
    def shape(self) -> str:
        """The names of its changes."""
        return " + ".join(change.name for change in self.changes)

    @property
    def values(self) -> tuple[tuple[str, Any], ...]:
        """The parameters of all its changes, with their values."""
        return tuple(pair for change in self.changes for pair in change.values)

    @property
    def fill(self) -> str | None:
        """What its hidden pixels show, or None if it hides none."""
        return " + ".join(dict.fromkeys(c.fill for c in self.changes if c.fill)) or None

    @property
    def moves(self) -> bool:
        """Whether any of its changes moves the images."""
        return any(change.moves for change in self.changes)

    def spec(self) -> dict[str, Any]:
        """Return the condition as JSON values, with a hash in place of any picture."""
        changes = [(c.name, c.values, c.fill, c.picture_hash) for c in self.changes]
        return {**vars(self), "changes": changes, "shape": self.shape}

    def files(self) -> dict[str, bytes]:
        """Return its pictures, by names that their content decides."""
        return {
            f"{change.picture_hash}{ending}": picture
            for change in self.changes
            for ending, picture in zip(_PICTURE_ENDINGS, change.pictures, strict=False)
        }

    def describe(self) -> str:
        """Return the condition in words, for a caption."""
        return self.description

    def methods(self, plugins: tuple[Plugin, ...] = ()) -> list[Change]:
        """Return the declarations of its changes."""
        return [change.method(plugins) for change in self.changes]

    def digest(self, plugins: tuple[Plugin, ...] = ()) -> str:
        """Hash all that decides the changed images. No name of a condition or a picture counts."""
        code = [hashing.method_digest(method, plugins) for method in self.methods(plugins)]
        parts = self.spec()["changes"], code, hashing.source_digest("tasks.conditions.painting")
        return _hash(json.dumps(parts).encode())


def parse(
    name: str, entry: Entry, folder: Path = Path(), plugins: tuple[Plugin, ...] = ()
) -> dict[str, Occlusion]:
    """Return the conditions of a config's entry: one, or one for each value in a list of levels.

    Numbers may be text, as a config gives them. A picture's path is relative to `folder`.
    """
    mappings = _mappings(entry)
    methods = [_method(mapping, plugins) for mapping in mappings]
    swept = [
        (place, key, parameter)
        for place, method in enumerate(methods)
        for key, parameter in _keys(method).items()
        if isinstance(mappings[place].get(key), list | tuple)
        and isinstance(method.parameters[parameter], Number)
    ]
    if not swept:
        return {name: Occlusion.parse(entry, folder, plugins)}
    if len(swept) > 1:
        raise InputError(f"only one key may list levels, not both {swept[0][1]} and {swept[1][1]}")
    place, key, parameter = swept[0]
    levels = mappings[place][key]
    if not 1 <= len(levels) <= MAX_LEVELS or None in levels:
        raise InputError(f"{key} must list 1 to {MAX_LEVELS} numbers, as in [0.2, 0.4]")
    quantity = _quantity(methods[place], parameter)
    factor = 100 if _is_share(methods[place], parameter) else 1
    conditions = {}
    for given in levels:
        mappings[place] = {**mappings[place], key: given}
        one = Occlusion.parse(mappings, folder, plugins)
        level = dict(one.changes[place].values)[parameter]
        one = replace(one, level=level, quantity=quantity, sweep=name)
        conditions[f"{name}{factor * level:.10g}"] = one
    return conditions


def picture_path(fill: object, folder: Path) -> Path | None:
    """Return the file that a config's `fill` names, if it names one: a file has an ending."""
    if not isinstance(fill, str | Path) or not Path(fill).suffix:
        return None
    return folder / os.path.expanduser(fill)  # noqa: PTH111  (Path's raises on an unknown user)


def _mappings(entry: Entry) -> list[Mapping[str, Any]]:
    mappings: list[Any] = list(entry) if isinstance(entry, list | tuple) else [entry]
    if not 1 <= len(mappings) <= MAX_CHANGES or not all(isinstance(m, Mapping) for m in mappings):
        raise InputError(
            "a condition is a mapping such as {square: 0.3, fill: noise}, or a list of 1 to "
            f"{MAX_CHANGES} of them, not {entry!r:.80}"
        )
    return mappings


def _keys(method: Change) -> dict[str, str]:
    """Return the parameters by their keys in a config. The first has the change's own name."""
    return {name if place else method.name: name for place, name in enumerate(method.parameters)}


def _method(mapping: Mapping[str, Any], plugins: tuple[Plugin, ...]) -> Change:
    """Return the change that a mapping's keys name, having checked all the keys."""
    methods = catalogue.occlusions(plugins)
    keys = {name: {name, *_keys(method)} for name, method in methods.items()}
    for name, method in methods.items():
        if method.hides:
            keys[name].add("fill")
    for key in mapping:
        if key not in (known := set().union(*keys.values())):
            raise unknown("occlusion key", key, known)
    bare = {name for name, method in methods.items() if not method.parameters}
    given = {key for key, value in mapping.items() if value is not None or key in bare}
    named = sorted(given & set(methods))
    for name in named or [name for name in _IMPLIED if name in methods]:
        if keys[name] >= given:
            return methods[name]
    raise InputError(
        f"{name} takes {', '.join(sorted(keys[name]))}, not "
        f"{', '.join(sorted(given - keys[name]))}; for several changes give a list, as in "
        "[{square: 0.3}, {rotate: 10}]"
    )


def _applied(mapping: Mapping[str, Any], folder: Path, plugins: tuple[Plugin, ...]) -> Applied:
    """Return a change with its values checked, so that equal changes compare as equal."""
    method = _method(mapping, plugins)
    if not method.parameters and str(mapping[method.name]).lower() not in ("none", "true"):
        raise InputError(f"{method.name} takes no value; write {{{method.name}: true}}")
    values = {}
    for key, name in _keys(method).items():
        parameter, given = method.parameters[name], mapping.get(key)
        values[name] = parameter.check(
            key, _numbers(given) if isinstance(parameter, Number | Span) else given
        )
        if values[name] is None and key == method.name:
            raise InputError(f"{key} needs a number, as in {{{key}: 0.3}}")
    change, fill = Applied(method.name, tuple(values.items()), None), mapping.get("fill")
    if not method.hides:
        return change
    if path := picture_path(fill, folder):
        pictures = _read_picture(path)
        key = _hash(b"".join(pictures))
        return replace(change, fill=_picture_name(key), picture_hash=key, pictures=pictures)
    word = "gray" if str(fill).lower() == "grey" else fill
    return replace(change, fill=str(Choice(FILLS).check("fill", word)))


def _numbers(given: Any) -> Any:
    """Read any text that spells a number, inside lists too."""
    if isinstance(given, list | tuple):
        return [_numbers(entry) for entry in given]
    if isinstance(given, str):
        with suppress(ValueError):
            return float(given)
    return given


def _read_picture(path: Path) -> tuple[bytes, ...]:
    """Return a picture upright and in 8 bits, as `Applied.pictures` holds it."""
    pictures = []
    for channels in 1, 3:
        values = read_picture(ImageFile.at(path, str(path)), MAX_PICTURE_SIDE, channels)
        if channels == 1 or np.ptp(values, axis=2).any():
            pixels = np.rint(255 * (values if channels == 3 else values[..., 0])).astype(np.uint8)
            Image.fromarray(pixels).save(content := io.BytesIO(), "PPM")
            pictures.append(content.getvalue())
    return tuple(pictures)


def _picture_name(key: str) -> str:
    """Name a picture by its content, since its file's name must not reach a tracking server."""
    return f"picture {key[:6]}"


def _caption(change: Applied, plugins: tuple[Plugin, ...]) -> str:
    method = change.method(plugins)
    words = method.describe(dict(change.values))
    # A plugin's function may return the changed images, and so use no fill.
    if not change.fill or (change.fill == FILLS[0] and not method.caption):
        return words
    return f"{words}, filled with {change.fill.replace('salt_pepper', 'salt and pepper')}"


def _is_share(method: Change, parameter: str) -> bool:
    declared = method.parameters.get(parameter)
    return isinstance(declared, Number) and declared.low >= 0 and declared.high <= 1


def _quantity(method: Change, parameter: str) -> str:
    if catalogue.is_built_in(method) or (parameter == "share" and _is_share(method, parameter)):
        return _QUANTITIES[parameter]
    return parameter


def _from_format_2(spec: Mapping[str, Any]) -> dict[str, Any]:
    """Upgrade a stored condition. Format 2 had one change, and named a picture by its file."""
    key, quantity = spec["picture_hash"], None
    fill = _picture_name(key) if key else spec["fill"]
    if spec["level"] is not None:
        parameter = spec["values"][0][0]
        quantity = COVERED_SHARE if parameter == "share" else parameter
    return {
        **spec,
        "changes": [(spec["shape"], spec["values"], fill, key)],
        "description": spec["description"].replace(f"with {spec['fill']}", f"with {fill}"),
        "quantity": quantity,
    }


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]
