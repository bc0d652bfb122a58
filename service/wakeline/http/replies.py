"""What an endpoint answers, or a failure does. Whoever sends a stream closes it, whatever happens."""

import logging
import time
from collections.abc import AsyncGenerator, Mapping
from functools import lru_cache
from typing import Any, TypeAlias

from msgspec import Struct

from wakeline.calls import CallResult
from wakeline.database import translate
from wakeline.protocol import (
    JSON,
    VALUE_TYPES,
    InternalError,
    NotAcceptable,
    Rejection,
    SetupError,
    Unavailable,
    encode,
    error_body,
    negotiate,
    status_of,
)

logger = logging.getLogger("wakeline")

_QUIET_SECONDS = 30
_HEADERS = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}


class WholeReply(Struct, frozen=True):
    status: int
    body: bytes = b""
    content_type: str | None = None
    headers: Mapping[str, str] = {}


class Checkpoint(Struct, frozen=True):
    """Parts and the token that follows them, which are sent together or not at all."""

    lines: bytes
    token: str


class PartStream(Struct, frozen=True):
    status: int
    media_type: str
    """One of `STREAM_TYPES`, which decides the framing."""
    batches: AsyncGenerator[bytes | Checkpoint, None]
    """Each holds JSON values, joined by LF."""
    headers: Mapping[str, str] = {}
    endless: bool = False
    """Such a stream has no end to wait for, so a shutdown ends it at once."""
    is_feed: bool = False


class ByteStream(Struct, frozen=True):
    status: int
    content_type: str
    chunks: AsyncGenerator[bytes, None]
    headers: Mapping[str, str] = {}


Reply: TypeAlias = WholeReply | PartStream | ByteStream


def value_reply(
    value: Any, media_type: str, status: int, headers: Mapping[str, str] | None = None
) -> WholeReply:
    return WholeReply(status, encode(value, media_type), media_type, headers or {})


def result_reply(result: CallResult, media_type: str) -> WholeReply:
    headers = {"etag": result.etag} if result.etag else {}
    if not result.body:
        return WholeReply(result.status, headers=headers)
    return value_reply(result.body, media_type, result.status, headers)


def is_foreseen(error: Exception) -> bool:
    return isinstance(error, Rejection | SetupError) or translate(error) is not None


def rejection_for(error: Exception, route: str) -> Rejection:
    """Logs what the caller may not see."""
    if known := error if isinstance(error, Rejection) else translate(error):
        if isinstance(known, Unavailable) and (cause := error.__cause__):
            _tell_operator(f"{known} Cause: {str(cause) or 'no answer in time'}", route, _period())
        return known
    if isinstance(error, SetupError):
        _tell_operator(str(error), route, _period())
        return Unavailable("The service needs its operator's attention. The cause is in its log.")
    logger.error("A request failed.", exc_info=error, extra={"route": route})
    return InternalError()


def error_reply(
    rejection: Rejection, accept: str | None, headers: Mapping[str, str] | None = None
) -> WholeReply:
    try:
        media_type = negotiate(accept or "", VALUE_TYPES)
    except NotAcceptable:
        media_type = JSON
    status = status_of(rejection)
    return value_reply(
        error_body(rejection), media_type, status, {**_HEADERS.get(status, {}), **(headers or {})}
    )


@lru_cache(maxsize=256)
def _tell_operator(message: str, route: str, period: float) -> None:
    """Once a period: while the trouble lasts, every request meets it."""
    logger.error("%s", message, extra={"route": route})


def _period() -> float:
    return time.monotonic() // _QUIET_SECONDS
