"""What a caller is told of an exception, and what the operator is."""

import logging
from collections.abc import Mapping

from wakeline.database import translate
from wakeline.http.replies import Whole, value_reply
from wakeline.protocol import (
    JSON,
    VALUE_TYPES,
    InternalError,
    NotAcceptable,
    Rejection,
    SetupError,
    Unavailable,
    error_body,
    negotiate,
    status_of,
)

logger = logging.getLogger("wakeline")

_HEADERS = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}


def rejection_for(error: Exception, route: str) -> Rejection:
    """Logs what the caller may not see."""
    if isinstance(error, Rejection):
        return error
    if known := translate(error):
        return known
    if isinstance(error, SetupError):
        logger.error("%s", error, extra={"route": route})
        return Unavailable("The service needs its operator's attention. The cause is in its log.")
    logger.error("A request failed.", exc_info=error, extra={"route": route})
    return InternalError()


def error_reply(rejection: Rejection, accept: str | None, headers: Mapping[str, str] | None = None) -> Whole:
    try:
        media_type = negotiate(accept or "", VALUE_TYPES)
    except NotAcceptable:
        media_type = JSON
    status = status_of(rejection)
    return value_reply(
        error_body(rejection), media_type, status, {**_HEADERS.get(status, {}), **(headers or {})}
    )
