"""Time limits that run out when a test says so, and never because the machine is slow."""

import asyncio
from contextlib import contextmanager
from unittest.mock import patch

from tests.support.wire import until

LONG = 400_000
"""Seconds, for the limit under test. Timers of a quarter of this, or more, are the long ones."""

_STEP = LONG // 4


class LongTimers:
    """The event loop's long timers, on a clock that stands still between the calls of `let_pass`."""

    def __init__(self, loop):
        self._loop, self._call_at = loop, loop.call_at
        self._now = 0
        self._timers = {}

    def call_at(self, when, callback, *arguments, context=None):
        handle = self._call_at(when, callback, *arguments, context=context)
        if steps := round(max(0, when - self._loop.time()) / _STEP):
            due = self._now + steps * _STEP
            self._timers[id(handle)] = handle, self._now, due, lambda: callback(*arguments)
        return handle

    async def until_set(self, count):
        """Until exactly so many are running that were set since time last passed."""
        await until(
            lambda: (
                count
                == sum(at == self._now and not handle.cancelled() for handle, at, *_ in self._timers.values())
            )
        )

    def let_pass(self, seconds):
        self._now += seconds
        for handle, _, due, ring in list(self._timers.values()):
            if due <= self._now and not handle.cancelled():
                handle.cancel()
                ring()


@contextmanager
def long_timers():
    loop = asyncio.get_running_loop()
    timers = LongTimers(loop)
    with patch.object(loop, "call_at", timers.call_at):
        yield timers
