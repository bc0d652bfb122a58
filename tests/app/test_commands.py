import asyncio
import io
import json
import os
import re
import shlex
import socket
import sqlite3
from contextlib import closing

import asyncpg
import jwt
import pytest
from click.testing import CliRunner
from dotenv import dotenv_values

from tests.support.docs import example
from tests.support.server import SECRET, WAKELINE, environment, running_server, write_project
from tests.support.wire import NDJSON, ndjson
from wakeline.cli import main

ORDERS = """
    create table orders (
        id serial primary key, customer text, status text default 'new', total int, placed_at timestamptz
    );
    insert into orders (customer, total) values ('ann', 5)
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command in this process, in an empty folder and with no setting but those given."""
    monkeypatch.chdir(tmp_path)

    async def command(*arguments, **settings):
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", environment(**settings))
            patch.setattr("logging.config.dictConfig", lambda config: None)
            return await asyncio.to_thread(CliRunner().invoke, main, arguments, catch_exceptions=False)

    return command


@pytest.fixture
async def check(run, tmp_path, database_url, sql, track):
    await sql.execute(ORDERS + "; create table loose (id int primary key)")
    await track("orders")

    async def one(manifest, files=None, *, command=("check",), **settings):
        write_project(tmp_path, manifest, files)
        return await run(*command, "wakeline.yaml", **{"database_url": database_url, **settings})

    return one


def component(keys, method):
    return f"components: {{ orders: {{ {keys} exposition: {{ /x: {{ GET: {{ {method} }} }} }} }} }}"


def readme_commands(name):
    return [shlex.split(line, comments=True) for line in example("README.md", name).splitlines()]


async def test_the_readmes_five_commands_lead_from_a_table_to_a_copy_of_it(run, empty_url, tmp_path):
    export, *preparations, serve = readme_commands("serve")
    (pull,) = readme_commands("pull")
    assert export[1].startswith("WAKELINE_DATABASE_URL=")
    assert [command[0] for command in (*preparations, serve, pull)] == ["wakeline"] * 5
    connection = await asyncpg.connect(empty_url)
    await connection.execute(ORDERS)
    await connection.close()
    for _, *arguments in preparations:
        result = await run(*arguments, database_url=empty_url)
        assert result.exit_code == 0, result.output
    assert shlex.join(serve) in result.stdout and shlex.join(pull) in result.stdout

    serving = [WAKELINE, *serve[1:], "--port", "0"]
    async with running_server(tmp_path, serving, environment(database_url=empty_url)) as server:
        arguments = [word.replace("http://127.0.0.1:8000", server.url) for word in pull[1:]]
        pulling = await asyncio.create_subprocess_exec(WAKELINE, *arguments, cwd=tmp_path, env=environment())
        assert await pulling.wait() == 0
        assert (await server.http.get("/orders/feed/")).status == 401
        credential = (await run("credential", "--sub", "ann", "--role", "reader")).stdout.strip()
        headers = NDJSON | {"authorization": f"Bearer {credential}"}
        counted = await server.http.post("/examples/countdown", json={"start": 0}, headers=headers)
        assert await ndjson(counted) == [{"chunk": {"remaining": 0}}, {"done": True}]
        assert (await server.stop(), server.log()) == (0, "")

    with closing(sqlite3.connect(tmp_path / "orders.db")) as copy:
        assert [json.loads(data)["customer"] for (data,) in copy.execute("select data from entries")] == [
            "ann"
        ]
    assert (tmp_path / "wakeline.env").stat().st_mode & 0o777 == 0o600


async def test_init_serves_tables_and_columns_of_any_name(run, database_url, sql, track):
    await sql.execute("""
        create schema sales;
        create table sales."Order: Lines" (
            a int, "b, ]#" text, id text, "null" int, "é\u2028" int, primary key (a, id)
        );
        create table examples ("VERSION" int primary key);
        create table "订单" (id int primary key, secret text)
    """)
    await track('sales."Order: Lines"')
    await track("examples")
    await track('"订单"', exclude=["secret"])

    written = await run("init", "project", database_url=database_url, jwt_secret=SECRET)
    checked = await run("check", "project/wakeline.yaml", database_url=database_url, jwt_secret=SECRET)

    assert written.exit_code == 0
    assert (checked.exit_code, checked.stderr) == (0, "")
    for path in ("/sales-order-lines/feed", "/examples-2/feed", "/table/feed"):
        assert path in checked.stdout


