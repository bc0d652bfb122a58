import os
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser import firefox
from tests.browser.link import Link
from tests.browser.project import install_client
from tests.support.chromium import launch
from tests.support.postgres import run_tool

PACKAGES = Path(__file__).parents[1] / "node_modules"
IN_FIREFOX = os.environ.get("WAKELINE_TEST_BROWSER") == "firefox"

expect.set_options(timeout=30_000)


@pytest.fixture
def node():
    """Runs Node and returns its output. Keywords are environment variables."""
    if not shutil.which("node"):
        pytest.skip("Node.js is not installed")

    def run(*arguments, cwd=Path(__file__).parent, **variables):
        command, env = ["node", *arguments], os.environ | variables
        done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="session")
def packages():
    if not PACKAGES.exists():
        pytest.skip("the npm packages are missing: install npm and run make test")
    return PACKAGES


@pytest.fixture(scope="session")
def native_packages(packages):
    if not (folder := packages.parent / "native/node_modules").exists():
        pytest.skip("the SQLite packages are missing: install npm and run make test")
    return folder


@pytest.fixture
def driver(request):
    """As a test's indirect parameter, the SQLite driver that keeps its copies, or "" for IndexedDB."""
    request.getfixturevalue("native_packages" if request.param else "packages")
    return request.param


@pytest.fixture(scope="session")
def project(packages, tmp_path_factory):
    return install_client(tmp_path_factory.mktemp("npm"), packages)


# Playwright keeps an event loop running in this thread, so it must end before another module's async tests.
@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        browser = (firefox.launch if IN_FIREFOX else launch)(playwright)
        yield browser
        browser.close()


@pytest.fixture
def device(browser):
    """Gives a browser with empty storage. An uncaught exception in any of its pages fails the test."""
    uncaught, contexts = [], []

    def new(**options):
        context = browser.new_context(**{"locale": "en-US", "service_workers": "block", **options})
        context.on("weberror", lambda failure: uncaught.append(failure.error))
        contexts.append(context)
        return context

    yield new
    for context in contexts:
        context.close()
    assert not uncaught


@pytest.fixture
def psql(demo):
    """Runs a statement on the shared demo. Products are put back afterwards, and new rows deleted."""

    def run(statement):
        return run_tool(
            "psql", demo.database_url, "-XAtq", "-v", "ON_ERROR_STOP=1", input=statement
        ).splitlines()

    products, orders, customers = run("""
        select quote_literal(jsonb_agg(products)) from products;
        select quote_literal(array_agg(id)) from orders;
        select max(id) from customers;
    """)
    yield run
    run(f"""
        delete from orders where id <> all({orders}::text[]);
        delete from customers where id > {customers};
        create temp table kept as select * from jsonb_populate_recordset(null::products, {products});
        delete from products where id in (select id from (table products except table kept) changed);
        insert into products table kept except table products;
    """)


@pytest.fixture
def link(demo):
    with Link(demo.url) as relay:
        yield relay
