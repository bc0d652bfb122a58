"""The examples of the pages on relations, live lists and totals, over HTTP."""

import asyncio
import json
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.support.docs import example
from tests.support.server import bearer, environment
from tests.support.wire import NDJSON

ROWS = """
    insert into customers values (1, 'Acme'), (2, 'Other');
    insert into memberships values (1, 'ann', true), (2, 'ann', false);
    insert into products values (7, 'Kettle');
    insert into orders select n, 1 + n / 4, 'open', date '2026-01-01' + n from generate_series(1, 4) n;
    insert into lines values (1, 7, 2)
"""


@pytest.fixture
async def server(sql, track, serve):
    await sql.execute(example("docs/guides/relations.md", "tables") + ROWS)
    for table in "customers", "memberships", "products", "orders", "lines":
        await track(table)
    return await serve(example("docs/guides/relations.md", "manifest"))


async def test_the_pages_show_what_is_answered(server, sql):
    async def parts_of(target):
        lines = await (await server.http.get(target, headers=bearer("ann") | NDJSON)).text()
        return [json.loads(line)["chunk"] for line in lines.splitlines()[:-1]]

    async def answered_as_shown(name, token=""):
        request, _, *shown = example("docs/guides/live-lists.md", name).replace(", …", "").splitlines()
        *parts, last = await parts_of(request.removeprefix("GET ").replace("T1", "T2").replace("T2", token))
        ids = [{"entry": {"id": part["entry"]["id"]}} if "entry" in part else part for part in parts]
        assert ids == [json.loads(line) for line in shown[:-1]]
        return last["token"]

    assert server.warnings == []
    assert (await parts_of("/orders/mine/"))[0]["entry"] == json.loads(
        example("docs/guides/relations.md", "entry")
    )
    token = await answered_as_shown("first")
    await sql.execute("delete from orders where id = 3")
    await answered_as_shown("page", await answered_as_shown("next", token))
    await answered_as_shown("count")


async def test_the_page_on_totals_shows_what_is_answered_and_the_last_release_follows_it(
    sql, track, serve, release_0_2, tmp_path
):
    await sql.execute(example("docs/guides/totals.md", "tables"))
    await sql.execute("""
        insert into orders values (1, 'open', '2026-01-05'), (2, 'open', '2026-01-06'),
            (3, 'paid', '2026-02-01');
        insert into lines values (1, 1, 2, 50), (2, 1, 1, 40.50), (3, 1, 1, 9.90)
    """)
    for table in "orders", "lines":
        await track(table)
    server, staff, token, names = (
        await serve(example("docs/guides/totals.md", "manifest")),
        bearer("ann", "staff"),
        "",
        {},
    )
    command = [*release_0_2, "pull", f"{server.url}/orders/by-status/", "copy.db"]
    env = environment(bearer=staff["authorization"].split()[1])

    for step in "first", "next":
        request, _, *shown = example("docs/guides/totals.md", step).splitlines()
        response = await server.http.get(
            request.removeprefix("GET ").replace("T1", token), headers=staff | NDJSON
        )
        *parts, last, _ = (json.loads(line).get("chunk") for line in (await response.text()).splitlines())
        names = names or {part["entry"]["id"]: name for part, name in zip(parts, "AB", strict=True)}
        answered = "\n".join(map(json.dumps, parts))
        for id, name in names.items():
            answered = answered.replace(id, name)
        assert answered.splitlines() == shown[:-1]
        token = last["token"]
        await asyncio.to_thread(subprocess.run, command, cwd=tmp_path, env=env, check=True)
        await sql.execute("update orders set status = 'open'")

    assert server.warnings == []
    with closing(sqlite3.connect(tmp_path / "copy.db")) as copy:
        assert [json.loads(data)["revenue"] for (data,) in copy.execute("select data from entries")] == [
            "150.40"
        ]
    body = {
        "feeds": {"totals": f"/orders/by-status/?criteria=ordered>=2026-01-01&token={token}"},
        "describe": True,
    }
    response = await server.http.post("/_wakeline/feeds", json=body, headers=staff | NDJSON)
    heading, _, ending, _ = (json.loads(line).get("chunk") for line in (await response.text()).splitlines())
    assert (heading["properties"]["revenue"], heading["key"], ending["consistent"]) == ("decimal", [], True)


async def test_a_client_of_the_last_release_takes_an_entry_again_at_its_version(
    server, sql, release_0_2, tmp_path
):
    command = [*release_0_2, "pull", f"{server.url}/orders/mine/", "copy.db"]
    env = environment(bearer=bearer("ann")["authorization"].split()[1])

    for write in "select", "update products set name = 'Pot'":
        await sql.execute(write)
        await asyncio.to_thread(subprocess.run, command, cwd=tmp_path, env=env, check=True)

    with closing(sqlite3.connect(tmp_path / "copy.db")) as copy:
        ((entry,),) = copy.execute("select data from entries where id = '1'")
    assert json.loads(entry) == json.loads(
        example("docs/guides/relations.md", "entry").replace("Kettle", "Pot")
    )
