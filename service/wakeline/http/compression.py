"""Compressing a body, in one piece or in several.

Litestar's middleware has no zstd, compresses on the event loop, and would keep a compressor for each
live feed.
"""

import asyncio
import sys
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

from wakeline.http.streams import Send

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

LEAST_BYTES = 1024
"""A smaller body fits in one packet as it is."""

_IN_PLACE_BYTES = 32 * 1024
# How to make a compressor, and its ways to flush: at the end of a piece, and at the end of the body.
_CODINGS: dict[str, tuple[Callable[[], Any], int, int]] = {
    "zstd": (
        partial(zstd.ZstdCompressor, 1),
        zstd.ZstdCompressor.FLUSH_BLOCK,
        zstd.ZstdCompressor.FLUSH_FRAME,
    ),
    "gzip": (partial(zlib.compressobj, 1, wbits=16 + zlib.MAX_WBITS), zlib.Z_SYNC_FLUSH, zlib.Z_FINISH),
}
CODINGS = tuple(_CODINGS)


class Compressor:
    def __init__(self, coding: str) -> None:
        make, self._end_piece, self._end_body = _CODINGS[coding]
        self._compressor = make()

    async def compress(self, piece: bytes, *, last: bool) -> bytes:
        """The client can read all of the piece at once. Only the last ends the format, so a cut shows."""

        def work() -> bytes:
            begun: bytes = self._compressor.compress(piece)
            rest: bytes = self._compressor.flush(self._end_body if last else self._end_piece)
            return begun + rest

        return work() if len(piece) <= _IN_PLACE_BYTES else await asyncio.to_thread(work)

    def before(self, send: Send) -> Send:
        async def send_compressed(message: dict[str, Any]) -> None:
            await send(
                message | {"body": await self.compress(message["body"], last=not message.get("more_body"))}
            )

        return send_compressed
