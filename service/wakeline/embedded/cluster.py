"""One Postgres cluster, kept in a folder.

It listens on loopback only, and admits only the password in a file that its owner alone can read.
Every server process inherits a lock on the data folder. So "is it running?" and "has it stopped?"
are questions to the kernel, which a stale or reused process id cannot mislead.
"""

import fcntl
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from wakeline.embedded.binaries import find_binaries
from wakeline.protocol import SetupError

_HOST = "127.0.0.1"
_PID_LINE, _STATUS_LINE = 0, 7  # Of postmaster.pid.


class Cluster:
    def __init__(
        self, directory: Path, settings: Mapping[str, str] | None = None, binaries: Path | None = None
    ) -> None:
        """`binaries` are those that create it, if it is new."""
        self._binaries = binaries
        self.directory = directory.absolute()
        self.data = self.directory / "postgres"
        self.settings = dict(settings or {})
        self._password = self.directory / "postgres.password"
        self._port = self.directory / "postgres.port"
        self._log = self.directory / "postgres.log"
        self._server: subprocess.Popen[bytes] | None = None

    @property
    def url(self) -> str:
        """A superuser's. It stays the same from run to run, unless something else takes the port."""
        return f"postgres://postgres:{self._password.read_text()}@{_HOST}:{self._port.read_text()}/postgres"

    @property
    def running(self) -> bool:
        if not self.data.exists():
            return False
        with _opened(self.data) as folder:
            try:
                fcntl.flock(folder, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
            return False

    def start(self) -> None:
        """Creates the cluster if it is new, and returns once it takes connections."""
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self.data.exists():
            self._create()
        if not (self._password.exists() and (self.data / "PG_VERSION").exists()):
            raise SetupError(f"{self.data} is not a database that Wakeline made. Name another folder.")
        postgres = find_binaries(int((self.data / "PG_VERSION").read_text())) / "postgres"
        self._port.write_text(str(_free_port(int(self._port.read_text()) if self._port.exists() else 0)))
        settings = {
            "listen_addresses": _HOST,
            "port": self._port.read_text(),
            "unix_socket_directories": "",
            **self.settings,
        }
        with _opened(self.data) as folder, open(self._log, "wb", opener=_privately) as log:
            fcntl.flock(folder, fcntl.LOCK_EX)
            self._server = _spawn(
                postgres,
                [f"--{name}={value}" for name, value in settings.items()],
                self.data,
                folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
            )
        while not self._announces(self._server.pid):
            if self._server.poll() is not None:
                raise SetupError(f"Postgres did not start in {self.data}:\n{self._log.read_text()[-2000:]}")
            time.sleep(0.01)

    def stop(self, how: signal.Signals = signal.SIGINT) -> None:
        """Returns once every process is gone. SIGINT is Postgres's fast shutdown; SIGQUIT is a crash."""
        if self.running:
            with suppress(ProcessLookupError, IndexError):  # It may be on its way out already.
                os.kill(int(self._pid_file()[_PID_LINE]), how)
            with _opened(self.data) as folder:
                fcntl.flock(folder, fcntl.LOCK_SH)
        if self._server:
            self._server.wait()

    def _create(self) -> None:
        """Builds it under another name, so that an interrupted first run leaves no half of a cluster."""
        binaries = self._binaries or find_binaries()
        draft = self.directory / "postgres.new"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(mode=0o700)
        password = secrets.token_hex(16)
        with open(self._password, "w", opener=_privately) as file:
            file.write(password)
        options = ["--username=postgres", "--encoding=UTF8", "--no-locale"]
        options += ["--auth-local=reject", "--auth-host=scram-sha-256"]
        options += ["--no-sync"] if self.settings.get("fsync") == "off" else []
        _run(binaries / "initdb", options, draft)
        set_password = f"alter role postgres password '{password}'"
        _run(binaries / "postgres", ["--single", "--exit_on_error=on", "postgres"], draft, set_password)
        draft.rename(self.data)

    def _announces(self, pid: int) -> bool:
        lines = self._pid_file()
        ours = len(lines) > _STATUS_LINE and lines[_PID_LINE] == str(pid)
        return ours and lines[_STATUS_LINE].strip() == "ready"

    def _pid_file(self) -> list[str]:
        try:
            return (self.data / "postmaster.pid").read_text().splitlines()
        except FileNotFoundError:
            return []


def _run(program: Path, arguments: list[str], data: Path, text: str = "") -> None:
    with _opened(data) as folder:
        process = _spawn(program, arguments, data, folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    output, _ = process.communicate(text.encode())
    if process.returncode:
        raise SetupError(f"Postgres could not create a database in {data.parent}:\n{output.decode()[-2000:]}")


def _spawn(
    program: Path, arguments: list[str], data: Path, folder: int, **streams: Any
) -> subprocess.Popen[bytes]:
    """Runs a server program on `data`, which is open as `folder`, out of reach of the terminal's Ctrl-C."""
    path, account = str(data), {}
    if os.geteuid() == 0:
        account = _hand_over(data)
        # The folder may lie under one that this account cannot enter, such as /root.
        # Its descriptor leads straight in.
        if Path("/proc/self/fd").is_dir():
            path = f"/proc/self/fd/{folder}"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    try:
        return subprocess.Popen(
            [program, *arguments],
            env=environment | {"PGDATA": path, "LC_ALL": "C"},
            cwd="/",
            pass_fds=[folder],
            start_new_session=True,
            stderr=subprocess.STDOUT,
            **account,
            **streams,
        )
    except PermissionError:
        raise SetupError(
            f"Postgres does not run as root, and other users may not run {program}. "
            "Set WAKELINE_POSTGRES_BIN to a copy that they can reach, or run this as a normal user."
        ) from None


def _hand_over(data: Path) -> dict[str, Any]:
    """Postgres refuses to run as root, so root's data goes to an account without privileges."""
    if data.stat().st_uid == 0:
        try:
            user = pwd.getpwnam("postgres")
        except KeyError:
            user = pwd.getpwnam("nobody")
        for path in [*data.rglob("*"), data]:
            os.chown(path, user.pw_uid, user.pw_gid, follow_symlinks=False)
    owner = data.stat()
    return {"user": owner.st_uid, "group": owner.st_gid, "extra_groups": []}


def _free_port(preferred: int) -> int:
    try:
        listener = socket.create_server((_HOST, preferred))
    except OSError:
        listener = socket.create_server((_HOST, 0))
    with listener:
        return int(listener.getsockname()[1])


def _privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
