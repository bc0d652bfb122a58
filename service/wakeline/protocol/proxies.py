"""Which proxy a request to another server goes through."""

from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass


def proxy_for(url: str) -> str | None:
    """As HTTPS_PROXY, HTTP_PROXY and NO_PROXY say.

    aiohttp's `trust_env` would also send the passwords of `.netrc`, and fail a request that has its own.
    """
    parts = urlsplit(url)
    proxy = getproxies().get(parts.scheme)
    # An entry may have the port, or be an IPv6 address without its brackets.
    spellings = parts.netloc.rpartition("@")[2], parts.hostname or ""
    if not proxy or any(map(proxy_bypass, spellings)):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
