"""Money is served, selected and written as its database reads and prints it (G16)."""

import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.browser.conftest import native_packages, packages  # noqa: F401
from tests.browser.in_a_file import run_on, shown_by
from tests.client.deployment import credential
from tests.support.administration import connected, psql
from tests.support.feeds import Copy, make_feed, selected, summary
from tests.support.writes import batch, call
from wakeline.admin import migrate, track, verify
from wakeline.changelog import Changelog, tracked_tables
from wakeline.client import Client
from wakeline.database import Database
from wakeline.feeds import description

YEN, EURO, DINAR = "ja_JP.UTF-8", "de_DE.UTF-8", "ar_KW.UTF-8"
PRICES = """
    create type offer as (label text, price money);
    create table prices (id int primary key, price money, earlier money[], offer offer);
    insert into prices values (1, '1000', '{900,800}', ('sale', '700')), (2, '25', null, null);
"""
SHOWN = "select to_jsonb(p) ->> 'price', to_jsonb(p) -> 'earlier' ->> 0, (offer).price::text from prices p"
MANIFEST = """
    components:
      prices:
        entity: { table: prices, computed: { twice: price * 2 } }
        exposition:
          /:
            anonymous: true
            POST: { endpoint: create, io:input: [id, price], io:output: [price, twice] }
            /sheet:
              GET: { endpoint: stream, io:output: true }
              POST: { endpoint: import, io:input: [id, price, earlier, offer], io:output: true }
            /sum:
              GET: { endpoint: totals, query: { group: [], totals: { all: { sum: price } } } }
            /at/:price/:id:
              PATCH: { endpoint: update, io:input: [earlier], io:output: [earlier] }
"""


@pytest.fixture(scope="module")
def locales():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)  # Postgres may run as another user.
        for name in (YEN, EURO, DINAR):
            command = ["localedef", "-i", name.removesuffix(".UTF-8"), "-f", "UTF-8", f"{folder}/{name}"]
            if not shutil.which("localedef") or subprocess.run(command, capture_output=True).returncode:
                pytest.skip("It needs localedef and the sources of locales: Debian's package locales.")
        yield folder


@pytest.fixture
async def url(locales, clusters, monkeypatch):
    monkeypatch.setenv("LOCPATH", locales)
    url = clusters.new().url
    await migrate(url)
    return url


def use_locale(url, name):
    psql(url, f"alter database {url.rpartition('/')[2]} set lc_monetary = '{name}'")


def amounts(copy):
    rows = copy.rows("price", "earlier", "offer")
    return [(price, earlier and earlier[0], offer and offer["price"]) for price, earlier, offer in rows]


async def test_feeds_show_and_select_yen_whatever_the_writers_session_uses(url):
    use_locale(url, YEN)
    psql(url, PRICES)
    async with Database(url) as database, Changelog(database) as changelog, connected(url) as sql:
        await track(database, "prices")
        feed = make_feed(changelog, "prices", selectors=("price", "earlier"))
        asked = ("", "price>100", "price=in=(1000,3)", "earlier=contains=900")
        whole, *some = copies = [Copy(feed, criteria=criteria or None) for criteria in asked]
        some.append(Copy(make_feed(changelog, "prices", variables=("price",)), {"price": "￥1,000"}))
        for copy in (*copies, some[-1]):
            await copy.pull()
        assert whole.entries["1"]["price"] == "￥1,000"
        assert [sorted(copy.entries) for copy in some] == [["1"]] * 4

        psql(url, "set lc_monetary = 'C'; insert into prices values (3, '$10.00', '{$9.00}', ('', '$0.05'))")
        await whole.pull()
        assert sorted(amounts(whole), key=repr) == await selected(sql, SHOWN)
        assert [summary(await copy.pull()) for copy in some] == [["3@1"]] * 4
        assert (await verify(database, *await tracked_tables(database))).entities == 0


async def test_another_locale_expires_only_the_tokens_that_show_money(url):
    psql(url, PRICES)
    async with Database(url) as database, Changelog(database) as changelog:
        await track(database, "prices")
        whole, ids = (
            Copy(make_feed(changelog, "prices")),
            Copy(make_feed(changelog, "prices", output=("id",))),
        )
        await whole.pull(), await ids.pull()
        use_locale(url, YEN)
        assert not await whole.recover() and await ids.recover()
        assert whole.entries["2"]["price"] == "￥2,500"


async def test_writes_computed_properties_and_totals_use_yen(url, serve):
    use_locale(url, YEN)
    psql(url, f"{PRICES} select wakeline.track('prices')")
    http = (await serve(MANIFEST, database_url=url)).http
    created = await http.post("/prices/", json={"id": 3, "price": "1000"})
    assert await created.json() == {"price": "￥1,000", "twice": "￥2,000"}
    patched = await http.patch("/prices/at/1000/3", json={"earlier": ["5"]})
    assert await patched.json() == {"earlier": ["￥5"]}
    assert psql(url, "select price, earlier from prices where id = 3") == "￥1,000|{￥5}\n"
    assert "￥2,025" in await (await http.get("/prices/sum")).text()


