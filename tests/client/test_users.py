"""G17: a copy is its user's."""

import json
from base64 import urlsafe_b64encode
from types import SimpleNamespace

import pytest

from tests.client.deployment import credential
from tests.client.scripted import changes, entry, following, held, refusal, several, value
from wakeline.client import Client, Rejection

NOTE = {"id": "integer", "VERSION": "integer", "text": "text"}
FEEDS = {"notes": "/notes/", "news": "/news/"}
APPLIED = value({"results": [{"status": 201, "body": {"id": "7"}}]})


def reply(caller, *notes):
    return several(caller=caller, notes=(NOTE, *notes), news=(NOTE, entry("9")))


@pytest.fixture
async def device(scripted, tmp_path, pauses):
    """Ann has synced, and has queued a write. `credential` is what the application would give."""
    device = SimpleNamespace(credential=credential("ann"), file=tmp_path / "r.db")

    def give(renew):
        if isinstance(device.credential, Exception):
            raise device.credential
        return device.credential

    device.server = await scripted([reply("ann", entry("1", text="ann's secret"))], credential=give)
    device.open = lambda client: client.replica(device.file, FEEDS, writes=FEEDS, shared=["news"])
    with device.open(device.server.client) as device.replica:
        await device.replica.sync()
        with device.replica.write() as write:
            write.create("notes", {"text": "ann's draft"})
        device.server.requests.clear()
        yield device


def shown(replica):
    texts = [row["text"] for row in replica.query("select text from notes order by text")]
    return texts, len(replica.writes()), replica.feed("news").count()


ANNS = ["ann's draft", "ann's secret"], 1, 1


@pytest.mark.parametrize(
    ("given", "expected"),
    [(credential("bob"), ([], 0, 1)), (None, ([], 0, 1)), ("opaque", ANNS), (OSError("offline"), ANNS)],
    ids=["another", "none", "unreadable", "unobtainable"],
)
async def test_offline_the_credential_says_whose_rows_and_writes_are_shown(device, given, expected):
    device.credential = given
    assert shown(device.replica) == expected
    device.credential = credential("ann")
    assert (shown(device.replica), device.replica.complete) == (ANNS, True)
    assert device.server.requests == []


def with_claims(**claims):
    return f"head.{urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.signature"


@pytest.mark.parametrize("claim", ["user_id", "email"])
async def test_a_credential_with_no_sub_is_never_taken_for_another_users(device, claim):
    replica, server = device.replica, device.server
    device.credential = with_claims(**{claim: 7}, exp=1, jti="a")
    assert shown(replica) == ([], 0, 1)
    server.script = [reply("7", entry("2", text="secret"))]
    await replica.sync()
    with replica.write() as write:
        write.create("notes", {"text": "draft"})
    device.credential = with_claims(**{claim: 8}, exp=1, jti="a")
    assert shown(replica) == ([], 0, 1)
    device.credential = with_claims(**{claim: 7}, exp=2, jti="b")
    assert shown(replica) == (["draft", "secret"], 1, 1)

    device.credential = with_claims(**{claim: 7}, roles=["promoted"])
    server.script = lambda request: APPLIED if "calls" in json.loads(request.body) else reply("7")
    await replica.sync()
    bodies = [json.loads(request.body) for request in server.requests]
    assert [body["caller"] for body in bodies if "calls" in body] == ["7"]


@pytest.mark.parametrize(
    ("same", "claim"),
    [
        *((same, claim) for same in ({}, {"shop": 1}) for claim in ("sid", "jti", "iat")),
        ({"iss": "us", "roles": ["staff"], "email": ""}, "jti"),
    ],
)
async def test_credentials_that_name_only_a_session_are_two_users(device, same, claim):
    replica, server = device.replica, device.server
    device.credential, server.script = with_claims(**same, **{claim: "a"}), [reply("7", entry("2", text="7"))]
    await replica.sync()
    with replica.write() as write:
        write.create("notes", {"text": "draft"})
    device.credential, server.script = with_claims(**same, **{claim: "b"}), [reply("8")]
    assert shown(replica) == ([], 0, 1)
    await replica.sync()

    device.credential = with_claims(**same, **{claim: "c"})
    server.script = lambda request: APPLIED if b"calls" in request.body else reply("7")
    await replica.sync()
    assert [json.loads(each.body)["caller"] for each in server.requests if b"calls" in each.body] == ["7"]


async def test_an_async_credential_and_the_option_name_the_user_too(device):
    async def bobs(renew):
        return credential("bob")

    for options in ({"credential": bobs}, {"credential": lambda renew: bobs(renew)}, {"user": lambda: "bob"}):
        async with Client(device.server.url, **options) as client:
            with device.open(client) as replica:
                assert shown(replica) == ([], 0, 1)
        assert shown(device.replica) == ANNS


