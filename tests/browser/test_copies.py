"""The copy in IndexedDB, as several tabs and a failing disk meet it."""

import pytest
from playwright.sync_api import Error, expect

from tests.browser.shop_pages import add, count
from tests.support.docs import example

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
    html = example("docs/reference/browser-client.md", "page")
    page.route("**/example.html", lambda route: route.fulfill(content_type="text/html", body=html))
    page.goto(f"{demo.url}/example.html")
    expect(page.locator("output")).to_have_text(f"{count(psql)} products, live")
    add(psql, "mug")
    expect(page.locator("output")).to_have_text(f"{count(psql)} products, live")
