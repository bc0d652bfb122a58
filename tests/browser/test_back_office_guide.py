"""The back-office guide's app and its recipe for AG Grid, with the real libraries."""

import asyncio
import csv
import subprocess
from contextlib import asynccontextmanager

import pytest
from playwright.async_api import expect

from tests.browser.stage import credential
from tests.support.chromium import page_at
from tests.support.docs import ROOT, example
from tests.support.postgres import run_tool
from tests.support.server import WAKELINE, environment

PAGE = "docs/guides/back-office.md"
NORTHWIND = ROOT.parent / "shared/data/northwind/northwind.sql"
OWN_ROWS = """
    create table customers (customer_id text primary key, company_name text not null);
    create table orders (
        order_id smallint primary key, customer_id text references customers, order_date date,
        ship_city text, ship_country text
    );
    create table order_details (
        order_id smallint references orders, product_id smallint, unit_price real, quantity smallint,
        discount real, primary key (order_id, product_id)
    );
    insert into customers
    values ('VINET', 'Vins du Quai'), ('ALFKI', 'Alder Kitchens'), ('MILL', 'Mill & Sons');
    insert into orders
    select 10248 + n, (array['VINET', 'ALFKI', 'MILL'])[n % 3 + 1], date '2026-01-01' + n,
        (array['Reims', 'Bern'])[n % 2 + 1], 'Country ' || n % 7
    from generate_series(0, 233) n;
    insert into order_details
    select order_id, n, order_id % 97 + 0.5, n, 0.05 from orders, generate_series(1, 2) n;
"""
ORDERS = """
    select order_id, order_date, company_name as buyer, ship_city, (
        select coalesce(sum(round(quantity * unit_price::numeric * (1 - discount::numeric), 2)), 0)
        from order_details d where d.order_id = o.order_id
    ) as total, ship_country
    from orders o join customers using (customer_id)
"""
GRID = '<div id="grid" style="height: 400px"></div><script type="module" src="grid.js"></script>'
REFERENCES = """
    import { QueryClient } from "@tanstack/react-query";
    import {
      Admin, Create, DataTable, List, ReferenceField, ReferenceManyCount, Resource, SimpleForm, TextInput,
    } from "react-admin";
    import { createRoot } from "react-dom/client";
    import { Client } from "wakeline";
    import { liveDataProvider } from "wakeline/react-admin";

    const queryClient = new QueryClient();
    const client = new Client("/", { credential: () => localStorage.credential });
    const provider = liveDataProvider(client, queryClient);
    const orders = (
      <List perPage={2}><DataTable className="orders">
        <DataTable.Col source="id" />
        <DataTable.Col label="Name">
          <ReferenceField source="customer_id" reference="customers" />
        </DataTable.Col>
        <DataTable.Col label="Of that customer">
          <ReferenceManyCount reference="orders" target="customer_id" source="customer_id" />
        </DataTable.Col>
      </DataTable></List>
    );
    const create = (
      <Create><SimpleForm><TextInput source="id" /><TextInput source="company_name" /></SimpleForm></Create>
    );
    createRoot(document.getElementById("app")).render(
      <Admin dataProvider={provider} queryClient={queryClient} disableTelemetry>
        <Resource name="orders" list={orders} />
        <Resource name="customers" recordRepresentation="company_name" create={create} list={
          <List><DataTable className="customers"><DataTable.Col source="company_name" /></DataTable></List>
        } />
      </Admin>,
    );
"""
WRITTEN_CUSTOMERS = """
        POST: { endpoint: create, io:input: [id, company_name], io:output: true }
        /:id: { DELETE: { endpoint: delete } }

  lines:"""

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def built(project, packages):
    folder = project / "back-office"
    folder.mkdir()
    files = {name: example(PAGE, name) for name in ("index.html", "app.jsx", "datasource.js", "grid.js")}
    files |= {"grid.html": GRID, "references.jsx": REFERENCES}
    files["references.html"] = files["index.html"].replace("app.jsx", "references.jsx")
    pages = [name for name in files if name.endswith(".html")]
    files["vite.config.js"] = f"export default {{ build: {{ rollupOptions: {{ input: {pages} }} }} }}"
    for name, text in files.items():
        (folder / name).write_text(text)
    subprocess.run([packages / ".bin/vite", "build", "--logLevel=error"], cwd=folder, check=True)
    return folder / "dist"


@pytest.fixture
def opened(built, database_url, serve, tmp_path):
    @asynccontextmanager
    async def open_page(path, tables=OWN_ROWS, manifest=example(PAGE, "wakeline.yaml")):  # noqa: B008
        run_tool("psql", database_url, "--set=ON_ERROR_STOP=1", "--single-transaction", input=tables)
        commands = example(PAGE, "track").replace("wakeline", WAKELINE)
        env = environment(database_url=database_url)
        await asyncio.to_thread(subprocess.run, ["sh", "-ec", commands], cwd=tmp_path, env=env, check=True)
        server = await serve(manifest.replace("pages: dist", f"pages: {built}"))
        async with page_at(f"{server.url}/health") as page:
            uncaught = []
            page.on("pageerror", lambda error: uncaught.append(error))
            await page.evaluate("(given) => (localStorage.credential = given)", credential("ann", "staff"))
            await page.goto(server.url + path)
            yield page
            assert not uncaught

    return open_page


async def texts_of(sql, query):
    return [str(value) for row in await sql.fetch(query) for value in row]


def test_the_app_is_short():
    assert len(example(PAGE, "app.jsx").splitlines()) < 100


