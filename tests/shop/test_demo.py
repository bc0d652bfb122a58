import json
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

from alembic import command
from alembic.config import Config

import wakeline.shop
from tests.support.postgres import run_tool
from tests.support.server import WAKELINE, environment
from tests.support.shop import running_demo
from wakeline.embedded import Cluster


def test_the_demo_keeps_its_data_and_credentials_between_runs_and_takes_postgres_with_it(tmp_path, empty_url):
    with running_demo(tmp_path, database_url=empty_url) as first:
        run_tool("psql", first.database_url, "-c", "delete from orders")
        run_tool(
            "psql", first.database_url, "-c", "insert into orders values ('kept', 'Quay Café', 'pending', 1)"
        )
    assert not Cluster(tmp_path / "data").running

    with running_demo(tmp_path) as second:
        headers = {"authorization": f"Bearer {first.credential}", "accept": "application/x-ndjson"}
        with urllib.request.urlopen(
            urllib.request.Request(f"{second.url}/store/orders/feed/", None, headers)
        ) as reply:
            *entries, _token, _end = map(json.loads, reply)
        second.process.send_signal(signal.SIGTERM)
        second.process.wait()

    assert [line["chunk"]["entry"]["id"] for line in entries] == ["kept"]
    assert (first.process.returncode, second.process.returncode, second.log.read_text()) == (0, 0, "")
    assert not Cluster(tmp_path / "data").running
    assert run_tool("psql", empty_url, "-XAtc", "select to_regclass('orders')") == "\n"


def test_the_demo_leaves_a_table_of_the_users_alone(tmp_path, database_url):
    run_tool("psql", database_url, "-c", "create table products as select 7 as mine")
    arguments = [WAKELINE, "demo", "--port", "0", "--database", database_url]
    done = subprocess.run(arguments, cwd=tmp_path, env=environment(), capture_output=True, text=True)

    assert (done.returncode, "an empty database" in done.stderr, "Traceback" in done.stderr) == (
        1,
        True,
        False,
    )
    assert (
        run_tool("psql", database_url, "-XAtc", "select mine, to_regclass('orders') from products") == "7|\n"
    )


def test_the_demo_names_the_extra_that_it_lacks(tmp_path):
    program = "import sys; sys.modules['fpdf'] = None; from wakeline.cli import main; main(['demo'])"
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)

    assert (done.returncode, "pip install '.[demo]'" in done.stderr) == (1, True)
    assert not list(tmp_path.iterdir())


def test_the_shops_history_arrives_at_its_models_and_goes_back(database_url):
    config = Config(Path(wakeline.shop.__file__).with_name("alembic.ini"), attributes={"url": database_url})
    command.upgrade(config, "head")
    command.check(config)
    command.downgrade(config, "base")

    assert (
        run_tool("psql", database_url, "-XAtc", "select to_regclass('orders'), to_regclass('products')")
        == "|\n"
    )