async def test_init_serves_no_column_whose_name_suggests_a_secret(run, database_url, sql, track, tmp_path):
    secrets = ["password", "PasswordHash", "api_key", "resetToken", "totp_secret", "pin", "recovery_codes"]
    secrets += ["remember_digest", "mfa_seed", "iban_ciphertext", "SecurityStamp", "client_key", "user_pw"]
    harmless = ["secretary", "passport", "shipping", "token_id", "keyword", "value", "seed", "daily_digest"]
    columns = ", ".join(f'"{name}" text' for name in secrets + harmless)
    await sql.execute(f"""
        create table staff (id int primary key, {columns});
        create table authtoken_token (key text primary key, staff_id int references staff)
    """)
    await track("staff")
    await track("authtoken_token")

    written = await run("init", database_url=database_url, jwt_secret=SECRET)
    checked = await run("check", "wakeline.yaml", database_url=database_url, jwt_secret=SECRET)

    manifest = (tmp_path / "wakeline.yaml").read_text()
    assert f"io:output: [id, {', '.join(harmless)}, VERSION]" in manifest
    assert f"suggests a secret: {', '.join(secrets)}." in manifest
    assert "ids would show what may be a secret: key." in manifest
    assert "/staff/feed" in written.stdout and "/staff/feed" in checked.stdout
    assert "authtoken" not in written.stdout + checked.stdout


PARTITIONED = """
    create table staff (id int primary key);
    create table payments (id int, staff_id int, paid_at date, primary key (id, paid_at))
        partition by range (paid_at);
    create table early partition of payments for values from (minvalue) to ('2020-01-01');
    create table late partition of payments default;
    alter table early add foreign key (staff_id) references staff;
    alter table late add foreign key (staff_id) references staff
"""
PAYMENTS = """
    components:
      payments:
        entity: { table: payments, created: paid_at }
        exposition:
          /:staff_id: { anonymous: true, GET: { endpoint: stream, io:output: true } }
      staff:
        entity: { table: staff, relations: { payments: { many: payments, by: { id: staff_id } } } }
        exposition:
          /: { anonymous: true, GET: { endpoint: stream, io:output: [id, VERSION, payments.paid_at] } }
"""


async def test_init_finds_the_foreign_keys_of_partitions(run, database_url, sql, track, tmp_path):
    await sql.execute(PARTITIONED)
    await track("staff")
    await track("payments")

    await run("init", database_url=database_url)

    assert re.findall(r"\w+: \{ (?:one|many): .*", (tmp_path / "wakeline.yaml").read_text()) == [
        "staff: { one: staff, by: { staff_id: id } }",
        "payments: { many: payments, by: { id: staff_id } }",
    ]


@pytest.mark.parametrize("indexed", [["payments"], ["early", "late"]])
async def test_the_index_that_check_advises_on_a_partitioned_table_can_be_made(check, sql, track, indexed):
    await sql.execute(PARTITIONED)
    await track("staff")
    await track("payments")

    for table in indexed:
        advised = re.findall(r"Run: (.*)", (await check(PAYMENTS)).stderr)
        assert len(advised) == 3
        for statement in advised:
            await sql.execute(statement.replace("ON payments", f"ON {table}"))

    assert (await check(PAYMENTS)).stderr == ""
    assert "Write many, since" in (await check(PAYMENTS.replace("many:", "one:"))).stderr


async def test_the_examples_that_init_comments_out_work(run, database_url, sql, track, serve, tmp_path):
    await sql.execute(f"{ORDERS}; create table lines (id int primary key, order_id int references orders)")
    await track("orders")
    await track("lines")
    await run("init", database_url=database_url)
    manifest = re.sub(
        r"# (?!created|  NAME)(computed|/totals|  )", r"\1", (tmp_path / "wakeline.yaml").read_text()
    )
    manifest = manifest.replace("placed_at, VERSION", "lines_count, VERSION")
    manifest = re.sub(r"computed:.*\n(?=( *#.*\n)* *exposition)", "\n", manifest)

    server = await serve(manifest, {"operations.py": (tmp_path / "operations.py").read_text()})

    for path, name, value in ("feed", "lines_count", 0), ("totals", "rows", 1):
        reply = await server.http.get(f"/orders/{path}", headers=server.bearer("ann", "reader") | NDJSON)
        assert (await ndjson(reply))[0]["chunk"]["entry"][name] == value


