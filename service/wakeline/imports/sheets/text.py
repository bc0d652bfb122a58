"""An upload as text."""

import asyncio
import codecs
from collections.abc import AsyncIterator

from wakeline.protocol import InvalidInput, UnsupportedMediaType

_SAVE = 'Save the sheet as "CSV UTF-8" and send that file'
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# Python also lists codecs for host names and source code as text encodings.
_NOT_CHARSETS = ("idna", "punycode", "raw-unicode-escape", "unicode-escape", "utf-7")
_SLICE_BYTES = 16 * 1024


async def decoded(stream: AsyncIterator[bytes], charset: str) -> AsyncIterator[str]:
    """Pieces of text, none empty, without a byte-order mark."""
    decoder = _decoder(charset)
    lines, begun = 0, False
    async for data, final in _slices(stream):
        try:
            text = decoder.decode(data, final)
        except UnicodeError as error:
            read = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            line = lines + read.count(b"\n") + 1
            raise InvalidInput(
                f"Line {line} is not {charset} text. {_SAVE}, or name its encoding, "
                "as in content-type: text/csv; charset=windows-1252."
            ) from None
        if text and not begun:
            text, begun = text.removeprefix("\ufeff"), True
        lines += text.count("\n")
        if text:
            yield text


def _decoder(charset: str) -> codecs.IncrementalDecoder:
    try:
        "".encode(charset)
        if codecs.lookup(charset).name not in _NOT_CHARSETS:
            return codecs.getincrementaldecoder(charset)()
    except (LookupError, ValueError):
        pass
    raise UnsupportedMediaType(f"The charset {charset!r} is not known. {_SAVE} with charset=utf-8.")


async def _slices(stream: AsyncIterator[bytes]) -> AsyncIterator[tuple[bytes, bool]]:
    opening = b""
    async for data in stream:
        opening += data
        if len(opening) >= len(_WORKBOOKS[0]):
            break
    if opening.startswith(_WORKBOOKS):
        raise UnsupportedMediaType(f"The upload is a workbook or an archive, not CSV text. {_SAVE}.")
    chunk: bytes | None = opening
    while chunk is not None:
        for start in range(0, len(chunk), _SLICE_BYTES):
            yield chunk[start : start + _SLICE_BYTES], False
            await asyncio.sleep(0)  # A fast upload never has to wait, and would keep the loop to itself.
        chunk = await anext(stream, None)
    yield b"", True
