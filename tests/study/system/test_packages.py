"""The user's folder holds files with the names of our packages."""

import os
import shutil
import subprocess
import sys
import tomllib

import pytest

from study.system import packages
from tests import support

TRAP = "raise SystemExit('the wrong {} was executed')"


def fill(folder, pattern, names=("configs", "dashboards", "tasks")):
    for name in names:
        (path := folder / pattern.format(name)).parent.mkdir(exist_ok=True)
        path.write_text(TRAP.format(name))


def run(folder, *command):
    """The folder is on PYTHONPATH too, as in a Ray job."""
    environment = support.environment(PYTHONPATH=f"{folder}{os.pathsep}{support.ROOT}")
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("pattern", ["{}.py", "{}/__init__.py"])
def test_our_packages_find_each_other(tmp_path, pattern):
    fill(tmp_path, pattern)
    script = (
        "import study, dashboards, tasks; from study.config.reading import SHIPPED\n"
        "print(dashboards.__file__, tasks.__file__, SHIPPED['quick'], sep='\\n')"
    )
    done = run(tmp_path, sys.executable, "-c", script)
    names = "dashboards/__init__.py", "tasks/__init__.py", "configs/quick.yaml"
    assert done.stdout.splitlines() == [str(packages.ROOT / name) for name in names], done.stderr


def test_the_name_configs_stays_the_users(tmp_path):
    (tmp_path / "configs.py").write_text("print('mine')")
    done = run(tmp_path, sys.executable, "-c", "import study.config.reading, configs")
    assert (done.stdout, done.stderr) == ("mine\n", "")


def test_a_tasks_of_the_callers_own_is_named(tmp_path):
    (tmp_path / "tasks.py").touch()
    done = run(tmp_path, sys.executable, "-c", "import tasks, study")
    assert f"has already imported {tmp_path / 'tasks.py'}; rename" in done.stderr.splitlines()[-1]


def test_our_subprocesses_ignore_the_folder(tmp_path):
    fill(tmp_path, "{}.py", ["study", "tasks"])
    done = run(tmp_path, *packages.python("study.launch", "--help"))
    assert "--dry-run" in done.stdout, done.stderr


def test_the_installed_command_offers_every_command_and_loads_nothing_slow(tmp_path):
    fill(tmp_path, "{}.py", ["configs", "dashboards", "study", "tasks"])
    project = tomllib.loads((support.ROOT / "pyproject.toml").read_text())
    module, function = project["project"]["scripts"]["nmf-study"].split(":")
    (script := tmp_path / "bin" / "nmf-study").parent.mkdir()
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    for source, name in wheel["force-include"].items():
        shutil.copy(support.ROOT / source, script.with_name(name))
    script.write_text(f"from {module} import {function}\n{function}()")

    done = run(tmp_path, sys.executable, "-X", "importtime", script, "--help")
    listed = {line.split()[0] for line in done.stdout.partition("Commands:\n")[2].splitlines()}
    assert listed == {path.stem for path in (support.ROOT / "study").glob("[a-z]*.py")}
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"matplotlib", "mlflow", "numba", "optuna", "pandas", "ray", "scipy"}
    assert "Usage: nmf-study ui" in run(tmp_path, sys.executable, script, "ui", "-h").stdout
