"""nginx and PgBouncer on loopback, each in a folder of its own and without privileges."""

import os
import pwd
import re
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from tests.support.docs import example
from tests.support.ports import free_port

PAGE = "docs/guides/scaling.md"

# What Debian's nginx.conf would hold around a site, with every path moved into the folder.
_AROUND_THE_SITE = """
    daemon off;
    pid nginx.pid;
    error_log stderr warn;
    worker_processes 2;
    worker_rlimit_nofile 4096;
    events {{ worker_connections 4096; }}
    http {{
        access_log off;
        client_body_temp_path body;
        proxy_temp_path proxy;
        fastcgi_temp_path fastcgi;
        scgi_temp_path scgi;
        uwsgi_temp_path uwsgi;
        {site}
    }}
"""


@contextmanager
def running_nginx(site, server_urls):
    """Yields its URL. `site` listens on 8080, and names its servers as 127.0.0.1:8001 and up."""
    port = free_port()
    moves = {"listen 8080": f"listen 127.0.0.1:{port}"}
    moves |= {f"127.0.0.1:{8001 + index}": urlsplit(url).netloc for index, url in enumerate(server_urls)}
    site = _moved(site, moves).replace("/var/lib/nginx/", "")
    assert not re.search(r"127\.0\.0\.1:800\d\b", site), (
        "The site names a server that the test did not start."
    )
    files = {"nginx.conf": _AROUND_THE_SITE.format(site=site)}
    with _running("nginx", ["-p", ".", "-c", "nginx.conf", "-e", "stderr"], files, port):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def running_pgbouncer(database_url):
    """Yields the URL of the same database through it."""
    port, direct = free_port(), urlsplit(database_url)
    moves = {
        "host=127.0.0.1 port=5432": f"host={direct.hostname} port={direct.port or 5432}",
        "listen_port = 6432": f"listen_port = {port}\nunix_socket_dir =",
        "/etc/pgbouncer/": "",
    }
    files = {
        "pgbouncer.ini": _moved(example(PAGE, "pgbouncer"), moves),
        "userlist.txt": f'"{unquote(direct.username)}" "{unquote(direct.password or "")}"\n',
    }
    with _running("pgbouncer", ["pgbouncer.ini"], files, port):
        yield direct._replace(netloc=f"{direct.netloc.rpartition('@')[0]}@127.0.0.1:{port}").geturl()


@pytest.fixture
def nginx():
    """`nginx(site, *servers)` starts one, and returns its URL."""
    _find("nginx")
    with ExitStack() as running:
        yield lambda site, *servers: running.enter_context(running_nginx(site, [s.url for s in servers]))


@pytest.fixture
def pgbouncer():
    """`pgbouncer(url)` starts one, and returns the URL through it."""
    _find("pgbouncer")
    with ExitStack() as running:
        yield lambda url: running.enter_context(running_pgbouncer(url))


def _moved(text, moves):
    assert all(old in text for old in moves), f"The configuration must hold each of {list(moves)}."
    return re.sub("|".join(map(re.escape, moves)), lambda match: moves[match[0]], text)


def _find(program):
    path = shutil.which(program, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    return path or pytest.skip(f"{program} is not installed. On Debian: apt-get install {program}")


@contextmanager
def _running(program, arguments, files, port):
    with tempfile.TemporaryDirectory() as folder:
        account = {}
        for name, text in files.items():
            Path(folder, name).write_text(text)
        if os.geteuid() == 0:  # PgBouncer refuses root, and nginx's workers would lose the folder.
            nobody = pwd.getpwnam("nobody")
            account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in [folder, *Path(folder).iterdir()]:
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        with subprocess.Popen([_find(program), *arguments], cwd=folder, **account) as process:
            try:
                while not _listens(port):
                    assert process.poll() is None, f"{program} did not start. See the captured output."
                    time.sleep(0.01)
                yield
            finally:
                process.terminate()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
