"""The JavaScript client with its copy in SQLite."""

import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.browser.in_a_file import run_on, shown_by
from tests.browser.test_in_node import SUITES
from tests.client.conftest import deployment  # noqa: F401
from tests.client.deployment import MANIFEST, PATHS, credential
from tests.support.docs import example
from tests.support.server import WAKELINE

pytestmark = pytest.mark.usefixtures("native_packages")

HERE = Path(__file__).parent
FEEDS = PATHS | {
    "nested": "/orders/nested/",
    "cheap": {"path": "/products/", "criteria": {"name": {"ne": "a ~*é"}}, "sort": "price", "top": 2},
}
TAP = ("--no-warnings", "--test-reporter=tap")
ON_ANY_STORE = sorted(set(SUITES) - {f"{name}.test.js" for name in ("calls", "parser", "platforms", "tabs")})


@pytest.mark.parametrize("suite", ON_ANY_STORE)
def test_the_client_keeps_its_promises(node, suite):
    assert "# pass 0" not in node(*TAP, suite, DRIVER="better-sqlite3")


@pytest.mark.parametrize("driver", ["better-sqlite3", "op-sqlite", "node:sqlite"])
def test_a_driver_passes_the_checks(node, driver):
    newer = os.environ.get("WAKELINE_TEST_NEW_NODE") if driver == "node:sqlite" else None
    path = {"PATH": f"{Path(newer).parent}{os.pathsep}{os.environ['PATH']}"} if newer else {}
    if driver == "node:sqlite" and node("-p", "Boolean(process.versions.sqlite)", **path) != "true\n":
        pytest.skip("this Node has no node:sqlite: name a newer one in WAKELINE_TEST_NEW_NODE")
    assert "# pass 0" not in node(*TAP, "with-drivers.js", DRIVER=driver, **path)


@pytest.fixture
def in_javascript(deployment, tmp_path):  # noqa: F811
    def run(user, act="", feeds=FEEDS, **options):
        file, writes = tmp_path / "device.db", {feed: PATHS[feed] for feed in feeds if feed in PATHS}
        return run_on(
            file, deployment.url, credential(user), feeds, writes, act, shared=["products"], **options
        )

    return run


def schema_of(file):
    with closing(sqlite3.connect(file)) as database:
        rows = database.execute("select name, sql from sqlite_master where sql is not null")
        return {name: "".join(sql.split()) for name, sql in rows}


QUEUE = """
    let order;
    await replica.write((write) => write.update("products", 1, { price: 1 }, { expect: { price: 2 } }));
    await replica.sync();
    await replica.write((write) => void (order = write.create("orders", { tag: "js", at: "09:00" })));
    await replica.write((write) => {
        write.update("orders", order, { at: "10:00" });
        write.create("lines", { order_id: order, product_id: 2 });
        write.update("orders", 40, { note: "js" });
    });
"""


async def queue(replica):
    with replica.write() as write:
        write.update("products", 1, {"price": 1}, expect={"price": 2})
    await replica.sync()
    with replica.write() as write:
        order = write.create("orders", {"tag": "python", "at": "09:00"})
    with replica.write() as write:
        write.update("orders", order, {"at": "10:00"})
        write.create("lines", {"order_id": order, "product_id": 2})
        write.update("orders", 40, {"note": "python"})


@pytest.mark.parametrize("writer", ["python", "js"])
async def test_either_client_opens_the_others_file_and_sends_its_writes(
    deployment,  # noqa: F811
    in_javascript,
    tmp_path,
    writer,
):
    """G15, G17"""
    await deployment.sql.execute(
        """insert into orders (id, author, tag, doc) values (40, 'ann', 'old', '{"n": [1.5]}')"""
    )

    def opened(client, file="device.db"):
        return client.replica(tmp_path / file, FEEDS, writes=PATHS, shared=["products"])

    async with deployment.client("ann") as ann, deployment.client("bob") as bob:
        if writer == "python":
            with opened(ann) as replica:
                await replica.sync()
                await queue(replica)
                written = shown_by(replica, FEEDS)
            opened(bob).close()  # Her rows are now put aside.
            assert await in_javascript("ann") == written
            sent = await in_javascript("ann", "await replica.sync()")
        else:
            written = await in_javascript("ann", f"await replica.sync(); {QUEUE}")
            assert (await in_javascript("bob"))["entries"]["orders"] == {}
            with opened(ann) as replica:
                assert shown_by(replica, FEEDS) == written
                await replica.sync()
                sent = shown_by(replica, FEEDS)
                assert replica.downloaded_parts == 4  # Two orders, the line, and the order that nests it.
        with opened(ann, "fresh.db") as fresh:
            await fresh.sync()
            assert sent["entries"] == shown_by(fresh, FEEDS)["entries"]

    assert [state for _, state, _ in written["writes"]] == ["refused", "queued", "queued"]
    assert (written["complete"], sent["writes"]) == (True, written["writes"][:1])
    assert await deployment.rows("select tag, note, at::text from orders order by id") == [
        (writer, None, "10:00:00"),
        ("old", writer, None),
    ]
    assert schema_of(tmp_path / "device.db") == schema_of(tmp_path / "fresh.db")


WITH_FIGURES = MANIFEST.replace(
    "entity: { table: products }\n        exposition:\n",
    """entity:
          table: products
          relations: { lines: { many: lines, by: { id: product_id } } }
          computed: { gross: price * 1.175, dear: price > 20, sold: { count: lines } }
        exposition:
          /figures:
            anonymous: true
            GET: { endpoint: stream, io:output: [id, price, gross, dear, sold] }
          /totals:
            anonymous: true
            GET:
              endpoint: totals
              query: { group: [dear], totals: { products: count, worth: { sum: price } } }
""",
)


