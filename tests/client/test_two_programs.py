"""G17: two programs with two users have one file open. Each connection stands for a process."""

import json
from contextlib import contextmanager

import pytest

from tests.client.deployment import credential
from tests.client.scripted import changes, entry, held, several, value
from wakeline.client import Client, SqliteCopy
from wakeline.client.file import SqliteFile

NOTE = {"id": "integer", "VERSION": "integer", "text": "text"}
FEEDS = {"notes": "/notes/"}
CREDENTIALS = {"ann": credential("ann"), "ann's session": "opaque", "bob": credential("bob")}


def answer(request):
    user = "bob" if request.headers.get("authorization", "").endswith(CREDENTIALS["bob"]) else "ann"
    if b"calls" in request.body:
        return value({"results": [{"status": 201, "body": {"id": "7"}}]})
    return several(caller=user, notes=(NOTE, entry("1", text=user)))


@contextmanager
def between_transactions(monkeypatch, file, act):
    """Calls `act` whenever the connection `file` has ended a transaction."""
    transaction = SqliteFile.transaction

    @contextmanager
    def followed(self, **options):
        with transaction(self, **options) as database:
            yield database
        if self is file and not self.database.in_transaction:
            act()

    with monkeypatch.context() as patch:
        patch.setattr(SqliteFile, "transaction", followed)
        yield


@pytest.fixture(params=["ann", "ann's session"])
async def programs(request, scripted, tmp_path, monkeypatch, pauses):
    """Each has synced and queued a write. Bob's takes the file after every transaction of Ann's."""
    signed_in = [CREDENTIALS[request.param]]
    server = await scripted(answer, credential=lambda renew: signed_in[0] if signed_in else None)
    async with Client(server.url, credential=lambda renew: CREDENTIALS["bob"]) as client:
        with server.client.replica(tmp_path / "r.db", FEEDS, writes=FEEDS) as anns:
            await anns.sync()
            with client.replica(tmp_path / "r.db", FEEDS, writes=FEEDS) as bobs:
                await bobs.sync()
                with bobs.write() as write:
                    write.create("notes", {"text": "bob's draft"})
                with between_transactions(monkeypatch, anns._store.file, bobs.writes):
                    with anns.write() as write:
                        write.create("notes", {"text": "ann's draft"})
                    yield anns, bobs, server, signed_in


def drafts(replica):
    return [write.calls[0].body["text"] for write in replica.writes()]


async def test_each_sees_only_their_own_rows_and_writes(programs):
    anns, bobs, *_ = programs
    hers = ["ann", "ann's draft"]

    assert [text for (text,) in anns.query("select text from notes order by 1")] == hers
    assert sorted(each["text"] for each in anns.feed("notes").entries()) == hers
    assert anns.feed("notes").get("1")["text"] == "ann"
    assert (drafts(anns), drafts(bobs)) == (["ann's draft"], ["bob's draft"])


async def test_a_statement_of_any_kind_runs_on_the_users_own_rows(programs):
    anns, *_ = programs
    anns.query("create table copied as select text from notes order by 1")
    anns.query("vacuum")

    assert [text for (text,) in anns.query("select text from copied")] == ["ann", "ann's draft"]


async def test_a_sync_sends_the_users_own_writes_and_ends(programs):
    anns, bobs, server, _ = programs

    def a_few_times(request):
        assert len(server.requests) < 10
        return answer(request)

    server.script = a_few_times
    await anns.sync()
    sent = [json.loads(request.body) for request in server.requests if b"calls" in request.body]

    assert [(each["caller"], each["calls"][0]["body"]["text"]) for each in sent] == [("ann", "ann's draft")]
    assert (drafts(anns), drafts(bobs)) == ([], ["bob's draft"])


@pytest.mark.parametrize("looks_first", [True, False])
async def test_a_sign_out_discards_nothing_of_the_other(programs, looks_first):
    anns, bobs, _, signed_in = programs
    signed_in.clear()
    if looks_first:
        assert drafts(anns) == []
    anns.sign_out(discard=True)
    signed_in.append(CREDENTIALS["ann"])

    assert (drafts(anns), drafts(bobs), bobs.feed("notes").count()) == ([], ["bob's draft"], 2)


async def test_a_single_feed_shows_no_row_that_the_other_has_just_stored(scripted, tmp_path, monkeypatch):
    server = await scripted([changes([entry("a")], "1")], user="ann")
    with SqliteCopy(tmp_path / "c.db") as copy, SqliteCopy(tmp_path / "c.db") as other:

        def store_bobs():
            with other._file.transaction(writing=True) as database:
                database.execute("update _wakeline_user set state = 'bob'")
                database.execute("""update entries set id = 'b', data = '{"id": "b", "VERSION": 1}'""")

        await (feed := server.client.feed("/feed/", copy=copy)).sync()
        with between_transactions(monkeypatch, copy._file, store_bobs):
            assert (held(feed), held(feed)) == (["a@1"], [])
