"""The guide to mounting in FastAPI, run as it is written."""

import json
import sys

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from tests.support.docs import example
from tests.support.server import write_project
from tests.support.wire import NDJSON

GUIDE = "docs/guides/fastapi.md"


@pytest.fixture
async def guide(sql, track, tmp_path, database_url, monkeypatch):
    await sql.execute("create table notes (id serial primary key, author text not null, text text)")
    await track("notes")
    write_project(tmp_path, example(GUIDE, "manifest"), {"accounts.py": example(GUIDE, "accounts")})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    monkeypatch.setenv("WAKELINE_DATABASE_URL", database_url)
    names = {"sessions": __import__("accounts").sessions}
    exec(example(GUIDE, "app"), names)
    yield names
    del sys.modules["accounts"]


def test_each_user_of_a_fastapi_application_syncs_their_own_rows(guide):
    guide["sessions"].update(a="ann", b="bob")
    ann, bob = ({"cookie": f"session={key}", **NDJSON} for key in "ab")

    with TestClient(guide["app"]) as client:
        for user, text in ((ann, "milk"), (bob, "nails")):
            assert client.post(
                "/sync/notes/", json={"text": text}, headers=user | {"accept": "*/*"}
            ).is_success
        *parts, _, _ = map(json.loads, client.get("/sync/notes/?limit=2", headers=bob).iter_lines())

        assert parts == [{"chunk": {"entry": {"id": "2", "text": "nails", "VERSION": 1}}}]
        assert client.get("/sync/notes/").status_code == 401
        assert client.get("/sync/_wakeline/openapi.json").json()["servers"] == [{"url": "/sync"}]
        assert client.get("/sync/_wakeline/docs").is_success


def test_a_mount_that_was_not_started_says_so(guide, caplog):
    app = FastAPI()
    app.mount("/sync", guide["sync"])

    with TestClient(app) as client:
        reply = client.get("/sync/notes/")

    assert (reply.status_code, reply.json()["code"]) == (503, "UNAVAILABLE")
    assert "async with app.lifespan()" in caplog.text
