"""Where the `nmf-study` command begins. It is installed as the module `nmf_study_entry`.

It needs a name of its own, since a user's `study.py` may come first on the path: a Ray job puts its
working folder there.
"""

import sys
from importlib import import_module
from os.path import isfile, join  # Unlike pathlib, it passes over a folder that can't be read.

LANDMARK = "study/system/packages.py"


def main() -> None:
    """Import our own `study`, leave `sys.path` as it was, and hand over to its command line."""
    path = list(sys.path)
    ours = [folder for folder in path if isfile(join(folder, LANDMARK))]  # noqa: PTH113, PTH118
    sys.path[:0] = ours[:1]
    import_module("study")
    sys.path[:] = path
    import_module("study.__main__").main()
