import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from study.system import interrupts

SIGNALS = [signal.SIGINT, signal.SIGTERM]


def interrupt(steps, *numbers):
    with interrupts.handled(), interrupts.deferred():
        for number in numbers:
            with interrupts.deferred():
                signal.raise_signal(number)
            steps.append(number)


@pytest.mark.parametrize("number", SIGNALS)
def test_a_signal_waits_for_the_outermost_block_and_the_handlers_are_given_back(number):
    before, steps = list(map(signal.getsignal, SIGNALS)), []
    with pytest.raises(KeyboardInterrupt):
        interrupt(steps, number)
    assert steps == [number]
    assert list(map(signal.getsignal, SIGNALS)) == before


def test_a_second_signal_does_not_wait_and_leaves_nothing_for_the_next_call():
    steps = []
    with pytest.raises(KeyboardInterrupt):
        interrupt(steps, signal.SIGINT, signal.SIGTERM)
    interrupt(steps)
    assert steps == [signal.SIGINT]


def test_another_thread_neither_takes_the_signals_nor_sees_the_main_threads():
    def elsewhere():
        with interrupts.handled(), interrupts.deferred():
            interrupts.check()
        return "undisturbed"

    def main(results):
        with interrupts.handled(), interrupts.deferred(), ThreadPoolExecutor(1) as thread:
            signal.raise_signal(signal.SIGINT)
            results.append(thread.submit(elsewhere).result())

    results = []
    with pytest.raises(KeyboardInterrupt):
        main(results)
    assert results == ["undisturbed"]
