import pytest

from tasks.errors import InputError
from tasks.methods import catalogue
from tasks.methods.catalogue import Plugin

HEAD = "from tasks import algorithm\n"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1\ny = 1 / 0", "mine.py, line 2: ZeroDivisionError"),
        ("def f(:", r"SyntaxError.*mine.py, line 1"),
        ("import no_such_package", "line 1: ModuleNotFoundError"),
        (HEAD + "f = algorithm('nmfsc')(print)", "the algorithm name 'nmfsc' is taken"),
        (HEAD + "f = algorithm('a', theta=0.5)(print)", "theta.*Number"),
        (HEAD + "@algorithm\ndef f(V, r, rng): ...", "needs a name"),
        ("x = 1", "defines no algorithm"),
    ],
)
def test_a_faulty_plugin_is_named(source, message):
    with pytest.raises(InputError, match=message):
        catalogue.algorithms((Plugin("mine.py", source.encode()),))


def test_a_plugin_saved_on_windows_loads():
    source = (HEAD + "f = algorithm('café')(print)\n").replace("\n", "\r\n").encode("utf-8-sig")
    assert "café" in catalogue.algorithms((Plugin("mine.py", source),))
    assert "café" not in catalogue.algorithms()
