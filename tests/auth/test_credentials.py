import asyncio
import re
import socket
import time
from pathlib import Path
from types import SimpleNamespace

import jwt
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from wakeline.app.settings import Settings, verifier_for
from wakeline.auth import Identity, Verifier
from wakeline.protocol import Unauthenticated, Unavailable

SECRET = "s" * 64
ISSUED = {"iss": "https://issuer.example", "aud": "shop"}


def header(key=SECRET, algorithm="HS256", kid=None, **claims):
    claims = {"sub": "ann", "exp": 2**33, **claims}
    present = {name: value for name, value in claims.items() if value is not None}
    return b"Bearer " + jwt.encode(present, key, algorithm, {"kid": kid} if kid else None).encode()


@pytest.mark.parametrize(
    "authorization",
    [
        header(exp=None),
        header(sub=None),
        header(exp=1),
        header(exp="soon"),
        header(exp=10**400),
        header(nbf=2**40),
        header("another secret that is long enough to use"),
        header(algorithm="HS512"),
        header(None, "none"),
        b"Basic YTpi",
        b"Bearer",
        b"Bearer a.b.c",
        b"Bearer \xff\xfe",
    ],
    ids=lambda _: "",
)
async def test_a_credential_that_is_not_whole_and_ours_is_refused(authorization):
    with pytest.raises(Unauthenticated):
        await Verifier(secret=SECRET).identify(authorization)


async def test_a_remembered_credential_still_expires(monkeypatch):
    clock, expires_at = SimpleNamespace(), 2**33
    monkeypatch.setattr("wakeline.auth.credentials.time", clock)
    verifier, authorization = Verifier(secret=SECRET), header(exp=expires_at)
    clock.time = lambda: expires_at - 1
    assert await verifier.identify(authorization) is await verifier.identify(authorization)

    clock.time = lambda: expires_at

    with pytest.raises(Unauthenticated, match="expired"):
        await verifier.identify(authorization)


@pytest.mark.parametrize(
    ("name", "claims"),
    [
        ("roles", {"roles": ["a", "b"]}),
        ("scope", {"scope": "a b"}),
        ("realm_access.roles", {"realm_access": {"roles": ["a", "b"]}}),
        ("resource_access.shop.example.roles", {"resource_access": {"shop.example": {"roles": ["a", "b"]}}}),
        ("https://shop.example/roles", {"https://shop.example/roles": ["a", None, "b"]}),
    ],
)
async def test_roles_are_found_where_providers_put_them(name, claims):
    identity = await Verifier(secret=SECRET, roles_claim=name).identify(header(**claims))

    assert identity.roles == ("a", "b")


async def test_one_string_is_one_role_unless_the_setting_splits_it():
    async def roles(**settings):
        verifier = verifier_for(Settings(database_url="", jwt_secret=SECRET, **settings))
        return (await verifier.identify(header(roles="Read Only Admin"))).roles

    assert await roles() == ("Read Only Admin",)
    assert await roles(jwt_split_roles=True) == ("Read", "Only", "Admin")
    assert not Identity("ann", roles="Read Only Admin").has_role("Admin")


@pytest.mark.parametrize("claim", ["scope", "scp"])
@pytest.mark.parametrize("value", ["openid email", ["openid", "email"]])
async def test_a_scope_covers_no_other(claim, value):
    verifier = Verifier(secret=SECRET, roles_claim=claim, required=[(claim, "openid")])

    identity = await verifier.identify(header(**{claim: value}))

    assert (identity.has_role("email"), identity.has_role("email:send")) == (True, False)


