"""One run: set everything up on loopback, let the faults loose, and settle the accounts.

The seed fixes every choice, though not how the processes interleave.
"""

import asyncio
import json
import random
import tempfile
import time
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import asyncpg

from tests.soak import bank
from tests.soak.faults import Faults
from tests.soak.readers import RECEIPTS, SUBSCRIPTIONS, Reader
from tests.soak.tally import Tally
from tests.soak.writers import DATABASE_TROUBLE, Writers
from tests.support.postgres import Clusters
from tests.support.relay import Relay
from tests.support.server import bearer, serving_process
from wakeline import changelog as log
from wakeline.client import Client
from wakeline.database import Database

_TABLES = ("accounts", "receipts")
_RECKONING_SECONDS = 120


@dataclass(frozen=True)
class Plan:
    seed: int
    seconds: int = 120
    clients: int = 60
    servers: int = 2
    retention_seconds: int = 20
    seconds_between_faults: float = 4

    def chance(self, name):
        return random.Random(f"{self.seed} {name}")


async def soak(plan):
    tally = Tally()
    async with AsyncExitStack() as exits:
        folder = Path(exits.enter_context(tempfile.TemporaryDirectory()))
        clusters = Clusters(folder)
        exits.callback(clusters.close)
        primary, standby = await _start_databases(clusters, plan)
        servers = await _start_servers(exits, folder, plan, primary, standby)
        network = await exits.enter_async_context(Relay(*(server.url for server in servers)))
        faults = Faults(
            plan.chance("faults"),
            tally,
            clusters=clusters,
            primary=primary,
            standby=standby,
            servers=servers,
            network=network,
        )
        credential = bearer("soak", lifetime=plan.seconds + 3600)["authorization"].split()[1]
        http = await exits.enter_async_context(Client(network.url, credential=lambda _: credential))
        writers, readers = Writers(tally), []
        for number in range(plan.clients):
            name = f"client {number}"
            subscription = RECEIPTS if number == 0 else SUBSCRIPTIONS[number % len(SUBSCRIPTIONS)]
            readers.append(
                Reader(
                    name,
                    subscription,
                    plan.chance(name),
                    network.url,
                    credential,
                    plan.retention_seconds,
                    tally,
                )
            )
            await exits.enter_async_context(readers[-1].client)

        habits = (Reader.follow, Reader.poll, Reader.nap, Reader.poll)
        await _while_faults_go_on(
            plan,
            faults,
            *(writers.in_sql(f"sql{n}", plan.chance(f"sql{n}"), primary.url) for n in range(4)),
            *(writers.over_http(f"http{n}", plan.chance(f"http{n}"), http) for n in range(2)),
            readers[0].audit(writers.acknowledged),
            *(habits[number % len(habits)](reader) for number, reader in enumerate(readers[1:])),
            faults.keep_cutting_clients(plan.chance("cuts")),
        )
        try:
            async with asyncio.timeout(_RECKONING_SECONDS):
                await _reckon(primary.url, writers, readers, tally)
        except TimeoutError:
            tally.require(
                False, f"Not every client had caught up {_RECKONING_SECONDS} s after the last fault."
            )
        for server in servers:
            _read_log(server, tally)
    return tally


async def _start_databases(clusters, plan):
    primary = clusters.new()
    await log.migrate(primary.url)
    async with Database(primary.url) as database:
        async with database.connection() as connection:
            await connection.execute(bank.TABLES)
        for table in _TABLES:
            await log.track(database, table, retention=f"{plan.retention_seconds}s")
    standby = clusters.backup(primary, standby=True)
    standby.start()
    # A restart must not take away the log that the standby has yet to fetch.
    primary.settings["wal_keep_size"] = "256MB"
    return primary, standby


async def _start_servers(exits, folder, plan, primary, standby):
    """The first reads from the standby, and the others from the primary."""
    return [
        await exits.enter_async_context(
            serving_process(
                folder / f"server{number}",
                bank.MANIFEST,
                primary.url,
                bank.FILES,
                arguments=["--workers", "2"],
                standby_url=standby.url if number == 0 else None,
            )
        )
        for number in range(plan.servers)
    ]


async def _while_faults_go_on(plan, faults, *activities):
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(activity) for activity in activities]
        deadline = time.monotonic() + plan.seconds
        while time.monotonic() < deadline:
            await faults.one_of_each(plan.seconds_between_faults)
        await asyncio.sleep(plan.seconds_between_faults)
        for task in tasks:
            task.cancel()


async def _reckon(url, writers, readers, tally):
    sql = await _connect_once_back(url)
    try:
        # A write that was cut off may still be on its way. It has ended once this lock is granted.
        async with sql.transaction():
            await sql.execute(f"lock table {', '.join(_TABLES)} in share mode")
            selected = {each.select: await sql.fetch(each.select) for each in (RECEIPTS, *SUBSCRIPTIONS)}
            await asyncio.gather(*(reader.compare(selected) for reader in readers))
        there = {row["id"] for row in selected[RECEIPTS.select]}
        lost, undone = set(writers.acknowledged) - there, there.intersection(writers.rolled_back)
        tally.require(not lost, f"{len(lost)} acknowledged writes are gone, such as {sorted(lost)[:5]}.")
        tally.require(not undone, f"{len(undone)} writes that were rolled back are there.")
        tally.count("acknowledged writes that are there", len(writers.acknowledged) - len(lost))
        tally.count("changes pruned", int(await sql.fetchval("select sum(horizon) from wakeline.tables")))
    finally:
        sql.terminate()


async def _connect_once_back(url):
    while True:
        with suppress(*DATABASE_TROUBLE):
            return await asyncpg.connect(url)
        await asyncio.sleep(0.1)


def _read_log(server, tally):
    """A fault may be logged, but none is a reason for a traceback."""
    tally.require(server.process.returncode is None, "A server ended.")
    for line in server.log().splitlines():
        tally.require(line.startswith("{") and "exception" not in json.loads(line), f"Logged: {line}")
