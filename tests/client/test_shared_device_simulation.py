"""Two users take turns at one device, while everything that can go wrong does."""

import random
from collections import Counter
from contextlib import contextmanager, suppress

import pytest

from tests.client.deployment import MANIFEST, PATHS, credential
from wakeline.client import Client, ConnectionLost, Rejection
from wakeline.client.file import SqliteFile

CUTS = ("request", "reply", "part of the reply")
REASONS = {"ROW_REPLACED", "UNRESOLVED_ID", "SCHEMA_VALIDATION_ERROR", "STALE_VALUE"}


class Killed(Exception):
    pass


class Device:
    """Each write leaves a badge with its key and its author, so the badges tell how often it was applied."""

    def __init__(self, client, file, chance):
        self._client, self._file, self._chance = client, file, chance
        self.replica, self.user, self.expired = None, "ann", False
        self.authors, self.handed_back, self.strangers = {}, {}, []
        self.updated = {}
        """By the key of a write, the tag of the order that it updates."""
        self.transactions_left = -1

    def launch(self):
        if self.replica:
            self.replica.close()
        self.transactions_left = -1
        orders = self._chance.choice(["/orders/", "/orders/", "/orders/?criteria=id>0"])
        feeds = PATHS | {"orders": orders}
        self.replica = self._client.replica(self._file, feeds, writes=PATHS, shared=["products"])
        self.replica.subscribe(self.look)
        self.look()

    def look(self):
        """G17"""
        if self.transactions_left:
            self.strangers += [
                w.key for w in self.replica.writes() if self.authors.get(w.key, self.user) != self.user
            ]
            self.strangers += [tag for _, tag in self.orders() if not tag.startswith(self.user)]

    def orders(self):
        return [(order["id"], order["tag"]) for order in self.replica.feed("orders").entries()]

    def queue(self):
        chance, orders = self._chance, self.orders()
        with self.replica.write() as write:
            self.authors[write.key] = self.user
            write.create("badges", {"id": write.key, "code": self.user})
            if not orders or chance.random() < 0.4:
                write.create("orders", {"tag": f"{self.user} {write.key}", "at": "08:00"})
                return
            id, tag = chance.choice(orders[-3:])
            if chance.random() < 0.5:
                write.create("lines", {"order_id": int(id) if id.isdecimal() else id, "tag": tag})
            else:
                self.updated[write.key] = tag
                write.update("orders", id, {"note": tag, "at": f"{chance.randrange(24):02}:00"})

    async def sync(self):
        with suppress(ConnectionLost, Rejection, Killed):
            await self.replica.sync()
        if not self.transactions_left:
            self.launch()
        self.transactions_left = -1

    def mortal(self, transaction):
        @contextmanager
        def dying(file, *, writing=False):
            """Once it is dead, nothing that the client does on its way out reaches the file."""
            with transaction(file, writing=writing) as database:
                yield database
                if writing and self.transactions_left >= 0:
                    self.transactions_left = max(0, self.transactions_left - 1)
                    if not self.transactions_left:
                        raise Killed

        return dying


@pytest.mark.parametrize("seed", range(2))
async def test_each_write_is_applied_once_as_it_was_meant_or_handed_back_truly(
    deployment, tmp_path, pauses, monkeypatch, seed
):
    """G14, G15, G17"""
    chance, done = random.Random(seed), Counter()
    undone_after_showing = set()

    def signed_in(renew):
        return credential(device.user, lifetime=-3600 if device.expired else 3600)

    def outbox():
        return dict(device.replica.query("select key, state from _wakeline_outbox"))

    async def applied():
        return {str(key) for (key,) in await deployment.rows("select id from badges")}

    async def restore():
        had, waiting = await applied(), outbox()
        await deployment.restore()
        # One that has left the outbox is a commit like any other, which a restore undoes.
        undone_after_showing.update(
            k for k in had - await applied() if waiting.get(k, "settled") == "settled"
        )
        await deployment.sql.execute("insert into orders (author, tag) values ('ann', 'ann in SQL')")
        await deployment.sql.execute("insert into orders (author, tag) values ('bob', 'bob in SQL')")

    client = Client(deployment.url, credential=signed_in)
    device = Device(client, tmp_path / "device.db", chance)
    monkeypatch.setattr(SqliteFile, "transaction", device.mortal(SqliteFile.transaction))
    async with client:
        device.launch()
        await device.sync()
        for step in range(90):
            event = {
                10: "back up",
                35: "restore",
                45: "back up",
                75: "restore",
                50: "deploy",
                58: "roll back",
            }.get(step)
            event = event or chance.choice(
                ["queue"] * 5 + ["sync", "sync", "cuts", "cuts", "kill", "expiry", "switch", "sign out"]
            )
            done[event] += 1
            match event:
                case "queue":
                    device.queue()
                case "sync" | "cuts" | "kill" | "expiry":
                    rate = chance.choice([0.4, 0.9]) * (event == "cuts")
                    deployment.fault = lambda _, rate=rate: (
                        chance.choice(CUTS) if chance.random() < rate else None
                    )
                    device.expired = event == "expiry"
                    device.transactions_left = chance.randrange(1, 8) if event == "kill" else -1
                    await device.sync()
                case "switch" | "sign out":
                    if event == "sign out":
                        device.replica.sign_out()
                    device.user = "bob" if device.user == "ann" else "ann"
                    (device.launch if chance.random() < 0.5 else device.look)()
                case "back up":
                    await deployment.back_up()
                case "restore":
                    await restore()
                case "deploy" | "roll back":
                    await deployment.start(
                        MANIFEST.replace("note, at,", "note," if event == "deploy" else "note, at,")
                    )

        deployment.fault, device.expired = lambda _: None, False
        for device.user in ("ann", "bob"):
            await device.replica.sync()
            device.handed_back |= {write.key: write for write in device.replica.writes()}
            own = await deployment.rows(f"select id::text, tag from orders where author = '{device.user}'")
            assert sorted(device.orders()) == sorted(own)
        device.replica.close()

    badges = {str(key): author for key, author in await deployment.rows("select id, code from badges")}
    for key in device.authors:
        if write := device.handed_back.get(key):
            assert (write.state, write.error.code in REASONS, key in badges) == ("refused", True, False), (
                write
            )
        else:
            assert key in badges or key in undone_after_showing
    # Nobody else edits orders, so only a restore can take away a value that an update saw.
    conflicts = [key for key, write in device.handed_back.items() if write.error.code == "STALE_VALUE"]
    assert set(map(device.updated.get, conflicts)) <= set(map(device.updated.get, undone_after_showing))
    assert device.strangers == []
    assert not await deployment.rows("select tag from orders where note <> tag or tag not like author || '%'")
    assert not await deployment.rows(
        "select tag from orders where tag not like '%SQL' group by 1 having count(*) > 1"
    )
    assert not await deployment.rows(
        "select l.id from lines l join orders o on o.id = order_id "
        "where (l.tag, l.author) <> (o.tag, o.author)"
    )
    assert len(badges) >= 5 and len(done) == 11, done
