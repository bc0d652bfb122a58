"""Database URLs as hosts hand them out, and as people mistype them."""

import asyncio
import os
from urllib.parse import urlsplit

import pytest

from tests.support.certificates import certificate_for_localhost
from tests.support.relay import Relay
from tests.support.timers import LONG, long_timers
from tests.support.wire import until
from wakeline.database import Database
from wakeline.protocol import SetupError, Unavailable


async def test_libpqs_own_parameters_are_passed_over_and_settings_are_kept(database_url):
    query = "connect_timeout=5&channel_binding=prefer&keepalives=1&options=-c%20my.mail%3Da@b"
    url = database_url + ("&" if "?" in database_url else "?") + query
    async with Database(url) as database, database.connection() as connection:
        assert await connection.fetchval("show my.mail") == "a@b"


@pytest.mark.parametrize("password", ["se@cr/et", "se@cret", "se/cret", "se?cret", "se#cret"])
def test_a_password_that_is_not_encoded_is_refused_and_not_repeated(password):
    with pytest.raises(SetupError, match="percent-encode") as refusal:
        Database(f"postgres://user:{password}@127.0.0.1/name")
    assert "cr" not in str(refusal.value)


@pytest.mark.parametrize(
    ("query", "told"),
    [
        ("gssencmode=require", "sslmode=verify-full"),
        ("schema=sales", "as in sales.orders"),
        ("ssl=yes-please", "Choose from: disable"),
        ("sslmode:require", "name=value"),
        ("sslmode=verify-ca&sslrootcert=/no/such.pem", "/no/such.pem, which is no file"),
        ("ssl=require&sslcert=/no/such.pem", "sslcert=/no/such.pem, which is no file"),
    ],
)
def test_what_cannot_be_honoured_is_not_silently_dropped(query, told):
    with pytest.raises(SetupError, match=told):
        Database(f"postgres://127.0.0.1/name?{query}")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("gssencmode", "require"),
        ("require_auth", "scram-sha-256"),
        ("requirepeer", "postgres"),
        ("sslcrldir", "/lists"),
        ("sslcertmode", "require"),
        ("min_protocol_version", "3.2"),
        ("hostaddr", "127.0.0.1"),
        ("channel_binding", "required"),
    ],
)
def test_safety_that_the_driver_lacks_is_refused_wherever_it_is_asked_for(name, value, monkeypatch, tmp_path):
    (tmp_path / "services").write_text(f"[shop]\n{name}={value}\n")
    monkeypatch.setenv("PGSERVICEFILE", str(tmp_path / "services"))
    variable = "PG" + name.replace("_", "").upper()

    for query in (f"{name}={value}", "service=shop"):
        with pytest.raises(SetupError, match=f"{name}={value}"):
            Database(f"postgres://127.0.0.1/name?{query}")
    monkeypatch.setenv(variable, value)
    with pytest.raises(SetupError, match=f"{variable}={value}"):
        Database("postgres://127.0.0.1/name")


async def test_a_service_and_options_in_the_environment_are_used(database_url, monkeypatch, tmp_path):
    url = urlsplit(database_url)
    (tmp_path / "services").write_text(
        f"[shop]\nhost={url.hostname}\nport={url.port}\nuser={url.username}\n"
        f"password={url.password or ''}\ndbname={url.path[1:]}\n"
    )
    monkeypatch.setenv("PGSERVICEFILE", str(tmp_path / "services"))
    monkeypatch.setenv("PGOPTIONS", "-c my.mark=seen")
    monkeypatch.setenv("PGSERVICE", "shop")

    assert (
        await fetch("postgres://", "select current_database() || current_setting('my.mark')")
        == url.path[1:] + "seen"
    )
    with pytest.raises(SetupError, match="service=other.*does not define"):
        Database("postgres://?service=other")


async def fetch(url, query="select ssl from pg_stat_ssl where pid = pg_backend_pid()"):
    async with Database(url) as database, database.connection() as connection:
        return await connection.fetchval(query)


@pytest.fixture
def encrypting(clusters, tmp_path, monkeypatch):
    """The URL of a Postgres whose certificate is for localhost, and the file of that certificate."""
    private, certificate = certificate_for_localhost()
    cluster = clusters.new()
    cluster.stop()
    for file, content in ((cluster.data / "server.key", private), (cluster.data / "server.crt", certificate)):
        file.touch(0o600)
        file.write_bytes(content)
        os.chown(file, cluster.data.stat().st_uid, -1)
    cluster.settings["ssl"] = "on"
    cluster.start()
    monkeypatch.setenv("HOME", str(tmp_path))
    return cluster.url.replace("127.0.0.1", "localhost"), cluster.data / "server.crt"


async def test_urls_as_hosts_hand_them_out_connect_and_verify_no_less_than_they_ask(encrypting, monkeypatch):
    url, certificate = encrypting
    verifying = [
        "sslmode=require&channel_binding=require",
        "sslrootcert=system",
        "sslmode=verify-full",
        "ssl=verify-full&sslmode=disable",
        "sslaccept=strict",
    ]
    for query in (
        "ssl=require",
        "ssl=true",
        "sslmode=no-verify",
        "pgbouncer=true&schema=public&sslmode=require",
    ):
        assert await fetch(f"{url}?{query}")
    assert not await fetch(f"{url}?ssl=false")
    for query in verifying:
        with pytest.raises((Unavailable, SetupError)) as refusal:
            await fetch(f"{url}?{query}")
        assert "sslrootcert=FILE" in str(refusal.value.__cause__ or refusal.value)
    assert await fetch(f"{url}?channel_binding=require&sslrootcert={certificate}")
    assert await fetch(f"{url}?requiressl=1&sslmode=disable")
    with monkeypatch.context() as patched:
        patched.setenv("PGCHANNELBINDING", "require")
        with pytest.raises((Unavailable, SetupError)):
            await fetch(url)
        assert await fetch(f"{url}?sslrootcert={certificate}")
        assert await fetch(f"{url}?channel_binding=disable")

    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))  # The system's authorities.

    for query in verifying:
        assert await fetch(f"{url}?{query}")
        with pytest.raises(Unavailable):
            await fetch(f"{url.replace('localhost', '127.0.0.1')}?{query}")


@pytest.mark.parametrize(
    "form",
    ["{user}@{host}:{silent},{host}:{port}{name}", "{user}@{name}?host={host},{host}&port={silent},{port}"],
)
async def test_a_silent_first_host_is_passed_over_once(postgres_url, monkeypatch, form):
    monkeypatch.setattr("wakeline.database.connecting._CONNECT_SECONDS", LONG)
    real = urlsplit(postgres_url)
    async with Relay(postgres_url) as relay:
        relay.flowing.clear()
        url = "postgres://" + form.format(
            user=real.netloc.partition("@")[0],
            host="127.0.0.1",
            silent=urlsplit(relay.url).port,
            port=real.port,
            name=real.path,
        )

        async def connect_twice():
            async with (
                Database(url) as database,
                database.connection() as one,
                database.connection() as other,
            ):
                assert await one.fetchval("select 1") == await other.fetchval("select 1")

        with long_timers() as timers:
            connecting = asyncio.create_task(connect_twice())
            await until(lambda: relay.connections)
            timers.let_pass(LONG)
            await connecting
        assert len(relay.connections) == 1
