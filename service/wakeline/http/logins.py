"""Asking `authenticate` again while a request is open, so that a sign-out ends it."""

import asyncio
import time
from typing import Any

from wakeline.auth import Identity
from wakeline.http.litestar_internals import LitestarRequest
from wakeline.http.subrequests import Subrequest
from wakeline.protocol import Rejection, Unauthenticated, Unavailable

# Together, the 30 seconds within which a sign-out takes effect.
_CHECK_SECONDS, _ANSWER_SECONDS = 25, 5


class Logins:
    """What `authenticate` answered for a request, or for each of its parts."""

    def __init__(self) -> None:
        self.answers: list[tuple[LitestarRequest, Identity | None]] = []
        self._checked = time.monotonic()
        self._refusal: Rejection | None = None

    @property
    def seconds_to_next_check(self) -> float:
        return self._checked + _CHECK_SECONDS - time.monotonic()

    async def check(self) -> None:
        """Raises if an answer has changed or cannot be had, and from then on."""
        if not self._refusal and self.seconds_to_next_check <= 0:
            began = time.monotonic()
            try:
                async with asyncio.timeout(_ANSWER_SECONDS):
                    await asyncio.gather(*(_ask_again(*answer) for answer in self.answers))
                self._checked = began
            except TimeoutError:
                self._refusal = Unavailable("The caller's sign-in could not be checked. Try again shortly.")
            except Rejection as rejection:
                self._refusal = rejection
        if self._refusal:
            raise self._refusal


async def _ask_again(connection: LitestarRequest, identity: Identity | None) -> None:
    again = await Subrequest[Any](connection).repeat()
    if _rights_of(again.identity) != _rights_of(identity):
        raise Unauthenticated("The caller's sign-in has changed. Send the request again.")


def _rights_of(identity: Identity | None) -> object:
    """Without `expires_at`, which a session that renews itself moves at every request."""
    return identity and (identity.sub, set(identity.roles), identity.claims)
