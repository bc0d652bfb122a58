"""A write over HTTP or from a sheet stores what the same statement stores from psql (G16)."""

import csv
import io
import os
import random
from urllib.parse import urlsplit

import pytest

from tests.support.administration import psql
from tests.support.writes import batch, call, send

SETTINGS = {
    "timezone": ["America/Los_Angeles", "Pacific/Kiritimati", "Asia/Kathmandu"],
    "datestyle": ["German", "SQL, DMY", "Postgres, MDY"],
    "intervalstyle": ["sql_standard", "postgres_verbose", "postgres"],
    "extra_float_digits": ["-12", "0"],
    "bytea_output": ["escape"],
    "array_nulls": ["off", "on"],
    "standard_conforming_strings": ["off", "on"],
}
TABLE = """
    create table NAME (
        id int, day date, at timestamptz, naive timestamp, span interval, ratio float8, bytes bytea,
        stay tstzrange, days daterange, times timestamptz[], note text,
        -- As current_date and now() do, but the same at any time.
        local_day date default timestamptz '2024-06-01 11:00+00',
        local_time timestamp default timestamptz '2024-06-01 03:00+00',
        behind interval default localtimestamp - (now() at time zone 'UTC'),
        told text, told_late text, primary key (id, day)
    );
    create trigger tell before insert or update of at, note on NAME for each row execute function tell();
    create constraint trigger tell_late after insert or update of at, note on NAME
        deferrable initially deferred for each row execute function tell_late();
"""
FUNCTIONS = """
    create function tell() returns trigger language plpgsql as $$ begin
        new.told := concat(new.day, new.at, new.span, new.ratio, new.bytes, new.at + interval '100 days');
        return new;
    end $$;
    create function tell_late() returns trigger language plpgsql as $$ begin
        execute format('update %I set told_late = $1 where id = $2', tg_table_name)
            using concat(new.day, new.at), new.id;
        return null;
    end $$;
"""
MANIFEST = """
    components:
      served:
        operations: tests.support.writes
        entity: { table: served }
        exposition:
          /:
            anonymous: true
            POST: { endpoint: create, io:input: NAMES, io:output: [id] }
            /imports: { POST: { endpoint: import, io:input: NAMES, io:output: true } }
            /sql: { POST: { endpoint: run } }
            /:id:
              PATCH: { endpoint: update, io:input: [CHANGED] }
              PUT: { endpoint: replace, io:input: [at, note, local_day, local_time] }
"""
# Each value as a caller writes it, and as SQL that means the same under any settings.
VALUES = {
    "at": [
        ("2024-03-10T09:30:00Z", "'2024-03-10 09:30+00'"),
        ("2024-01-02T03:04:05", "'2024-01-02 03:04:05+00'"),
        ("2024-11-03T01:30:00-08:00", "'2024-11-03 09:30+00'"),
    ],
    "naive": [
        ("2024-01-02T03:04:05", "'2024-01-02 03:04:05'"),
        ("2024-01-02T03:00+02:00", "'2024-01-02 01:00'"),
    ],
    "span": [("P-1DT2H", "'P-1DT2H'"), ("-1 2:03:04", "'P-1DT2H3M4S'")],
    "ratio": [(0.1234567890123, "0.1234567890123"), (0.1234567890124, "0.1234567890124")],
    "bytes": [("\\x00ff41", "decode('00ff41', 'hex')")],
    "stay": [("[2024-01-02 03:00,2024-01-05)", "'[2024-01-02 03:00+00,2024-01-05 00:00+00)'")],
    "days": [("[2024-01-02,2024-03-04)", "'[2024-01-02,2024-03-04)'")],
    "times": [(["2024-01-02T03:00:00", None], "array['2024-01-02 03:00+00', null]::timestamptz[]")],
    "note": [("a\\b", "E'a\\\\b'"), ("plain", "'plain'")],
}


def assignments(chosen):
    return ", ".join(f"{name} = {literal}" for name, (_, literal) in chosen.items())


