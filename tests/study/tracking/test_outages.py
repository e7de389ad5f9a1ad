"""A store that isn't there, and a real disk that fills up."""

from tests import namespaces, support


def test_a_server_that_is_not_there_is_named_without_its_password(launch):
    where = f"127.0.0.1:{support.free_port()}"
    said = launch("--tracking-uri", f"http://me:secret@{where}", status=2)
    assert where in said
    assert "secret" not in said
    assert "not a tracking address" in launch("--tracking-uri", where, status=2)


def test_a_full_disk_stops_the_study_and_loses_nothing(launch, small, out, tmp_path):
    namespaces.require()
    study = f"seed={list(range(40))}"
    launch()
    size = sum(file.stat().st_size for file in out.rglob("*")) + 4_000_000
    (disk := tmp_path / "disk").mkdir()
    with namespaces.Host("laptop") as host:
        host.run("mount", "-t", "tmpfs", "-o", f"size={size}", "none", disk)
        host.run("cp", "-r", out, disk)
        arguments = small, study, "--out", disk / "out", "--workers", 0
        done = support.run("launch", *arguments, prefix=host.prefix)
        host.run("cp", "-r", disk / "out", roomy := tmp_path / "roomy")
    assert done.returncode == 2
    assert done.stderr.count("\n") == 1
    assert "run the same command to go on" in done.stderr
    assert "disk is full" in done.stderr or "No space left" in done.stderr

    assert "80 trials, 2 reused" not in launch(study, out=roomy)
    assert [r.info.status for r in support.runs(support.client(roomy), "small")] == [
        "FINISHED"
    ] * 80
