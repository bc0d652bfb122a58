"""An identity provider's public keys."""

import asyncio
import logging
import time

import aiohttp
import jwt

from wakeline.protocol import Unauthenticated, Unavailable, proxy_for

logger = logging.getLogger("wakeline")

_FRESH_SECONDS = 300
_PAUSE_SECONDS = 10
_FETCH_SECONDS = 5


class KeySet:
    """Fetches the keys when they are stale or lack one, and keeps the last ones while the provider is away.

    Anyone can present an unknown key id, so such fetches are spaced out.
    """

    def __init__(self, url: str) -> None:
        self._url = url
        self._keys: list[jwt.PyJWK] = []
        self._stale_at = self._paused_until = 0.0
        self._failed = False
        self._fetching = asyncio.Lock()

    async def keys(self, key_id: str | None) -> list[jwt.PyJWK]:
        """Those that may have signed a credential. One that names no key may be of any."""
        if not self._named(key_id) or (time.monotonic() >= self._stale_at and not self._fetching.locked()):
            async with self._fetching:
                await self._refresh(key_id)
        if keys := self._named(key_id):
            return keys
        if self._failed:
            raise Unavailable("The identity provider's keys cannot be fetched. Try again shortly.")
        raise Unauthenticated("The credential is signed with a key that its issuer does not publish.")

    def _named(self, key_id: str | None) -> list[jwt.PyJWK]:
        return [key for key in self._keys if key_id in (None, key.key_id)]

    async def _refresh(self, key_id: str | None) -> None:
        now = time.monotonic()
        stale = now >= self._stale_at
        if now < self._paused_until or (self._named(key_id) and not stale):
            return
        try:
            self._keys = await self._fetch()
        except (aiohttp.ClientError, TimeoutError, ValueError, jwt.PyJWTError) as error:
            logger.error("WAKELINE_JWKS_URL gave no keys: %s", str(error) or "no answer in time")
            self._failed = True
        else:
            self._failed = False
            self._stale_at = now + _FRESH_SECONDS
        if self._failed or not stale:
            self._paused_until = time.monotonic() + _PAUSE_SECONDS

    async def _fetch(self) -> list[jwt.PyJWK]:
        timeout = aiohttp.ClientTimeout(total=_FETCH_SECONDS)
        async with (
            aiohttp.ClientSession(timeout=timeout, proxy=proxy_for(self._url)) as session,
            session.get(self._url, raise_for_status=True) as response,
        ):
            document = await response.json(content_type=None)
        if not isinstance(document, dict):
            raise ValueError("its answer is not a key set")
        # A symmetric key that is published would let every reader sign.
        return [
            key
            for key in jwt.PyJWKSet.from_dict(document).keys
            if key.key_type != "oct" and key.public_key_use in (None, "sig")
        ]
