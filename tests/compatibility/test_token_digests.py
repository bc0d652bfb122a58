"""Tokens that release 0.2 gave for each kind of route and query are still bound to the same digests."""

import gzip
import json
from pathlib import Path

import pytest
from msgspec import Struct

from tests.support.postgres import run_tool
from tests.support.wire import multipart
from wakeline.admin import migrate
from wakeline.query import digest

STORED = Path(__file__).with_name("tokens-0.2")


async def test_every_token_goes_on_and_nothing_is_sent_again(empty_url, serve):
    """G9. The tables have had a column renamed, and others given a new collation."""
    dump = gzip.decompress((STORED / "database.sql.gz").read_bytes()).decode()
    run_tool("psql", "--set=ON_ERROR_STOP=1", empty_url, input=dump)
    await migrate(empty_url)
    server = await serve((STORED / "wakeline.yaml").read_text(), database_url=empty_url)
    for url, token in json.loads((STORED / "tokens.json").read_text()):
        reply = await server.http.get(url, params={"token": token})
        assert reply.status == 200, (url, await reply.text())
        assert not [part for part in (await multipart(reply))[1:-1] if "entry" in part], url


def test_a_digest_takes_no_object_whose_field_names_would_be_hashed():
    class Renamable(Struct):
        name: str

    with pytest.raises(TypeError):
        digest([Renamable("a")])
