"""Each file's own operations, served once for all of its tests by its `MANIFEST` and `SETTINGS`."""

import pytest
import pytest_asyncio

from tests.support.database import create_database, drop_database
from tests.support.server import serving


@pytest.fixture(scope="session")
def operations_url(postgres_url, migrated_template):
    url = create_database(postgres_url, migrated_template)
    yield url
    drop_database(postgres_url, url)


@pytest.fixture(scope="module")
def another_server(request, tmp_path_factory, operations_url):
    def start(manifest=None, database_url=operations_url, **settings):
        text = (manifest or request.module.MANIFEST).replace("THIS_FILE", request.module.__name__)
        chosen = getattr(request.module, "SETTINGS", {}) | settings
        return serving(tmp_path_factory.mktemp("project"), text, database_url, **chosen)

    return start


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def server(another_server):
    async with another_server() as running:
        yield running
