"""The Expo app and its guide: bundled by Metro, and run on expo-sqlite in Chromium."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import Error, expect, sync_playwright

from tests.browser.project import install_client
from tests.support.chromium import FLAGS, program_of
from tests.support.docs import ROOT, example
from tests.support.postgres import run_tool
from tests.support.server import SECRET, bearer
from tests.support.shop import running_demo

APP = ROOT / "examples/expo"
GUIDE = "docs/guides/offline-catalogue.md"
PHONE = {"viewport": {"width": 390, "height": 844}, "locale": "en-US"}

# One bundle holds all three programs, since each run of Metro takes long.
ENTRY = """
    import { registerRootComponent } from "expo";

    if (location.search === "?guide") registerRootComponent(require("./Guide").default);
    else if (location.search === "?checks") globalThis.checks = require("./with-expo");
    else require("./app-entry");
"""

KEEP_REPLIES = """
    const [plainFetch, decoder] = [fetch, new TextDecoder()];
    globalThis.replies = "";
    globalThis.fetch = async (...request) => {
      const reply = await plainFetch(...request);
      const keep = new WritableStream({ write: (bytes) => void (replies += decoder.decode(bytes)) });
      reply.clone().body?.pipeTo(keep).catch(() => {});
      return reply;
    };
"""

pytestmark = pytest.mark.timeout(600)


class IsolatedPages(SimpleHTTPRequestHandler):
    def end_headers(self):
        self.send_header("cross-origin-opener-policy", "same-origin")
        self.send_header("cross-origin-embedder-policy", "credentialless")
        super().end_headers()

    def log_message(self, *_):
        pass


class Shop(ExitStack):
    """A demo that keeps its address and its data when it is stopped and started."""

    def __init__(self, folder, origin):
        super().__init__()
        with closing(socket.create_server(("127.0.0.1", 0))) as free:
            port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        self._running = partial(running_demo, folder, port=port, jwt_secret=SECRET, cors_origins=origin)
        self._demo = None

    def start(self):
        self._demo = self._demo or self.enter_context(self._running())

    def stop(self):
        self._demo = self.close()

    def sql(self, statement):
        return run_tool(
            "psql", self._demo.database_url, "-XAtq", "-v", "ON_ERROR_STOP=1", input=statement
        ).strip()


@pytest.fixture(scope="module")
def new_node():
    """A PATH whose Node is new enough for Expo."""
    if not (APP / "node_modules").exists():
        pytest.skip("the app's packages are missing: install npm and run make test")
    programs = filter(None, (os.environ.get("WAKELINE_TEST_NEW_NODE"), sys.executable))
    path = os.pathsep.join([*(str(Path(program).parent) for program in programs), os.environ["PATH"]])
    version = subprocess.check_output(["node", "-p", "process.versions.node"], env={"PATH": path}, text=True)
    if tuple(map(int, version.split("."))) < (22, 13):
        pytest.skip("Expo needs Node 22.13: name a newer one in WAKELINE_TEST_NEW_NODE")
    return path


@pytest.fixture(scope="module")
def built(new_node, tmp_path_factory):
    """The app, built with today's client and a catalogue that was mirrored as the guide says."""
    folder = tmp_path_factory.mktemp("expo")
    project = install_client(folder, APP / "node_modules")
    for file in (*APP.glob("*.js"), *APP.glob("*.json")):
        shutil.copy(file, project)
    (project / "index.js").rename(project / "app-entry.js")
    (project / "index.js").write_text(ENTRY)
    (project / "Guide.js").write_text(example(GUIDE, "app"))
    for name in ("with-expo.js", "driver-checks.js"):
        shutil.copy(Path(__file__).with_name(name), project)

    pages = ThreadingHTTPServer(("127.0.0.1", 0), partial(IsolatedPages, directory=project / "dist"))
    url = f"http://127.0.0.1:{pages.server_port}"
    with pages, Shop(folder, url) as shop:
        shop.start()
        # Metro's cache is in TMPDIR, and would hold another run's address.
        env = {"PATH": new_node, "HOME": str(folder), "TMPDIR": str(folder), "EXPO_PUBLIC_SHOP": shop.url}
        env |= {"CI": "1", "EXPO_OFFLINE": "1", "EXPO_NO_TELEMETRY": "1"}
        [mirror] = re.findall(r"wakeline mirror .*", example(GUIDE, "run"))
        export = "../node_modules/.bin/expo export --platform android --platform web --no-minify"
        subprocess.run(f"{mirror} && {export}", shell=True, cwd=project, env=env, check=True)
        threading.Thread(target=pages.serve_forever, args=[0.02]).start()
        yield SimpleNamespace(url=url, shop=shop, dist=project / "dist")
        pages.shutdown()


