"""The JavaScript client opens the replicas that Python's stored in earlier releases."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.browser.in_a_file import run_on, shown_by
from tests.browser.test_sqlite import schema_of
from tests.compatibility.test_midway import EACH_APPLIED_ONCE, folder, orders_of, server  # noqa: F401
from tests.compatibility.write_midway import MISHAPS, PATHS, STATES, credential, open_replica
from wakeline.client import Client

pytestmark = pytest.mark.usefixtures("native_packages")


@pytest.mark.parametrize("mishap", MISHAPS)
async def test_it_shows_what_python_does_and_applies_each_write_once(
    folder,  # noqa: F811
    server,  # noqa: F811
    empty_url,
    tmp_path,
    mishap,
):
    """G14, G15"""
    file, twin = (shutil.copy(folder / f"{mishap}.sqlite", tmp_path / name) for name in ("js", "python"))
    async with Client(server.url, credential=lambda renew: credential()) as client:
        with open_replica(client, twin) as replica:
            expected = shown_by(replica, PATHS)
        assert await run_on(file, server.url, credential(), PATHS, PATHS) == expected
        with open_replica(client, file) as replica:
            assert shown_by(replica, PATHS) == expected
    assert schema_of(file) == schema_of(twin)

    synced = await run_on(file, server.url, credential(), PATHS, PATHS, "await replica.sync()")
    assert [state for _, state, _ in synced["writes"]] == STATES[:2]
    assert await orders_of(empty_url, f"python {mishap}") == EACH_APPLIED_ONCE
    with closing(sqlite3.connect(file)) as database:
        assert database.execute("select title from favourites").fetchall() == [("kept",)]
    assert (await run_on(twin, server.url, credential("bob"), PATHS, PATHS))["writes"] == []


async def test_a_file_that_was_read_with_no_credential_shows_to_all(folder, tmp_path):  # noqa: F811
    """G15, G17. Writes queued with no credential stay nobody's. Those of 0.2 go to the next user."""
    file = shutil.copy(folder.parent / "replica.sqlite", tmp_path)
    feeds = {"orders": "/orders/with-lines", "notes": "/notes"}
    with_writes, without = ({"queued twice", "synced"}, ["refused", "queued", "queued"]), ({"synced"}, [])
    is_adopted = folder.parent.name == "release-0.2"
    signed_in, afterwards = (with_writes, without) if is_adopted else (without, with_writes)
    for who, (notes, states) in (("", with_writes), (credential(), signed_in), ("", afterwards)):
        shown = await run_on(file, "http://127.0.0.1", who, feeds, {"notes": "/notes/"})
        assert len(shown["entries"]["orders"]) == 10
        assert {note["text"] for note in shown["entries"]["notes"].values()} == notes
        assert [state for _, state, _ in shown["writes"]] == states
