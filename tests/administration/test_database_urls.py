"""Database URLs as hosts hand them out, and as people mistype them."""

import pytest

from wakeline.database import Database
from wakeline.protocol import SetupError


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


def test_a_protection_that_the_driver_lacks_is_not_silently_dropped():
    with pytest.raises(SetupError, match="sslmode=verify-full"):
        Database("postgres://127.0.0.1/name?sslmode=require&channel_binding=require")