@pytest.fixture
def shop(built):
    built.shop.start()
    return built.shop


@pytest.fixture
def launch(built, tmp_path):
    """Starts the app in a browser of its own, on the storage that the test's last one left."""
    uncaught = []

    @contextmanager
    def launch(query=""):
        options = {"executable_path": program_of(playwright), "args": FLAGS, **PHONE}
        context = playwright.chromium.launch_persistent_context(tmp_path / "profile", **options)
        context.on("weberror", lambda failure: uncaught.append(failure.error))
        context.add_init_script(KEEP_REPLIES)
        try:
            context.pages[0].goto(f"{built.url}/{query}")
            yield context.pages[0]
        finally:
            with suppress(Error):  # It may have been killed.
                context.close()

    with sync_playwright() as playwright:
        yield launch
    assert not uncaught


def kill(page):
    session = page.context.browser.new_browser_cdp_session()
    for process in session.send("SystemInfo.getProcessInfo")["processInfo"]:
        with suppress(ProcessLookupError):
            os.kill(process["id"], signal.SIGKILL)


def tap(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def see(page, text):
    expect(page.get_by_text(text).first).to_be_visible()


def sign_in(page, rep, **options):
    credential = bearer(rep, "rep", **options)["authorization"].removeprefix("Bearer ")
    page.get_by_placeholder("Link").fill(f"http://127.0.0.1/#credential={credential}")
    tap(page, "Sign in")


def add(page, *products):
    for name in products:
        page.get_by_placeholder("Search").fill(name.lower())
        tap(page, f"Add {name}")


def place(page, customer):
    tap(page, customer)
    page.get_by_role("button", name="Place order").dblclick()


def lines_of(shop, customer):
    return shop.sql(f"""
        select product_id, quantity, price from customers
        join orders on customer_id = customers.id left join lines on order_id = orders.id
        where name = '{customer}' order by 1
    """).splitlines()


def test_metro_bundles_it_to_hermes_bytecode_with_its_catalogue(built):
    [bundle] = built.dist.glob("_expo/static/js/android/*.hbc")
    assets = [file.read_bytes() for file in built.dist.glob("assets/*") if file.is_file()]

    assert bundle.read_bytes().startswith(bytes.fromhex("c61fbc03c103191f"))
    assert b"_wakeline_outbox" in bundle.read_bytes()
    assert (built.dist.parent / "catalogue.db").read_bytes() in assets


def test_expo_sqlite_passes_the_checks_of_a_driver(launch):
    with launch("?checks") as first:
        names = first.evaluate("checks.names")
        assert names
        for name in names:
            with first.context.browser.new_page() as page:
                page.goto(first.url)
                failure = page.evaluate("name => checks.check(name).catch((error) => error.stack)", name)
            assert not failure, name


def test_a_shipped_catalogue_downloads_only_changes_and_an_order_outlasts_a_kill(shop, launch):
    """G15"""
    shop.sql("""
        update products set name = 'Renamed kettle', price = 24.50 where id = 'ACME-001';
        insert into customers (name, rep_id) values ('Killed Café', 'north');
    """)
    with launch() as page:
        sign_in(page, "north")
        see(page, "Up to date")
        add(page, "Renamed kettle")
        assert set(re.findall(r'"entry":\{"id":"([A-Z]+-\d+)"', page.evaluate("replies"))) == {"ACME-001"}
        page.get_by_placeholder("Search").fill("")
        expect(page.get_by_role("button", name="Add")).to_have_count(50)

    shop.stop()
    with launch() as page:
        add(page, "Renamed kettle", "Renamed kettle")
        place(page, "Killed Café")
        see(page, "Killed Café: $49.00, waiting")
        kill(page)

    shop.start()
    assert lines_of(shop, "Killed Café") == []
    for _ in range(2):
        with launch() as page:
            see(page, "Killed Café: $49.00, pending")
            see(page, "Up to date")
            expect(page.get_by_text("waiting")).to_have_count(0)
    assert lines_of(shop, "Killed Café") == ["ACME-001|2|24.50"]


def test_a_refused_order_is_kept_and_no_new_price_is_charged_unseen(shop, launch):
    shop.sql("""
        insert into products (id, supplier, name, price)
        values ('T-1', 'test', 'Test urn', 10.10), ('T-2', 'test', 'Test jug', 3),
            ('T-3', 'test', 'Test cup', 1);
        insert into customers (name, rep_id) values ('Late Deli', 'north');
    """)
    with launch() as page:
        sign_in(page, "north")
        add(page, "Test urn", "Test jug", "Test cup")
        shop.sql("update products set price = 12.35 where id = 'T-1'; delete from products where id = 'T-3'")
        place(page, "Late Deli")
        see(page, "The order for Late Deli was refused")
        see(page, re.compile("^The price of “Test urn” has changed"))

    with launch() as page:
        see(page, "1 × Test urn: was $10.10, now $12.35")
        see(page, "1 × T-3: no longer sold")
        assert lines_of(shop, "Late Deli") == []
        tap(page, "Reorder for $15.35")
        see(page, "Late Deli: $15.35, pending")
        expect(page.get_by_role("alert")).to_have_count(0)
    assert lines_of(shop, "Late Deli") == ["T-1|1|12.35", "T-2|1|3.00"]


def test_an_order_waits_for_its_own_rep_and_is_sent_when_the_app_comes_to_the_front(shop, launch):
    """G17"""
    shop.sql("""
        insert into products (id, supplier, name, price) values ('T-4', 'test', 'Test tray', 7);
        insert into customers (name, rep_id) values ('Shared Bar', 'north');
    """)
    with launch() as page:
        page.clock.install()
        sign_in(page, "north")
        see(page, "Up to date")
        add(page, "Test tray")
        page.route("**/_wakeline/**", lambda route: route.abort())
        place(page, "Shared Bar")
        see(page, "Shared Bar: $7.00, waiting")
        tap(page, "Sign out")
        page.unroute_all()

        sign_in(page, "south")
        see(page, "Up to date")
        add(page, "Test tray")
        expect(page.get_by_text("Shared Bar")).to_have_count(0)
        assert lines_of(shop, "Shared Bar") == []
        tap(page, "Sign out")

        sign_in(page, "north", lifetime=-3600)
        see(page, "Sign in again")
        see(page, "Shared Bar: $7.00, waiting")
        tap(page, "Sign out")

        page.route("**/_wakeline/**", lambda route: route.abort())
        sign_in(page, "north")
        see(page, "Not synced")
        # From here no pause between attempts ends by itself.
        page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)
        page.wait_for_timeout(500)
        page.unroute_all()
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        see(page, "Shared Bar: $7.00, pending")
    assert lines_of(shop, "Shared Bar") == ["T-4|1|7.00"]


def test_the_guides_app_searches_follows_and_opens_offline(shop, launch):
    shop.sql("insert into products (id, supplier, name, price) values ('T-5', 'test', 'Guide pot', 5)")
    with launch("?guide") as page:
        page.get_by_placeholder("Search").fill("guide P")
        see(page, "Guide pot: $5.00")
        shop.sql("update products set price = 6.5 where id = 'T-5'")
        see(page, "Guide pot: $6.50")

        page.route("**/_wakeline/**", lambda route: route.abort())
        page.reload()
        page.get_by_placeholder("Search").fill("guide P")
        see(page, "Guide pot: $6.50")


def test_the_rest_of_the_guides_code_is_the_apps():
    def words(code):
        return " ".join(code.split())

    app = words(" ".join(file.read_text() for file in APP.glob("*.js")))
    excerpts = re.findall(r"^```js\n(.*?)^```", (ROOT / GUIDE).read_text(), re.DOTALL | re.MULTILINE)

    assert excerpts
    assert [excerpt for excerpt in excerpts if words(excerpt) not in app] == []