@pytest.mark.parametrize("data", ["own rows", "Northwind"])
async def test_every_figure_on_screen_follows_the_database(opened, sql, data):
    if data == "Northwind" and not NORTHWIND.exists():
        pytest.skip("the Northwind sample database is not beside the checkout")
    async with opened("/", OWN_ROWS if data == "own rows" else NORTHWIND.read_text()) as page:

        async def shows(rest):
            listed = f"select order_id, order_date, buyer, ship_city, total from ({ORDERS}) o {rest}"
            await expect(page.locator(".orders tbody td")).to_have_text(await texts_of(sql, listed))
            groups = f"select ship_country, count(*), sum(total) from ({ORDERS}) o group by 1"
            revenue = f"{groups} order by 3 desc limit 5"
            await expect(page.locator(".revenue tbody td")).to_have_text(await texts_of(sql, revenue))

        def heading(name):
            return page.locator(".orders th").get_by_text(name)

        await shows("order by order_id limit 10")
        await heading("Customer").click()
        await shows("order by buyer, order_id limit 10")
        await sql.execute(example(PAGE, "changes"))
        await shows("order by buyer, order_id limit 10")
        await expect(page.locator(".orders tbody tr").first).to_contain_text("Aardvark Foods")

        await heading("Total").click()
        await shows("order by total, order_id limit 10")
        pages = await sql.fetchval("select ceil(count(*) / 10.0)::integer from orders")
        await page.get_by_label(f"Go to page {pages}").click()
        last_page = f"order by total, order_id offset {pages * 10 - 10}"
        await shows(last_page)
        await sql.execute("update order_details set quantity = 9999 where order_id = 10300")
        await shows(last_page)

        await page.get_by_placeholder("Search").fill("reims aardvark")
        await page.get_by_label("Total from").fill("130")
        found = "where buyer ~ 'Aardvark' and ship_city = 'Reims' and total >= 130 order by total, order_id"
        await shows(f"{found} limit 10")
        async with page.expect_download() as download:
            await page.get_by_label("Export").click()
        rows = csv.DictReader((await (await download.value).path()).read_text("utf-8-sig").splitlines())
        exported = [cell for row in rows for cell in (row["id"], row["total"])]
        assert exported and exported == await texts_of(
            sql, f"select order_id, total from ({ORDERS}) o {found}"
        )


async def test_edits_of_different_properties_merge_and_of_one_conflict(opened, sql):
    stored = "select customer_id, ship_city, ship_country from orders where order_id = 10248"
    async with opened("/#/orders/10248") as page:
        await expect(page.get_by_role("combobox")).to_have_value("Vins du Quai")
        await page.get_by_label("Ship city").fill("Lyon")
        await sql.execute(
            "update orders set ship_city = 'Metz', ship_country = 'Theirs' where order_id = 10248"
        )
        await page.get_by_label("Save").click()
        await expect(page.locator(".ra-input-ship_city")).to_contain_text(
            "Someone else has changed ship_city"
        )

        await page.get_by_label("Ship city").fill("Reims")
        await page.get_by_role("combobox").fill("mill")
        await page.get_by_role("option", name="Mill & Sons").click()
        await page.get_by_label("Save").click()
        await expect(page.locator(".orders tbody tr").first).to_contain_text("Mill & Sons")
    assert await texts_of(sql, stored) == ["MILL", "Metz", "Theirs"]


async def test_references_are_live_and_records_are_created_and_deleted(opened, sql):
    manifest = example(PAGE, "wakeline.yaml").replace("\n\n  lines:", WRITTEN_CUSTOMERS, 1)
    async with opened("/references.html", manifest=manifest) as page:
        cells = page.locator(".orders tbody td:not(:first-child)")
        await expect(cells).to_have_text(["10248", "Vins du Quai", "78", "10249", "Alder Kitchens", "78"])
        await sql.execute("update customers set company_name = 'Oak' where customer_id = 'ALFKI'")
        await sql.execute("insert into orders values (20000, 'VINET')")
        await expect(cells).to_have_text(["10248", "Vins du Quai", "79", "10249", "Oak", "78"])

        await page.evaluate("location.hash = '#/customers/create'")
        await page.get_by_label("Id", exact=True).fill("NEW")
        await page.get_by_label("Company name").fill("Newcomer")
        await page.get_by_label("Save").click()
        await expect(page.get_by_text("Element created")).to_be_visible()
        await page.evaluate("location.hash = '#/customers'")
        await page.locator(".customers tr", has_text="Newcomer").get_by_role("checkbox").check()
        async with page.expect_response("**/_wakeline/batch"):
            await page.get_by_label("Delete").click()
    assert await texts_of(sql, "select customer_id from customers order by 1") == ["ALFKI", "MILL", "VINET"]


async def test_a_grid_scrolls_sorts_filters_and_follows(opened, sql):
    async with opened("/grid.html") as page:

        async def shows(index, rest):
            query = f"select order_id, buyer, total from ({ORDERS}) o {rest} offset {index} limit 1"
            await expect(page.locator(f'[row-index="{index}"] [col-id]')).to_have_text(
                await texts_of(sql, query)
            )

        await shows(0, "order by order_id")
        await page.locator(".ag-header-cell-text", has_text="Total").click()
        await shows(0, "order by total, order_id")
        await page.locator("#grid").hover()
        await page.mouse.wheel(0, 100_000)
        await shows(233, "order by total, order_id")
        await sql.execute(example(PAGE, "changes"))
        await shows(233, "order by total, order_id")
        await sql.execute("insert into orders values (1, 'MILL')")
        await shows(232, "order by total, order_id")

        await page.locator('[col-id="buyer"] .ag-header-cell-filter-button').click()
        await page.get_by_placeholder("Filter...").fill("mill")
        await shows(0, "where buyer ~ 'Mill' order by total, order_id")
