from collections import Counter

from tests import support


def test_no_two_source_files_share_a_name():
    packages = ("dashboards", "study", "tasks")
    names = Counter(p.name for name in packages for p in (support.ROOT / name).rglob("[!_]*.py"))
    assert [name for name, count in names.items() if count > 1] == []