@pytest.mark.parametrize(
    "claims",
    [
        {"token_type": "refresh"},
        {"token_use": "REFRESH"},
        {"typ": "Refresh"},
        {"typ": "Offline"},
        {"type": "refresh"},
        {"token_type": "refresh_token"},
        {"sts": "pending"},
    ],
)
async def test_a_token_that_is_no_finished_sign_in_is_refused(claims):
    verifier = Verifier(secret=SECRET)
    in_header = jwt.encode({"sub": "ann", "exp": 2**33}, SECRET, headers=claims)

    assert await verifier.identify(header(token_type="access", typ="Bearer", sts="active"))
    for authorization in (header(**claims), f"Bearer {in_header}".encode()):
        with pytest.raises(Unauthenticated, match="finished sign-in"):
            await verifier.identify(authorization)


async def test_the_guides_settings_for_supabase_keep_out_its_anonymous_visitors():
    (required,) = re.findall(r"JWT_REQUIRE=(is_[^`]+)", Path("docs/guides/hosted.md").read_text())
    verifier = verifier_for(Settings(database_url="", jwt_secret=SECRET, jwt_require=(required,)))

    assert await verifier.identify(header(is_anonymous=False))
    with pytest.raises(Unauthenticated):
        await verifier.identify(header(is_anonymous=True))


async def test_another_claim_can_name_the_caller_and_a_number_is_its_text():
    verifier = Verifier(secret=SECRET, subject_claim="user_id")

    assert (await verifier.identify(header(sub=None, user_id=7))).sub == "7"
    assert (await Verifier(secret=SECRET).identify(header(sub=7))).sub == "7"
    for user_id in (None, "", True, [7], 7.5):
        with pytest.raises(Unauthenticated, match="user_id does not name the caller"):
            await verifier.identify(header(user_id=user_id))


async def test_required_claims_must_all_have_their_values():
    required = ("token_type=access", "email_verified=true", "amr=pwd", "amr=otp")
    verifier = verifier_for(Settings(database_url="", jwt_secret=SECRET, jwt_require=required))
    good = {"token_type": "access", "email_verified": True, "amr": ["pwd", "otp"]}

    assert (await verifier.identify(header(**good))).sub == "ann"
    for bad in ({"token_type": "refresh"}, {"token_type": None}, {"email_verified": False}, {"amr": ["otp"]}):
        with pytest.raises(Unauthenticated, match=next(iter(bad))):
            await verifier.identify(header(**good | bad))


@pytest.mark.parametrize("claim", ["aud", "client_id", "azp"])
async def test_the_audience_is_read_from_the_claim_that_is_named(claim):
    verifier = Verifier(secret=SECRET, audience="shop", audience_claim=claim)

    for audience in ("shop", ["other", "shop"]):
        assert await verifier.identify(header(**{"aud": "elsewhere", claim: audience}))
    for audience in (None, "other", "shop2", "sho", []):
        with pytest.raises(Unauthenticated, match=claim):
            await verifier.identify(header(**{"aud": "shop", claim: audience}))


async def test_an_issuer_is_matched_whole():
    with pytest.raises(Unauthenticated):
        await Verifier(secret=SECRET, issuer=ISSUED["iss"]).identify(header(iss="https://issuer"))


async def test_leeway_admits_an_issuer_whose_clock_is_ahead_and_prolongs_nothing():
    now = time.time()

    assert await Verifier(secret=SECRET).identify(header(nbf=now + 20))
    with pytest.raises(Unauthenticated, match="not yet valid"):
        await Verifier(secret=SECRET, leeway_seconds=0).identify(header(nbf=now + 20))
    with pytest.raises(Unauthenticated, match="expired"):
        await Verifier(secret=SECRET).identify(header(exp=now - 2))


class Provider:
    def __init__(self):
        self.keys, self.fetches, self.status = [], 0, 200
        self.may_answer = asyncio.Event()
        self.may_answer.set()

    def publish(self, kid, algorithm="ES256"):
        key = (
            rsa.generate_private_key(65537, 2048)
            if algorithm == "RS256"
            else ec.generate_private_key(ec.SECP256R1())
        )
        public = jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True)
        self.keys.append({**public, "kid": kid})
        return key

    async def answer(self, request):
        self.fetches += 1
        await self.may_answer.wait()
        return web.json_response({"keys": self.keys}, status=self.status)


