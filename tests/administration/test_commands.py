"""`status` and `keys`, and what every command does with a mistake."""

import json
import socket
from urllib.parse import urlsplit

import pytest

from tests.support.administration import THREE, as_role
from tests.support.database import with_database
from tests.support.docs import ROOT, example
from wakeline.cli import main
from wakeline.protocol import TokenExpired

NEED_THE_SCHEMA = [
    "track orders",
    "untrack orders",
    "status",
    "prune",
    "verify",
    "rebuild orders --into again",
    "forget orders 1",
    "keys rotate",
    "keys retire",
]


async def test_the_guides_first_commands_run(sql, wakeline):
    await sql.execute("create table orders (id int primary key, card_number text)")

    for line in example("docs/guides/operating.md", "start").splitlines():
        printed = await wakeline(*line.split()[1:])

    assert printed.splitlines()[2].split()[:2] == ["orders", "ok"]


async def test_status_tells_of_capture_size_and_reach(orders, sql, wakeline):
    async def status(code=0):
        (table,) = json.loads(await wakeline("status", "--json", code=code))["tables"]
        return table

    await sql.execute(THREE)
    first = await status()
    assert (
        first.items()
        >= {"table": "orders", "capture": "ok", "retention": "30d", "changes": 0, "unsealed": 3}.items()
    )

    await wakeline("prune", "--keep", "0s")
    pruned = await status()
    assert (pruned["changes"], pruned["unsealed"]) == (3, 0)
    assert pruned["bytes"] > 0 and pruned["tokens_since"] > first["tokens_since"]
    assert (await wakeline("status")).splitlines()[2].split()[:4] == ["orders", "ok", "3", "0"]

    await sql.execute("alter table orders add note text")
    assert (await status())["capture"] == "pending"
    await sql.execute("alter table orders disable trigger all")
    broken = await status(code=1)
    assert broken["capture"] == "broken" and "wakeline track public.orders" in broken["problem"]


async def test_tokens_outlive_a_rotation_and_not_the_retirement_of_their_key(orders, sql, wakeline, copy_of):
    """G9"""
    await sql.execute("update wakeline.keys set created_at = now() + '1 day'")  # The clock has been set back.
    active, asleep = copy_of(), copy_of()
    await active.pull(), await asleep.pull()
    assert "has 2 keys" in await wakeline("keys", "rotate")
    assert await active.pull() == []

    assert await wakeline("keys", "retire") == "Retired 1 key.\n"
    assert await active.pull() == []
    with pytest.raises(TokenExpired):
        await asleep.poll()
    assert await wakeline("keys", "retire") == "Retired 0 keys.\n"


async def test_every_command_says_what_is_wrong_with_its_database(wakeline, empty_url):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        mistakes = {
            None: "Pass --database",
            "mysql://nobody": "must be a URL",
            "postgres://127.0.0.1:port/x": "malformed",
            f"postgres://127.0.0.1:{closed.getsockname()[1]}/x": "the server is running",
        }
        for command in ("migrate", *NEED_THE_SCHEMA):
            for url, remedy in mistakes.items():
                assert remedy in await wakeline(*command.split(), url=url, code=1), command
    for command in NEED_THE_SCHEMA:
        assert "Run: wakeline migrate" in await wakeline(*command.split(), url=empty_url, code=1), command
    for command in ("migrate", "status"):
        assert "does not exist" in await wakeline(command, url=with_database(empty_url, "absent"), code=1)
        refused = await wakeline(
            command, url=as_role(empty_url, urlsplit(empty_url).username, "hunter2"), code=1
        )
        assert "password authentication failed" in refused and "hunter2" not in refused


@pytest.mark.parametrize(
    "name", ["", "two words", '"open', "a.b.c", "a.b.c.d", "x'; drop table orders; --", "1", "\udcff"]
)
async def test_a_name_that_is_no_table_gets_a_message(orders, wakeline, name):
    for command in (["track"], ["verify"], ["rebuild", "--into", "again"]):
        assert (await wakeline(*command, name, code=1)).startswith("Error: ")
    assert (await wakeline("forget", name, "1", code=1)).startswith("Error: ")
    await wakeline("untrack", name, code=int(name == "\udcff"))
    assert "orders  ok" in await wakeline("status")


async def test_a_bad_option_gets_a_message(orders, wakeline):
    for arguments, code, remedy in [
        ("prune --keep -1d", 1, "like 0s"),
        ("prune --keep 99999999w", 1, "1,000 years"),
        ("rebuild orders --into x --at yesterday", 2, "not a time"),
        ("rebuild orders --into x --at 0001-01-01T00:00+05:00", 2, "not a time"),
        ("migrate --from 0001", 2, "goes with --sql"),
        ("migrate --sql --from 7", 1, "There are: 0001"),
        ("forget orders \udcff", 1, "utf-8"),
        ("track orders --sql --exclude \udcff", 1, "UTF-8"),
    ]:
        assert remedy in await wakeline(*arguments.split(), code=code)


def test_every_command_and_option_is_explained_in_its_help_and_named_in_the_docs():
    page = (ROOT / "docs/reference/commands.md").read_text()
    for name in main.list_commands(None):
        command = main.get_command(None, name)
        for each in getattr(command, "commands", {name: command}).values():
            assert each.help and f"wakeline {name}" in page
            for option in (parameter for parameter in each.params if parameter.param_type_name == "option"):
                assert option.help and option.opts[0] in page, (name, option.opts)
