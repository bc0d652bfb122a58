"""G15: a write that refers to a key or unique value which an earlier one gave never reaches another's row.

The cases are in `given-keys.json`, and each is played by both clients.
"""

import asyncio
import json
import subprocess
from pathlib import Path

import pytest

from tests.browser.conftest import native_packages, packages  # noqa: F401
from tests.browser.in_a_file import run_on, shown_by
from tests.client.deployment import credential, deployed
from tests.support.postgres import run_tool
from tests.support.release import release_0_2  # noqa: F401
from wakeline.admin import track
from wakeline.client import Rejection
from wakeline.database import Database

CASES = json.loads(Path(__file__).with_name("given-keys.json").read_text())
TABLES = """
    create table shelves (id integer primary key, note text);
    create table badges (id uuid primary key);
    create table slots (shelf integer, place integer, note text, primary key (shelf, place));
    create table bins (code text primary key, size integer);
    create table racks (
        id serial primary key, label text unique, mail text, site integer default 1, number integer,
        size integer, unique (site, number)
    );
    create unique index on racks (lower(mail));
    create table makers (id integer primary key);
    create table items (
        id serial primary key, shelf integer, place integer, maker integer, badge uuid, price numeric,
        doc jsonb, place_name text
    );
"""
INPUTS = {
    "shelves": "id, note",
    "badges": "id",
    "slots": "shelf, place, note",
    "bins": "code, size",
    "racks": "label, mail, number, size",
    "makers": "id",
    "items": "shelf, place, maker, badge, price, doc, place_name",
}
RELATIONS = {"items": ", relations: { made_by: { one: makers, by: { maker: id } } }"}
OUTPUTS = {"items": f"[id, {INPUTS['items']}, made_by.id]"}
MANIFEST = "components:" + "".join(
    f"""
  {name}:
    entity: {{ table: {name}{RELATIONS.get(name, "")} }}
    exposition:
      /:
        auth:role: staff
        GET: {{ endpoint: stream, io:output: {OUTPUTS.get(name, "true")} }}
        POST: {{ endpoint: create, io:input: [{inputs}], io:output: true }}
        /:id:
          PATCH: {{ endpoint: update, io:input: [{inputs}], io:output: true }}
          DELETE: {{ endpoint: delete }}"""
    for name, inputs in INPUTS.items()
)
PATHS = {name: f"/{name}/" for name in INPUTS}
ROWS = f"""
    delete from {"; delete from ".join(INPUTS)};
    insert into makers values (7);
    insert into racks (id, label) values (-1, 'ours');
    insert into items (id) values (-1), (7);
    select setval('items_id_seq', 100);
"""
TAKEN = """
    insert into shelves values (7, 'theirs');
    insert into badges values ('0a0a0a0a-0a0a-0a0a-0a0a-0a0a0a0a0a0a');
    insert into slots values (3, 4, 'theirs');
    insert into bins values ('B', 1);
    insert into racks (id, label, mail, number) values (-2, 'R', 'a@b.c', 12);
"""
PLAY = """
    for (const [step, ...given] of STEPS) {
        const keys = replica.getSnapshot().writes.map(({ key }) => key);
        if (step === "sync") await replica.sync();
        else if (step === "dismiss" || step === "retry") await replica[step](keys[given[0]]);
        else await replica.write((write) => void write[step](...given));
    }
"""
QUEUE_IN_0_2 = """
import asyncio, json
from wakeline.client import Client

async def main(file, url, credential, paths):
    paths = json.loads(paths)
    async with Client(url, credential=lambda renew: credential) as client:
        with client.replica(file, paths, writes=paths) as replica:
            def create(feed, **values):
                with replica.write() as write:
                    write.create(feed, values)

            create("shelves", id=7)
            await replica.sync()
            create("items", shelf=7)
            create("bins", code="B", size=1)
            create("items", place_name="B")
            create("racks", label="R")
            create("items", place_name="R")
            create("items", place_name="C", place=1)

asyncio.run(main(*sys.argv[1:]))
"""


@pytest.fixture
async def service(postgres_url, database_url, tmp_path, pauses):
    run_tool("psql", "--set=ON_ERROR_STOP=1", database_url, input=TABLES)
    async with Database(database_url) as database:
        for table in INPUTS:
            await track(database, table)
    async with deployed(tmp_path, postgres_url, database_url, MANIFEST) as running:
        yield running


