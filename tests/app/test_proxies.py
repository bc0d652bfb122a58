"""All that Wakeline asks of other servers goes through the environment's proxy. Both are the test's own."""

import asyncio
import os
import ssl
import sys
from base64 import b64encode
from contextlib import closing, suppress
from types import SimpleNamespace

import jwt
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.certificates import certificate_for_localhost
from tests.support.server import environment
from wakeline.protocol import proxy_for
from wakeline.shop.billing import URL_VARIABLE, billing_provider

MANIFEST = """
    components:
      files:
        operations: files.py
        exposition:
          /:name: { auth:anyone: true, GET: { flow:fetch: files.locate, io:output: true } }
"""
OPERATIONS = """
    from wakeline import operation

    @operation
    async def locate(parameters: dict[str, str]):
        headers = {"authorization": "Bearer ours"} if parameters["name"] == "signed" else {}
        return {"url": "ORIGIN/file", "options": {"headers": headers}}
"""
CLIENT = """
import asyncio, sys
from wakeline.client import Client

async def main():
    async with Client(sys.argv[1]) as client:
        print(await client.call("GET", "/file"))

asyncio.run(main())
"""
KEY = ec.generate_private_key(ec.SECP256R1())
CLAIMS = {"iss": "issuer", "aud": "shop", "sub": "ann", "exp": 2**33}


@pytest.fixture
async def outside(tmp_path, monkeypatch):
    """A server with TLS, and a proxy that tunnels to it alone. `.netrc` has a password for every host."""
    outside = SimpleNamespace(asked=[], tunnels=[])

    async def answer(request):
        outside.asked.append((request.path, request.headers.get("authorization")))
        keys = [jwt.get_algorithm_by_name("ES256").to_jwk(KEY.public_key(), as_dict=True)]
        return web.json_response({"keys": keys} if request.path == "/keys" else "content")

    async def pour(reader, writer):
        with closing(writer), suppress(ConnectionError):
            while data := await reader.read(2**16):
                writer.write(data)

    async def tunnel(reader, writer):
        outside.tunnels.append((await reader.readuntil(b"\r\n\r\n")).decode())
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", server.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(pour(reader, far_writer), pour(far_reader, writer))

    (tmp_path / "both.pem").write_bytes(b"".join(certificate_for_localhost()))
    (tmp_path / "netrc").write_text("default login admin password private\n")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "both.pem")
    app = web.Application()
    app.router.add_get("/{name}", answer)
    server, proxy = TestServer(app, host="127.0.0.1"), await asyncio.start_server(tunnel, "127.0.0.1")
    await server.start_server(ssl=tls)
    outside.url = f"https://localhost:{server.port}"
    outside.proxy = f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
    for name in ("https_proxy", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "both.pem"))
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    yield outside
    proxy.close()
    await server.close()


@pytest.mark.parametrize(
    ("proxy", "exempt"),
    [("http://ann:p%40ss@{}", ""), ("{}", "other.example"), ("http://{}", "other.example, localhost")],
    ids=["with a password", "with no scheme", "exempt"],
)
async def test_keys_fetches_and_the_python_client_use_the_proxy_and_no_password_of_the_machine(
    outside, serve_process, monkeypatch, proxy, exempt
):
    monkeypatch.setenv("HTTPS_PROXY", proxy.format(outside.proxy))
    monkeypatch.setenv("NO_PROXY", exempt)
    server = await serve_process(
        MANIFEST,
        {"files.py": OPERATIONS.replace("ORIGIN", outside.url)},
        jwks_url=f"{outside.url}/keys",
        jwt_issuer=CLAIMS["iss"],
        jwt_audience=CLAIMS["aud"],
    )

    for name in ("open", "signed"):
        headers = {"authorization": f"Bearer {jwt.encode(CLAIMS, KEY, 'ES256')}"}
        reply = await server.http.get(f"/files/{name}", headers=headers)
        assert (reply.status, await reply.json()) == (200, "content"), server.log()
    client = await asyncio.create_subprocess_exec(
        sys.executable, "-c", CLIENT, outside.url, env=environment(), stdout=asyncio.subprocess.PIPE
    )

    assert (await client.communicate())[0] == b"content\n"
    assert outside.asked == [("/keys", None), ("/file", None), ("/file", "Bearer ours"), ("/file", None)]
    target = outside.url.removeprefix("https://")
    expected = [] if "localhost" in exempt else [["CONNECT", target]] * 3
    assert [head.split()[:2] for head in outside.tunnels] == expected
    assert all((b64encode(b"ann:p@ss").decode() in head) == ("@" in proxy) for head in outside.tunnels)


def test_the_demo_reaches_its_own_billing_provider_directly(monkeypatch):
    monkeypatch.setattr(os, "environ", {"HTTP_PROXY": "proxy.example", "NO_PROXY": "inner.example"})

    with billing_provider():
        urls = os.environ[URL_VARIABLE], "http://inner.example", "http://outer.example"
        assert list(map(proxy_for, urls)) == [None, None, "http://proxy.example"]
