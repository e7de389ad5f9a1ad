"""Read what a Python file computes, imports and may open, without running it."""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache

_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
_WRITERS = ("FileHandler", "save", "savefig", "savetxt", "savez", "to_csv")


def tree(source: bytes) -> ast.Module:
    """Parse a file, without the statements that do nothing. Its import reports a syntax error."""
    try:
        module = ast.parse(source)
    except (SyntaxError, ValueError):
        return ast.Module([ast.Expr(ast.Constant(source))], [])
    _strip(module)
    return module


def digest(source: bytes) -> str:
    """Hash a file's code, the same on every Python. Comments, docstrings and layout don't count."""
    return _read(source)[0]


def imported(path: str, source: bytes) -> set[str]:
    """Return the absolute names that a file such as `package/module.py` imports.

    `from a import b` gives `a.b`.
    """
    names = set()
    for name in _read(source)[1]:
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


def uses_own_folder(source: bytes) -> bool:
    """Return whether a file uses `__file__` for more than to extend `sys.path`."""
    lines = ast.unparse(tree(source)).splitlines()
    return any("__file__" in line and "sys.path" not in line for line in lines)


def strings(source: bytes) -> set[str]:
    """Return a file's strings, except the paths that it only writes to.

    Those are logs and dumps. They change in every run, so they must not count as its input.
    """
    nodes = list(ast.walk(tree(source)))
    written = {part for path in map(_written, nodes) if path for part in ast.walk(path)}
    uses = {n for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}
    only_written = {use.id for use in uses & written} - {use.id for use in uses - written}
    for node in nodes:
        match node:
            case ast.Assign([ast.Name(name)], value) if name in only_written:
                written.update(ast.walk(value))
    constants = (n.value for n in nodes if isinstance(n, ast.Constant) and n not in written)
    return {value for value in constants if isinstance(value, str)}


def _written(node: ast.AST) -> ast.expr | None:
    """Return the expression for the path, if this node is a call that writes a file."""
    match node:
        case ast.Call(ast.Name("open"), [path, ast.Constant(str(mode)), *_]) | ast.Call(
            ast.Attribute(path, "open"), [ast.Constant(str(mode)), *_]
        ) if mode in ("a", "ab", "w", "wb"):
            return path
        case ast.Call(ast.Attribute(path, "write_text" | "write_bytes" | "touch" | "mkdir")):
            return path
        case ast.Call(ast.Name(called) | ast.Attribute(attr=called), [path, *_]) if (
            called in _WRITERS
        ):
            return path
    return None


@cache
def _read(source: bytes) -> tuple[str, frozenset[str]]:
    module = tree(source)
    return hashlib.sha256(_spell(module).encode()).hexdigest(), frozenset(_imports(module))


def _spell(node: object) -> str:
    """Return a tree as text, without what differs between Pythons: empty fields and f-strings."""
    match node:
        case ast.Constant(value):
            return ascii(value)
        case ast.JoinedStr(parts):
            pieces = (str(p.value) if isinstance(p, ast.Constant) else _spell(p) for p in parts)
            return "f" + ascii("".join(pieces))
        case ast.AST():
            fields = ((name, getattr(node, name, None)) for name in node._fields)
            given = (f"{name}={_spell(value)}" for name, value in fields if value not in (None, []))
            return f"{type(node).__name__}({','.join(given)})"
        case list():
            return f"[{','.join(map(_spell, node))}]"
    return ascii(node)


def _strip(node: ast.AST) -> None:
    """Remove the statements that never affect a result. Expressions hold no statements."""
    for block in _BLOCKS:
        if children := getattr(node, block, None):
            children[:] = [child for child in children if not _is_inert(child)]
            for child in children:
                _strip(child)


def _is_inert(node: ast.AST) -> bool:
    """Return whether a statement does nothing on import, as a docstring or a main block."""
    match node:
        case ast.Expr(ast.Constant()) | ast.Pass():
            return True
        case ast.If(ast.Name("TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING"), orelse=[]):
            return True
        case ast.If(ast.Compare(ast.Name("__name__"), [ast.Eq()]), orelse=[]):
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
