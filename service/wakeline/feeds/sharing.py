"""Steps that several requests want, and those that one is about to want.

A step is determined by its selection, its head and its bookmark. So clients that wake at one commit
share one read, and while a client digests a full reply, its next one can be read: that is used only
if the head has not moved by the time it asks.
"""

import asyncio
from collections import OrderedDict
from typing import TypeAlias

from wakeline.changelog import Head
from wakeline.feeds.crowds import Crowds
from wakeline.feeds.steps import Step, Stepper
from wakeline.feeds.tokens import Bookmark
from wakeline.feeds.view import Selection

_Key: TypeAlias = tuple[Selection, Head, Bookmark, int]

_SMALLEST_AHEAD = 500
"""Smaller windows are mostly a list that someone scrolls through."""
_MOST_AHEAD = 8
_KEPT_SECONDS = 2


class SharedSteps:
    def __init__(self, stepper: Stepper) -> None:
        self._crowds = Crowds(stepper)
        self._running: dict[_Key, asyncio.Task[Step]] = {}
        self._expected: OrderedDict[_Key, asyncio.Task[Step] | None] = OrderedDict()

    async def step(self, selection: Selection, head: Head, bookmark: Bookmark, count: int) -> Step:
        key = (selection, head, bookmark, count)
        # Reading ahead pays only for a client that comes back to this process, on a quiet table.
        came_back = key in self._expected
        step = await asyncio.shield(self._expected.pop(key, None) or self._start(key))
        if step.count == count >= _SMALLEST_AHEAD:
            self._expect((selection, head, step.bookmark, count), read=came_back)
        return step

    def _start(self, key: _Key) -> "asyncio.Task[Step]":
        def finished(task: "asyncio.Task[Step]") -> None:
            del self._running[key]
            if not task.cancelled() and task.exception():
                self._expected.pop(key, None)

        if key not in self._running:
            self._running[key] = asyncio.create_task(self._crowds.step(*key))
            self._running[key].add_done_callback(finished)
        return self._running[key]

    def _expect(self, key: _Key, *, read: bool) -> None:
        if key not in self._expected:
            self._expected[key] = self._start(key) if read else None
            asyncio.get_running_loop().call_later(_KEPT_SECONDS, self._expected.pop, key, None)
            if len(self._expected) > _MOST_AHEAD:
                self._expected.popitem(last=False)
