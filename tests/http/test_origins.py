import pytest

from wakeline.http.admission import refuse_cross_origin_write
from wakeline.protocol import Forbidden

COOKIE = {"cookie": "sessionid=1", "host": "shop.example:8000"}


@pytest.mark.parametrize(
    "headers",
    [
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
        {"origin": "http://other.example"},
        {"origin": "http://shop.example:9000"},
        {"origin": "null"},
    ],
)
def test_another_origin_may_read_or_bring_no_cookie_but_not_write_with_one(headers):
    refuse_cross_origin_write("GET", COOKIE | headers)
    refuse_cross_origin_write("POST", headers)
    with pytest.raises(Forbidden, match="own origin"):
        refuse_cross_origin_write("POST", COOKIE | headers)


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"origin": "http://shop.example:8000"},
        {"sec-fetch-site": "same-origin", "origin": "https://proxy"},
    ],
)
def test_the_servers_own_pages_and_programs_write(headers):
    assert refuse_cross_origin_write("DELETE", COOKIE | headers) is None
