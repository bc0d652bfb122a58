"""The catalogue, and the copy in IndexedDB that it is built on."""

import subprocess

import pytest
from playwright.sync_api import Error, expect

from tests.support.docs import example
from tests.support.server import WAKELINE

FEED = "**/store/catalog/feed/*"
OPEN_FEED = """async () => {
    const { Client, IndexedDbCopy } = await import("/_wakeline/client/index.js");
    const copy = () => new IndexedDbCopy("shared");
    const open = (copy) => new Client("/").feed("/store/catalog/feed/", { copy, criteria: "supplier==tabs" });
    window.feed = open(copy());
    window.names = (feed) => feed.getSnapshot().entries.map(({ name }) => name).sort();
    window.stored = async () => {
        const fresh = open(copy());
        await fresh.sync({ signal: AbortSignal.abort() }).catch(() => {});
        return names(fresh);
    };
}"""


def launch(context, url, status="Live"):
    page = context.new_page()
    page.goto(f"{url}/catalogue.html")
    expect(page.locator("#connection")).to_have_text(status)
    return page


def search(page, words):
    page.get_by_role("searchbox").fill(words)
    return page.locator("#products h2")


def add(psql, name, supplier="tabs"):
    psql(f"insert into products (id, supplier, name, price) select md5('{name}'), '{supplier}', '{name}', 1")


def count(psql):
    return psql("select count(*) from products")[0]


def test_search_ignores_case_accents_and_order_and_shows_text_as_text(device, demo, psql):
    name = "<b>Brûlée</b> torch " + "W" * 100
    page = launch(device(viewport={"width": 320, "height": 640}), demo.url)
    found = search(page, "TORCH brulee")
    expect(page.locator("#found")).to_have_text("No product matches.")
    add(psql, name, supplier="<i>")

    expect(found).to_have_text([name])
    assert page.locator("main").locator("b, i").count() == 0
    assert page.locator("html").evaluate("node => node.scrollWidth <= node.clientWidth")
    expect(search(page, "")).to_have_count(60)
    page.get_by_role("button", name="Show more").click()
    expect(found).to_have_count(120)


def test_a_relaunch_sends_its_token_and_downloads_only_changes(device, demo, psql):
    context = device()
    first = launch(context, demo.url)
    expect(first.locator("#downloaded")).to_contain_text("kB")
    first.close()
    psql("update products set name = 'Renamed' where id = 'ACME-001'")
    psql("delete from products where id = 'ACME-002'")

    with context.expect_event("request", lambda request: "/feed/" in request.url) as asked:
        page = launch(context, demo.url)
    assert "token=" in asked.value.url
    expect(search(page, "ACME-001")).to_have_text(["Renamed"])
    expect(page.locator("#product-count")).to_have_text(count(psql))
    expect(page.locator("#downloaded")).to_contain_text(" B")


def test_it_opens_with_the_network_off(device, link, psql):
    context = device(service_workers="allow")
    first = launch(context, link.url)
    expect(first.locator("#availability")).to_contain_text("Ready to open offline")
    first.close()
    link.unplug()

    page = launch(context, link.url, "Offline")
    expect(page.locator("#product-count")).to_have_text(count(psql))
    expect(page.locator("#downloaded")).to_have_text("0 B")
    expect(page.locator("#synced-at")).not_to_have_text("Never")
    expect(search(page, "ACME-001")).to_have_text(psql("select name from products where id = 'ACME-001'"))


