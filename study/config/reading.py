"""Turn a config file and KEY=VALUE overrides into one mapping, still unchecked."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import yaml

from study.config.schema import listed
from study.system.packages import ROOT
from tasks.data.sources import BUILT_IN
from tasks.errors import InputError, unknown

MAX_BYTES = 1_000_000
MAX_NODES = 500_000
SHIPPED = {path.stem: path for path in (ROOT / "configs").glob("*.yaml")}
_PLAIN_TAGS = (":int", ":float", ":bool")
_ENDING = re.compile(r"(\.tar)?\.[^.]*$", re.IGNORECASE)


class _Loader(yaml.SafeLoader):
    """A loader that leaves single values as text, since YAML misreads `007`, `no` and `1e-3`."""

    yaml_implicit_resolvers: ClassVar[dict] = {  # type: ignore[misc]
        first: [pair for pair in pairs if pair[0].endswith((":null", ":merge"))]
        for first, pairs in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_document(self, node: yaml.Node) -> Any:
        # Aliases are followed, so that a small file can't stand for a huge or endless one.
        waiting, seen = [node], 0
        while waiting:
            part = waiting.pop()
            if isinstance(part, yaml.MappingNode):
                _refuse_repeats([key for key, _ in part.value])
                waiting += [value for _, value in part.value]
            elif isinstance(part, yaml.SequenceNode):
                waiting += part.value
            seen += 1
            if seen + len(waiting) > MAX_NODES:
                raise yaml.YAMLError(f"it holds more than {MAX_NODES:,} values")
        return super().construct_document(node)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        if node.tag.rpartition(":")[2] not in ("str", "null", "seq", "map"):
            problem = f"leave out the tag {node.tag.replace('tag:yaml.org,2002:', '!!')}"
            if not isinstance(node, yaml.ScalarNode) or not node.tag.endswith(_PLAIN_TAGS):
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
            return node.value
        return super().construct_object(node, deep)


class _Dumper(yaml.SafeDumper):
    """A dumper that writes text as `_Loader` reads it, so that numbers need no quotes."""

    yaml_implicit_resolvers = _Loader.yaml_implicit_resolvers

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _refuse_repeats(keys: list[yaml.Node]) -> None:
    seen = set()
    for key in keys:
        if not isinstance(key, yaml.ScalarNode) or key.tag.endswith(":null"):
            raise yaml.MarkedYAMLError(problem="a key must be a word", problem_mark=key.start_mark)
        if key.value in seen:
            problem = f"the key {key.value!r} is repeated"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        seen.add(key.value)


def parse(text: str | bytes, origin: str) -> Any:
    """Read YAML, leaving each single value as text. An error names the text's `origin`."""
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        tab = "; indent with spaces, not tabs" if "'\\t'" in str(error.problem) else ""
        raise InputError(f"{origin}{line}: {error.problem}{tab}") from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"{origin}: {error.reason}; save it as UTF-8 text") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{origin}: {error}") from None


def spell(content: Mapping[str, Any]) -> str:
    """Write a config as YAML that `parse` reads back."""
    return yaml.dump(
        content, Dumper=_Dumper, default_flow_style=None, sort_keys=False, allow_unicode=True
    )


def as_text(value: Any) -> Any:
    """Turn the values of a config from Python into text, as if it had been read from YAML."""
    if isinstance(value, Mapping):
        return {str(key): as_text(inner) for key, inner in value.items()}
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers.
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        if len(value) > MAX_NODES:
            raise InputError(f"the config holds more than {MAX_NODES:,} values")
        return [as_text(inner) for inner in value]
    return None if value is None else str(value)


