"""A replica as other programs see it: tables in a SQLite file."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.client.scripted import entry, removed, several
from wakeline.client import SetupError, SqliteCopy

NOTE = {"id": "integer", "VERSION": "integer", "text": "text"}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "replica.db"


@pytest.fixture
async def sync(scripted, file, pauses):
    """Opens the file, takes in the replies, and gives the entries of the first feed."""
    server = await scripted([])

    async def take(*answers, feeds=("notes",), path="/feed/"):
        server.script = list(answers)
        with server.client.replica(file, dict.fromkeys(feeds, path)) as replica:
            await replica.sync()
            return replica.feed(feeds[0]).entries()

    take.server = server
    return take


def run(file, statements):
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        return [database.execute(statement).fetchall() for statement in statements.split(";\n")][-1]


async def test_each_kind_of_value_has_a_type_and_loses_no_digit(sync, file):
    kinds = {"id": "bigint", "n": "integer", "big": "bigint", "price": "decimal", "ratio": "float"}
    kinds |= {"open": "boolean", "code": "text", "doc": "json", "tags": "array"}
    values = {"id": "9007199254740993", "n": 1, "big": "-9223372036854775807", "ratio": 0.1, "open": True}
    values |= {"price": "12345678901234567890.10", "code": "007", "doc": {"a": 0.5}, "tags": ["1", None]}
    odd = dict.fromkeys(kinds) | {"id": "2", "ratio": "NaN", "doc": "text"}
    answer = several(notes=(kinds, {"entry": values}, {"entry": odd}))
    answer.body = answer.body.replace('"a": 0.5', '"a":0.50000000000000000001')

    assert await sync(answer) == [values, odd]
    assert run(file, "select * from notes order by id") == [
        (2, None, None, None, "NaN", None, None, '"text"', None, None),
        (
            *(9007199254740993, 1, -9223372036854775807, 12345678901234567890.10, 0.1, 1, "007"),
            *('{"a":0.50000000000000000001}', '["1", null]', "12345678901234567890.10"),
        ),
    ]


async def test_a_join_on_an_integer_id_uses_its_index(sync, file):
    lines = {"id": "text", "note_id": "integer"}
    await sync(several(notes=(NOTE,), lines=(lines,)), feeds=("notes", "lines"))
    plan = run(file, "explain query plan select * from lines cross join notes on notes.id = note_id")

    assert "SEARCH notes USING INDEX sqlite_autoindex" in str(plan)


@pytest.mark.parametrize("feed", ["excluded", 'a "b"; drop table c', "select"])
async def test_names_stay_names_even_where_they_differ_only_in_case(sync, file, feed):
    names = ["ID", "version", "VERSION", 'x"); drop table notes; --', "order", "rowid", "a\\b ?:c", "名前"]
    kinds = {"id": "text"} | dict.fromkeys(names, "integer")
    first = {"id": "a"} | {name: number for number, name in enumerate(names)}
    second = first | {"VERSION": 9, "version": 0}

    answer = several(**{feed: (kinds, {"entry": first}, {"entry": second}, {"entry": first})})
    assert await sync(answer, feeds=(feed,)) == [second]
    columns = run(file, f"select name from pragma_table_info('{feed}')")
    assert [name for (name,) in columns] == ["id", "ID_", "version", "VERSION_", *names[3:]]


async def test_a_users_indexes_views_and_triggers_outlast_410_and_changes_of_columns(sync, file):
    """G8"""
    await sync(several(notes=(NOTE, entry("1", 9, text="7"), entry("2", text="8"))))
    run(
        file,
        """create index mine on notes (text);
        create view texts as select id, text from notes indexed by mine where text > 0;
        create table log (id);
        create trigger logging after insert on NOTES begin insert into log values (new.id); end""",
    )
    wider = NOTE | {"rank": "integer"}
    await sync(several(notes=(wider, entry("2", text="8", rank=5))))
    assert run(file, "select text, rank from notes order by id") == [("7", None), ("8", 5)]

    await sync(several(False, notes=410), several(notes=(NOTE, entry("1", text="9"))))
    assert run(file, "select * from texts") == [(1, "9")]

    await sync(several(False, notes=410), several(notes=(NOTE | {"text": "integer"}, entry("3", text=10))))
    assert run(file, "select * from texts") == [(3, 10)]
    assert run(file, "select rank from notes") == [(None,)]
    assert run(file, "select * from log") == [(1,), (3,)]


async def test_a_property_that_has_gone_leaves_no_stale_value(sync, file):
    await sync(several(notes=(NOTE, entry("1", text="secret"))))

    assert await sync(several(notes=({"id": "integer", "VERSION": "integer"},))) == [
        {"id": "1", "VERSION": 1}
    ]
    assert run(file, "select text from notes") == [(None,)]


async def test_a_replica_resumes_at_another_host_and_keeps_its_rows_for_another_query_but_not_another_path(
    sync, scripted, file
):
    await sync(several(notes=(NOTE, entry("1"))))
    moved = await scripted([several(notes=(NOTE, entry("2")))])
    with moved.client.replica(file, {"notes": "/feed/"}) as replica:
        assert (replica.complete, replica.feed("notes").count()) == (True, 1)
        await replica.sync()
        assert replica.feed("notes").count() == 2
    with moved.client.replica(file, {"notes": {"path": "/feed/", "criteria": {"text": "a"}}}) as replica:
        assert (replica.complete, replica.feed("notes").count()) == (False, 2)
    with moved.client.replica(file, {"notes": "/other/"}) as replica:
        assert (replica.complete, replica.query("select * from notes")) == (False, [])

    assert [note["id"] for note in await sync(several(notes=(NOTE, entry("3"))), path="/other/")] == ["3"]
    assert json.loads(sync.server.requests[-1].body)["feeds"] == {"notes": "/other/?limit=all"}


async def test_a_feed_that_is_left_out_keeps_its_table_and_one_that_was_dropped_is_read_again(sync, file):
    await sync(several(notes=(NOTE, entry("1")), drafts=(NOTE, entry("2"))), feeds=("notes", "drafts"))
    run(file, "drop table notes")
    await sync(several(notes=(NOTE, entry("3"))))

    assert run(file, "select notes.id, drafts.id from notes, drafts") == [(3, 2)]
    assert "token" not in sync.server.requests[-1].body.decode()


async def test_a_reply_that_cannot_be_stored_whole_moves_no_table(sync, file):
    both = ("notes", "drafts")
    await sync(several(notes=(NOTE, entry("1")), drafts=(NOTE,)), feeds=both)
    run(file, "create trigger full before insert on drafts begin select raise(fail, 'disk is full'); end")
    before = run(file, "select * from notes, _wakeline_feeds")
    with pytest.raises(SetupError, match="disk is full"):
        await sync(several(notes=(NOTE, removed("1")), drafts=(NOTE, entry("1"))), feeds=both)

    assert run(file, "select * from notes, _wakeline_feeds") == before


@pytest.mark.parametrize(
    ("feeds", "remedy"),
    [
        (("mine",), "name mine is taken"),
        (("NOTES",), "name NOTES is taken"),
        (("a", "A"), "is taken"),
        (("_wakeline_x",), "cannot be named"),
        (("",), "cannot be named"),
        ((), "at least one feed"),
    ],
)
async def test_a_name_that_cannot_be_a_tables_is_refused(sync, file, feeds, remedy):
    await sync(several(notes=(NOTE,)))
    run(file, "create table mine (id)")
    with pytest.raises(SetupError, match=remedy):
        await sync(feeds=feeds)


async def test_a_feed_without_ids_is_refused(sync):
    with pytest.raises(SetupError, match="/feed/ must be a feed with id"):
        await sync(several(notes=({"text": "text"}, {"entry": {"text": "a"}})))


async def test_a_copy_and_a_replica_do_not_open_each_others_files(sync, file):
    SqliteCopy(file).close()
    with pytest.raises(SetupError, match="is a copy. Name a new file for the replica"):
        await sync()
    file.unlink()
    await sync(several(notes=(NOTE,)))
    with pytest.raises(SetupError, match="is a replica. Name a new file for the copy"):
        SqliteCopy(file)


async def test_a_numeric_is_a_number_and_has_a_text_only_if_it_may_need_one(sync, file):
    kinds = {"id": "integer", "price": "decimal", "wide": "decimal", "wide_text": "text"}
    prices = {"1": "9.00", "2": "24.50", "3": "100.00", "4": "NaN", "5": "-9999999999999.99"}
    entries = [{"id": id, "price": price, "wide": price, "wide_text": "mine"} for id, price in prices.items()]

    def reply(type, *entries):
        types = {"price": type, "wide": "numeric(16,2)"}
        answer = several(notes=(kinds, *({"entry": each} for each in entries)))
        answer.body = answer.body.replace('"phase"', f'"types": {json.dumps(types)}, "phase"')
        return answer

    assert await sync(reply("numeric(15,2)", *entries)) == entries
    assert run(file, "select * from notes where price > 20 and price < 999 order by price") == [
        (2, 24.5, 24.5, "mine", "24.50"),
        (3, 100, 100, "mine", "100.00"),
    ]
    assert await sync(reply("numeric(30,2)")) == entries
    assert run(file, "select price_text from notes order by id") == [(each,) for each in prices.values()]
