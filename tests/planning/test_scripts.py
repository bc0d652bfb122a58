"""`plan` takes what migration tools print, and says what it could not rehearse."""

import secrets
import subprocess
import sys

import pytest

from tests.planning.test_verdicts import MANIFEST, TABLES, dump_of, shop  # noqa: F401
from tests.support.administration import owned_database, psql
from tests.support.server import write_project
from wakeline.admin import migrate, track
from wakeline.database import Database
from wakeline.planning.script import statements_of

pytestmark = pytest.mark.usefixtures("shop")

AWKWARD = r"""\set ON_ERROR_STOP on
-- a comment; with 'a quote
select 'a;b', E'\';', "x;" /* ; /* nested; */ ; */;;
do $body$ begin perform $$;$$; end $body$;
create function f() returns int begin atomic select case when true then 1 end; select 2; end;
copy t (a) from stdin;
it's; data
\.
create rule r as on insert to t do (select 1; select 2);
begin; select a$b$ from t"""


def test_a_script_is_cut_where_psql_cuts_it():
    assert [(each.line, each.code.split()[0]) for each in statements_of(AWKWARD)] == [
        (3, "select"), (4, "do"), (5, "create"), (6, "copy"), (9, "create"), (10, "begin"), (10, "select"),
    ]  # fmt: skip


def changed(planned):
    """The routes that are not live, without their common beginning, and with `?` if that is not certain."""
    return {
        name.removeprefix("GET /orders/") + "?" * (not route["certain"])
        for name, route in planned.routes.items()
        if route["verdict"] != "live"
    }


def written(planned):
    return [name.removeprefix("public.") for name, table in planned.tables.items() if table["written"]]


DJANGO = {
    "settings.py": """
        import os
        from urllib.parse import urlsplit
        url = urlsplit(os.environ["URL"])
        INSTALLED_APPS = ["shop"]
        DATABASES = {"default": {
            "ENGINE": "django.db.backends.postgresql", "NAME": url.path[1:], "USER": url.username,
            "PASSWORD": url.password, "HOST": url.hostname, "PORT": url.port,
        }}
    """,
    "shop/migrations/__init__.py": "",
    "shop/migrations/0001_initial.py": """
        from django.db import migrations, models
        class Migration(migrations.Migration):
            operations = [migrations.CreateModel("Order", [
                ("id", models.IntegerField(primary_key=True)), ("count", models.SmallIntegerField(null=True)),
                ("note", models.CharField(max_length=10, null=True)),
            ], {"db_table": "orders"})]
    """,
    "shop/migrations/0002_change.py": """
        from django.db import migrations, models
        class Migration(migrations.Migration):
            dependencies = [("shop", "0001_initial")]
            operations = [
                migrations.AddField("Order", "urgent", models.BooleanField(default=False)),
                migrations.AddField("Order", "parent", models.ForeignKey("Order", models.CASCADE, null=True)),
                migrations.AlterField("Order", "count", models.IntegerField(null=True)),
                migrations.AlterField("Order", "note", models.CharField(max_length=50, default="")),
                migrations.RunPython(migrations.RunPython.noop),
            ]
    """,
}


async def test_it_takes_what_django_prints(plan, database_url, tmp_path):
    write_project(tmp_path, "", DJANGO)
    command = [sys.executable, "-m", "django", "sqlmigrate", "shop", "0002", "--settings=settings"]
    printed = subprocess.check_output(command, cwd=tmp_path, env={"URL": database_url}, text=True)  # noqa: ASYNC221

    planned = await plan(MANIFEST, printed)

    assert (changed(planned), written(planned)) == ({"all"}, ["orders"])
    assert "cannot be written as SQL" in planned.json["notes"][0]


EVERY_ORDER = {"all?", "listed?", "in/:status?", "nested?"}
BLOCKS = {
    "by the catalog": (
        """do $$ begin
            if not exists (select from information_schema.columns where column_name = 'a') then
                alter table orders add a int check (a > 0);
            end if;
        end $$""",
        {"all"},
        [],
    ),
    "a constraint, unless it is there": (
        """do $$ begin
            alter table "orders" add constraint "buyer" foreign key ("customer_id")
                references "public"."customers"("id") on delete set null;
            alter table only public.orders add check (count in (1, 2, 3, 4));
        exception when duplicate_object then null; end $$;--> statement-breakpoint""",
        set(),
        [],
    ),
    "a constraint and more": (
        """do $$ begin
            if exists (select from orders) then
                alter table orders add check (spare <> ';'), drop note;
            end if;
        end $$""",
        EVERY_ORDER,
        [],
    ),
    "by the rows": (
        """do $$ begin
            if exists (select from customers where city = 'Oslo') then alter table orders drop note; end if;
        end $$""",
        EVERY_ORDER,
        [],
    ),
    "by the database": (
        "do $$ begin if current_database() = 'live' then alter table orders drop note; end if; end $$",
        EVERY_ORDER,
        [],
    ),
    "a view": (
        "create materialized view v as table customers with no data;"
        "refresh materialized view concurrently v; update orders set note = (select max(city) from v)",
        set(),
        ["orders"],
    ),
    "its server's own": (
        "alter table orders set tablespace fast; create index concurrently on orders (note) tablespace fast;"
        "alter publication realtime add table orders",
        set(),
        [],
    ),
    "a loop": (
        """do $$ declare c record; begin
            for c in select * from customers loop update orders set note = c.city; end loop;
        end $$""",
        set(),
        ["orders"],
    ),
    "batches": (
        """create procedure fill() language plpgsql as $$ begin
            loop
                update public.orders set note = 'a' where note is null; commit; exit when not found;
            end loop;
        end $$; call fill()""",
        set(),
        ["orders"],
    ),
    "a function": (
        """create function tidy(int) returns void language plpgsql as $$ begin
            execute format('alter table %I drop note', 'ord' || 'ers');
        end $$; select tidy(id) from customers limit 1""",
        {*EVERY_ORDER, "GET /events?"},
        [],
    ),
    "a seed": (
        "begin; insert into orders (id, customer_id, uid) values (9, 1, gen_random_uuid());"
        "alter table orders add a int; commit",
        {"all"},
        ["orders"],
    ),
    "copy": ("copy customers (id, name) from stdin;\n7\tIt's\n\\.\n", set(), ["customers"]),
    "a trigger": (
        """create function note() returns trigger language plpgsql as $$ begin
            insert into events values (2); return null;
        end $$;
        create trigger note after update on customers for each row execute function note();
        update customers set city = 'Bergen'""",
        set(),
        ["customers", "events"],
    ),
    "undone": (
        "begin; alter table orders alter note type text using 'a'; delete from orders; rollback",
        set(),
        [],
    ),
}


