import subprocess
import sys

import pytest

from tasks import algorithm
from tasks.errors import InputError
from tasks.methods import catalogue
from tasks.methods.plugins import Plugin

HEAD = "from tasks import Number, algorithm, classifier, distance, measure, occlusion\n"


def plugin(source, name="mine.py"):
    return Plugin(name, (HEAD + source).encode())


def everything(*plugins):
    kinds = catalogue.algorithms, catalogue.recognisers, catalogue.occlusions, catalogue.measures
    return [method for kind in kinds for method in kind(plugins).values()]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("y = 1 / 0", "mine.py, line 2: ZeroDivisionError"),
        ("def f(:", r"SyntaxError.*mine.py, line 2"),
        ("import no_such_package", "line 2: ModuleNotFoundError"),
        ("f = measure('RR')(print)", "'RR' is taken by the names of rates"),
        ("f = measure('val_nmi')(print)", "'val_nmi' is taken by the names of rates"),
        ("f, g = distance('a')(print), classifier('A')(print)", "taken by 'a' in mine.py"),
        ("f = algorithm('a', theta=0.5)(print)", "line 2: declare theta as Number"),
        ("f = algorithm('a', labels=Number(0))(print)", "can't call a parameter 'labels'"),
        ("f = classifier('a', train=Number(0))(print)", "can't call a parameter 'train'"),
        ("@algorithm\ndef f(V, r, rng): ...", "line 2: each algorithm needs a name"),
        ("x = 1", "defines no algorithm"),
    ],
)
def test_a_faulty_plugin_is_named(source, message):
    with pytest.raises(InputError, match=message):
        everything(plugin(source))


@pytest.mark.parametrize(
    ("decorator", "kind", "name"),
    [
        ("algorithm", "algorithm", "NMF"),
        ("distance", "distance", "emd"),
        ("classifier", "distance", "Cosine"),
        ("occlusion", "occlusion", "square"),
        ("measure", "measure", "nmi"),
    ],
)
def test_a_plugin_takes_a_built_in_name_in_its_own_study_alone(decorator, kind, name):
    mine = (plugin(f"f = {decorator}({name!r})(print)"),)
    (found,) = [m for m in catalogue.of_kind(kind, mine).values() if m.name.lower() == name.lower()]
    assert found.function is print
    assert not catalogue.is_built_in(found)
    assert catalogue.is_built_in(catalogue.of_kind(kind)[name.lower()])


def test_two_plugins_cannot_share_a_name():
    first, second = plugin("f = measure('a')(print)"), plugin("f = measure('A')(len)", "other.py")
    with pytest.raises(InputError, match=r"other\.py: .* taken by 'a' in mine\.py"):
        everything(first, second)


def test_a_plugin_saved_on_windows_loads():
    source = (HEAD + "f = algorithm('café')(print)\n").replace("\n", "\r\n").encode("utf-8-sig")
    assert "café" in catalogue.algorithms((Plugin("mine.py", source),))
    assert "café" not in catalogue.algorithms()


def test_a_method_needs_only_the_plugin_that_defines_it():
    first = plugin("from tasks.factorization.algorithms.nmf import nmf\nf = measure('a')(print)")
    plugins = first, plugin("f = classifier('a')(print)", "other.py")
    assert catalogue.defining(plugins, [catalogue.algorithms(plugins)["nmf"]]) == ()
    assert catalogue.defining(plugins, [catalogue.measures(plugins)["a"]]) == plugins[:1]
    assert catalogue.defining(plugins, [catalogue.classifiers(plugins)["a"]]) == plugins[1:]
    assert "a" not in catalogue.distances(plugins)


def test_an_algorithm_asks_by_its_signature():
    mine = plugin("f = algorithm('a')(lambda V, r, rng, labels: None)")
    algorithms = catalogue.algorithms((mine,))
    assert (algorithms["a"].asks, algorithms["pca"].asks) == ({"labels"}, set())


def test_listing_every_method_loads_no_heavy_library():
    code = """
import sys
from tasks.methods import catalogue as c
[c.of_kind(kind.kind) for kind in c.PACKAGES]
sys.exit(", ".join({"numba", "pandas", "scipy", "sklearn"} & set(sys.modules)) or 0)
"""
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def test_a_method_that_is_declared_out_of_reach_gets_a_hint():
    def declare():
        algorithm("made_here")(print)

    declare()
    never_run = plugin("f = measure('a')(print)\ndef g():\n    classifier('inside')(print)")
    for kind, name in ("algorithm", "made_here"), ("distance", "inside"):
        with pytest.raises(InputError, match=f"'{name}', which is declared inside a function"):
            catalogue.find(kind, name, (never_run,))
    with pytest.raises(InputError, match="did you mean 'nmf'"):
        catalogue.find("algorithm", "nmff", (never_run,))
