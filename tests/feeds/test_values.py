"""An entity reads the same, and matches the same criteria, in a window and in a change."""

import pytest

from tests.support.feeds import Copy
from wakeline.protocol import InvalidInput, SetupError

SETUP = """
    create type mood as enum ('sad', 'ok', 'happy');
    create type pair as (a bigint, b text);
    create domain cents as bigint;
    create domain feeling as mood;
    do $$ begin
        create collation natural_order from "und-x-icu";
    exception when undefined_object then -- This Postgres was built without ICU.
        create collation natural_order from "C";
    end $$;
"""
ODD_WRITER = """
    set timezone = 'Asia/Kathmandu'; set datestyle = 'German'; set intervalstyle = 'sql_standard';
    set extra_float_digits = -5; set bytea_output = 'escape';
"""
# For each type: what is written, and what a client reads. The values are in ascending order.
ORDERED = {
    "smallint": [("-3", -3), ("10", 10)],
    "bigint": [("9", "9"), ("9007199254740993", "9007199254740993")],
    "cents": [("9", "9"), ("10", "10")],
    "numeric": [("9.50", "9.50"), ("1e30", "1" + "0" * 30), ("NaN", "NaN")],
    "real": [("-Infinity", "-Infinity"), ("0.1", 0.1)],
    "double precision": [("0.30000000000000004", 0.30000000000000004), ("NaN", "NaN")],
    "boolean": [("false", False), ("true", True)],
    'text collate "C"': [
        ("", ""),
        ("B", "B"),
        ('a"\\\r\n--cut', 'a"\\\r\n--cut'),
        ("null", "null"),
        ("é", "é"),
    ],
    "text collate natural_order": [("a", "a"), ("B", "B"), ("é", "é"), ("Z", "Z")],
    "char(3)": [("a", "a  "), ("b", "b  ")],
    "uuid": [("A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11")],
    "date": [("0044-03-15 BC", "0044-03-15 BC"), ("2026-01-02", "2026-01-02"), ("infinity", "infinity")],
    "timestamp": [
        ("2026-01-02T03:04:05.000006", "2026-01-02T03:04:05.000006+00:00"),
        ("infinity", "infinity"),
    ],
    "timestamptz": [
        ("2026-01-02T03:00:00+02:00", "2026-01-02T01:00:00+00:00"),
        ("2026-01-02T02:00:00Z", "2026-01-02T02:00:00+00:00"),
    ],
    "time": [("09:00", "09:00:00"), ("10:00:00.5", "10:00:00.5")],
    "interval": [("PT9H", "PT9H"), ("P1DT2H", "P1DT2H")],
    "bytea": [("\\x00ff", "\\x00ff")],
    "inet": [("10.0.0.9", "10.0.0.9"), ("10.0.0.10", "10.0.0.10")],
    "mood": [("sad", "sad"), ("ok", "ok"), ("happy", "happy")],
    "feeling": [("sad", "sad"), ("happy", "happy")],
}
UNORDERED = {
    "jsonb": [('{"b": [1, 2.5], "a": null}', {"a": None, "b": [1, 2.5]}), ('"text"', "text"), ("null", None)],
    "json": [('{"b":  1, "b": 2}', {"b": 2})],
    "bigint[]": [("{{1,NULL},{3,4}}", [["1", None], ["3", "4"]])],
    "timestamp[]": [('{"2026-01-02 03:04:05"}', ["2026-01-02T03:04:05+00:00"])],
    "text[]": [('{a,"b c"}', ["a", "b c"])],
    "pair": [("(1,x)", {"a": 1, "b": "x"})],
    "point": [("(1,2)", "(1,2)")],
}
TYPES = ORDERED | UNORDERED
COLUMNS = {type_: f"c{number}" for number, type_ in enumerate(TYPES)}


@pytest.fixture
async def fill(sql, connect, track):
    """Row n holds each type's nth value, or NULL."""
    await sql.execute(
        SETUP
        + f"create table things (id int primary key, {', '.join(f'{c} {t}' for t, c in COLUMNS.items())})"
    )
    await track("things")

    async def write():
        writer = await connect()
        await writer.execute(ODD_WRITER)
        for n in range(6):
            texts = [f"$v${values[n][0]}$v$" if n < len(values) else "null" for values in TYPES.values()]
            await writer.execute(f"insert into things values ({n}, {', '.join(texts)})")

    return write


async def test_every_type_reads_the_same_both_ways_whatever_the_writers_settings(fill, copy_of):
    changes, windows = copy_of("things"), copy_of("things")
    await changes.pull()
    await fill()
    await changes.pull()
    await windows.pull()
    assert changes.entries == windows.entries
    for type_, values in TYPES.items():
        read = [windows.entries[str(n)][COLUMNS[type_]] for n in range(len(values) + 1)]
        assert read == [*(value for _, value in values), None], type_


