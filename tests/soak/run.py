"""One run: set everything up on loopback, let the faults loose, and settle the accounts.

The seed fixes every choice, though not how the processes interleave.
"""

import asyncio
import json
import random
import tempfile
import time
from contextlib import AsyncExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import asyncpg

from tests.browser import simulation
from tests.soak import bank, clerks
from tests.soak.admin import Admin
from tests.soak.browser import BrowserClient
from tests.soak.faults import Faults
from tests.soak.readers import COUPONS, RECEIPTS, SUBSCRIPTIONS, Reader
from tests.soak.rollout import ROLLED, Rollout
from tests.soak.tally import Tally
from tests.soak.writers import DATABASE_TROUBLE, Writers
from tests.support.postgres import Clusters
from tests.support.relay import Relay
from tests.support.server import bearer, serving_process
from wakeline.admin import migrate, track
from wakeline.client import Client
from wakeline.database import Database

_TABLES = (*bank.TRACKED, *clerks.TRACKED, *simulation.TRACKED)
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

        async def new_reader(subscription=SUBSCRIPTIONS[0], url=servers[-1].url, limit=500):
            name = f"client {len(readers)}"
            arguments = plan.chance(name), url, credential, plan.retention_seconds, tally
            readers.append(reader := Reader(name, subscription, *arguments, limit=limit))
            await exits.enter_async_context(reader.client)
            return reader

        for number in range(plan.clients):
            await new_reader(
                SUBSCRIPTIONS[number % len(SUBSCRIPTIONS)] if number else RECEIPTS, network.url, None
            )
        rollout = await exits.enter_async_context(Rollout(folder, primary.url, tally))
        rolled = [await new_reader(ROLLED, rollout.url, None) for _ in range(4)]
        # One that naps may go for minutes with no token young enough to show what a change of key does.
        wakeful = await new_reader(COUPONS, network.url, None)
        of_coupons = [reader for reader in readers if reader.subscription is COUPONS]

        staff = [
            exits.enter_context(
                closing(clerks.Clerk(name, http, folder / f"{name}.db", plan.chance(name), tally))
            )
            for name in ("clerk0", "clerk1", "clerk2")
        ]

        browser = await exits.enter_async_context(BrowserClient(network.url, plan.seed, tally))
        admin = Admin(primary.url, plan.chance("admin"), tally, new_reader)
        habits = (Reader.follow, Reader.poll, Reader.nap, Reader.poll)
        await _while_faults_go_on(
            plan,
            faults,
            admin,
            tally,
            partial(rollout.roll, rolled, plan.seconds_between_faults),
            admin.keep_changing_keys(of_coupons, plan.seconds_between_faults),
            *(writers.in_sql(f"sql{n}", plan.chance(f"sql{n}"), primary.url) for n in range(4)),
            *(writers.over_http(f"http{n}", plan.chance(f"http{n}"), http) for n in range(2)),
            readers[0].audit(writers.acknowledged),
            *(habits[number % len(habits)](reader) for number, reader in enumerate(readers[1:-1])),
            wakeful.follow(),
            *(clerk.work() for clerk in staff),
            faults.keep_cutting_clients(plan.chance("cuts")),
        )
        try:
            async with asyncio.timeout(_RECKONING_SECONDS):
                await asyncio.gather(*(clerk.catch_up() for clerk in staff))
                await _reckon(primary.url, writers, readers, tally, staff, browser)
        except TimeoutError:
            tally.require(
                False, f"Not every client had caught up {_RECKONING_SECONDS} s after the last fault."
            )
        for server in servers:
            tally.require(server.process.returncode is None, "A server ended.")
        for server in (*servers, *rollout.servers):
            _read_log(server, tally)
    return tally


async def _start_databases(clusters, plan):
    primary = clusters.new()
    await migrate(primary.url)
    async with Database(primary.url) as database:
        async with database.connection() as connection:
            await connection.execute(bank.TABLES + clerks.TABLES + simulation.TABLES)
        for table in _TABLES:
            await track(database, table, retention=f"{plan.retention_seconds}s")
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
                bank.MANIFEST + clerks.COMPONENTS + simulation.COMPONENTS,
                primary.url,
                bank.FILES,
                arguments=["--workers", "2"],
                standby_url=standby.url if number == 0 else None,
            )
        )
        for number in range(plan.servers)
    ]


async def _while_faults_go_on(plan, faults, admin, tally, roll, *activities):
    async with asyncio.TaskGroup() as group:
        tasks = [
            group.create_task(activity)
            for activity in (*activities, admin.keep_working(plan.seconds_between_faults))
        ]
        deadline = time.monotonic() + plan.seconds
        rolling = group.create_task(roll(lambda: time.monotonic() > deadline))
        while time.monotonic() < deadline:
            await faults.one_of_each(plan.seconds_between_faults)
        await asyncio.sleep(plan.seconds_between_faults)
        while not admin.tried_everything:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        await rolling
        # On a busy machine, every token so far may have been too old to tell such a 410 from pruning.
        while not tally.counts["410s for another key or manifest"]:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        for task in tasks:
            task.cancel()


async def _reckon(url, writers, readers, tally, staff, browser):
    sql = await _connect_once_back(url)
    try:
        # A write that was cut off may still be on its way. It has ended once this lock is granted.
        async with sql.transaction():
            await sql.execute(f"lock table {', '.join(bank.TRACKED)} in share mode")
            selected = {
                each.select: await _entries(sql, each.select) for each in (RECEIPTS, ROLLED, *SUBSCRIPTIONS)
            }
            await asyncio.gather(*(reader.compare(selected) for reader in readers))
        for clerk in staff:
            await clerk.compare(sql)
        await browser.reckon(sql)
        there = {row["id"] for row in selected[RECEIPTS.select]}
        lost, undone = set(writers.acknowledged) - there, there.intersection(writers.rolled_back)
        tally.require(not lost, f"{len(lost)} acknowledged writes are gone, such as {sorted(lost)[:5]}.")
        tally.require(not undone, f"{len(undone)} writes that were rolled back are there.")
        tally.count("acknowledged writes that are there", len(writers.acknowledged) - len(lost))
        tally.count("changes pruned", int(await sql.fetchval("select sum(horizon) from wakeline.tables")))
    finally:
        sql.terminate()


async def _entries(sql, select):
    return [json.loads(row[0]) for row in await sql.fetch(f"select to_jsonb(entry) from ({select}) entry")]


async def _connect_once_back(url):
    while True:
        with suppress(*DATABASE_TROUBLE):
            return await asyncpg.connect(url)
        await asyncio.sleep(0.1)


def _read_log(server, tally):
    """A fault may be logged, but none is a reason for a traceback."""
    for line in server.log().splitlines():
        tally.require(line.startswith("{") and "exception" not in json.loads(line), f"Logged: {line}")
