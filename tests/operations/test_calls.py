import asyncio
from typing import Annotated

import asyncpg
import msgspec
import pytest
import pytest_asyncio
from sqlalchemy import text

from tests.support.timers import LONG, long_timers
from tests.support.wire import NDJSON, multipart, until
from wakeline import NotFound, Refusal, SetupError, Upload, operation
from wakeline.admin import track

pytestmark = pytest.mark.asyncio(loop_scope="module")

MANIFEST = """
services: { greeting: "THIS_FILE:GREETING" }
middleware: ["THIS_FILE:audit"]
approval: THIS_FILE:approve
components:
  desk:
    operations: THIS_FILE
    exposition:
      /of/:user/notes/:n:
        auth:id: user
        POST:
          endpoint: note
          io:input: [body, number]
          io:output: [number, body]
          map:segments: { number: ~n }
        PUT: { endpoint: note, map:segments: { number: n } }
      /:
        anonymous: true
        /answers: { POST: { endpoint: answer, io:output: [shown] } }
        /refunds/:amount:
          POST: { endpoint: refund, io:output: true }
          GET: { endpoint: refund, io:output: true, cache:seconds: 9 }
        /queries: { POST: { endpoint: query, io:output: true } }
        /rows: { POST: { endpoint: rows, io:output: true } }
"""
GREETING = "Dear"
notes, left = [], []


class Audit(list):
    def before(self, name, inputs, context):
        self.append(name)


audit = Audit()


def approve(name, inputs, context):
    return inputs["amount"] < 100


@operation(services=["greeting"], errors=["RUDE"])
async def note(
    number: Annotated[int, msgspec.Meta(ge=1)], body: str, greeting, context, secret: bool = False
):
    if body == "rude":
        raise Refusal("RUDE", "Be kind.", details={"word": body})
    if number == 404:
        raise NotFound("There is no such note.")
    notes.append(body)
    return {"number": number, "body": f"{greeting} {context.identity.sub}: {body}", "hidden": 1}


@operation
async def answer(value):
    return value


@operation(approval=True)
async def refund(amount: int) -> int:
    return amount


@operation
async def query(statement: str, context):
    try:
        async with context.database.begin() as connection:
            return (await connection.execute(text(statement))).mappings().one()
    finally:
        await asyncio.sleep(0.01)
        left.append(statement)


@operation
async def rows(statement: str, context):
    yield {"begun": True}
    yield await context.execute("desk.query", {"statement": statement})


@operation(stream="file")
async def store(file: Upload, title: str = "") -> bytes: ...
@operation(stream="file")
async def label(file: Upload, title: str): ...
@operation(stateful=True)
async def say(): ...


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def admin(operations_url):
    connection = await asyncpg.connect(operations_url)
    await connection.execute(
        "create table stock (id int primary key check (id > 0)); insert into stock values (1)"
    )
    yield connection
    await connection.close()


async def post_note(server, path, **options):
    response = await server.http.post(
        f"/desk/of/ann/notes/{path}", **{"headers": server.bearer("ann"), **options}
    )
    return response.status, await response.json()


async def test_a_value_is_answered_through_io_output_and_the_path_overrides_the_body(server):
    answered = await post_note(server, "7/", json={"body": "hi", "number": 8})

    assert answered == (201, {"number": 7, "body": "Dear ann: hi"})
    assert audit[-1] == "desk.note"


@pytest.mark.parametrize(
    ("path", "body", "status", "named"),
    [
        ("7", {"body": "hi", "secret": True}, 400, "secret"),
        ("7", {"body": 1}, 400, "body"),
        ("7", {}, 400, "body"),
        ("7", [], 400, "object"),
        ("seven", {"body": "hi"}, 400, "number"),
        ("0", {"body": "hi"}, 400, "number"),
        ("7?colour=red", {"body": "hi"}, 400, "colour"),
        ("7", {"body": "rude"}, 422, "Be kind."),
        ("404", {"body": "hi"}, 404, "no such note"),
    ],
)
async def test_a_refusal_names_its_cause_and_changes_nothing(server, path, body, status, named):
    notes.clear()

    answered, error = await post_note(server, path, json=body)

    assert (answered, named in error["message"], notes) == (status, True, [])


async def test_an_answer_that_the_client_could_not_take_is_refused_before_the_call(server):
    notes.clear()

    status, _ = await post_note(server, "7", json={"body": "hi"}, headers=server.bearer("ann") | NDJSON)

    assert (status, notes) == (406, [])


async def test_without_io_output_the_operation_runs_and_nothing_is_answered(server):
    response = await server.http.put(
        "/desk/of/ann/notes/1", json={"body": "quiet"}, headers=server.bearer("ann")
    )

    assert (response.status, await response.read(), notes[-1]) == (204, b"", "quiet")


@pytest.mark.parametrize(
    ("value", "status", "body"),
    [(None, 204, ""), ("secret", 204, ""), ([{"shown": 1, "other": 2}], 201, '[{"shown":1}]')],
)
async def test_only_listed_properties_pass_whatever_the_shape_of_the_result(server, value, status, body):
    response = await server.http.post("/desk/answers", json={"value": value})

    assert (response.status, await response.text()) == (status, body)


async def test_the_manifests_gate_approves_each_call(server):
    statuses = [(await server.http.post(f"/desk/refunds/{amount}")).status for amount in (99, 100)]

    assert statuses == [201, 403]


