"""The guide to migrations, followed as an admin would: with Alembic, two servers and nginx, under load."""

import asyncio
import collections
import json
import os
import subprocess
import tempfile
from contextlib import AsyncExitStack, suppress
from decimal import Decimal
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.administration import psql
from tests.support.docs import ROOT, example
from tests.support.ports import free_port
from tests.support.server import SECRET, WAKELINE, bearer, environment, running_server, write_project
from wakeline.client import Client

PAGE = "docs/guides/migrations.md"
NORTHWIND = ROOT.parent / "shared/data/northwind/northwind.sql"
ALEMBIC = {
    "alembic.ini": "[alembic]\nscript_location = .",
    "env.py": """
        import os
        import sqlalchemy as sa
        from alembic import context

        url = os.environ["WAKELINE_DATABASE_URL"].replace("postgres://", "postgresql://")
        if context.is_offline_mode():
            context.configure(url=url, literal_binds=True)
        else:
            context.configure(sa.create_engine(url).connect())
        with context.begin_transaction():
            context.run_migrations()
    """,
    "versions/start.py": 'revision, down_revision = "start", None\ndef upgrade(): pass',
}


@pytest.fixture
def project(tmp_path, database_url):
    """A folder with the guide's manifest and an Alembic history."""
    write_project(tmp_path, example(PAGE, "manifest"), ALEMBIC)
    env = environment(database_url=database_url, jwt_secret=SECRET)
    env["PATH"] = f"{Path(WAKELINE).parent}{os.pathsep}{env['PATH']}"
    revisions = ["start"]

    async def shell(command):
        run = {"shell": True, "cwd": tmp_path, "capture_output": True, "text": True}
        return await asyncio.to_thread(subprocess.run, command, env=env | {"DEPLOYED": revisions[-2]}, **run)

    def add_revision(name):
        head = "import sqlalchemy as sa\nfrom alembic import op\n"
        head += f"revision, down_revision = {name!r}, {revisions[-1]!r}\n"
        (tmp_path / f"versions/{name}.py").write_text(head + example(PAGE, name))
        revisions.append(name)

    return SimpleNamespace(env=env, shell=shell, add_revision=add_revision)


async def test_the_first_example_prints_its_report_and_fails_ci(project, sql, track):
    await sql.execute(example(PAGE, "table"))
    await track("products")
    project.add_revision("careless")
    await project.shell("alembic stamp start")

    planned = await project.shell(example(PAGE, "ci"))

    assert (planned.stdout, planned.returncode) == (example(PAGE, "report"), 1), planned.stderr


def patched(text, diff):
    before, after = ("".join(line[1:] for line in diff.splitlines(True) if line[0] != sign) for sign in "+-")
    assert text.count(before) == 1
    return text.replace(before, after)


class Fleet:
    """Two servers on fixed ports."""

    def __init__(self, folder, env):
        self.folder, self.env = folder, env
        self.running = {free_port(): AsyncExitStack() for _ in range(2)}
        self.servers = [SimpleNamespace(url=f"http://127.0.0.1:{port}") for port in self.running]

    async def roll(self, manifest, meanwhile=None):
        for port, server in self.running.items():
            await server.aclose()
            command = [WAKELINE, "serve", manifest, "--port", str(port)]
            await server.enter_async_context(running_server(self.folder, command, self.env))
            if meanwhile:
                await meanwhile()