@pytest.mark.parametrize("name", BLOCKS)
async def test_code_that_depends_on_rows_is_never_guessed_to_be_harmless(plan, name):
    script, routes, tables = BLOCKS[name]

    planned = await plan(MANIFEST, script)

    assert (changed(planned), written(planned)) == (routes, tables), planned.output


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("begin;\n\nupdate orders\nset totl = 1;", 'line 4. Postgres says: column "totl"'),
        (
            "begin;\ncreate index concurrently on orders (note);",
            "line 2. Postgres says: CREATE INDEX CONCURRENTLY",
        ),
        ("select;\nalter table orders add a int not null", 'line 2. Postgres will say: column "a"'),
        ("insert into customers values (1), (1)", "line 1. Postgres says: duplicate key"),
        ("begin; alter table orders add a int;", "End it with COMMIT"),
        ("select;\n\\connect other", "Line 2: \\connect is a command of psql"),
        ("create extension not_installed_here", "pass --scratch URL"),
        ("\n", "The SQL is empty"),
    ],
)
async def test_sql_that_fails_gets_its_message_and_line(plan, script, message):
    planned = await plan(MANIFEST, script)

    assert planned.exit_code == 1 and message in planned.stderr, planned.output


async def test_a_scratch_database_must_be_empty_and_is_left_so_and_its_server_alone(
    plan, sql, empty_url, database_url
):
    role, empty = f"role_{secrets.token_hex(4)}", dump_of(empty_url)

    planned = await plan(
        MANIFEST,
        f"""create schema more; create table more.t (); create role {role}; grant select on orders to {role};
        do $$ begin create role {role}; end $$;
        alter database {await sql.fetchval("select current_database()")} set work_mem = '9MB'""",
    )

    assert [note[:24] for note in planned.json["notes"]] == [
        f"Line {n} was not rehearsed" for n in (1, 1, 2, 3)
    ]
    assert not await sql.fetchval("select to_regrole($1)", role)
    assert psql(database_url, "show work_mem") != "9MB\n"
    assert dump_of(empty_url) == empty
    before = dump_of(database_url)
    refused = await plan(MANIFEST, "select", scratch=database_url)
    assert (refused.exit_code, "is not empty" in refused.stderr, dump_of(database_url)) == (1, True, before)


async def test_it_copies_no_row(plan, sql):
    fails_on_any_row = "create table seen (id int check (false)); insert into seen select id from orders"

    assert await sql.fetchval("select count(*) from orders")
    assert (await plan(MANIFEST, fails_on_any_row)).json["notes"] == []
    assert "seen_check" in (await plan(MANIFEST, fails_on_any_row + " union select 1")).json["notes"][0]


async def test_it_waits_for_no_writer_and_holds_up_none(plan, connect):
    writer = await connect()
    await writer.execute("begin; update orders set total = 0; insert into customers values (9)")

    assert changed(await plan(MANIFEST, "alter table orders add a int")) == {"all"}


async def test_it_leaves_a_poolers_sessions_alone(plan, pgbouncer, database_url):
    refused = await plan(MANIFEST, "select", url=pgbouncer(database_url))

    assert (refused.exit_code, "leads to a pooler" in refused.stderr) == (1, True)


async def test_a_private_postgres_has_the_roles_and_rights_of_the_real_one(plan, postgres_url):
    with owned_database(postgres_url) as url:
        psql(url, TABLES + "; alter table customers enable row level security")
        await migrate(url)
        async with Database(url) as database:
            for table in "customers", "orders", "events":
                await track(database, table, bypass_rls=True)

        planned = await plan(
            MANIFEST,
            "create extension pg_buffercache; alter table customers force row level security",
            scratch=None,
            url=url,
        )

    assert changed(planned) == {"nested"}, planned.output
    assert "Row-level security hides rows" in planned.routes["GET /orders/nested"]["cause"]
    assert planned.json["notes"][0].startswith("Line 1 was rehearsed as a superuser")
