"""Work that the clients of one worker share, as when a commit wakes them all."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

T = TypeVar("T")
A = TypeVar("A")
F = TypeVar("F", bound="asyncio.Future[Any]")


class SharedReads(Generic[T]):
    """Callers that want the same read at the same time share a single run of it."""

    def __init__(self) -> None:
        self._running: dict[Hashable, asyncio.Task[T]] = {}

    def read(
        self, key: Hashable, start: Callable[..., Coroutine[Any, Any, T]], *arguments: object
    ) -> "asyncio.Future[T]":
        """It begins at once, and goes on for the others if this caller leaves."""
        if key not in self._running:
            self._running[key] = background(start(*arguments))
            self._running[key].add_done_callback(lambda _: self._running.pop(key))
        return _may_be_left(asyncio.shield(self._running[key]))


class Gathering(Generic[A, T]):
    """Those who arrive together, each with a question, get one answer that covers all their questions."""

    def __init__(self) -> None:
        self._open: dict[Hashable, tuple[list[A], asyncio.Task[T]]] = {}

    def ask(self, key: Hashable, question: A, answer: Callable[[list[A]], Awaitable[T]]) -> Awaitable[T]:
        if key not in self._open:
            self._open[key] = [], background(self._gather(key, answer))
        questions, answered = self._open[key]
        questions.append(question)
        return asyncio.shield(answered)

    async def _gather(self, key: Hashable, answer: Callable[[list[A]], Awaitable[T]]) -> T:
        questions, count = self._open[key][0], 0
        while count < len(questions):  # Those that one commit wakes arrive within a few turns of the loop.
            count = len(questions)
            await asyncio.sleep(0)
        del self._open[key]
        return await answer(questions)


class Cache(Generic[T]):
    """It drops what was stored longest ago, to stay within `most_bytes`. No answer may depend on it."""

    _BYTES_AN_ITEM = 16 * 1024
    """For what a key keeps alive."""

    def __init__(self, most_bytes: int) -> None:
        self._free = most_bytes
        self._items: dict[Hashable, tuple[T, int]] = {}

    def get(self, key: Hashable) -> T | None:
        return self._items[key][0] if key in self._items else None

    def put(self, key: Hashable, value: T, size: int) -> None:
        self.drop(key)
        self._items[key] = value, size + self._BYTES_AN_ITEM
        self._free -= size + self._BYTES_AN_ITEM
        while self._free < 0:
            self.drop(next(iter(self._items)))

    def drop(self, key: Hashable) -> None:
        if key in self._items:
            self._free += self._items.pop(key)[1]


def background(work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
    """A task whose callers may all leave before it ends."""
    return _may_be_left(asyncio.create_task(work))


def _may_be_left(future: F) -> F:
    """Else asyncio would log a failure that nobody saw."""
    future.add_done_callback(lambda _: future.cancelled() or future.exception())
    return future
