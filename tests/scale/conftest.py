import aiohttp
import pytest

from tests.scale.project import TABLE


@pytest.fixture
async def orders(sql, track):
    """Orders 1 to 3, tracked."""
    await sql.execute(f"{TABLE}; insert into orders (id) values (1), (2), (3)")
    await track("orders")


@pytest.fixture
async def session():
    """`session(url)` is an HTTP session with no cap on its connections."""
    opened = []

    def open_one(url):
        opened.append(aiohttp.ClientSession(url, connector=aiohttp.TCPConnector(limit=0)))
        return opened[-1]

    yield open_one
    for each in opened:
        await each.close()
