import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.parse import urlsplit

import asyncpg
import pytest

from tests.support.ports import with_a_port
from tests.support.postgres import THROWAWAY, run_tool
from wakeline.embedded import Cluster, embedded_postgres, find_binaries
from wakeline.protocol import SetupError

COMMAND = """
import pathlib, sys, wakeline.embedded
with wakeline.embedded.embedded_postgres(pathlib.Path(sys.argv[1]), {"fsync": "off"}) as url:
    print(url, flush=True)
    sys.stdin.read()
"""


def psql(url, query):
    return run_tool("psql", url, "-XAtqc", query).strip()


def listens(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(url).port)) == 0


@contextmanager
def another_command(folder):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", COMMAND, folder], **pipes) as process:
        yield process, process.stdout.readline().strip()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Under a parent that only its owner may enter, as /root is."""
    parent = tmp_path_factory.mktemp("private")
    parent.chmod(0o700)
    with embedded_postgres(parent / "my data", THROWAWAY) as url:
        psql(url, "create table kept as select 'still here' as note")
    return parent / "my data"


def test_data_and_url_are_kept_between_runs(folder):
    with embedded_postgres(with_a_port(folder), THROWAWAY) as first:
        assert psql(first, "table kept") == "still here"
    assert not listens(first)
    with embedded_postgres(folder, THROWAWAY) as second:
        assert second == first


def test_a_port_that_was_taken_meanwhile_is_replaced(folder):
    taken = socket.create_server(("127.0.0.1", urlsplit(Cluster(with_a_port(folder)).url).port))
    with taken, embedded_postgres(folder, THROWAWAY) as url:
        assert psql(url, "table kept") == "still here"


async def test_other_local_users_have_no_way_in(folder):
    with embedded_postgres(folder, THROWAWAY) as url:
        with pytest.raises(asyncpg.InvalidPasswordError):
            await asyncpg.connect(url.replace(urlsplit(url).password, "guess"))
        assert psql(url, "show unix_socket_directories") == ""
        assert psql(url, "show listen_addresses") == "127.0.0.1"
    for path in (folder, folder / "postgres", folder / "postgres.password", folder / "postgres.log"):
        assert path.stat().st_mode & 0o077 == 0


def test_a_second_command_shares_the_cluster_and_leaves_it_running(folder):
    with another_command(folder) as (_, url):
        started = psql(url, "select pg_postmaster_start_time()")
        with embedded_postgres(folder) as same:
            assert same == url
        assert psql(url, "select pg_postmaster_start_time()") == started


def test_the_cluster_outlives_its_starter_until_the_last_command_leaves(folder):
    with another_command(with_a_port(folder)) as (first, url), embedded_postgres(folder):
        first.communicate()
        assert psql(url, "table kept") == "still here"
    assert not listens(url)


def test_it_has_stopped_by_the_time_a_terminated_command_ends(folder):
    with another_command(folder) as (process, _):
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM
        assert not Cluster(folder).running


def test_it_stops_after_its_command_is_killed(folder):
    with another_command(with_a_port(folder)) as (process, url):
        process.kill()
    while Cluster(folder).running:
        time.sleep(0.02)
    assert not listens(url)


def test_a_crash_loses_no_commit_and_a_standby_follows(clusters):
    primary = clusters.new()
    psql(primary.url, "create table kept as select 1")
    clusters.crash(primary)
    primary.start()
    standby = clusters.backup(primary, standby=True)
    standby.start()
    assert psql(standby.url, "select pg_is_in_recovery(), * from kept") == "t|1"


def test_a_folder_that_holds_something_else_is_refused_and_left_alone(tmp_path):
    (tmp_path / "postgres").mkdir()
    (tmp_path / "postgres" / "notes.txt").write_text("mine")
    with pytest.raises(SetupError, match="Name another folder"), embedded_postgres(tmp_path):
        pass
    assert (tmp_path / "postgres" / "notes.txt").stat().st_uid == os.geteuid()


def test_a_file_in_place_of_the_folder_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SetupError, match="Name a folder"), embedded_postgres(tmp_path / "file"):
        pass


def test_a_setting_that_names_no_binaries_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("WAKELINE_POSTGRES_BIN", str(tmp_path))
    with pytest.raises(SetupError, match="WAKELINE_POSTGRES_BIN"):
        find_binaries()
