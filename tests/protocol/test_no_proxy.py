"""NO_PROXY, as people write it."""

import pytest

from wakeline.protocol import proxy_for


@pytest.mark.parametrize(
    ("exempt", "url"),
    [
        ("localhost, .shop.test", "https://sync.shop.test:8443/"),
        ("shop.test:8443", "https://shop.test:8443/"),
        ("localhost,127.0.0.1,::1", "https://[::1]:8443/"),
        ("[::1]", "https://[::1]:8443/"),
    ],
)
def test_a_host_that_is_listed_is_reached_directly(monkeypatch, exempt, url):
    monkeypatch.setenv("https_proxy", "proxy.test:3128")
    monkeypatch.setenv("no_proxy", exempt)

    assert proxy_for(url) is None
    assert proxy_for("https://other.test/") == "http://proxy.test:3128"