def typed_path(text: str) -> Path:
    """Return a path that the user typed, with `~` expanded as a shell would."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def locate(config: str) -> Path:
    """Return the file that CONFIG means: a path, or else a shipped study."""
    path = typed_path(config)
    if path.exists() and not path.is_dir():
        return path
    if config.lower() in SHIPPED:
        return SHIPPED[config.lower()]
    if path.is_dir():
        raise InputError(f"{config} is a folder, not a config; for its images use dataset={config}")
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"there is no config file {config}")
    raise unknown("study", config, SHIPPED)


def read(path: Path) -> dict[str, Any]:
    """Read a config file."""
    with path.open("rb") as file:
        text = file.read(MAX_BYTES + 1)
    if len(text) > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES:,} bytes, the limit for a config")
    content = parse(text, str(path))
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold lines of `key: value`, with a space after the colon")
    return content


def dataset_name(path: Path) -> str:
    """Return what the results call a dataset that has a path and no `name`."""
    return (path.name if path.is_dir() else _ENDING.sub("", path.name)) or "dataset"


def override(content: dict[str, Any], assignments: Sequence[str]) -> dict[str, Any]:
    """Apply KEY=VALUE pairs from the command line.

    A dotted key sets a value inside a mapping. `dataset.KEY` sets it in every dataset, and
    `dataset.NAME.KEY` in one of them. Any other key also replaces that key in each block of `grid`.
    """
    seen = set()
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not (key and equals):
            raise InputError(f"expected KEY=VALUE, not {assignment!r}; quote a value with spaces")
        if key in seen:
            raise InputError(f"the key {key!r} is repeated on the command line")
        seen.add(key)
        keys, value = key.split("."), parse(text, assignment)
        if keys[0] == "dataset" and len(keys) > 1:
            content = _set_in_datasets(content, key.removeprefix("dataset."), value)
            continue
        content = _replace(content, keys, value)
        for block in _blocks(content):
            block.pop(keys[0], None)
    return content


def _blocks(content: dict[str, Any]) -> list[dict[str, Any]]:
    """Give `content` its own copies of the blocks of its grid, and return them to be changed."""
    if not isinstance(grid := content.get("grid"), list):
        return []
    content["grid"] = [dict(block) if isinstance(block, dict) else block for block in grid]
    return [block for block in content["grid"] if isinstance(block, dict)]


def _set_in_datasets(content: dict[str, Any], key: str, value: Any) -> dict[str, Any]:
    """Apply `dataset.KEY=VALUE`, where KEY may begin with the name of one dataset."""
    content = dict(content)
    blocks = _blocks(content)
    owners = [block for block in blocks if "dataset" in block]
    if not blocks or len(owners) < len(blocks):  # Some trials use the config's own `dataset`.
        owners.append(content)
    for owner in owners:
        given = listed(owner.get("dataset", {}))
        owner["dataset"] = [dict(one) if isinstance(one, dict) else {"path": one} for one in given]
    entries = [entry for owner in owners for entry in owner["dataset"]]
    names = list(dict.fromkeys(map(_name_of, entries)))

    if named := [name for name in names if key.startswith(f"{name}.")]:
        name = max(named, key=len)
        key = key.removeprefix(f"{name}.")
        entries = [entry for entry in entries if _name_of(entry) == name]
        if key == "path":
            for entry in entries:
                entry["name"] = name
            # The other datasets' paths stay relative to the config, and this one is not.
            if isinstance(value, str) and value.lower() not in BUILT_IN:
                value = str(typed_path(value).absolute())
    elif key.endswith(".path"):
        raise unknown("dataset", key.removesuffix(".path"), names)
    elif key == "path" and len({str(one.get("path") or _name_of(one)) for one in entries}) > 1:
        raise InputError(
            f"this study has several datasets ({', '.join(names)}), and dataset.path would replace "
            f"them all; name the one that you mean, as in dataset.{names[0]}.path=FILE_OR_FOLDER"
        )
    for entry in entries:
        entry |= _replace(entry, key.split("."), value)
    return content


def _name_of(entry: Mapping[str, Any]) -> str:
    path = str(entry.get("path") or entry.get("memory") or "digits")
    usual = path.lower() if path.lower() in BUILT_IN else dataset_name(Path(path))
    return str(entry.get("name") or usual)


def _replace(content: Any, keys: list[str], value: Any) -> dict[str, Any]:
    """Return a copy of a mapping, with `value` under these nested keys."""
    key, *deeper = keys
    if not isinstance(content, dict | None):
        raise InputError(f"cannot set {key!r} inside {content!r}; give the whole value")
    content = content or {}
    return {**content, key: _replace(content.get(key), deeper, value) if deeper else value}