async def test_every_type_matches_the_same_both_ways(fill, sql, copy_of):
    cases = []
    for type_, values in ORDERED.items():
        if "natural_order" in type_ and not await sql.fetchval("select 'a' < 'B' collate natural_order"):
            continue
        last, column = len(values) - 1, COLUMNS[type_]
        quoted = "'" + values[last][0].replace("\\", "\\\\") + "'"
        cases += [
            (f"{column}=={quoted}", {last}),
            (f"{column}<{quoted}", set(range(last))),
            (f"{column}=out=({quoted},{quoted})", set(range(6)) - {last}),
        ]
    cases += [(f"{COLUMNS['jsonb']}!=null", {0, 1}), (f"{COLUMNS['text[]']}!=null", {0})]
    feed = copy_of("things").feed
    copies = [Copy(feed, criteria=criteria) for criteria, _ in cases]
    for copy in copies:
        await copy.poll()
    await fill()
    for copy, (criteria, expected) in zip(copies, cases, strict=True):
        for parts in (await copy.poll(), await copy.poll(token=None)):
            assert {int(part["entry"]["id"]) for part in parts} == expected, criteria


async def test_a_value_that_is_not_of_the_columns_type_is_refused(fill, copy_of):
    wrong = {
        "smallint": "==1.5",
        "boolean": "==maybe",
        "uuid": "==42",
        "mood": "==angry",
        "date": "==01/02/2026",
        "timestamptz": ">now",
        "timestamp": "==2026-02-30",
        "time": "<now",
        "jsonb": "==1",
        "point": "=='(1,2)'",
        'text collate "C"': "==a\0",
    }
    for type_, comparison in wrong.items():
        with pytest.raises(InvalidInput, match=f"select by {COLUMNS[type_]}:"):
            await copy_of("things").ask(criteria=COLUMNS[type_] + comparison)


KEYS = {
    "n bigint, primary key (n)": ("(10), (9), (-1)", ["-1", "9", "10"]),
    'n text collate "C", primary key (n)': (
        "('b/c'), (''), ('a_~'), (repeat('x', 2000))",
        ["", "a_~", "b/c", "x" * 2000],
    ),
    "n timestamp, primary key (n)": (
        "('2026-01-02'), ('2025-01-02')",
        ["2025-01-02T00:00:00", "2026-01-02T00:00:00"],
    ),
    "n feeling, primary key (n)": ("('happy'), ('sad')", ["sad", "happy"]),
    "id int, n int, primary key (id, n)": ("(10, 1), (9, 2), (9, 10)", ["9_2", "9_10", "10_1"]),
    'a text collate "C", b text, primary key (a, b)': (
        "('x_', 'y'), ('x', '_y'), ('~1', '')",
        ["x_~1y", "x~1_y", "~01_"],
    ),
}


@pytest.mark.parametrize("definition", KEYS)
async def test_an_id_is_a_string_that_is_ordered_as_the_key_is(sql, track, copy_of, definition):
    rows, ids = KEYS[definition]
    await sql.execute(SETUP + f"create table things ({definition})")
    await track("things")
    changes = copy_of("things")
    await changes.pull()
    await sql.execute(f"insert into things values {rows}")
    await changes.pull()
    windows = copy_of("things", query={"limit": 1})
    assert [part["entry"]["id"] for part in await windows.pull()] == ids
    assert windows.entries == changes.entries
    for criteria, expected in (
        (f"id=='{ids[1]}'", ids[1:2]),
        (f"id>='{ids[1]}'", ids[1:]),
        (f"id!='{ids[0]}'", ids[1:]),
    ):
        assert [part["entry"]["id"] for part in await changes.poll(token=None, criteria=criteria)] == expected


async def test_columns_keep_their_names_unless_a_property_has_them(sql, track, copy_of):
    await sql.execute(
        """
        create schema "Odd Schema";
        create table "Odd Schema"."My ""T"" %s:x" (
            "Key ""$1\"\"\" int primary key, id text, "VERSION" int, "it's 100%" date
        );
        """
    )
    name = '"Odd Schema"."My ""T"" %s:x"'
    await track(name)
    changes = copy_of(name, created="it's 100%", query={"criteria": '"it\'s 100%">2000-01-01'})
    await changes.pull()
    await sql.execute(f"insert into {name} values (1, 'x', 7, '2026-01-01')")
    entry = {"id": "1", 'Key "$1"': 1, "_id": "x", "_VERSION": 7, "it's 100%": "2026-01-01", "VERSION": 1}
    expected = [{"entry": entry | {"CREATED": 1767225600000}}]
    assert await changes.poll() == await changes.poll(token=None) == expected


async def test_a_declaration_that_does_not_fit_names_its_key(orders, copy_of):
    mistakes = [
        ({"output": ("id", "totl")}, "io:output names totl"),
        ({"output": ("id", "CREATED")}, "entity.created"),
        ({"created": "customer"}, "It has: placed_at"),
        ({"criteria": "total==lots"}, "query.criteria: .*numeric"),
        ({"criteria": "total=="}, "query.criteria: .*too soon"),
        ({"sort": "total"}, "query.sort"),
        ({"path": {"tenant": "x"}}, "The path names tenant"),
        ({"table": "ordres"}, "wakeline track ordres"),
    ]
    for declared, message in mistakes:
        with pytest.raises(SetupError, match=message):
            await copy_of(**declared).feed.check()


async def test_check_gives_the_statement_for_a_missing_index(orders, sql, copy_of):
    feed = copy_of(created="placed_at", path={"customer": "ann"}).feed
    warnings = await feed.check()
    assert len(warnings) == 2
    for warning in warnings:
        await sql.execute(warning.partition("Run: ")[2])
    assert await feed.check() == []
