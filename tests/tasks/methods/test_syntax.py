import getpass
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tasks.methods import syntax

AWKWARD = r"""
class A(B, metaclass=M):
    async def f(self, a, /, b=None, *c, d, e=(1, 2.0, 3j, b"", ...), **g) -> None:
        x = f"{{{a!r:>{b}.{d}f}}} {e=}" "tail" f"{a:}{b:{d}}\N{DEGREE SIGN}", u"é\U0001fae8", f""
        match x:
            case [1, *rest] | {"k": None, **rest} if a:
                return {**g, 1: [y async for y in x[1:, ::2]]}
        try:
            del x
        except* E as error:
            raise F from error
""".encode()

PRINT = """
import pathlib, sys
from tasks.methods import hashing, syntax
print(syntax.digest(sys.stdin.buffer.read()), hashing.source_digest("tasks.trial.result"))
for path in sorted(pathlib.Path("tasks").rglob("*.py")):
    print(path, syntax.digest(path.read_bytes()))
"""


def other_pythons():
    """Return one of each supported version beyond ours, from the PATH or from pyenv."""
    pyenv = Path(f"~{getpass.getuser()}/.pyenv/versions").expanduser()  # Whatever HOME says.
    found = []
    for version in (f"3.{minor}" for minor in range(11, 20) if minor != sys.version_info.minor):
        places = [*pyenv.glob(f"{version}.*/bin/python"), shutil.which(f"python{version}")]
        runs = (p for p in places if p and not subprocess.run([p, "-V"], check=False).returncode)
        found += [python for python in [next(runs, None)] if python]
    return found


def test_the_digest_is_pinned():
    assert (
        syntax.digest(AWKWARD) == "9614e77eedcda0729101062ca2db0fd0e2e8590caf3e5fc5d3b67e5250a79452"
    )


def test_other_pythons_give_the_same_digests():
    if not (others := other_pythons()):
        pytest.skip("no second Python was found")
    root = Path(syntax.__file__).parents[2]
    ours, *theirs = (
        subprocess.check_output([python, "-B", "-c", PRINT], input=AWKWARD, cwd=root).splitlines()
        for python in (sys.executable, *others)
    )
    assert len(ours) > 20
    assert theirs == [ours] * len(others)


def test_sources_that_differ_in_meaning_differ_in_digest():
    sources = "x[1:]", "x[:1]", "x[1]", "x[1.0]", "x[True]", "x['1']", "x[b'1']", "x[None:]", "x[:]"
    sources += (
        "f'{x}'",
        "f'{x!r}'",
        "f'{x:r}'",
        "f'{{x}}'",
        "'{x}'",
        "f(x)",
        "f(*x)",
        "f(**x)",
        "f(:",
    )
    assert len({syntax.digest(f"y = {source}".encode()) for source in sources}) == len(sources)