def test_after_410_the_old_copy_is_shown_until_the_new_one_is_whole(device, demo, psql):
    """G8"""
    context = device()
    add(psql, "Zither, old")
    launch(context, demo.url).close()
    psql("delete from products where name = 'Zither, old'")
    add(psql, "Zither, new")
    subprocess.run([WAKELINE, "prune", "--keep", "0s", "--database", demo.database_url], check=True)

    page, asked, statuses = context.new_page(), [], []

    def hold_the_third(route):
        asked.append(route)
        if len(asked) != 3:
            route.continue_()

    page.route(FEED, hold_the_third)
    page.on("response", lambda response: "/feed/" in response.url and statuses.append(response.status))
    page.goto(f"{demo.url}/catalogue.html")
    while len(asked) < 3:
        page.wait_for_timeout(10)
    expect(search(page, "zither")).to_have_text(["Zither, old"])
    assert statuses == [410, 200]

    asked[2].continue_()
    expect(search(page, "zither")).to_have_text(["Zither, new"])
    page.reload()
    expect(search(page, "zither")).to_have_text(["Zither, new"])
    expect(page.locator("#product-count")).to_have_text(count(psql))


def test_two_tabs_both_follow(device, demo, psql):
    context = device()
    tabs = [search(launch(context, demo.url), "zither") for _ in range(2)]
    names = []
    for number in range(3):
        names.append(f"Zither {number}")
        add(psql, names[-1])
        for found in tabs:
            expect(found).to_have_text(names)


@pytest.fixture
def tab(device, demo, psql):
    """Opens a page with `feed`, which has synced a kettle into the copy that all the test's tabs share."""
    context = device()
    add(psql, "kettle")

    def open_one():
        page = context.new_page()
        page.goto(f"{demo.url}/health")
        page.evaluate(OPEN_FEED)
        page.evaluate("feed.sync()")
        return page

    return open_one


@pytest.mark.parametrize("commits", [1, 2])
def test_a_reply_that_another_tab_has_overtaken_is_dropped(tab, psql, commits):
    quick, slow, held = tab(), tab(), []
    add(psql, "mug")
    slow.route(FEED, lambda route: held.append((route, route.fetch())), times=1)
    slow.evaluate("() => { window.syncing = feed.sync() }")
    while not held:
        slow.wait_for_timeout(10)

    psql("delete from products where name in ('mug', 'kettle')")
    add(psql, "teapot")
    for _ in range(commits):
        quick.evaluate("feed.sync()")
    [(route, stale)] = held
    route.fulfill(response=stale)
    slow.evaluate("syncing")

    assert slow.evaluate("names(feed)") == quick.evaluate("stored()") == ["teapot"]


def test_a_write_that_fails_midway_stores_neither_parts_nor_token(tab, psql):
    page = tab()
    add(psql, "mug")
    page.evaluate("""() => {
        const { put } = IDBObjectStore.prototype;
        IDBObjectStore.prototype.put = function (...values) {
            if (this.name === "entries") return put.apply(this, values);
            IDBObjectStore.prototype.put = put;
            throw new DOMException("The disk is full.", "QuotaExceededError");
        };
    }""")
    with pytest.raises(Error, match="The disk is full"):
        page.evaluate("feed.sync()")
    assert page.evaluate("names(feed)") == page.evaluate("stored()") == ["kettle"]

    page.evaluate("feed.sync()")
    assert page.evaluate("stored()") == ["kettle", "mug"]


def test_a_copy_that_is_deleted_under_an_open_tab_is_read_again(tab, psql):
    page = tab()
    page.evaluate(
        "new Promise((resolve) => { indexedDB.deleteDatabase('shared').onsuccess = () => resolve() })"
    )
    add(psql, "mug")
    page.evaluate("feed.sync()")

    assert page.evaluate("stored()") == ["kettle", "mug"]


def test_the_first_example_does_what_the_page_says(device, demo, psql):
    page = device().new_page()
    html = example("docs/browser-client.md", "page")
    page.route("**/example.html", lambda route: route.fulfill(content_type="text/html", body=html))
    page.goto(f"{demo.url}/example.html")
    expect(page.locator("output")).to_have_text(f"{count(psql)} products, live")
    add(psql, "mug")
    expect(page.locator("output")).to_have_text(f"{count(psql)} products, live")
