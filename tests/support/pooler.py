"""PgBouncer in transaction mode, in front of a test's database."""

import asyncio
import os
import shutil
import socket
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

PGBOUNCER = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")

needs_pgbouncer = pytest.mark.skipif(not PGBOUNCER, reason="PgBouncer is not installed.")


@asynccontextmanager
async def pooling(url, server_connections=2):
    """The URL of the same database through the pooler."""
    parts = urlsplit(url)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        users, config = Path(folder, "users.txt"), Path(folder, "pgbouncer.ini")
        users.write_text(f'"{unquote(parts.username)}" "{unquote(parts.password or "")}"\n')
        config.write_text(
            f"[databases]\n* = host={parts.hostname} port={parts.port or 5432}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = scram-sha-256\nauth_file = {users}\n"
            f"pool_mode = transaction\ndefault_pool_size = {server_connections}\n"
            "log_connections = 0\nlog_disconnections = 0\nlog_stats = 0\n"
        )
        unprivileged = []
        if os.geteuid() == 0:  # It refuses to run as root.
            unprivileged = ["-u", "nobody"]
            shutil.chown(folder, "nobody")
        process = await asyncio.create_subprocess_exec(
            PGBOUNCER, *unprivileged, config, stderr=asyncio.subprocess.PIPE
        )
        try:
            said = b""
            while b"process up" not in said:
                line = await process.stderr.readline()
                assert line, said.decode()
                said += line
            yield parts._replace(netloc=f"{parts.netloc.rpartition('@')[0]}@127.0.0.1:{port}").geturl()
        finally:
            if process.returncode is None:
                process.kill()
            await process.communicate()