@pytest.fixture(params=["python", "js"])
def play(request, service):
    """Opens a file, takes the steps, and gives what has become of the writes that are left."""

    async def in_python(file, steps):
        async with service.client("ann") as client:
            with client.replica(file, PATHS, writes=PATHS) as replica:
                for step, *given in steps:
                    if step == "sync":
                        await replica.sync()
                    elif step in ("dismiss", "retry"):
                        getattr(replica, step)(replica.writes()[given[0]].key)
                    else:
                        options = {"body": given.pop()} if step == "call" else {}
                        with replica.write() as write:
                            getattr(write, step)(*given, **options)
                return shown_by(replica, PATHS)

    async def in_javascript(file, steps):
        act = PLAY.replace("STEPS", json.dumps(steps))
        return await run_on(file, service.url, credential("ann"), PATHS, PATHS, act)

    async def play(file, steps):
        shown = await (in_python if request.param == "python" else in_javascript)(file, steps)
        return [code or state for _, state, code in shown["writes"]]

    if request.param == "js":
        request.getfixturevalue("native_packages")
    return play


async def test_a_write_is_handed_back_with_the_one_that_it_may_refer_to(service, play, tmp_path):
    found = {}
    for index, (name, case) in enumerate(CASES.items()):
        await service.sql.execute(ROWS)
        await play(file := tmp_path / f"{index}.db", case.get("before", [["sync"]]))
        await service.sql.execute(TAKEN)
        found[name] = await play(file, case["steps"])

    assert found == {name: case["left"] for name, case in CASES.items()}


async def test_where_a_feed_cannot_be_read_any_value_that_a_create_gave_may_be_its_key(
    service, play, tmp_path
):
    await service.start(MANIFEST.replace("GET: { endpoint: stream, io:output: true }", "", 4))
    await service.sql.execute(ROWS + TAKEN)
    steps = [["create", "bins", {"code": "B"}], *(["create", "items", {"place_name": each}] for each in "BC")]

    assert await play(tmp_path / "device.db", [*steps, ["sync"]]) == ["DUPLICATE_KEY", "UNRESOLVED_ID"]
    assert await service.rows("select place_name from items where id > 100") == [("C",)]


async def test_the_writes_that_0_2_queued_are_handed_back_too(service, play, tmp_path, release_0_2):  # noqa: F811
    """Shelf 7 has been refused there, and the other two creates are still queued."""
    await service.sql.execute(ROWS + TAKEN)
    python, option, start = release_0_2
    given = [file := tmp_path / "device.db", service.url, credential("ann"), json.dumps(PATHS)]
    program = start.partition("from wakeline")[0] + QUEUE_IN_0_2
    await asyncio.to_thread(subprocess.run, [python, option, program, *given], check=True)

    assert await play(file, [["sync"]]) == ["DUPLICATE_KEY", "UNRESOLVED_ID"] * 3
    assert await service.rows("select place_name from items where id > 100") == [("C",)]


async def test_after_a_restore_it_does_not_reach_the_row_that_has_taken_the_key(service, play, tmp_path):
    """The create was acknowledged, and the feeds have shown it, before the other write can be sent."""
    file = tmp_path / "device.db"
    await service.back_up()
    await play(file, [["sync"], ["create", "shelves", {"id": 7}], ["create", "items", {"shelf": 7}]])
    async with service.client("ann") as client:
        with client.replica(file, PATHS) as replica:
            second = replica.writes()[1].key
            service.fault = lambda request: {second: "busy"}.get(request.headers.get("idempotency-key"))
            with pytest.raises(Rejection):
                await replica.sync()
            assert [write.key for write in replica.writes()] == [second]
    service.fault = lambda request: None
    await service.restore()
    await service.sql.execute(TAKEN)

    assert await play(file, [["sync"]]) == ["DUPLICATE_KEY", "UNRESOLVED_ID"]
    assert await service.rows("table items") == []


async def test_a_restore_stays_done_unless_a_queued_write_builds_on_what_it_lost(service, play, tmp_path):
    file = tmp_path / "device.db"
    await service.back_up()
    assert await play(file, [["create", "shelves", {"id": 7}], ["create", "items", {}], ["sync"]]) == []
    await service.restore()

    assert await play(file, [["create", "makers", {"id": 50}], ["sync"]]) == []
    assert await service.rows("select id from shelves union select id from items") == []
    assert await service.rows("table makers") == [(50,)]


async def test_a_create_costs_the_same_however_many_with_a_key_of_two_columns_wait(service, tmp_path):
    """The cost is counted in the steps of SQLite's machine."""
    async with service.client("ann") as client:
        with client.replica(tmp_path / "device.db", PATHS, writes=PATHS) as replica:
            await replica.sync()
            steps = []
            replica._store.file.database.set_progress_handler(lambda: steps.append(None), 1)

            def cost_of(place):
                steps.clear()
                with replica.write() as write:
                    write.create("slots", {"shelf": 1, "place": place})
                return len(steps)

            costs = [cost_of(place) for place in range(2, 200)]

    assert 0 < costs[-1] <= costs[10] * 1.1
