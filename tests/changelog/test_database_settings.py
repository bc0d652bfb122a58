"""Settings of a database that change how SQL, names or values are read or printed change no reply."""

import json

import pytest

from tests.entities.test_twin_writes import with_settings
from tests.support.administration import psql
from tests.support.writes import send

UNUSUAL = [
    {"quote_all_identifiers": "on"},
    {"array_nulls": "off"},
    {"standard_conforming_strings": "off", "backslash_quote": "off"},
    {"xmloption": "document", "transform_null_equals": "on"},
    {"search_path": "nowhere", "row_security": "off", "default_transaction_isolation": "repeatable read"},
    {"datestyle": "German", "intervalstyle": "sql_standard", "extra_float_digits": -9},
    {"bytea_output": "escape", "timezone": "Asia/Kathmandu", "client_encoding": "LATIN1"},
]
TABLES = r"""
    create extension citext;
    create type mood as enum ('calm', 'cross');
    create type bundle as (tags text[], at timestamptz);
    create collation plain from "C";
    create table people (email citext primary key, name text);
    create table things (
        id serial primary key, owner citext, fixed char(3), tags text[], times timestamp[], naive timestamp,
        mood mood, label text collate plain, page xml, doc jsonb, bytes bytea, span interval, ratio float8,
        bundle bundle, bundles bundle[], code uuid, size int check (size >= 0)
    );
    create index on things (owner);
    insert into people values ('Ann@x', '日本');
    insert into things values (
        default, 'Ann@x', '', '{a,NULL,"NULL"}', '{2024-01-02 03:04,NULL}', '2024-01-02 03:04', 'calm',
        'a\b', 'text <b/>', '{"a": 1}', '\x00ff', '-1 day 2 hours', 0.1234567890123,
        ('{a,NULL}', '2024-01-02Z'), array[('{NULL}', null)::bundle, null], gen_random_uuid(), 1
    );
"""
MANIFEST = r"""
    components:
      people:
        entity: { table: public.people }
        exposition:
          /:
            anonymous: true
            POST: { endpoint: import, io:input: [email, name], io:output: true }
      things:
        entity:
          table: public.things
          relations: { person: { one: people, by: { owner: email } } }
          computed:
            unknown: size = null
            padded: tags || '{NULL}'::text[]
            path: label || '\n'
        exposition:
          /:
            anonymous: true
            GET: { endpoint: stream, io:output: [id, NAMES] }
            POST: { endpoint: create, io:input: [NAMES], io:output: [id, NAMES] }
            /imports: { POST: { endpoint: import, io:input: [id, NAMES], io:output: true } }
            /wide: { GET: { endpoint: stream, io:output: [id, NAMES, person.name, unknown, padded, path] } }
""".replace(
    "NAMES",
    "owner, fixed, tags, times, naive, mood, label, page, doc, bytes, span, ratio, "
    "bundle, bundles, code, size",
)
FEEDS = "/things/", "/things/wide/"
unusual = pytest.mark.parametrize("settings", UNUSUAL, ids=lambda settings: next(iter(settings)))


async def read(server, path, token=None):
    """The entries, and the token."""
    query = {"token": token} if token else {}
    reply = await server.http.get(path, params=query, headers={"accept": "application/x-ndjson"})
    assert reply.status == 200, await reply.text()
    *parts, end = [json.loads(line)["chunk"] for line in (await reply.read()).splitlines()[:-1]]
    return [part["entry"] for part in parts], end["token"]


async def imported(server, path, sheet):
    return await (await server.http.post(path, data=sheet)).json()


@pytest.fixture
async def server(settings, serve, sql, database_url):
    """The tables are tracked and served under the settings. `sql` began before them."""
    await sql.execute(TABLES)
    await with_settings(database_url, sql, settings)
    psql(database_url, "select wakeline.track('public.people'); select wakeline.track('public.things')")
    return await serve(MANIFEST)


@unusual
async def test_importing_an_export_changes_no_row(server, sql):
    state = "select xmin, t::text from things t"
    before = await sql.fetch(state)
    sheet = await (await server.http.get("/things/", headers={"accept": "text/csv"})).read()

    assert await imported(server, "/things/imports/", sheet) == {"imported": 1, "rejected": 0, "problems": []}
    assert await sql.fetch(state) == before


@unusual
async def test_a_sheet_finds_its_keys_and_moves_their_sequence(server, sql):
    await sql.execute("insert into people values (' bob ', null)")

    await imported(server, "/people/", "email,name\n bob ,Bob\n")
    report = await imported(server, "/things/imports/", "id,size\n2,1\n3,-1\n")

    assert await sql.fetch("select email from people where name = 'Bob'") == [(" bob ",)]
    assert "at least 0" in report["problems"][0]["reason"]
    assert (await send(server, "POST", "/things/", {}))[1]["id"] == "4"


@unusual
async def test_an_entry_that_is_written_back_is_stored_alike(server, sql):
    (entry,), _ = await read(server, "/things/")
    written = {name: value for name, value in entry.items() if name not in ("id", "page")}

    assert await send(server, "POST", "/things/", written) == (201, entry | {"id": "2", "page": None})
    assert await sql.fetchval("select count(distinct to_jsonb(t) - 'id' - 'page') from things t") == 1


@unusual
async def test_tokens_and_values_outlive_a_change_of_the_settings(settings, serve, sql, track, database_url):
    await sql.execute(TABLES)
    for table in ("people", "things"):
        await track(table)
    usual = await serve(MANIFEST)
    first = {path: await read(usual, path) for path in FEEDS}
    revisions = await sql.fetch("select revision from wakeline.tables order by id")
    await with_settings(database_url, sql, settings)
    other = await serve(MANIFEST)

    for path in FEEDS:
        assert (await read(other, path))[0] == first[path][0]
    assert await sql.fetch("select revision from wakeline.tables order by id") == revisions

    psql(database_url, "alter table public.things add more int; select wakeline.track('public.things')")
    psql(database_url, "update public.things set size = 2")

    for server in other, usual:
        for path, ((entry,), token) in first.items():
            assert (await read(server, path, token))[0] == [entry | {"size": 2}]


@pytest.mark.parametrize("settings", [UNUSUAL[0] | UNUSUAL[1] | UNUSUAL[3]])
async def test_the_users_defaults_see_the_databases_settings(server, sql):
    """G16"""
    await sql.execute("""
        alter table things alter label set default concat_ws(
            ' ', quote_ident('a'), current_setting('array_nulls'), current_setting('xmloption')
        )
    """)

    await send(server, "POST", "/things/", {})
    await imported(server, "/things/imports/", "id,size\n3,1\n")

    assert await sql.fetch("select label from things where id > 1") == [('"a" off document',)] * 2
