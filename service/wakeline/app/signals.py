"""Learning of a shutdown while replies are still open."""

import asyncio
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any


@contextmanager
def at_exit_signal(action: Callable[[], None]) -> Iterator[None]:
    """A server tells an application of a shutdown only after the last reply, which a live feed never sends.

    So `action` is put ahead of the server's own handlers of the signals.
    """
    loop = asyncio.get_running_loop()
    in_main_thread = threading.current_thread() is threading.main_thread()
    servers: dict[int, Any] = {
        number: handler
        for number in (signal.SIGINT, signal.SIGTERM)
        if in_main_thread and callable(handler := signal.getsignal(number))
    }

    def ours(number: int, frame: FrameType | None) -> None:
        loop.call_soon_threadsafe(action)
        servers[number](number, frame)

    for number in servers:
        signal.signal(number, ours)
    try:
        yield
    finally:
        for number, handler in servers.items():
            if signal.getsignal(number) is ours:
                signal.signal(number, handler)