@pytest.fixture
async def provider():
    provider, app = Provider(), web.Application()
    app.router.add_get("/keys", provider.answer)
    async with TestServer(app, host="127.0.0.1") as server:
        url = str(server.make_url("/keys"))
        provider.origin = str(server.make_url(""))
        provider.verifier = Verifier(jwks_url=url, issuer=ISSUED["iss"], audience=ISSUED["aud"])
        yield provider


async def test_callers_that_arrive_together_share_one_fetch_of_the_keys(provider):
    key = provider.publish("one", "RS256")
    headers = [header(key, "RS256", "one", sub=f"user{n}", **ISSUED) for n in range(5)]

    identities = await asyncio.gather(*map(provider.verifier.identify, headers))

    assert [identity.sub for identity in identities] == [f"user{n}" for n in range(5)]
    assert provider.fetches == 1


@pytest.mark.parametrize("claims", [{"iss": "https://other.example"}, {"aud": "other"}, {"aud": None}])
async def test_a_credential_for_another_application_is_refused(provider, claims):
    with pytest.raises(Unauthenticated):
        await provider.verifier.identify(header(provider.publish("one"), "ES256", "one", **ISSUED | claims))


async def test_a_credential_that_names_no_key_is_tried_with_each(provider):
    keys = [
        (provider.publish(kid, how), how) for kid, how in (("a", "RS256"), ("b", "ES256"), ("c", "ES256"))
    ]

    for key, algorithm in keys:
        assert await provider.verifier.identify(header(key, algorithm, **ISSUED))
    with pytest.raises(Unauthenticated):
        await provider.verifier.identify(header(Provider().publish("own"), "ES256", **ISSUED))
    assert provider.fetches == 1


async def test_a_published_symmetric_key_signs_nothing(provider):
    provider.publish("one")
    provider.keys.append({**jwt.get_algorithm_by_name("HS512").to_jwk(SECRET, as_dict=True), "kid": "shared"})

    for algorithm in ("HS256", "HS512"):
        with pytest.raises(Unauthenticated):
            await provider.verifier.identify(header(SECRET, algorithm, "shared", **ISSUED))


async def test_a_new_key_is_fetched_while_the_old_one_keeps_serving(provider):
    old = provider.publish("old")
    await provider.verifier.identify(header(old, "ES256", "old", **ISSUED))
    provider.may_answer.clear()
    rotated = asyncio.create_task(
        provider.verifier.identify(header(provider.publish("new"), "ES256", "new", **ISSUED))
    )
    await asyncio.sleep(0)

    assert (await provider.verifier.identify(header(old, "ES256", "old", sub="bob", **ISSUED))).sub == "bob"
    provider.may_answer.set()
    assert (await rotated).sub == "ann"


async def test_unknown_keys_do_not_flood_the_provider(provider):
    key = provider.publish("one")

    for number in range(20):
        with pytest.raises(Unauthenticated):
            await provider.verifier.identify(header(key, "ES256", f"unknown{number}", **ISSUED))

    assert provider.fetches == 2


async def test_the_keys_are_fetched_through_the_environments_proxy(provider, monkeypatch):
    """The provider plays the proxy, for an address at which nothing listens."""
    monkeypatch.setenv("http_proxy", provider.origin)
    monkeypatch.setenv("no_proxy", "")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        verifier = Verifier(jwks_url=f"http://127.0.0.1:{closed.getsockname()[1]}/keys")

        assert await verifier.identify(header(provider.publish("one"), "ES256", "one"))


async def test_a_provider_that_is_away_is_not_the_callers_fault(provider):
    provider.status = 500

    with pytest.raises(Unavailable):
        await provider.verifier.identify(header(provider.publish("one"), "ES256", "one", **ISSUED))
