"""Whether and when to send a request again. Nothing here does I/O."""

import random

from wakeline.client.errors import ConnectionLost, HttpStatus
from wakeline.protocol import (
    ExecutionCancelled,
    InternalError,
    TimedOut,
    TokenExpired,
    Unauthenticated,
    Unavailable,
)

_FIRST_DELAY_SECONDS = 0.25
_LONGEST_DELAY_SECONDS = 30
_MAX_DOUBLINGS = 16
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
# A credential that runs out in the middle of a stream counts, since the next request asks for a new one.
_PASSING = (ConnectionLost, ExecutionCancelled, InternalError, TimedOut, Unauthenticated, Unavailable)


class Patience:
    """Counts the setbacks of one read."""

    def __init__(self, attempts: float) -> None:
        self._attempts = attempts
        self._failures = 0
        # Counted apart, and until the copy is whole: between two 410s the windows may well succeed.
        self._expiries = 0

    def succeeded(self, *, caught_up: bool) -> None:
        self._failures = 0
        if caught_up:
            self._expiries = 0

    def delay_seconds(self, error: Exception) -> float | None:
        """How long to pause before asking again, or `None` to give up. A first 410 is routine."""
        if is_expiry(error):
            count = self._expiries = self._expiries + 1
            if count == 1:
                return 0
        elif _is_passing(error):
            count = self._failures = self._failures + 1
        else:
            return None
        if count >= self._attempts:
            return None
        most = min(_FIRST_DELAY_SECONDS * 2.0 ** min(count - 1, _MAX_DOUBLINGS), _LONGEST_DELAY_SECONDS)
        asked = error.__cause__.retry_after_seconds if isinstance(error.__cause__, HttpStatus) else 0
        # The jitter keeps clients that failed together from returning together.
        return asked + random.uniform(most / 2, most)


def is_expiry(error: Exception) -> bool:
    cause = error.__cause__
    return isinstance(error, TokenExpired) or (isinstance(cause, HttpStatus) and cause.number == 410)


def _is_passing(error: Exception) -> bool:
    cause = error.__cause__
    return cause.number in _PASSING_STATUSES if isinstance(cause, HttpStatus) else isinstance(error, _PASSING)
