"""Read what a Python file computes and what it imports, without running it."""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")


class Syntax(NamedTuple):
    """A file's meaning.

    Attributes:
        digest: A hash that ignores comments, docstrings, layout and imports made only for types.
        imports: The dotted name of each thing imported. `from a import b` gives `a.b`.
            A relative name keeps its leading dots.
    """

    digest: str
    imports: frozenset[str]


@cache
def parse(source: bytes) -> Syntax:
    """Return the meaning of a file. One that isn't Python is left for its import to report."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return Syntax(hashlib.sha256(source).hexdigest(), frozenset())
    _strip(tree)
    text = ast.dump(tree, annotate_fields=False)
    return Syntax(hashlib.sha256(text.encode()).hexdigest(), frozenset(_imports(tree)))


def imported(path: str, source: bytes) -> set[str]:
    """Return the absolute names that the file imports. `path` is such as `package/module.py`."""
    names = set()
    for name in parse(source).imports:
        level = len(name) - len(name.lstrip("."))
        package = path.split("/")[:-level] if level else []
        names.add(".".join([*package, name[level:]]))
    return names


def candidates(name: str) -> Iterator[tuple[str, str]]:
    """Yield the two paths that each part of a dotted name may have, as a package or a module."""
    parts = name.split(".")
    for depth in range(1, len(parts) + 1):
        stem = "/".join(parts[:depth])
        yield f"{stem}/__init__.py", f"{stem}.py"


def _strip(node: ast.AST) -> None:
    """Remove the statements that never affect a result. Expressions hold no statements."""
    for block in _BLOCKS:
        if children := getattr(node, block, None):
            children[:] = [child for child in children if not _is_inert(child)]
            for child in children:
                _strip(child)


def _is_inert(node: ast.AST) -> bool:
    match node:
        case ast.Expr(ast.Constant()) | ast.Pass():
            return True
        case ast.If(ast.Name("TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING"), orelse=[]):
            return True
    return False


def _imports(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        module = "." * node.level + (node.module or "")
        prefix = f"{module}." if node.module else module
        yield from (prefix + alias.name for alias in node.names)
    for block in _BLOCKS:
        for child in getattr(node, block, ()):
            yield from _imports(child)