async def test_each_users_writes_are_sent_as_that_user_and_each_goes_on_from_their_token(device):
    replica, server = device.replica, device.server
    device.credential = credential("bob")
    with replica.write() as write:
        write.create("notes", {"text": "bob's"})
    for user in ("bob", "ann"):
        device.credential, server.script = credential(user), [reply(user), APPLIED, reply(user)]
        await replica.sync()
    bodies = [json.loads(request.body) for request in server.requests]

    assert [(each["caller"], each["calls"][0]["body"]["text"]) for each in bodies if "calls" in each] == [
        ("bob", "bob's"),
        ("ann", "ann's draft"),
    ]
    assert ["token" in each["feeds"]["notes"] for each in (bodies[0], bodies[3])] == [False, True]


async def test_a_write_is_not_sent_again_with_a_renewed_credential_that_is_anothers(device):
    def expire(request):
        device.credential = credential("bob")
        return refusal(401, "UNAUTHENTICATED") if b"calls" in request.body else reply("bob")

    device.server.script = expire
    await device.replica.sync()

    assert [b"calls" in request.body for request in device.server.requests] == [True, False]
    device.credential = credential("ann")
    assert shown(device.replica) == ANNS


async def test_with_an_opaque_credential_the_service_says_that_the_user_has_changed(device):
    device.credential = "bob's session"
    device.server.script = [
        *[refusal(401, "UNAUTHENTICATED")] * 2,
        *(reply("bob", entry("2", text="b")) for _ in "12"),
    ]
    await device.replica.sync()
    assert shown(device.replica) == (["b"], 0, 1)
    device.credential = credential("ann")
    assert shown(device.replica) == ANNS


async def test_a_reply_for_another_caller_than_the_named_user_is_not_stored(device):
    device.server.script = [reply("bob", entry("2", text="bob's"))]
    async with Client(device.server.url, user="ann") as client:
        with device.open(client) as replica:
            with pytest.raises(Rejection, match="not the one of ann"):
                await replica.sync()
            assert shown(replica) == ANNS


async def test_an_outbox_follows_its_caller_to_the_name_that_a_new_version_gives_them(device):
    device.server.script = lambda request: APPLIED if b"calls" in request.body else reply("ann")
    async with Client(device.server.url, user="ann@example.com", credential=lambda _: "opaque") as client:
        with device.open(client) as replica:
            await replica.sync()

    assert json.loads(device.server.requests[-2].body)["calls"][0]["body"] == {"text": "ann's draft"}


@pytest.mark.parametrize(("discard", "dropped_first"), [(False, False), (True, False), (False, True)])
async def test_signing_out_erases_the_rows_from_the_disk_and_counts_the_unsent_writes(
    device, discard, dropped_first
):
    device.credential = None
    shown(device.replica)  # Her rows are put aside.
    device.credential = None if dropped_first else credential("ann")
    assert device.replica.sign_out(discard=discard) == 1
    stored = b"".join(file.read_bytes() for file in device.file.parent.glob("r.db*"))
    assert (b"ann's secret" in stored, b"ann's draft" in stored) == (False, not discard)

    device.credential = OSError("offline")
    assert shown(device.replica) == ([], 0, 1)
    device.credential = credential("ann")
    assert shown(device.replica) == (([], 0, 1) if discard else (["ann's draft"], 1, 1))


async def test_what_was_read_with_no_credential_is_shown_to_all_but_not_what_was_queued(scripted, tmp_path):
    server = await scripted([reply(None, entry("1", text="public"))])
    with server.client.replica(tmp_path / "r.db", FEEDS, writes=FEEDS) as replica:
        await replica.sync()
        with replica.write() as write:
            write.create("notes", {"text": "a guest's"})
    with Client(server.url, user="ann").replica(tmp_path / "r.db", FEEDS) as replica:
        assert (shown(replica), replica.sign_out(), shown(replica)) == (
            (["public"], 0, 1),
            0,
            (["public"], 0, 1),
        )


@pytest.mark.parametrize("status", [401, 404])
async def test_a_replica_that_follows_outlives_a_401_and_a_deploy_that_lacks_its_routes(device, status):
    denied = [several(False, caller=None, notes=status, news=status) for _ in range(4)]
    device.replica.dismiss(device.replica.writes()[0].key)
    device.server.script = [*denied, reply("ann", entry("2"))]
    async with following(device.replica):
        await device.server.asked(6)
        assert (device.replica.status, device.replica.feed("notes").count()) == ("live", 2)


async def test_a_single_feeds_copy_is_its_users_too(scripted, copy):
    user = SimpleNamespace(name="ann")
    answers = [changes([entry("a")], "1"), changes([entry("b")], "2")]
    server = await scripted(answers, credential=lambda renew: credential(user.name))
    feed = server.client.feed("/feed/", copy=copy)
    await feed.sync()
    user.name = "bob"
    assert (held(feed), feed.get("a"), feed.synced_at) == ([], None, None)
    await feed.sync()
    assert (held(feed), server.sent("token")) == (["b@1"], [None, None])
    feed.sign_out()
    assert (copy.count(), copy.bookmark()) == (0, None)