@pytest.mark.parametrize("reader", ["python", "js"])
async def test_computed_properties_and_totals_are_columns_that_follow_a_write(
    deployment,  # noqa: F811
    in_javascript,
    tmp_path,
    reader,
):
    await deployment.start(WITH_FIGURES)
    feeds = PATHS | {"products": "/products/figures/", "totals": "/products/totals/"}
    act = """await replica.sync();
        await replica.write((write) => {
            write.update("products", 2, { price: 200 });
            write.create("lines", { order_id: write.create("orders", { tag: "a" }), product_id: 2 });
        });
        await replica.sync();"""

    async with deployment.client("ann") as ann:
        if reader == "js":
            await in_javascript("ann", act, feeds)
        with ann.replica(tmp_path / "device.db", feeds, writes=PATHS, shared=["products"]) as replica:
            if reader == "python":
                await replica.sync()
                with replica.write() as write:
                    write.update("products", 2, {"price": 200})
                    write.create("lines", {"order_id": write.create("orders", {"tag": "a"}), "product_id": 2})
                await replica.sync()
            products = replica.query("select id, gross, dear, sold from products order by gross")
            assert list(map(tuple, products)) == [(1, 28.7875, 1, 0), (3, 117.5, 1, 0), (2, 235, 1, 1)]
            totals = replica.query("select dear, products, worth from totals")
            assert list(map(tuple, totals)) == [(1, 3, 324.5)]
            shown = shown_by(replica, feeds)
        for name in ("products", "totals"):
            await (alone := ann.feed(feeds[name])).sync()
            assert shown["entries"][name] == {entry["id"]: entry for entry in alone.entries()}
    assert await in_javascript("ann", feeds=feeds) == shown


async def test_a_kill_in_the_middle_of_any_step_loses_nothing(deployment, in_javascript, tmp_path):  # noqa: F811
    """G12, G14, G15"""
    order = """await replica.write((write) => {
        write.create("lines", { order_id: write.create("orders", { tag: "once" }) });
    });"""
    await in_javascript("ann", f"await replica.sync(); {order}")
    kills = 0
    # Each run gets a little further than the last, until one sends the write and catches up.
    while not (shown := await in_javascript("ann", "await replica.sync()", statements=12 + 4 * kills)):
        kills += 1
        with closing(sqlite3.connect(tmp_path / "device.db")) as database:
            joined = "select count(*) from orders full join lines on order_id = orders.id"
            assert database.execute(f"{joined} union all {joined} where order_id").fetchall() in (
                [(1,), (0,)],  # Its id is still temporary.
                [(1,), (1,)],
            )

    assert kills > 4 and shown["writes"] == []
    assert await deployment.rows("select o.tag from orders o full join lines on order_id = o.id") == [
        ("once",)
    ]


DEVICE = """
    import Database from "better-sqlite3";
    import { Client } from "wakeline";
    import { SqliteCopy, betterSqlite } from "wakeline/sqlite";

    const shop = new Client(process.env.SHOP, { credential: () => process.env.CREDENTIAL }).replica(
      new SqliteCopy(betterSqlite(new Database("shipped.db"))),
      { products: "/store/catalog/feed/", orders: "/store/orders/?sort=placed_at:desc&top=1" },
      { writes: { orders: "/store/orders/" } },
    );
    if (process.env.OFFLINE) {
      await shop.write((write) => write.create("orders", { customer: "Killed", total: 5 }));
      process.kill(process.pid, "SIGKILL");
    }
    await shop.sync();
    const [{ name }] = await shop.query("select name from products where id = 'ACME-001'");
    console.log(name, shop.getSnapshot().downloadedBytes < 5000);
"""


@pytest.fixture
def in_project(node, demo, project, native_packages):
    name = "better-sqlite3"
    (project / "node_modules" / name).symlink_to(native_packages / name)

    def run(main, **variables):
        (project / "main.mjs").write_text(main, encoding="utf-8")
        variables = {"SHOP": demo.url, "CREDENTIAL": demo.credential} | variables
        return node("main.mjs", cwd=project, **variables).splitlines()

    yield run
    (project / "node_modules" / name).unlink()


def test_a_shipped_catalogue_downloads_only_changes_and_an_order_outlasts_a_kill(
    in_project, project, demo, psql, link
):
    """G15"""
    mirror = [WAKELINE, "mirror", "shipped.db", f"products={demo.url}/store/catalog/feed/"]
    subprocess.run(mirror, cwd=project, check=True, capture_output=True)
    psql("update products set name = 'Renamed' where id = 'ACME-001'")
    assert in_project(DEVICE, SHOP=link.url) == ["Renamed true"]
    link.unplug()
    with pytest.raises(AssertionError):
        in_project(DEVICE, SHOP=link.url, OFFLINE="true")
    link.plug()
    before = int(*psql("select count(*) from orders"))
    for _ in range(2):
        in_project(DEVICE, SHOP=link.url)

    assert psql("select count(*) from orders") == [str(before + 1)]


def test_use_query_renders_again_only_for_other_rows(in_project):
    assert in_project((HERE / "with-use-query.js").read_text()) == ["done"]


@pytest.mark.usefixtures("psql")
def test_the_pages_example_does_what_it_says(in_project):
    assert in_project(example("docs/reference/sqlite.md", "node")) == ["3", "1"]
