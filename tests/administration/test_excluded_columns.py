"""An excluded column is never stored, whatever migrations do to it."""

import pytest

from tests.support.feeds import summary
from wakeline.admin import track_sql
from wakeline.protocol import InvalidInput, SetupError

USERS = """
    create table users (id int primary key, name text, password text);
    insert into users values (1, 'ann', 'hunter1')
"""


async def stored(sql):
    """How many rows of the changelog hold a password."""
    return await sql.fetchval(
        "select (select count(*) from wakeline.changes c where c::text like '%hunter%')"
        " + (select count(*) from wakeline.inbox i where i::text like '%hunter%')"
    )


@pytest.fixture
async def copy(sql, track, copy_of):
    await sql.execute(USERS)
    await track("users", exclude=["password"])
    copy = copy_of("users", output=("id", "name", "VERSION"))
    await copy.pull()
    return copy


async def test_it_is_not_stored_served_or_selectable(copy, sql, copy_of):
    await sql.execute("insert into users values (2, 'bob', 'hunter2'); update users set password = 'hunter3'")
    assert await stored(sql) == 0
    assert summary(await copy.pull()) == ["2@1"]
    assert (await copy_of("users").pull())[0] == {"entry": {"id": "1", "name": "ann", "VERSION": 1}}
    with pytest.raises(InvalidInput, match="cannot use password"):
        await copy_of("users", query={"criteria": "password==hunter3"}).pull()


async def test_it_stays_out_when_it_or_the_key_is_renamed(copy, sql, copy_of):
    for version, rename in enumerate(["password to secret", "id to number", "secret to word"], start=2):
        await sql.execute(f"alter table users rename {rename}; update users set name = name || 'x'")
        assert await stored(sql) == 0
        assert summary(await copy.pull()) == [f"1@{version}"]
    assert "hunter" not in str(await copy_of("users").pull())


async def test_a_column_that_is_added_beside_it_is_served(copy, sql, copy_of):
    await sql.execute("alter table users add town text; update users set town = 'Ely'")
    everything = copy_of("users")
    await everything.pull()
    await sql.execute("update users set town = town || '!'")
    await everything.pull()
    assert everything.rows("town") == [("Ely!",)]


async def test_a_replacement_table_that_may_hold_it_under_another_name_waits_for_the_operator(
    copy, sql, track
):
    await sql.execute(
        "create table next (id int primary key, name text, secret text);"
        " insert into next select * from users;"
        "drop table users; alter table next rename to users"
    )
    with pytest.raises(SetupError, match="--exclude"):
        await copy.poll()
    await track("users", exclude=["secret"])
    assert await copy.pull() == []
    assert await stored(sql) == 0


async def test_excluding_it_later_erases_its_past_and_expires_only_tokens_that_showed_it(sql, track, copy_of):
    await sql.execute(USERS)
    await track("users")
    names, everything = copy_of("users", output=("id", "name")), copy_of("users")
    await sql.execute("update users set password = 'hunter2'")
    await names.pull(), await everything.pull()
    await sql.execute("update users set password = 'hunter3'")

    await track("users", exclude=["password"])
    assert await stored(sql) == 0
    assert await names.recover()
    assert not await everything.recover()

    await track("users", include=["password"])
    assert await names.pull() == []
    assert not await everything.recover()
    assert everything.rows("password") == [("hunter3",)]


async def test_one_migration_can_add_it_fill_it_and_exclude_it(sql, track, copy_of):
    await sql.execute(
        "create table users (id int primary key, name text); insert into users values (1, 'ann')"
    )
    await track("users")
    await sql.execute(
        "alter table users add password text; update users set password = 'hunter1';"
        + track_sql("users", exclude=["password"])
    )
    await sql.execute("update users set name = 'anne'")
    await copy_of("users").pull()
    assert await stored(sql) == 0
