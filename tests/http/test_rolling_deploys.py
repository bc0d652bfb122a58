"""Servers with two manifests side by side, and the cause of each 410."""

import asyncio
from itertools import cycle

import pytest

from tests.support.wire import NDJSON, ndjson
from wakeline.feeds import deployment

MANIFEST = """
    components:
      orders:
        entity: {{ table: orders }}
        exposition:
          /feed: {{ anonymous: true, GET: {{ endpoint: stream, "io:output": [id, VERSION, {shown}] }} }}
          /same: {{ anonymous: true, GET: {{ endpoint: stream, "io:output": [id, VERSION] }} }}
          /mine:
            auth:anyone: true
            GET: {{ endpoint: stream, "io:output": [id, VERSION], "map:claims": {{ customer: sub }} }}
"""
OLD, NEW = MANIFEST.format(shown="status"), MANIFEST.format(shown="status, total")

pytestmark = pytest.mark.usefixtures("orders")


@pytest.fixture(autouse=True)
def beats_by_hand(monkeypatch):
    """No server announces itself again behind a test's back, and none takes a slow machine for an outage."""
    for name in "_BEAT_SECONDS", "_GONE_SECONDS", "_REFUSED_SECONDS", "_PATIENCE_SECONDS":
        monkeypatch.setattr(deployment, name, getattr(deployment, name) * 20)


async def ask(server, token=None, path="/orders/feed", headers=None):
    """The status, and then the token or the cause."""
    response = await server.http.get(
        path, params={"token": token} if token else {}, headers=NDJSON | (headers or {})
    )
    if response.status != 200:
        return response.status, (await response.json()).get("details", {}).get("cause")
    return 200, (await ndjson(response))[-2]["chunk"]["token"]


def delayed(function):
    async def later(*arguments):
        await asyncio.sleep(0.2)
        return await function(*arguments)

    return later


async def first_reads(servers, token):
    """How often a client starts again whose requests go to each server in turn, and its last token."""
    count, turns = 0, cycle(servers)
    for _ in range(12):
        status, answer = await ask(next(turns), token)
        count += status == 200 and token is None
        token = {200: answer, 410: None, 503: token}[status]
    return count, token


async def test_the_older_server_answers_503_to_the_newers_token(serve):
    old = await serve(OLD)
    new = await serve(NEW)
    (_, old_token), (_, new_token) = await ask(old), await ask(new)

    assert await ask(old, new_token) == (503, None)
    assert await ask(new, old_token) == (410, "manifest")
    assert [(await ask(*each))[0] for each in ((old, old_token), (new, new_token))] == [200, 200]
    assert (await ask(old, (await ask(new, path="/orders/same"))[1], "/orders/same"))[0] == 200


async def test_a_deploy_and_its_rollback_each_cost_a_client_one_more_read(serve):
    old = await serve(OLD)
    _, token = await ask(old)
    new = await serve(NEW)
    restarted = await serve(OLD)  # While an old one still runs, that is no rollback.

    count, token = await first_reads([old, new, restarted], token)
    assert (count, (await ask(new, token))[0]) == (1, 200)

    for each in old, restarted:
        await each.stop()
    back = await serve(OLD)
    count, token = await first_reads([new, back], token)
    assert (count, (await ask(back, token))[0]) == (1, 200)


@pytest.mark.parametrize("ending", ["stopped", "killed"])
async def test_a_deploy_that_is_given_up_leaves_no_client_waiting(serve, sql, ending):
    old = await serve(OLD)
    _, token = await ask(old)
    new = await serve(NEW)
    _, token = await first_reads([new], token)

    if ending == "stopped":
        await new.stop()
    else:
        await sql.execute(
            "update wakeline.servers set seen_at = now() - make_interval(secs => $1)",
            deployment._GONE_SECONDS,
        )

    assert await ask(old, token) == (410, "manifest")
    assert (await ask(old))[0] == 200


async def test_a_newer_server_that_no_request_reaches_any_more_loses_its_say(serve, monkeypatch):
    """As when a load balancer is switched back, and the new servers are left running."""
    old = await serve(OLD)
    new = await serve(NEW)
    _, token = await ask(new)
    await new.service.runtime.deployment._beat()
    assert await ask(old, token) == (503, None)
    monkeypatch.setattr(deployment, "_UNREACHED_SECONDS", 1e-6)

    await ask(new, token)
    await new.service.runtime.deployment._beat()
    with monkeypatch.context() as slow_database:
        slow_database.setattr(deployment.Deployment, "_ask", delayed(deployment.Deployment._ask))
        assert await ask(old, token) == (503, None)
    assert await ask(old, token) == (410, "manifest")


async def test_servers_that_began_at_once_never_refuse_each_others_tokens(serve, sql):
    await serve(OLD)
    new = await serve(NEW)
    await sql.execute("update wakeline.servers set seen_at = now() - interval '1 hour'")
    unaware = await serve(OLD)
    await sql.execute("update wakeline.servers set seen_at = now()")
    (_, old_token), (_, new_token) = await ask(unaware), await ask(new)

    assert await ask(unaware, new_token) == (410, "manifest")
    assert await ask(new, old_token) == (503, None)


async def test_a_server_that_could_not_announce_itself_does_so_before_its_first_token(serve, monkeypatch):
    old = await serve(OLD)
    with monkeypatch.context() as slow_database:
        slow_database.setattr(deployment, "_PATIENCE_SECONDS", 0)
        new = await serve(NEW)

    assert await ask(old, (await ask(new))[1]) == (503, None)


async def test_an_outage_of_the_database_costs_no_further_read(serve, sql, monkeypatch):
    """The newer server only seems to be gone, and the client that it refused has had no time to go on."""
    old = await serve(OLD)
    _, old_token = await ask(old)
    new = await serve(NEW)
    _, new_token = await ask(new)
    assert await ask(new, old_token) == (410, "manifest")

    await sql.execute("""
        update wakeline.servers set seen_at = seen_at - interval '1 hour', serves = (
            select jsonb_object_agg(key, value::float8 - 3600) from jsonb_each(serves)
        ), refused = coalesce((
            select jsonb_object_agg(key, value::float8 - 3600) from jsonb_each(refused)
        ), '{}')
    """)
    older = old.service.runtime.deployment
    older._beaten_at -= 3600
    older._since = {definition: since - 3600 for definition, since in older._since.items()}
    with monkeypatch.context() as outage:
        outage.setattr(deployment, "_PATIENCE_SECONDS", 0)
        await older._beat()
    await older._beat()

    assert await ask(old, new_token) == (503, None)
    assert await ask(old) == (503, None)


async def test_a_410_tells_a_claim_from_a_migration_and_the_metrics_count_each(serve, sql):
    await sql.execute("insert into orders (id) values (1)")
    server = await serve(OLD)
    (_, token), (_, mine) = await ask(server), await ask(server, None, "/orders/mine", server.bearer("ann"))
    await sql.execute("alter table orders alter status type text using status || 1")

    assert await ask(server, token) == (410, "migrated")
    assert await ask(server, mine, "/orders/mine", server.bearer("bob")) == (410, "claim")
    several = await server.http.post("/_wakeline/feeds", json={"feeds": {"a": "/orders/same?token=x"}})
    assert b'"details":{"cause":"invalid"}' in await several.read()
    metrics = await (await server.http.get("/metrics")).text()
    for cause, route in ("migrated", "feed"), ("claim", "mine"), ("invalid", "same"):
        assert f'wakeline_expired_tokens_total{{cause="{cause}",route="/orders/{route}"}} 1.0' in metrics