async def test_sheets_and_expect_use_yen(url, serve):
    use_locale(url, YEN)
    psql(url, f"{PRICES} select wakeline.track('prices')")
    server, before = await serve(MANIFEST, database_url=url), psql(url, "select xmin, * from prices")
    sheet = await (
        await server.http.get("/prices/sheet?criteria=price>1", headers={"accept": "text/csv"})
    ).read()
    assert '1,"￥1,000"' in sheet.decode()
    assert (await (await server.http.post("/prices/sheet", data=sheet)).json())["imported"] == 2
    assert psql(url, "select xmin, * from prices") == before

    reply = await server.http.post("/prices/sheet", data="id;price\n3;¥1,500\n4;20\n5;$20\n6;0.5\n")
    assert [problem["line"] for problem in (await reply.json())["problems"]] == [4, 5]
    assert psql(url, "select price from prices where id > 2 order by id") == "￥1,500\n￥20\n"
    for expected, status in (("900", 200), ("9", 412)):
        patch = call("PATCH", "/prices/at/1000/1", {}, expect={"earlier": [expected, 800]})
        assert (await batch(server, patch))[0] == status


FEEDS = {"prices": "/prices/sheet", "sums": "/prices/sum"}
AMOUNTS = [-1234567, 9, 25, 100, 1500]


async def in_python(file, url, user="ann", *, queue=None):
    async with Client(url, credential=lambda _: credential(user)) as client:
        with client.replica(file, FEEDS, writes={"prices": "/prices/"}) as replica:
            await replica.sync()
            if queue:
                with replica.write() as write:
                    write.create("prices", queue)
            return shown_by(replica, FEEDS)["entries"]


async def in_javascript(file, url, user="ann", *, queue=None):
    act = "await replica.sync();"
    if queue:
        act += f"await replica.write((write) => void write.create('prices', {queue}));"
    return (await run_on(file, url, credential(user), FEEDS, {"prices": "/prices/"}, act))["entries"]


def column(file, query):
    with closing(sqlite3.connect(file)) as database:
        return [value for (value,) in database.execute(query)]


@pytest.fixture(params=[in_python, in_javascript])
def sync(request):
    if request.param is in_javascript:
        request.getfixturevalue("native_packages")
    return request.param


async def serve_amounts(url, serve):
    rows = f"select n, amount from unnest(array{AMOUNTS}) with ordinality given(amount, n)"
    psql(url, f"{PRICES} truncate prices; insert into prices {rows}; select wakeline.track('prices')")
    return await serve(MANIFEST, database_url=url)


@pytest.mark.parametrize(
    ("locale", "typed", "amount"),
    [("C", "24.5", 24.5), (YEN, "1,000", 1000), (EURO, "1.024,50 €", 1024.5), (DINAR, "24.125", 24.125)],
)
async def test_a_replica_sorts_and_compares_money_as_numbers(
    url, serve, sync, tmp_path, locale, typed, amount
):
    use_locale(url, locale)
    server, file = await serve_amounts(url, serve), tmp_path / "device.db"
    await sync(file, server.url, queue={"id": 9, "price": typed})
    expected = sorted([*AMOUNTS, amount])
    assert column(file, "select price from prices order by price") == expected

    shown = await sync(file, server.url)
    printed = psql(url, "select price from prices order by price").splitlines()
    assert column(file, "select price from prices order by price") == expected
    assert column(file, "select price_text from prices order by price") == printed
    assert column(file, 'select "all" from sums') == [sum(expected)]
    assert {entry["price"] for entry in shown["prices"].values()} == set(printed)


async def test_a_queued_amount_with_more_decimals_than_money_has_stays_near_its_value(
    url, serve, sync, tmp_path
):
    server, file = await serve_amounts(url, serve), tmp_path / "device.db"

    await sync(file, server.url, queue={"id": 9, "price": "59.970000000000006"})

    assert column(file, "select price from prices where id = 9") == [pytest.approx(59.97)]


@pytest.mark.parametrize("next_user", ["ann", "bob"])
async def test_money_that_was_kept_as_text_becomes_numbers(
    url, serve, sync, tmp_path, monkeypatch, next_user
):
    server, file = await serve_amounts(url, serve), tmp_path / "device.db"
    with monkeypatch.context() as before:  # As a server of 0.2, which tells of no decimals.
        before.setattr(description, "_type_of", lambda column, _: column.type)
        shown = await sync(file, server.url)
    assert column(file, "select price from prices where id = 2") == ["$9.00"]

    for user in (next_user, "ann"):
        assert await sync(file, server.url, user) == shown
        assert column(file, "select price from prices order by price") == AMOUNTS
