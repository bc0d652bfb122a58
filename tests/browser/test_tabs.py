"""What only a real browser shows: its six connections, its storage and its uploads."""

import threading
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

OPEN = """async ([paths, isStored]) => {
    const { Client, IndexedDbCopy } = await import("/_wakeline/client/index.js");
    const client = new Client("/");
    window.feeds = paths.map((path) => client.feed(path, isStored ? { copy: new IndexedDbCopy(path) } : {}));
    for (const feed of feeds) feed.follow();
}"""
OPEN_REPLICA = """async (credential) => {
    const { Client, IndexedDbCopy } = await import("/_wakeline/client/index.js");
    const client = new Client("/", { credential: () => credential });
    const feeds = { orders: "/store/orders/feed/?sort=CREATED:desc&top=5" };
    const writes = { orders: "/store/orders/" };
    window.replica = client.replica(new IndexedDbCopy("shop"), feeds, { writes });
    replica.follow();
}"""
HAVE = """(count) => feeds.every((feed) => {
    const { status, entries } = feed.getSnapshot();
    return status === "live" && entries.length === count;
})"""
OURS = "/store/catalog/feed/?criteria=supplier==tabs"


@pytest.fixture
def profile(device, demo, psql):
    """`open` gives a tab that follows feeds. `waits` has the requests of all tabs that are waiting."""
    context = device()
    context.waits = set()
    context.on("request", lambda request: "wait=" in request.url and context.waits.add(request))
    for ending in ("requestfinished", "requestfailed"):
        context.on(ending, lambda request: context.waits.discard(request))

    def open_tab(*paths, stored):
        page = context.new_page()
        page.goto(f"{demo.url}/health")
        page.evaluate(OPEN, [paths, stored])
        return page

    context.open = open_tab
    return context


def add(psql, name):
    psql(f"insert into products (id, supplier, name, price) values ('{name}', 'tabs', '{name}', 1)")


def until_waiting(profile, wanted):
    """Gives those requests. The browser may never report the end of one whose tab was closed."""
    while len(waits := {each for each in profile.waits if not each.frame.page.is_closed()}) != wanted:
        profile.pages[0].wait_for_timeout(20)
    return waits


def test_tabs_share_one_connection_and_another_takes_it_over(profile, psql):
    tabs = [profile.open(OURS, stored=True) for _ in range(3)]
    add(psql, "kettle")
    for tab in tabs:
        tab.wait_for_function(HAVE, arg=1)
    (wait,) = until_waiting(profile, 1)

    wait.frame.page.close()
    add(psql, "mug")
    for tab in profile.pages:
        tab.wait_for_function(HAVE, arg=2)
    until_waiting(profile, 1)


def test_eight_feeds_in_memory_leave_connections_for_other_requests(profile, psql):
    tabs = [profile.open(*[OURS] * 4, stored=False) for _ in range(2)]
    add(psql, "kettle")
    for tab in tabs:
        tab.wait_for_function(HAVE, arg=1)

    def passes_the_waits():
        waiting = until_waiting(profile, 4)
        assert tabs[0].evaluate("async () => (await fetch('/health')).status") == 200
        return waiting & profile.waits

    # The waits that brought the kettle may be reported as open a moment after they have ended.
    assert any(passes_the_waits() for _ in range(3))


def test_a_copy_whose_site_data_is_cleared_during_a_write_is_read_again(profile, demo, psql):
    if profile.browser.browser_type.name != "chromium":
        pytest.skip("only Chromium can be told to clear a site's data")
    add(psql, "mug")
    tab = profile.open(OURS, stored=True)
    tab.wait_for_function(HAVE, arg=1)
    tab.evaluate("""() => {
        const { put } = IDBObjectStore.prototype;
        IDBObjectStore.prototype.put = function (...values) {
            IDBObjectStore.prototype.put = put;
            const keepOpen = () => (this.get("head").onsuccess = keepOpen);
            keepOpen();
            window.isWriting = true;
            return put.apply(this, values);
        };
    }""")
    add(psql, "kettle")
    tab.wait_for_function("window.isWriting")
    cleared = {"origin": demo.url, "storageTypes": "indexeddb"}
    with profile.expect_event("request", lambda request: "token=" not in request.url):
        profile.new_cdp_session(tab).send("Storage.clearDataForOrigin", cleared)

    tab.wait_for_function(HAVE, arg=2)


def test_a_stream_is_uploaded_over_http_1(profile, demo):
    report = profile.open(stored=False).evaluate(
        """async (credential) => {
            const { Client } = await import("/_wakeline/client/index.js");
            const sheet = new Blob(["id,name,price\\nACME-902,Trivet,2\\n"]).stream();
            const client = new Client("/", { credential: () => credential });
            return client.upload("/store/catalog/imports/acme/", sheet, { type: "text/csv" });
        }""",
        demo.credential,
    )
    assert report["imported"] == 1


def test_a_write_of_a_tab_that_closed_while_offline_is_sent_once_by_another(device, link, demo, psql):
    """G15"""
    context = device()
    writer, other = tabs = [context.new_page() for _ in range(2)]
    for tab in tabs:
        tab.goto(f"{link.url}/health")
        tab.evaluate(OPEN_REPLICA, demo.credential)
        tab.wait_for_function("replica.getSnapshot().status === 'live'")
    link.unplug()
    writer.evaluate("replica.write((write) => write.create('orders', { customer: 'Tabbed', total: 1 }))")
    writer.close()
    other.wait_for_function("replica.feed('orders').getSnapshot().entries[0].customer === 'Tabbed'")
    link.plug()
    other.wait_for_function("replica.getSnapshot().writes.length === 0")

    newest = other.evaluate("replica.feed('orders').getSnapshot().entries[0].id")
    assert psql("select o.id from orders o join customers c on c.id = customer_id where name = 'Tabbed'") == [
        newest
    ]


@pytest.mark.parametrize(("status", "is_followed"), [(301, False), (303, False), (307, True)])
def test_a_redirect_of_a_write_is_followed_only_if_it_keeps_the_method(
    device, demo, psql, status, is_followed
):
    class Front(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            if self.path == "/old/":
                self.send_response(status)
                self.send_header("location", "/store/orders/")
                self.end_headers()
                return
            with closing(HTTPConnection(urlsplit(demo.url).netloc)) as service:
                service.request(self.command, self.path, body or None, dict(self.headers))
                reply = service.getresponse()
                self.send_response(reply.status)
                for name, value in reply.getheaders():
                    if name != "transfer-encoding":
                        self.send_header(name, value)
                self.end_headers()
                self.wfile.write(reply.read())

        do_GET = do_POST = do_OPTIONS = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Front) as front:
        threading.Thread(target=front.serve_forever, args=[0.02]).start()
        page = device().new_page()
        page.goto(f"http://127.0.0.1:{front.server_port}/health")
        outcome = page.evaluate(
            """async (credential) => {
                const { Client } = await import("/_wakeline/client/index.js");
                const client = new Client("/", { credential: () => credential });
                const posting = client.call("POST", "/old/", { body: { customer: "Moved", total: 1 } });
                return posting.then(({ customer }) => customer, ({ details }) => details.location);
            }""",
            demo.credential,
        )
        front.shutdown()

    assert outcome == ("Moved" if is_followed else f"http://127.0.0.1:{front.server_port}/store/orders/")
    assert psql("select count(*) from customers where name = 'Moved'") == [str(int(is_followed))]
