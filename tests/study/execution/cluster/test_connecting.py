import sys
import tempfile
from types import SimpleNamespace

import pytest

from study.execution.cluster import connecting, relay
from study.execution.cluster.connecting import Place
from tasks.errors import InputError
from tests import support


def refusal(address):
    place = connecting.choose(address, pytest.fail)
    with pytest.raises(InputError) as error, connecting.connected(place, 1, print):
        pass
    return str(error.value)


@pytest.mark.parametrize("value", ["http://127.0.0.1:8265", " HTTPS://me:secret@127.0.0.1/"])
def test_a_job_server_in_the_variable_does_not_stop_a_plain_launch(monkeypatch, value):
    monkeypatch.setenv("RAY_ADDRESS", value)
    said = []
    assert connecting.choose(None, said.append).private
    assert "RAY_ADDRESS names a job server" in said[0]
    assert connecting.choose("auto", pytest.fail) == Place("auto")


@pytest.mark.parametrize("value", ["", "local"])
def test_a_variable_that_names_no_cluster_means_this_machine(monkeypatch, value):
    monkeypatch.setenv("RAY_ADDRESS", value)
    assert connecting.choose(None, pytest.fail).private


@pytest.mark.parametrize("form", ["127.0.0.1:{port}", "ray://127.0.0.1:{port}", "127.0.0.1"])
def test_a_wrong_address_gets_the_remedy_and_its_source(monkeypatch, form):
    address = form.format(port=support.free_port())
    monkeypatch.setenv("RAY_ADDRESS", address)
    assert f"no Ray cluster at {address} (from the variable RAY_ADDRESS): " in refusal(None)
    assert "RAY_ADDRESS" not in refusal(address)
    assert "HOST:PORT" in refusal(address)


def test_a_job_server_given_as_the_address_gets_the_remedy_without_its_password():
    said = refusal("http://me:secret@127.0.0.1:8265")
    assert "no Ray cluster at http://127.0.0.1:8265" in said
    assert "`ray job submit`" in said


def test_a_deep_temporary_folder_is_avoided_only_where_ray_has_unix_sockets(tmp_path, monkeypatch):
    (deep := tmp_path / ("deep" * 10)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(deep))
    assert len(connecting.temp_root()) <= connecting.LONGEST_TEMP_FOLDER
    monkeypatch.setattr(connecting, "LONGEST_TEMP_FOLDER", 1)
    with pytest.raises(InputError, match="set TMPDIR"):
        connecting.temp_root()
    monkeypatch.setattr(sys, "platform", "win32")
    assert connecting.temp_root() == str(deep)


def test_a_ray_that_we_have_not_checked_is_started_as_it_is(monkeypatch):
    started = {}
    monkeypatch.setitem(sys.modules, "ray", SimpleNamespace(init=started.update, __version__="9.0"))
    monkeypatch.setitem(sys.modules, "ray._private.node", None)
    relay._connect({"address": "local"})
    assert started["address"] == "local"
