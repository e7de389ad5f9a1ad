"""Workers that fail to start, or are slow to: when to say so, and when to give up."""

import time
from collections.abc import Callable

from study.execution.cluster.messages import Lost
from study.execution.cluster.relay import last_line
from tasks.errors import InputError

FAILURES, PAUSE_SECONDS = 8, 30.0
QUIET_SECONDS = 15.0


class Starts:
    def __init__(self, announce: Callable[[str], None]) -> None:
        self._announce = announce
        self._failures, self._paused_until = 0, 0.0
        self._complaint: str | None = None
        self._waiting_since: float | None = None
        self._said: str | None = None

    def succeeded(self) -> None:
        self._failures, self._complaint = 0, None

    def failed(self, lost: Lost) -> None:
        self._failures += 1
        if self._failures == FAILURES:
            self._paused_until = time.monotonic() + PAUSE_SECONDS
            self._complaint = (
                "workers run out of memory as they start; free some, or use --workers 0"
                if lost.out_of_memory
                else f"workers fail to start ({last_line(lost.details)}); install this project's "
                "dependencies on every node, in the Python that runs `ray start`"
            )

    def allowed(self, ready: int, requested: int) -> bool:
        """After many failures, give sound nodes time to bring up a worker, and else give up."""
        if self._complaint and (time.monotonic() > self._paused_until or not requested):
            if not ready:
                raise InputError(self._complaint)
            self._announce(self._complaint)
            self.succeeded()
        return self._complaint is None

    def explain_wait(self, ready: int, placed: int) -> None:
        """Say what the study is waiting for, once it has had no worker for a while."""
        if ready:
            self._waiting_since = self._said = None
        elif self._waiting_since is None:
            self._waiting_since = time.monotonic()
        elif time.monotonic() - self._waiting_since > QUIET_SECONDS:
            reason = (
                "The workers are loading. Where the kernels aren't compiled yet, they do that, "
                "or wait up to a minute for another process that has begun to."
                if placed
                else "Waiting for Ray to find a free CPU, and memory, for a worker."
            )
            if reason != self._said:
                self._announce(reason)
                self._said = reason
