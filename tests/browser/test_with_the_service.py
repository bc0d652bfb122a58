"""Replicas against a real service, which is redeployed and restored under them."""

import asyncio
import json

import pytest

from tests.browser.stage import credential, set_up
from tests.support.chromium import page_at

OPEN = """async () => {
    const { Client, IndexedDbCopy } = await import("/_wakeline/client/index.js");
    const client = new Client("/", { credential: () => window.credential });
    const paths = { orders: "/orders/", lines: "/lines/" };
    window.launch = () =>
        (window.replica = client.replica(new IndexedDbCopy("tablet"), paths, { writes: paths }));
    window.order = (mark) => replica.write((write) => {
        write.create("lines", { mark, order_id: write.create("orders", { mark }) });
    });
    window.shown = async () => {
        await replica.load();
        const { entries } = replica.feed("orders").getSnapshot();
        return [entries.map(({ mark }) => mark).sort(), replica.getSnapshot().writes.length];
    };
    window.persisted = 0;
    navigator.storage.persist = async () => ++persisted > 0;
}"""


@pytest.fixture
async def stage(postgres_url, database_url, sql, track, serve):
    return await set_up(postgres_url, database_url, sql, track, serve)


@pytest.mark.parametrize("driver", ["", "better-sqlite3"], indirect=True)
async def test_a_replica_keeps_its_promises(stage, node, driver):
    async with stage.variables() as variables:
        printed = await asyncio.to_thread(
            node, "--test-reporter=tap", "with-the-service.js", DRIVER=driver, **variables
        )
    assert "# pass 0" not in printed


@pytest.mark.parametrize(("seed", "driver"), [(1, ""), (2, ""), (1, "better-sqlite3")], indirect=["driver"])
async def test_on_a_shared_device_each_write_is_applied_as_it_was_meant_or_handed_back(
    stage, node, seed, driver
):
    """G14, G15, G17"""
    async with stage.variables() as variables:
        outcome = json.loads(
            await asyncio.to_thread(node, "shared-device.js", SEED=str(seed), DRIVER=driver, **variables)
        )

    assert not outcome["violations"], "\n".join(outcome["violations"])
    faults = {"kills", "replies lost", "restores", "deploys", "changes of user", "credentials run out"}
    assert faults | {"writes applied", "writes handed back: CONSTRAINT_VIOLATION"} <= set(outcome["counts"])


async def test_two_users_queue_orders_offline_on_one_browser_and_a_restore_loses_neither(stage):
    """G15, G17"""
    async with page_at(f"{stage.url}/health") as page:

        async def sign_in(name):
            await page.evaluate("(given) => { window.credential = given; launch() }", credential(name))

        await page.evaluate(OPEN)
        await asyncio.to_thread(stage.back_up)
        stage.sql("insert into orders (rep, mark) values ('ann', 'older')")
        await sign_in("ann")
        await page.evaluate("replica.sync()")
        await page.context.set_offline(True)
        await page.evaluate("order('for ann')")
        assert await page.evaluate("shown()") == [["for ann", "older"], 1]
        assert await page.evaluate("launch().signOut()") == await page.evaluate("persisted") == 1

        await sign_in("bob")
        assert await page.evaluate("shown()") == [[], 0]
        await page.evaluate("order('for bob')")
        await asyncio.to_thread(stage.restore)
        await page.context.set_offline(False)
        for name in ("bob", "ann"):
            await sign_in(name)
            await page.evaluate("replica.sync()")
            assert await page.evaluate("shown()") == [[f"for {name}"], 0]

    stored = stage.sql(
        "select o.rep, o.mark, l.mark from orders o left join lines l on order_id = o.id order by 1"
    )
    assert stored == [["ann", "for ann", "for ann"], ["bob", "for bob", "for bob"]]