async def test_each_transaction_names_its_actor_and_has_the_time_limit(server):
    body = {"statement": "select current_setting('wakeline.actor') a, current_setting('statement_timeout') t"}

    known = await server.http.post("/desk/queries", json=body, headers=server.bearer("o'neil"))
    anonymous = await server.http.post("/desk/queries", json=body)

    assert [await known.json(), await anonymous.json()] == [
        {"a": "o'neil", "t": "30s"},
        {"a": "", "t": "30s"},
    ]


async def test_an_operations_write_enters_history_under_its_callers_name(server, admin, another_server):
    await track(server.service.runtime.database, "stock")
    history = """
  stock:
    entity: { table: stock }
    exposition: { /:id: { anonymous: true, GET: { endpoint: history, io:output: true } } }
"""
    body = {"statement": "insert into stock values (2) returning id"}

    await server.http.post("/desk/queries", json=body, headers=server.bearer("ann"))

    async with another_server(MANIFEST + history) as reader:
        assert (await multipart(await reader.http.get("/stock/2")))[1]["actor"] == "ann"


@pytest.mark.parametrize(("value", "status"), [("1", 409), ("-7", 422), ("'x'", 400), ("absent", 500)])
async def test_what_the_database_turns_down_has_its_status_and_no_internals(server, admin, value, status):
    response = await server.http.post(
        "/desk/queries", json={"statement": f"insert into stock values ({value})"}
    )

    assert (response.status, "insert" in await response.text()) == (status, False)
    assert value not in (await response.json())["message"]


async def test_a_query_past_its_time_limit_is_refused_by_name(another_server):
    async with another_server(check=False, max_query_seconds=0.3) as server:
        response = await server.http.post("/desk/queries", json={"statement": "select pg_sleep(60)"})

        assert (response.status, "WAKELINE_MAX_QUERY_SECONDS" in await response.text()) == (504, True)


async def test_while_operations_hold_every_connection_a_call_is_told_to_ask_again(
    another_server, monkeypatch
):
    """G11"""
    monkeypatch.setattr("wakeline.database.pool._ACQUIRE_SECONDS", LONG)
    async with another_server(pool_size=1) as server:

        def call():
            return server.http.post("/desk/queries", json={"statement": "select 1 as one"})

        async with server.service.runtime.database.engine.connect():
            with long_timers() as timers:
                calling = asyncio.ensure_future(call())
                await timers.until_set(1)
                timers.let_pass(LONG)
            refused, ready = await calling, await server.http.get("/ready")

        assert (refused.status, refused.headers["retry-after"], ready.status) == (503, "1", 200)
        assert "WAKELINE_POOL_SIZE" in (await refused.json())["message"]
        assert (await call()).status == 201


async def test_a_value_is_cached_only_where_its_route_opts_in_and_a_refusal_never(server):
    replies = [await server.http.get(f"/desk/refunds/{amount}") for amount in (99, 100)]
    replies.append(await server.http.post("/desk/refunds/99"))

    assert [reply.headers["cache-control"] for reply in replies] == ["public, max-age=9", *["no-store"] * 2]


@pytest.mark.parametrize("path", ["queries", "rows"])
async def test_a_client_that_leaves_stops_its_query(server, admin, path):
    statement = f"select pg_sleep(600) as {path}"

    async def until_running(count):
        running = "select count(*) from pg_stat_activity where query = $1 and state = 'active'"
        async with asyncio.timeout(60):
            while await admin.fetchval(running, statement) != count:  # noqa: ASYNC110
                await asyncio.sleep(0.01)

    async def call():
        async with server.http.post(f"/desk/{path}", json={"statement": statement}) as response:
            await response.read()

    client = asyncio.create_task(call())
    await until_running(1)
    client.cancel()

    await until_running(0)
    await until(lambda: statement in left)


@pytest.mark.parametrize(
    ("method", "mistake"),
    [
        ("endpoint: answer, map:stream: file", "map:stream: desk.answer takes no stream"),
        ("endpoint: store, map:stream: other", "map:stream: desk.store takes its stream as file"),
        ("endpoint: store", "Add map:stream: file"),
        ("endpoint: label, map:stream: file", "needs title, which no request can give"),
        ("endpoint: store, map:stream: file, io:output: [a]", "io:output: bytes have no properties"),
        ("endpoint: say", "is stateful. Add map:instance"),
        ("endpoint: answer, map:instance: id", "map:instance: desk.answer is not stateful"),
        ("endpoint: answer, io:input: [valeu]", "io:input: .* Did you mean value"),
        ("endpoint: answer, io:input: []", "needs value, which no request can give"),
        ("endpoint: answer, map:segments: {other: id}", "map:segments: .* no property other"),
        ("endpoint: answer, flow:compose: $", "flow:compose: desk.answer yields no parts"),
        ("endpoint: rows, flow:compose: {a: $ +}", "flow:compose.a: it is no expression"),
        ("endpoint: rows, flow:compose: {a: [$[0].b ? 1 : 2]}", "reads as a key. Quote"),
        ("endpoint: rows, flow:compose: []", "flow:compose: it is empty"),
        ("endpoint: rows, query: {criteria: a==1}", "query: it applies to an entity"),
        ("flow:fetch: desk.anser", "flow:fetch: .* Did you mean desk.answer"),
        ("flow:fetch: desk.answer", "flow:fetch: desk.answer needs value"),
        ("flow:fetch: desk.rows", "flow:fetch: desk.rows must return a URL"),
    ],
)
async def test_a_route_that_does_not_fit_its_operation_is_refused_at_load(another_server, method, mistake):
    with pytest.raises(SetupError, match=f"components.desk.exposition./odd/:id.POST.*{mistake}"):
        async with another_server(f"{MANIFEST}      /odd/:id: {{ POST: {{ {method} }} }}"):
            pass
