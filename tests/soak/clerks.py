"""Clients with a replica, who queue writes, edit the same goods, and check whatever a reader could see.

Each write also creates a stub that holds its key, so the stubs tell how often it was applied.
"""

import asyncio
import sqlite3
from contextlib import closing, suppress

from wakeline.client import ConnectionLost, Rejection

TABLES = """
    create table invoices (id serial primary key, note text not null);
    create table items (
        invoice_id integer references invoices on delete cascade, n integer,
        amount integer not null check (amount > 0), primary key (invoice_id, n)
    );
    create table goods (id integer primary key, name text not null, price numeric(10, 2) not null);
    insert into goods select n, 'good', 1 from generate_series(1, 3) n;
    create table stubs (id serial primary key, write text not null);
"""
_INPUTS = {"invoices": "note", "items": "invoice_id, n, amount", "goods": "name, price", "stubs": "write"}
TRACKED = tuple(_INPUTS)
_COMPONENT = """
      {0}:
        entity: {{ table: {0} }}
        exposition:
          /:
            auth:anyone: true
            GET: {{ endpoint: stream, io:output: true, query: {{ limit: {{ value: 50, range: [1, 500] }} }} }}
            POST: {{ endpoint: create, io:input: [{1}], io:output: true }}
            /:id:
              PATCH: {{ endpoint: update, io:input: [{1}], io:output: true }}
              DELETE: {{ endpoint: delete }}
"""
COMPONENTS = "".join(_COMPONENT.format(*each) for each in _INPUTS.items())
SELECTS = (
    "select id, note from invoices",
    "select invoice_id, n, amount from items",
    "select id, name, cast(price as double precision) from goods",
    "select id, write from stubs",
)
_PATHS = {table: f"/{table}/" for table in TRACKED}
_REASONS = ("STALE_VALUE", "CONSTRAINT_VIOLATION", "UNRESOLVED_ID", "NOT_FOUND")
_BROKEN = """
    select 'an item without its invoice' from items where invoice_id not in (select id from invoices)
    union select 'an invoice without its items' from invoices where id not in (select invoice_id from items)
"""


class Clerk:
    def __init__(self, name, client, file, chance, tally):
        self._name = name
        self._client = client
        self._file = file
        self._chance = chance
        self._tally = tally
        self._feeds = {name: path + chance.choice(["", "?limit=20"]) for name, path in _PATHS.items()}
        self._awaited, self._handed_back = set(), set()
        self.replica = None
        self.restart()

    def restart(self):
        self.close()
        self.replica = self._client.replica(self._file, self._feeds, writes=_PATHS)
        self.replica.subscribe(self.look)

    def close(self):
        if self.replica:
            self.replica.close()

    async def work(self):
        await self.catch_up()
        while True:
            following = asyncio.create_task(self.replica.follow())
            try:
                for _ in range(self._chance.randrange(1, 8)):
                    self.queue_a_write()
                    await asyncio.sleep(self._chance.uniform(0, 1))
            finally:
                following.cancel()
                await asyncio.wait([following])
            self._tally.require(following.cancelled(), f"{self._name} ended with {self.replica.error!r}.")
            self.restart()

    def queue_a_write(self, kinds=("invoice", "edit", "edit", "item", "item", "delete")):
        chance = self._chance
        own = [
            row["id"] for row in self.replica.query("select id from invoices where note = ?", [self._name])
        ]
        with self.replica.write() as write:
            write.create("stubs", {"write": write.key})
            match chance.choice(kinds) if own else "invoice":
                case "invoice":
                    invoice = write.create("invoices", {"note": self._name})
                    for n in (1, 2):
                        write.create("items", {"invoice_id": invoice, "n": n, "amount": chance.randrange(6)})
                case "item":
                    n = chance.randrange(3, 2**31)
                    write.create("items", {"invoice_id": chance.choice(own[-2:]), "n": n, "amount": 1})
                case "edit":
                    edit = chance.choice([{"name": write.key}, {"price": chance.randrange(1000)}])
                    write.update("goods", chance.randint(1, 3), edit)
                case "delete":
                    invoice = chance.choice(own)
                    for (item,) in self.replica.query("select id from items where invoice_id = ?", [invoice]):
                        write.delete("items", item)
                    write.delete("invoices", invoice)
        self._awaited.add(write.key)
        self._tally.count("writes queued")

    def look(self):
        """G12, G15. As another program would, through a connection of its own."""
        with closing(sqlite3.connect(self._file)) as reader:
            reader.execute("begin")
            if not self._awaited and not self._handed_back:
                return  # The first read, during which the replica says that it is incomplete.
            broken = [what for (what,) in reader.execute(_BROKEN)]
            shown = dict(reader.execute("select write, count(*) from stubs group by write"))
            states = dict(reader.execute("select key, state from _wakeline_outbox"))
        self._tally.require(not broken, f"{self._name} showed {broken}.")
        for key in self._awaited:
            if states.get(key) != "refused":
                self._tally.require(key in shown, f"{self._name} saw the write {key} flicker away.")
                self._tally.count("writes that showed twice for a moment", shown.get(key, 0) > 1)
        self._tally.count("checks of a replica")

    async def catch_up(self):
        while True:
            with suppress(ConnectionLost, Rejection):
                await self.replica.sync()
                break
            await asyncio.sleep(0.1)
        for write in self.replica.writes():
            self._tally.require(write.error.code in _REASONS, f"{self._name} was handed {write.error!r}.")
            self._tally.count(f"writes handed back: {write.error.code}")
            self._awaited.remove(write.key)
            self._handed_back.add(write.key)
            self.replica.dismiss(write.key)

    async def compare(self, sql):
        """G14, G15. For when every clerk has caught up, and nobody writes any more."""
        await self.catch_up()
        for select in SELECTS:
            difference = set(map(tuple, await sql.fetch(select))) ^ set(
                map(tuple, self.replica.query(select))
            )
            self._tally.require(not difference, f"{self._name} differs from {select}: {list(difference)[:5]}")
        applied = dict(await sql.fetch("select write, count(*) from stubs group by write"))
        for key in self._awaited | self._handed_back:
            times = applied.get(key, 0)
            self._tally.require(
                times == (key in self._awaited), f"The write {key} was applied {times} times."
            )
        self._tally.count("queued writes applied once", len(self._awaited))
