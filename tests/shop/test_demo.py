import json
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config

import wakeline.shop
from tests.support.postgres import run_tool
from tests.support.release import unpack_release
from tests.support.server import WAKELINE, environment
from tests.support.shop import ORDERS, new_orders, running_demo
from wakeline.embedded import Cluster


def read(demo, path, credential):
    """The parts of a feed's reply, and its token."""
    headers = {"authorization": f"Bearer {credential}", "accept": "application/x-ndjson"}
    with urllib.request.urlopen(urllib.request.Request(demo.url + path, None, headers)) as reply:
        *parts, last = [line["chunk"] for line in map(json.loads, reply) if "chunk" in line]
    return parts, last["token"]


def test_the_demo_keeps_its_data_and_credentials_between_runs_and_takes_postgres_with_it(tmp_path, empty_url):
    with running_demo(tmp_path, database_url=empty_url) as first:
        run_tool("psql", first.database_url, "-c", "delete from orders")
        run_tool("psql", first.database_url, "-c", new_orders("Quay Café", id="'kept'"))
    assert not Cluster(tmp_path / "data").running

    with running_demo(tmp_path) as second:
        parts, _ = read(second, "/store/orders/feed/", first.credential)
        second.process.send_signal(signal.SIGTERM)
        second.process.wait()

    assert [part["entry"]["id"] for part in parts] == ["kept"]
    assert (first.process.returncode, second.process.returncode, second.log.read_text()) == (0, 0, "")
    assert not Cluster(tmp_path / "data").running
    assert run_tool("psql", empty_url, "-XAtc", "select to_regclass('orders')") == "\n"


@pytest.mark.parametrize("release", ["0.1", "0.2"])
def test_a_demo_of_an_earlier_release_migrates_with_its_rows_and_tokens(tmp_path, empty_url, release):
    """G9. The second start is with a URL as hosts hand it out."""

    def psql(statement):
        return run_tool("psql", empty_url, "-XAtqc", statement).splitlines()

    def rows(orders):
        return psql(f"""
            select id, status, total, placed_at, customer from {orders} order by id;
            select id, supplier, name, category, price from products order by id
        """)

    feed = "/store/catalog/feed/?limit=1"
    program = unpack_release(tmp_path / "released", release)
    # Those releases print invoices with a library that is not installed, and this test prints none.
    (tmp_path / "released/service/fpdf.py").write_text("FPDF = None")
    (tmp_path / "released/service/wakeline/shop/printing.py").write_text("Invoice = Item = printed = None")
    with running_demo(tmp_path, empty_url, program=program) as old:
        psql("""
            insert into orders values ('mine', 'Quay Café', 'pending', 2);
            update orders set total = 1 where id > 'f';
            delete from orders where id < '1';
            delete from products where supplier = 'cobalt'
        """)
        _, token = read(old, f"{feed}&stop", old.credential)
    before = rows("orders")

    with running_demo(
        tmp_path, f"{empty_url}{'&' if '?' in empty_url else '?'}pgbouncer=true&schema=public"
    ) as new:
        assert rows(ORDERS) == before
        psql("update products set name = name || '!'")
        (changed,), _ = read(new, f"{feed}&token={token}", old.credential)
        (listed, _), _ = read(new, "/store/orders/?top=1&sort=total:desc", old.credential)

    assert changed["entry"]["name"].endswith("!")
    assert [str(listed["entry"]["total"])] == psql(f"select max(total) from {ORDERS}")
    assert listed["entry"]["lines"][0]["product"]["name"]
    assert listed["entry"]["rep"]
    assert new.log.read_text() == ""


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
    program = "import sys; sys.modules['PIL'] = None; from wakeline.cli import main; main(['demo'])"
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
