"""The Postgres that tests share, and clusters of a test's own."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest

from tests.support.ports import with_a_port
from wakeline.embedded import Cluster, embedded_postgres, find_binaries

THROWAWAY = {"fsync": "off", "max_connections": "200"}

_binaries = cache(find_binaries)


@pytest.fixture(scope="session")
def postgres_url():
    """An administrator's URL, which may create databases and roles."""
    # Autovacuum would change plans and snapshots at any moment, under tests that count what a read costs.
    with any_postgres(autovacuum="off") as url:
        yield url


@contextmanager
def any_postgres(**settings):
    settings = THROWAWAY | settings
    if url := os.environ.get("WAKELINE_TEST_DATABASE_URL"):
        yield url
    elif not os.environ.get("WAKELINE_POSTGRES_BIN") and _docker_answers():
        from testcontainers.community.postgres import PostgresContainer

        # The machine's pg_dump refuses a server newer than itself.
        major = run_tool("pg_dump", "--version").split()[2].partition(".")[0]
        options = " ".join(f"-c {name}={value}" for name, value in settings.items())
        with PostgresContainer(f"postgres:{major}", driver=None).with_command(options) as container:
            yield container.get_connection_url()
    else:
        with (
            tempfile.TemporaryDirectory() as folder,
            embedded_postgres(with_a_port(Path(folder)), settings) as url,
        ):
            yield url


def _docker_answers():
    from docker.errors import DockerException
    from testcontainers.core.docker_client import DockerClient

    try:
        return DockerClient(timeout=2).client.ping()
    except (DockerException, OSError):
        return False


def run_tool(program, *arguments, input=None):
    """The output of one of Postgres's own programs, such as psql or pg_dump."""
    command = [_binaries() / program, *map(str, arguments)]
    result = subprocess.run(command, input=input, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


class Clusters:
    """Each is a `wakeline.embedded.Cluster`, with `url`, `data`, `settings`, `start()` and `stop()`."""

    def __init__(self, folder):
        self._folder = folder
        self._all = []

    def new(self, **settings):
        cluster = self._add(settings)
        cluster.start()
        return cluster

    def backup(self, source, *, standby=False, **settings):
        """A base backup of `source`, not yet started. As a standby it will follow `source`."""
        cluster = self._add(settings)
        shutil.copy(source.directory / "postgres.password", cluster.directory)
        options = ["--checkpoint=fast", "--no-sync", *(["--write-recovery-conf"] if standby else [])]
        run_tool("pg_basebackup", "--dbname", source.url, "--pgdata", cluster.data, *options)
        return cluster

    def restore(self, cluster, backup):
        """Puts `backup` in the place of `cluster`, which keeps its URL."""
        self.crash(cluster)
        shutil.rmtree(cluster.data)
        shutil.copytree(backup.data, cluster.data)
        cluster.start()

    def crash(self, cluster):
        """Ends it with no checkpoint, so that its next start is a recovery."""
        cluster.stop(signal.SIGQUIT)

    def close(self):
        for cluster in self._all:
            self.crash(cluster)

    def _add(self, settings):
        self._all.append(Cluster(with_a_port(self._folder / str(len(self._all))), THROWAWAY | settings))
        return self._all[-1]


@pytest.fixture
def clusters():
    with tempfile.TemporaryDirectory() as folder:
        made = Clusters(Path(folder))
        yield made
        made.close()
