"""G15. The browser client replays the same file.

Each scenario is of a replica with FEEDS and WRITES, and no credential. An exchange is a read, with the
`tokens` that it must send and the `writes` that it must ask about, or a `batch` under a `key`. `$key1` and
`$new1` stand for what the client makes up. After a step, `shown` holds each feed's entries, in any order and
without their nulls, and `errors` the code of each feed's own error.
"""

import json
import re
import time
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.client.scripted import DONE, Answer, lines, value
from wakeline.client import ConnectionLost, Rejection

SCENARIOS = json.loads(Path(__file__).with_name("replica-exchanges.json").read_text(encoding="utf-8"))
FEEDS = {"orders": "/orders/feed/", "lines": "/lines/feed/"}
WRITES = {"orders": "/orders/", "lines": "/lines/"}


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario["name"])
async def test_a_replica_plays_its_side_of_each_exchange(scenario, scripted, tmp_path, pauses, monkeypatch):
    server, made_up = await scripted([]), {}

    def bound(recorded):
        return json.loads(re.sub(r"\$\w+", lambda name: made_up[name[0]], json.dumps(recorded)))

    def opened():
        return server.client.replica(tmp_path / "replica.db", FEEDS, writes=WRITES)

    replica = opened()
    for step in scenario["steps"]:
        match step["do"]:
            case "sync":
                await sync(replica, server, bound(step))
            case "write":
                with replica.write() as write:
                    made_up[step["key"]] = write.key
                    for call in step["calls"]:
                        arguments = bound({k: v for k, v in call.items() if k not in ("do", "returns")})
                        made_up[call.get("returns")] = getattr(write, call["do"])(**arguments)
            case "dismiss":
                replica.dismiss(made_up[step["key"]])
            case "restart":
                replica.close()
                replica = opened()
            case "wait":
                later = time.time_ns() + step["days"] * 86_400 * 10**9
                monkeypatch.setattr(time, "time_ns", lambda later=later: later)
        check(replica, bound(step))
    replica.close()


async def sync(replica, server, step):
    server.requests.clear()
    answers = list(map(answer_to, step["exchanges"]))
    server.script = lambda _: answers.pop(0) if answers else value({"code": "NOT_IN_THE_SCRIPT"}, 400)
    raised = None
    try:
        await replica.sync()
    except (Rejection, ConnectionLost) as error:
        raised = getattr(error, "code", "ConnectionLost")

    asked = [{k: x[k] for k in ("tokens", "writes", "key", "batch") if k in x} for x in step["exchanges"]]
    assert list(map(as_recorded, server.requests)) == asked
    assert raised == step.get("raises")


def answer_to(exchange):
    if "parts" in exchange:
        cut = exchange.get("cut", False)
        return Answer(lines(exchange["parts"]) + ("" if cut else DONE), cut=cut)
    return Answer(" ", cut=True) if exchange.get("cut") else value(exchange["body"], exchange["status"])


def as_recorded(request):
    body = json.loads(request.body)
    if "calls" in body:
        return {"key": request.headers["idempotency-key"], "batch": body}
    queries = {name: parse_qs(urlsplit(path).query) for name, path in body["feeds"].items()}
    tokens = {name: query.get("token", [None])[0] for name, query in queries.items()}
    return {"tokens": tokens} | ({"writes": body["writes"]} if "writes" in body else {})


def check(replica, step):
    for name, expected in step.get("shown", {}).items():
        entries = [
            {k: v for k, v in entry.items() if v is not None} for entry in replica.feed(name).entries()
        ]
        assert sorted(entries, key=lambda entry: entry["id"]) == sorted(
            expected, key=lambda entry: entry["id"]
        )
    if "writes" in step:
        states = {w.key: f"{w.state} {w.error.code}" if w.error else w.state for w in replica.writes()}
        assert states == step["writes"]
    for name, code in step.get("errors", {}).items():
        assert getattr(replica.feed(name).error, "code", None) == code
    if "complete" in step:
        assert replica.complete == step["complete"]