class Writer:
    """Each method makes one write over HTTP, and returns the SQL for the twin."""

    def __init__(self, server, chance):
        self.server, self.chance, self.ids, self.count = server, chance, {}, 0

    def values(self, without=()):
        names = self.chance.sample(sorted(VALUES.keys() - without), 4)
        return {name: self.chance.choice(VALUES[name]) for name in dict.fromkeys(["note", *names])}

    def new_key(self):
        self.count += 1
        return {"id": (self.count, self.count), "day": ("2024-02-03", "'2024-02-03'")}

    def inserting(self, chosen):
        literals = ", ".join(str(literal) for _, literal in chosen.values())
        return f"insert into twin ({', '.join(chosen)}) values ({literals})"

    async def send(self, method, path, chosen):
        body = {"_id" if name == "id" else name: value for name, (value, _) in chosen.items()}
        if self.chance.random() < 0.5:
            status, reply = await send(self.server, method, path, body or None)
        else:  # Beside an operation, which is lent the connection.
            beside = call("POST", "/served/sql/", {"statement": "select 1"})
            status, reply = await batch(self.server, beside, call(method, path, body or None))
            reply = reply["results"][1].get("body") if status == 200 else reply
        assert status < 300, reply
        return reply

    async def create(self):
        chosen = self.new_key() | self.values()
        self.ids[self.count] = (await self.send("POST", "/served/", chosen))["id"]
        assert self.ids[self.count] == f"{self.count}_2024-02-03"
        return self.inserting(chosen)

    async def update(self):
        number, chosen = self.chance.choice(list(self.ids)), self.values()
        await self.send("PATCH", f"/served/{self.ids[number]}/", chosen)
        return f"update twin set {assignments(chosen)} where id = {number}"

    async def replace(self):
        number = self.chance.choice(list(self.ids))
        await self.send("PUT", f"/served/{self.ids[number]}/", {})
        defaults = "at = default, note = default, local_day = default, local_time = default"
        return f"update twin set {defaults} where id = {number}"

    async def operation(self):
        statement = "update {} set note = concat(day, at), at = '2024-01-02 03:04'"
        path = f"/served/{self.chance.choice(list(self.ids.values()))}/"
        calls = (
            call("PATCH", path, {}),
            call("POST", "/served/sql/", {"statement": statement.format("served")}),
        )
        assert (await batch(self.server, *calls))[0] == 200
        return statement.format("twin")

    async def sheet(self):
        number, key = self.chance.choice(list(self.ids)), self.new_key()
        chosen = self.values(without={"times"}) | {"note": (f"sheet {self.count}", f"'sheet {self.count}'")}
        cells, text = [value for value, _ in chosen.values()], io.StringIO()
        rows = [number, "2024-02-03", *cells], [self.count, "2024-02-03", *cells]
        csv.writer(text).writerows([["_id", "day", *chosen], *rows])
        report = await (await self.server.http.post("/served/imports/", data=text.getvalue())).json()
        assert report == {"imported": 2, "rejected": 0, "problems": []}
        return f"update twin set {assignments(chosen)} where id = {number}; {self.inserting(key | chosen)}"


async def with_settings(database_url, sql, settings):
    for name, value in settings.items():
        await sql.execute(f"alter database {urlsplit(database_url).path[1:]} set {name} = '{value}'")


@pytest.mark.parametrize("seed", range(int(os.environ.get("WAKELINE_TEST_SEEDS", 3))))
async def test_a_write_stores_what_psql_stores(serve, sql, track, database_url, seed):
    """G16"""
    chance = random.Random(seed)
    tables = (TABLE.replace("NAME", name) for name in ("served", "twin"))
    await sql.execute(FUNCTIONS + "".join(tables))
    await track("served")
    await with_settings(database_url, sql, {name: each[seed % len(each)] for name, each in SETTINGS.items()})
    manifest = MANIFEST.replace("NAMES", f"[_id, day, {', '.join(VALUES)}]")
    writer = Writer(await serve(manifest.replace("CHANGED", ", ".join(VALUES))), chance)
    ways = [writer.create, writer.update, writer.replace, writer.operation, writer.sheet] * 4
    chance.shuffle(ways)

    for write in writer.create, *ways:
        psql(database_url, await write())

        served, twin = [
            await sql.fetch(f"select t::text from {name} t order by id") for name in ("served", "twin")
        ]
        assert served == twin, write.__name__


async def test_a_sheet_changes_a_float_that_the_database_prints_rounded(serve, sql, track, database_url):
    await sql.execute(
        "create table things (id int primary key, ratio float8); insert into things values (1, 0.51)"
    )
    await track("things")
    await with_settings(database_url, sql, {"extra_float_digits": -14})
    route = "{ anonymous: true, POST: { endpoint: import, io:input: [id, ratio] } }"
    server = await serve(
        f"components: {{ things: {{ entity: {{ table: things }}, exposition: {{ /: {route} }} }} }}"
    )

    await server.http.post("/things/", data="id,ratio\n1,0.52\n")

    assert await sql.fetchval("select ratio from things") == 0.52


async def test_the_databases_zone_holds_behind_a_pooler(serve_orders, sql, database_url, pgbouncer):
    await with_settings(database_url, sql, {"timezone": "America/Los_Angeles"})
    await sql.execute("alter table orders alter note set default current_setting('timezone')")
    server = await serve_orders(database_url=pgbouncer(database_url))

    for id in (3, 4):
        await send(server, "POST", "/orders/", {"customer": "acme"})
        _, order = await send(server, "PATCH", f"/orders/{id}/", {"placed_at": "2024-01-02T03:04:05"})

        assert (order["note"], order["placed_at"]) == ("America/Los_Angeles", "2024-01-02T03:04:05+00:00")
