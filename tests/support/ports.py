"""Ports for servers that must be told theirs, or that stop and come back."""

import os
import socket
from contextlib import suppress
from itertools import cycle

# The kernel hands out ports from 32768 up, so it could give one that stands empty for a moment to another
# test. These lie below that, and each of pytest's processes has its own hundred.
_FIRST = 10_000 + os.getpid() % 200 * 100
_ports = cycle(range(_FIRST, _FIRST + 100))


def free_port():
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := next(_ports))):
            return port


def with_a_port(folder):
    """Makes the folder of a private Postgres, with a free port as the one that it had last."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / "postgres.port").write_text(str(free_port()))
    return folder
