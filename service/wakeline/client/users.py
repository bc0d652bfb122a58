"""Who is signed in on the device, as far as that can be told with no request (G17).

A user is a name, `NOBODY`, or `None` where it cannot be told. A copy then takes it for its last user.
"""

import asyncio
import inspect
from base64 import urlsafe_b64decode
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import lru_cache, reduce
from operator import getitem
from typing import NamedTuple, TypeAlias

import msgspec

from wakeline.protocol import SetupError

CredentialSource: TypeAlias = Callable[[bool], Awaitable[str | None] | str | None]
UserSource: TypeAlias = Callable[[], str | None] | str | None

NOBODY = ""

_LOOK_AHEAD_SECONDS = 10
_SUBJECT_CLAIMS = ("sub", "user_id")
_PERSONAL_CLAIMS = ("email", "username", "preferred_username", "uid", "userId")
_PASSING_CLAIMS = ("exp", "iat", "nbf", "jti", "auth_time", "nonce")


class Credential(NamedTuple):
    """What one request is sent with."""

    header: dict[str, str]
    user: str | None
    renewable: bool


class SignIn:
    def __init__(self, credential: CredentialSource | None, user: UserSource) -> None:
        if credential and not callable(credential):
            raise SetupError("The option credential must be a function, as in: lambda renew: CREDENTIAL")
        self._source = credential
        self._named = user
        self._is_async = inspect.iscoroutinefunction(credential)
        self._last: str | None = None if credential else NOBODY
        self._next: Credential | None = None

    def user(self) -> str | None:
        """A copy is read without `await`, so an async credential counts as it was when it last answered."""
        if named := self._named_user():
            return named
        if self._source and not self._is_async:
            try:
                given = self._source(False)
            except Exception:
                return None  # As when it must be renewed, and the device is offline.
            if not inspect.isawaitable(given):
                return _subject_of(given)
            self._is_async = True
            if inspect.iscoroutine(given):
                given.close()
        return self._last

    async def look_ahead(self) -> None:
        """Asks for a credential before any copy is opened, in case it is an async one."""
        if self._source and not self._named_user():
            with suppress(Exception):
                async with asyncio.timeout(_LOOK_AHEAD_SECONDS):
                    await self.credential()

    async def credential(self, *, renew: bool = False) -> Credential:
        ready, self._next = self._next, None
        if ready and not renew:
            return ready
        given = self._source(renew) if self._source else None
        if inspect.isawaitable(given):
            self._is_async = True
            given = await given
        if given and not (given.isascii() and given.isprintable()):
            raise SetupError("The credential holds a line break or other stray character. Copy it again.")
        self._last = _subject_of(given)
        header = {"authorization": f"Bearer {given}"} if given else {}
        return Credential(header, self._named_user() or self._last, bool(self._source) and not renew)

    def use_next(self, credential: Credential) -> None:
        """For a credential that was renewed for a request which then has to be made anew."""
        self._next = credential

    def forget(self) -> None:
        """After a sign-out, an async credential's last answer no longer says who is there."""
        self._last, self._next = None if self._source else NOBODY, None

    def _named_user(self) -> str | None:
        named = self._named() if callable(self._named) else self._named
        if not isinstance(named, str | None):
            raise SetupError(f"user is a text, or a plain function that returns one, and not {named!r}.")
        return named


def is_stand_in(user: str, caller: str) -> bool:
    """Whether a name only stood for that caller, so that its writes follow the caller to another name."""
    return user == caller or user.startswith("{")


def named_by(claim: str | None, user: str) -> str:
    """For a user who is known only by a credential's claims: the one of them that the service reads."""
    if claim and user.startswith("{"):
        with suppress(ValueError, LookupError, TypeError):
            claims = msgspec.json.decode(user)
            return _name_in(claims.get(claim) or reduce(getitem, claim.split("."), claims)) or user
    return user


@lru_cache(maxsize=1)
def _subject_of(credential: str | None) -> str | None:
    """The signature is for the service to check. This only keeps the users of one device apart."""
    if not credential:
        return NOBODY
    try:
        _, payload, _ = credential.split(".")
        claims = msgspec.json.decode(urlsafe_b64decode(payload + "=="), type=dict[str, object])
    except ValueError:
        return None
    if subject := next(filter(None, (_name_in(claims.get(name)) for name in _SUBJECT_CLAIMS)), None):
        return subject
    # Whichever claim the service reads, two users differ in it. Unless one is known to name a person, that
    # may even be a claim that each renewal changes, since the service can look a credential up by it.
    if any(_name_in(claims.get(name)) for name in _PERSONAL_CLAIMS):
        claims = {name: value for name, value in claims.items() if name not in _PASSING_CLAIMS}
    return msgspec.json.encode(claims).decode()


def _name_in(claim: object) -> str | None:
    return str(claim) if type(claim) in (str, int) else None
