"""What can go wrong: the service says no, or its answer does not arrive whole."""

import time
from email.utils import parsedate_to_datetime
from typing import Any

import msgspec

from wakeline.protocol import Rejection, rejection_from


class ConnectionLost(Exception):
    """The service was not reached, or its reply was cut. A write may or may not have happened."""


class AskAgain(Exception):
    """The request is out of date, as when another read has moved the copy. It never reaches the caller."""


class HttpStatus(Exception):
    """The cause of a rejection that came as an HTTP status, and not in the middle of a stream."""

    def __init__(self, number: int, retry_after: str = "") -> None:
        super().__init__(number)
        self.number = number
        self.retry_after_seconds = _seconds_of(retry_after)


def status_behind(error: Exception) -> int | None:
    return error.__cause__.number if isinstance(error.__cause__, HttpStatus) else None


def is_from_proxy(error: Exception) -> bool:
    return isinstance(error, Rejection) and error.code == f"HTTP_{status_behind(error)}"


class _ErrorBody(msgspec.Struct):
    code: str
    message: str = ""
    details: dict[str, Any] | None = None


def rejection_in(body: bytes, status: int, address: str) -> Rejection:
    """Codes such as `HTTP_502` stand for answers that are not the service's own, but a proxy's."""
    try:
        said = msgspec.json.decode(body, type=_ErrorBody)
    except ValueError:
        return rejection_from(f"HTTP_{status}", f"{address} answered with status {status}.")
    return rejection_from(said.code, said.message, said.details)


def _seconds_of(retry_after: str) -> float:
    """The header holds seconds, or a date."""
    if retry_after.isdecimal():
        return float(retry_after)
    try:
        return max(0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    except ValueError:
        return 0
