import pytest

from wakeline.http.admission import Cors, refuse_cross_origin_write
from wakeline.protocol import Forbidden

NO_CORS = Cors(())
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
    refuse_cross_origin_write("GET", COOKIE | headers, NO_CORS)
    refuse_cross_origin_write("POST", headers, NO_CORS)
    with pytest.raises(Forbidden, match="own origin"):
        refuse_cross_origin_write("POST", COOKIE | headers, NO_CORS)


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"origin": "http://proxy:81", "x-forwarded-host": "Proxy:81"},
        {"origin": "http://shop.example:8000"},
        {"sec-fetch-site": "same-origin", "origin": "https://proxy"},
    ],
)
def test_the_servers_own_pages_and_programs_write(headers):
    assert refuse_cross_origin_write("DELETE", COOKIE | headers, NO_CORS) is None


def test_a_password_that_the_browser_remembers_counts_as_a_cookie():
    headers = {"authorization": "Basic YTpi", "origin": "http://other.example", "host": "shop.example"}

    refuse_cross_origin_write("POST", headers, Cors(["http://other.example"]))
    with pytest.raises(Forbidden, match="from http://other.example, and was sent to shop.example"):
        refuse_cross_origin_write("POST", headers, NO_CORS)
