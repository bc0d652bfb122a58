import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from cryptography.hazmat.primitives.asymmetric import ec
from jwt import encode
from jwt.algorithms import ECAlgorithm

from tests.support.docs import example
from tests.support.server import bearer
from tests.support.wire import NDJSON, ndjson

MANIFEST = example("docs/guides/access.md", "rules")


@pytest.fixture(autouse=True)
async def orders(sql, track):
    await sql.execute("create table orders (id int primary key, tenant text, customer text)")
    await sql.execute("insert into orders values (1, 'acme', 'ann'), (2, 'cobalt', 'bob')")
    await track("orders")


async def outcome(server, path, headers=None, **query):
    """The ids that were sent, or the status of the refusal."""
    response = await server.http.get(f"/orders/{path}", headers=NDJSON | (headers or {}), params=query)
    if response.status != 200:
        return response.status
    return [line["chunk"]["entry"]["id"] for line in (await ndjson(response))[:-2]]


async def test_a_caller_gets_what_every_rule_on_the_way_admits(serve):
    server = await serve(MANIFEST)
    clerk = bearer("cy", "staff", org_id="acme")
    cases = [
        ("feed", None, 401),
        ("feed", {"authorization": "Bearer nonsense"}, 401),
        ("feed", bearer("cy", "staff", lifetime=-1), 401),
        ("feed", bearer("ann"), 403),
        ("feed", bearer("cy", "staff:interns"), 403),
        ("feed", clerk, ["1", "2"]),
        ("feed/of/acme", clerk, ["1"]),
        ("feed/of/cobalt", clerk, 403),
        ("feed/of/cobalt", bearer("cy", "staff", org_id=["acme", "cobalt"]), ["2"]),
        ("feed/of/acme", bearer("ann", org_id="acme"), 403),
        ("placed-by/ann", bearer("ann"), ["1"]),
        ("placed-by/bob", bearer("ann"), 403),
        ("placed-by/bob", bearer("cy", "support"), ["2"]),
    ]

    assert [await outcome(server, path, headers) for path, headers, _ in cases] == [each[2] for each in cases]


async def test_a_token_grants_no_access(serve):
    server = await serve(MANIFEST)
    first = await server.http.get("/orders/placed-by/ann", headers=NDJSON | bearer("ann"))
    token = (await ndjson(first))[-2]["chunk"]["token"]

    assert await outcome(server, "placed-by/ann", token=token) == 401
    assert await outcome(server, "placed-by/ann", bearer("bob"), token=token) == 403
    assert await outcome(server, "placed-by/bob", bearer("bob"), token=token) == 400


async def test_a_route_without_a_rule_admits_nobody_and_an_anonymous_one_everybody(serve):
    server = await serve("""
        components:
          orders:
            entity: { table: orders }
            exposition:
              /closed: { GET: { endpoint: stream, io:output: true } }
              /open: { anonymous: true, GET: { endpoint: stream, io:output: true } }
    """)

    refused = await server.http.get("/orders/closed")

    assert (refused.status, refused.headers["www-authenticate"]) == (401, "Bearer")
    assert await outcome(server, "closed", bearer("root", "staff", "admin")) == 403
    assert await outcome(server, "open") == ["1", "2"]
    assert await outcome(server, "open", bearer("ann", lifetime=-1)) == ["1", "2"]


async def test_an_identity_providers_credential_is_admitted_by_its_published_key(serve):
    key = ec.generate_private_key(ec.SECP256R1())
    published = {"keys": [ECAlgorithm.to_jwk(key.public_key(), as_dict=True) | {"kid": "one"}]}

    async def keys(request):
        return web.json_response(published)

    def issued(**claims):
        usual = {"sub": "cy", "exp": 2**33, "iss": "idp", "aud": "shop", "realm_access": {"roles": ["staff"]}}
        return {"authorization": "Bearer " + encode(usual | claims, key, "ES256", {"kid": "one"})}

    provider = web.Application()
    provider.router.add_get("/keys", keys)
    async with TestServer(provider) as running:
        server = await serve(
            MANIFEST,
            jwt_secret=None,
            jwks_url=str(running.make_url("/keys")),
            jwt_issuer="idp",
            jwt_audience="shop",
            jwt_roles_claim="realm_access.roles",
        )

        assert await outcome(server, "feed", issued()) == ["1", "2"]
        assert await outcome(server, "feed", issued(aud="another")) == 401
        assert await outcome(server, "feed", bearer("cy", "staff")) == 401


async def test_the_guides_callers_read_and_create_only_their_own_rows(serve, sql):
    await sql.execute("alter table orders add total int")
    server = await serve(example("docs/guides/access.md", "own rows"))

    await server.http.post("/orders/mine", json={"id": 3, "total": 5}, headers=bearer("bob"))

    assert [await outcome(server, "mine", bearer(name)) for name in ("ann", "bob")] == [["1"], ["2", "3"]]
