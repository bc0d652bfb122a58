"""Steps that several requests want, and those that one is about to want.

A step is determined by its selection, its head and its bookmark. So clients that wake at one commit
share one read, and while a client digests a full reply, its next ones can be read: they are used only
if the head has not moved by the time it asks.
"""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from wakeline.changelog import Head
from wakeline.feeds.crowds import Crowds
from wakeline.feeds.steps import Step, Stepper
from wakeline.feeds.tokens import Bookmark
from wakeline.feeds.view import Selection

_Key: TypeAlias = tuple[Selection, Head, Bookmark, int]
_Read: TypeAlias = asyncio.Task[list[Step]]

_SMALLEST_AHEAD = 500
"""Smaller windows are mostly a list that someone scrolls through."""
_AHEAD_BYTES = 1_000_000
_MOST_STEPS = 8
_MOST_CLIENTS = 4
_KEPT_SECONDS = 2


class _Expected(NamedTuple):
    returns: int = 0
    """How many times in a row the client has come back to this process, and found the same head."""
    ready: Sequence[Step] = ()
    coming: _Read | None = None


class SharedSteps:
    def __init__(self, stepper: Stepper) -> None:
        self._crowds = Crowds(stepper)
        self._running: dict[_Key, _Read] = {}
        self._expected: dict[_Key, _Expected] = {}

    async def step(self, selection: Selection, head: Head, bookmark: Bookmark, count: int) -> Step:
        key = (selection, head, bookmark, count)
        returns, ready, coming = self._expected.pop(key, _Expected())
        if not ready:
            if coming is None or _failed(coming):
                coming = self._start(key, 1)
            ready, coming = await asyncio.shield(coming), None
        step, last, has_room = ready[0], ready[-1], len(self._expected) < _MOST_CLIENTS
        if len(step.parts) == count >= _SMALLEST_AHEAD and (has_room or len(ready) > 1 or coming):
            # No more is read ahead than the client has already used, which bounds the waste if it leaves.
            if returns and has_room and coming is None and len(last.parts) == count:
                most = min(returns, _MOST_STEPS, _AHEAD_BYTES // len(step.lines) or 1)
                coming = self._start((selection, head, last.bookmark, count), most)
            key = (selection, head, step.bookmark, count)
            self._expected.setdefault(key, _Expected(returns + 1, ready[1:], coming))
            loop = asyncio.get_running_loop()
            loop.call_later(_KEPT_SECONDS, self._expected.pop, key, None)
            if len(ready) > 1:
                loop.call_soon(lambda: ready[1].lines)  # Encoded while the client digests this one.
        return step

    def _start(self, key: _Key, most: int) -> _Read:
        def finished(read: _Read) -> None:
            del self._running[key]
            _failed(read)  # Nobody may ever ask for it, and asyncio logs a failure that nobody saw.

        if key not in self._running:
            self._running[key] = asyncio.create_task(self._crowds.steps(*key, most))
            self._running[key].add_done_callback(finished)
        return self._running[key]


def _failed(read: _Read) -> bool:
    return read.done() and (read.cancelled() or read.exception() is not None)
