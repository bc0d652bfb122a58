"""Money is served, selected and written as its database reads and prints it (G16)."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.administration import connected, psql
from tests.support.feeds import Copy, make_feed, selected, summary
from tests.support.writes import batch, call
from wakeline.admin import migrate, track, verify
from wakeline.changelog import Changelog, tracked_tables
from wakeline.database import Database

YEN = "ja_JP.UTF-8"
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
        command = ["localedef", "-i", "ja_JP", "-f", "UTF-8", f"{folder}/{YEN}"]
        if not shutil.which("localedef") or subprocess.run(command, capture_output=True).returncode:
            pytest.skip("It needs localedef and the sources of locales: Debian's package locales.")
        yield folder


@pytest.fixture
async def url(locales, clusters, monkeypatch):
    monkeypatch.setenv("LOCPATH", locales)
    url = clusters.new().url
    await migrate(url)
    return url


def use_yen(url):
    psql(url, f"alter database {url.rpartition('/')[2]} set lc_monetary = '{YEN}'")


def amounts(copy):
    rows = copy.rows("price", "earlier", "offer")
    return [(price, earlier and earlier[0], offer and offer["price"]) for price, earlier, offer in rows]


async def test_feeds_show_and_select_yen_whatever_the_writers_session_uses(url):
    use_yen(url)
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
        use_yen(url)
        assert not await whole.recover() and await ids.recover()
        assert whole.entries["2"]["price"] == "￥2,500"


async def test_writes_computed_properties_and_totals_use_yen(url, serve):
    use_yen(url)
    psql(url, f"{PRICES} select wakeline.track('prices')")
    http = (await serve(MANIFEST, database_url=url)).http
    created = await http.post("/prices/", json={"id": 3, "price": "1000"})
    assert await created.json() == {"price": "￥1,000", "twice": "￥2,000"}
    patched = await http.patch("/prices/at/1000/3", json={"earlier": ["5"]})
    assert await patched.json() == {"earlier": ["￥5"]}
    assert psql(url, "select price, earlier from prices where id = 3") == "￥1,000|{￥5}\n"
    assert "￥2,025" in await (await http.get("/prices/sum")).text()


async def test_sheets_and_expect_use_yen(url, serve):
    use_yen(url)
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
