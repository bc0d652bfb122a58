"""The manifest and the client on the README's first screen, over the tutorial's tables."""

from tests.support.administration import until_true
from tests.support.chromium import page_at
from tests.support.docs import example


async def test_a_rep_sees_their_own_orders_and_places_one(sql, track, serve):
    await sql.execute(example("docs/tutorial.md", "tables.sql"))
    await track("customers"), await track("orders")
    server = await serve(example("README.md", "manifest"))
    credential = server.bearer("north", "rep")["authorization"].split()[1]

    async with page_at(f"{server.url}/health") as page:
        await page.evaluate("text => { window.credential = () => text }", credential)
        await page.evaluate(
            "() => { window.draw = (shown, totals) => Object.assign(window, { shown, totals }) }"
        )
        await page.add_script_tag(type="module", content=example("README.md", "client"))
        await until_true(sql, "select count(*) = 1 from orders where item = 'Teapot'")
        await page.wait_for_function("window.shown?.length === 2 && shown.every((order) => order.customer)")
        shown = await page.evaluate("shown.map((order) => [order.item, order.customer.name])")
        await page.wait_for_function("totals.length === 1 && totals[0].orders === 2")
    assert (server.warnings, shown) == ([], [["Teapot", "Quay Café"], ["Kettle", "Quay Café"]])