async def test_init_sees_a_table_that_no_server_has_looked_at(run, database_url, sql, tmp_path):
    await sql.execute(ORDERS)
    await sql.execute((await run("track", "orders", "--sql")).stdout)
    await sql.execute("alter table orders rename total to amount")

    assert (await run("init", database_url=database_url)).exit_code == 0
    assert "[id, customer, status, amount, placed_at, VERSION]" in (tmp_path / "wakeline.yaml").read_text()


async def test_init_needs_a_tracked_table_and_overwrites_nothing(run, database_url, sql, track, tmp_path):
    assert "wakeline track TABLE" in (await run("init", database_url=database_url)).stderr
    await sql.execute(ORDERS)
    await track("orders")
    (tmp_path / "operations.py").write_text("mine")

    refused = await run("init", database_url=database_url)

    assert (refused.exit_code, "operations.py exists" in refused.stderr) == (1, True)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("operations.py", "mine")]


async def test_the_guides_manifest_checks_and_serves_and_its_mistake_is_told_as_shown(check, serve):
    manifest = example("docs/reference/manifest.md", "orders")
    checked = await check(manifest, jwt_secret=SECRET)
    mistaken = await check(manifest.replace("io:output: true", "io:ouput: true"))
    server = await serve(manifest)
    staff = server.bearer("cy", "staff")

    created = await server.http.post("/store/orders/", json={"customer": "bob", "total": 9}, headers=staff)
    bobs = await ndjson(await server.http.get("/store/orders/of/bob", headers=staff | NDJSON))

    assert (checked.exit_code, "GET    /store/orders/feed" in checked.stdout) == (0, True)
    assert (mistaken.exit_code, mistaken.stderr) == (1, example("docs/reference/manifest.md", "mistake"))
    assert bobs[0]["chunk"]["entry"] == {"total": 9, **await created.json()}


async def test_a_secret_that_could_be_guessed_stops_check_and_serve(check, run, database_url):
    checked = await check(component("entity: { table: orders },", "endpoint: stream"), jwt_secret="s" * 31)
    served = await run("serve", "wakeline.yaml", database_url=database_url, jwt_secret="secret")

    for result in (checked, served):
        assert (result.exit_code, "short enough to be guessed" in result.stderr) == (1, True)


async def test_check_warns_and_passes(check):
    entity = "entity: { table: orders, created: placed_at },"
    closed = await check(component(entity, "endpoint: stream, io:output: [total]"))
    guarded = await check(component(entity, "endpoint: stream, io:output: true, auth:role: staff"))

    assert (closed.exit_code, guarded.exit_code) == (0, 0)
    for told in ("/x.GET: nobody may call it", "VERSION", "CREATE INDEX"):
        assert told in closed.stderr
    assert "Set WAKELINE_JWT_SECRET" in guarded.stderr


async def test_check_names_the_key_and_the_remedy_of_each_mistake(check):
    entity = "entity: { table: orders },"
    files = {
        "empty.py": "",
        "broken.py": "\n\nimport no_such_package",
        "blocking.py": "from wakeline import operation\n@operation\ndef total(): yield {}",
    }
    cases = [
        ("entity: { table: loose },", "endpoint: stream", "", "wakeline track loose"),
        ("entity: { table: ordrs },", "endpoint: stream", "", "ordrs"),
        (entity, "endpoint: straem", "GET.endpoint", "Did you mean stream?"),
        ("", "endpoint: stream", "GET.endpoint", "Add entity"),
        (entity, "endpoint: stream, io:output: [id, totl]", "GET", "totl"),
        (entity, "endpoint: stream, query: { criteria: 'total>>1' }", "GET", "criteria"),
        (entity, "endpoint: stream, io:input: [total]", "GET.io:input", "does not apply to a feed"),
        ("operations: emty.py,", "endpoint: x", "operations", "Did you mean empty.py?"),
        ("operations: empty.py,", "endpoint: x", "GET.endpoint", "@operation"),
        ("operations: broken.py,", "endpoint: x", "operations", "'no_such_package' (broken.py, line 3)"),
        ("operations: blocking.py,", "endpoint: total", "operations", "async"),
    ]

    for keys, method, key, remedy in cases:
        result = await check(component(keys, method), files)
        assert result.exit_code == 1, method
        assert result.stderr.startswith("Error: components.orders.") and key in result.stderr
        assert remedy in result.stderr


