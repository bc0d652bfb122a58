"""The architecture page's two ways are the ones that requests take."""

import re
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import wakeline
from tests.support.docs import ROOT
from tests.support.wire import multipart
from tests.support.writes import send

SERVICE = f"{Path(wakeline.__file__).parent}/"


class Middleware:
    def before(self, name, inputs, context):
        pass

    def after(self, name, inputs, result, context):
        pass


middleware = Middleware()


@pytest.fixture
async def server(serve_orders, monkeypatch):
    monkeypatch.setattr("wakeline.changelog.upkeep._UPKEEP_SECONDS", 3600)  # It would show in the trace.
    return await serve_orders(f"\n    middleware: ['{__name__}:middleware']")


@contextmanager
def files_entered():
    files = []

    def note(frame, event, _):
        if event == "call" and frame.f_code.co_filename.startswith(SERVICE):
            files.append(frame.f_code.co_filename.removeprefix(SERVICE))

    sys.setprofile(note)
    try:
        yield files
    finally:
        sys.setprofile(None)


def assert_takes(way, entered):
    table = (ROOT / "docs/architecture.md").read_text().split(f"## {way}\n")[1].split("\n## ")[0]
    stops = [re.findall(r"`(\w+/[\w/]+\.py)`", row) for row in re.findall(r"^\| \d.*", table, re.MULTILINE)]
    assert len(stops) == 12

    assert {file for stop in stops for file in stop} <= set(entered)
    later = iter(entered)
    for number, (file, *_) in enumerate(stops, 1):
        assert file in later, f"Stop {number} is out of order."


async def test_a_feed_request_passes_its_stops_in_order(server, sql):
    # With another query, since a worker keeps what it has resolved.
    token = (await multipart(await server.http.get("/orders/?limit=all")))[-2]["token"]

    with files_entered() as entered:
        await sql.execute("update orders set total = 5")
        reply = await server.http.get("/orders/", params={"token": token})
        await reply.read()

    assert reply.status == 200
    assert_takes("The way of a feed request", entered)


async def test_a_write_passes_its_stops_in_order_and_resolves_no_name_again(server):
    await send(server, "PATCH", "/orders/mine/1/", {"total": 5})

    with files_entered() as entered:
        status, _ = await send(server, "PATCH", "/orders/mine/1/", {"total": 6}, key="once")

    assert status == 200
    assert_takes("The way of a write", entered)
    assert not {"query/tree.py", "query/properties.py", "query/criteria.py"} & set(entered)
