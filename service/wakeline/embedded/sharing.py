"""Several commands on one folder: the first starts Postgres, and the last to leave stops it.

Each holds a shared lock on one file, which the kernel frees however the command ends. Whoever gets
that lock exclusively knows that nobody is left. A watchdog waits for it too, for the sake of a
command that is killed outright.
"""

import fcntl
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from wakeline.embedded.cluster import Cluster
from wakeline.protocol import SetupError

_USERS = "postgres.users"
_WATCHDOG = "import sys, wakeline.embedded.sharing as it; it.stop_when_unused(sys.argv[1])"


@contextmanager
def embedded_postgres(
    directory: Path, settings: Mapping[str, str] | None = None, binaries: Path | None = None
) -> Iterator[str]:
    """The URL of the cluster in `directory`, which runs for at least as long as the block."""
    cluster = Cluster(directory, settings, binaries)
    with _unwinding_on_sigterm(), ExitStack() as exits:
        try:
            cluster.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            users = exits.enter_context((cluster.directory / _USERS).open("a"))
            fcntl.flock(users, fcntl.LOCK_SH)
            exits.callback(_leave, cluster, users, _start_watchdog(cluster))
            with (cluster.directory / "postgres.starting").open("a") as starting:
                fcntl.flock(starting, fcntl.LOCK_EX)
                if not cluster.running:
                    cluster.start()
            url = cluster.url
        except OSError as error:
            raise SetupError(
                f"The embedded database cannot use {error.filename or directory}: {error.strerror}. "
                "Name a folder that you own."
            ) from None
        yield url


def stop_when_unused(directory: str) -> None:
    with Path(directory, _USERS).open("a") as users:
        fcntl.flock(users, fcntl.LOCK_EX)
        Cluster(Path(directory)).stop()


def _start_watchdog(cluster: Cluster) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-c", _WATCHDOG, cluster.directory],
        cwd="/",
        start_new_session=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


def _leave(cluster: Cluster, users: IO[str], watchdog: subprocess.Popen[bytes]) -> None:
    try:
        fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        # Either others remain, or a watchdog took the lock first and this waits for it to finish.
        # Ours stays on, since those others may all be leaving at this moment.
        fcntl.flock(users, fcntl.LOCK_SH)
    else:
        cluster.stop()
        watchdog.kill()
        watchdog.wait()


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """By default SIGTERM ends Python without running `finally`."""
    ours = threading.current_thread() is threading.main_thread()
    if not ours or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
