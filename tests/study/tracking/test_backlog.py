import threading

import pytest

from study.tracking import backlog
from study.tracking.backlog import Backlog
from tests import support


@pytest.mark.parametrize(("threads", "batch"), [(1, 64), (8, 1), (3, 5)])
def test_every_item_is_written_once(threads, batch):
    written = []
    queue = Backlog(written.append, threads, batch)
    for item in range(500):
        queue.put(item)
    queue.flush()
    queue.close(0)
    assert sorted(item for items in written for item in items) == list(range(500))
    assert max(map(len, written)) <= batch


@pytest.mark.parametrize(("size", "room"), [(0, backlog.MAX_ITEMS), (backlog.MAX_BYTES // 3, 3)])
def test_a_full_backlog_holds_up_its_caller(size, room):
    gate, accepted = threading.Event(), []
    queue = Backlog(lambda items: gate.wait(), 2, 1)
    caller = threading.Thread(
        target=lambda: [accepted.append(queue.put(i, size)) for i in range(99)]
    )
    caller.start()
    support.until(lambda: len(accepted) >= room)
    caller.join(0.1)
    assert len(accepted) == room
    gate.set()
    caller.join()
    queue.close(60)
    assert len(accepted) == 99


def test_the_first_error_reaches_the_caller_and_ends_the_writing():
    gate, tried = threading.Event(), []

    def write(items):
        gate.wait()
        tried.extend(items)
        raise OSError("full")

    queue = Backlog(write, 1, 1)
    for item in range(3):
        queue.put(item)
    gate.set()
    with pytest.raises(OSError, match="full"):
        queue.flush()
    queue.close(60)
    assert tried == [0]