async def test_serve_says_what_keeps_it_from_starting(check, run):
    manifest = component("entity: { table: orders },", "endpoint: stream")
    with socket.create_server(("127.0.0.1", 0)) as taken, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        port, nowhere = taken.getsockname()[1], f"postgres://ann:hunter2@127.0.0.1:{deaf.getsockname()[1]}/x"
        results = {
            f"Port {port} is in use": await check(manifest, command=("serve", "--port", str(port))),
            "Check the URL": await check(manifest, command=("serve", "--port", "0"), database_url=nowhere),
            "WAKELINE_DATABASE_URL": await check(manifest, command=("serve",), database_url=None),
            "wakeline init": await run("serve", "missing.yaml", "--port", "0", database_url=nowhere),
        }

    for remedy, result in results.items():
        assert (result.exit_code, remedy in result.stderr, "hunter2" in result.output) == (1, True, False)


async def test_a_credential_is_signed_with_the_environments_secret_before_the_files(run, tmp_path):
    assert "Set WAKELINE_JWT_SECRET" in (await run("credential", "--sub", "ann")).stderr
    (tmp_path / "wakeline.env").write_text("WAKELINE_JWT_SECRET=overridden\nWAKELINE_JWT_AUDIENCE=shop\n")

    result = await run(
        "credential", "--sub", "ann", "--role", "staff", "--claim", "org=a=b", jwt_secret=SECRET
    )

    claims = jwt.decode(
        result.stdout.strip(), SECRET, ["HS256"], audience="shop", options={"require": ["exp"]}
    )
    assert (claims["sub"], claims["roles"], claims["org"]) == ("ann", ["staff"], "a=b")


async def test_a_secret_for_development_does_not_count_beside_an_identity_provider(run, tmp_path):
    (tmp_path / "wakeline.env").write_text(f"WAKELINE_JWT_SECRET={SECRET}\n")
    provider = {"jwks_url": "https://id.example/keys", "jwt_issuer": "id", "jwt_audience": "shop"}

    assert (await run("credential", "--sub", "ann")).exit_code == 0
    assert "There is no secret" in (await run("credential", "--sub", "ann", **provider)).stderr


async def test_init_keeps_its_secret_out_of_git(run, database_url, sql, track, tmp_path):
    await sql.execute(ORDERS)
    await track("orders")
    (tmp_path / ".git").mkdir()
    (tmp_path / ".gitignore").write_text("*.db")

    for folder in ".", "below":
        await run("init", folder, database_url=database_url)

    assert (tmp_path / ".gitignore").read_text() == "*.db\nwakeline.env\n"
    assert (tmp_path / "below/.gitignore").read_text() == "wakeline.env\n"


async def test_a_credential_has_the_claims_that_the_settings_ask_for(run):
    named = {"jwt_subject_claim": "user_id", "jwt_audience": "shop", "jwt_audience_claim": "azp"}

    result = await run("credential", "--sub", "7", jwt_secret=SECRET, jwt_require="kind=access", **named)

    claims = jwt.decode(result.stdout.strip(), SECRET, ["HS256"])
    assert (claims["user_id"], claims["azp"], claims["kind"]) == ("7", "shop", "access")


async def test_init_leaves_a_settings_file_alone_and_prints_what_to_add(
    run, database_url, sql, track, tmp_path
):
    await sql.execute(ORDERS)
    await track("orders")
    mine = f"WAKELINE_DATABASE_URL={database_url}\n"
    (tmp_path / "wakeline.env").write_text(mine)

    result = await run("init")

    assert (result.exit_code, (tmp_path / "wakeline.env").read_text()) == (0, mine)
    printed = dotenv_values(stream=io.StringIO(result.stdout))
    claims = jwt.decode(printed["WAKELINE_BEARER"], printed["WAKELINE_JWT_SECRET"], ["HS256"])
    assert claims["roles"] == ["reader"]


async def test_a_slip_on_the_command_line_is_named_and_makes_no_file(run, tmp_path):
    assert "Did you mean serve?" in (await run("serv")).stderr
    assert "embedded:DIR" in (await run("migrate", "--database", "embedded:")).stderr
    assert not list(tmp_path.iterdir())

    (tmp_path / "wakeline.env").write_text("WAKELINE_BEARER=x", "utf-16")
    assert "Cannot read wakeline.env" in (await run("status")).stderr