@pytest.mark.timeout(600)
async def test_the_recipes_cost_what_plan_says_while_clients_follow(
    project, sql, connect, track, database_url, empty_url, nginx, tmp_path
):
    """On Northwind, where that is beside the checkout."""
    psql(
        database_url,
        f"begin; {NORTHWIND.read_text()}; commit" if NORTHWIND.exists() else example(PAGE, "table"),
    )
    await track("products")
    fleet, writer = Fleet(tmp_path, project.env), await connect()

    async def keep_writing():
        for number in count():
            await writer.execute("update products set unit_price = $1 where product_id = 1", number % 100)
            await asyncio.sleep(0.1)

    async def until_current(marks=count(1000)):  # noqa: B008
        mark = next(marks)
        name = await sql.fetchval(
            "select attname from pg_attribute where attrelid = 'products'::regclass and attnum = 2"
        )
        await sql.execute(f"update products set {name} = '{mark}' where product_id = 2")
        async with asyncio.timeout(120):
            while any((feed.get("2") or {}).get("product_name") != str(mark) for feed in feeds):  # noqa: ASYNC110
                await asyncio.sleep(0.05)

    async with AsyncExitStack() as exits:
        log = Path(exits.enter_context(tempfile.TemporaryDirectory()), "access.log")
        log.parent.chmod(0o777)
        for server in fleet.running.values():
            exits.push_async_callback(server.aclose)
        await fleet.roll("wakeline.yaml")
        site = "log_format reads '$http_authorization|$uri|$status|$arg_token';"
        site += example("docs/guides/scaling.md", "nginx").replace("8080;", f"8080; access_log {log} reads;")
        url, feeds = nginx(site, *fleet.servers), []
        for user in "ann", "bob", "cat":
            credential = bearer(user, "staff")["authorization"].removeprefix("Bearer ")
            client = await exits.enter_async_context(
                Client(url, credential=lambda renew, known=credential: known)
            )
            feeds += client.feed("/products/v1"), client.feed("/products/names")
        tasks = [asyncio.create_task(work) for work in (keep_writing(), *(feed.follow() for feed in feeds))]
        exits.push_async_callback(_cancel, tasks)
        await until_current()
        expected = {"GET /products/v1": 1, "GET /products/names": 1}

        for name in "add", "rename", "retype", "drop":
            project.add_revision(name)
            await project.shell('alembic stamp "$DEPLOYED"')
            manifest = patched((tmp_path / "wakeline.yaml").read_text(), example(PAGE, f"{name}-manifest"))
            (tmp_path / "next.yaml").write_text(manifest)
            planned = await project.shell(
                'alembic upgrade "$DEPLOYED:head" --sql | '
                f"wakeline plan wakeline.yaml --sql - --to next.yaml --json --scratch '{empty_url}'"
            )
            assert planned.returncode == 0, planned.stdout + planned.stderr
            plan = json.loads(planned.stdout)
            rereads = [route["route"] for route in plan["routes"] if route["verdict"] != "live"]
            assert rereads == ["GET /products/v1"] * (name == "drop")
            assert plan["notes"][-1].startswith("Deploy first" if name == "drop" else "Migrate first")
            for route in rereads:
                expected[route] += 1

            if name == "drop":
                await fleet.roll("next.yaml", until_current)
            assert (await project.shell("alembic upgrade head")).returncode == 0
            await until_current()
            if name != "drop":
                await fleet.roll("next.yaml", until_current)
            (tmp_path / "wakeline.yaml").write_text(manifest)

            requests = [line.split("|") for line in log.read_text().splitlines()]
            reads = collections.Counter((who, path) for who, path, *rest in requests if rest == ["200", "-"])
            assert len(reads) == 6
            assert {(f"GET {path.rstrip('/')}", times) for (_, path), times in reads.items()} == set(
                expected.items()
            )

        await _cancel(tasks[:1])
        await until_current()
        rows = await sql.fetch(
            "select product_id::text, title, unit_price::text::float8, price from products"
        )
        assert all(row["price"] == Decimal(str(row["unit_price"])) for row in rows)
        for feed in feeds[::2]:
            copied = {(each["id"], each["product_name"], each["unit_price"]) for each in feed.entries()}
            assert copied == {tuple(row)[:3] for row in rows}
            assert {each["quantity_per_unit"] for each in feed.entries()} == {""}


async def _cancel(tasks):
    for task in tasks:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
