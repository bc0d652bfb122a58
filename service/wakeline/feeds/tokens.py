"""Tokens: where a client has got to, signed, and bound to what it was reading.

A token is `payload.signature`, both in base64url. The payload is MessagePack, and begins with its
format, which says how to read its bookmark. The signature is the first half of an HMAC-SHA256.
"""

import hmac
from base64 import urlsafe_b64decode, urlsafe_b64encode
from functools import lru_cache
from typing import ClassVar, Literal, NamedTuple, Self, TypeAlias, TypeVar

import msgspec
from msgspec import Struct

from wakeline.changelog import SigningKey
from wakeline.protocol import TokenExpired, TokenMismatch
from wakeline.query import Binding

Cause: TypeAlias = Literal["pruned", "restored", "migrated", "manifest", "claim", "forgotten", "invalid"]


class Bookmark(Struct, frozen=True, array_like=True):
    """Where a copy is. Each algorithm has its own kind. Fields are stored in order, so none may move."""

    FORMATS: ClassVar[tuple[int, ...]]
    """Those that it can be read from."""

    @property
    def format(self) -> int:
        return self.FORMATS[0]

    def stopped(self) -> Self:
        """As if the windows ended here."""
        return self


B = TypeVar("B", bound=Bookmark)


class Terms(NamedTuple):
    """What a token is issued under. Only the binding decides whether it goes on; the rest tells why not."""

    binding: Binding
    definition: bytes
    """Stands for what the manifest says of the route."""
    variables: bytes
    """Stands for the values of the path and of the claims."""


class OtherDefinition(TokenExpired):
    """The token is from a server with another manifest, which may be the newer one."""

    definition = b""


class _Payload(Struct, frozen=True, array_like=True):
    format: int
    key: bytes
    binding: Binding
    bookmark: msgspec.Raw
    # Release 0.2 wrote neither of these, and passes over them.
    definition: bytes = b""
    variables: bytes = b""


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Payload).decode


@lru_cache(maxsize=1024)  # Clients that have caught up are all given the same token, and send it back.
def sign(bookmark: Bookmark, terms: Terms, keys: tuple[SigningKey, ...]) -> str:
    key = keys[-1]
    fields = bookmark.format, key.id, terms.binding, bookmark, terms.definition, terms.variables
    payload = urlsafe_b64encode(_encode(fields)).rstrip(b"=")
    return (payload + b"." + _signature(payload, key)).decode()


@lru_cache(maxsize=1024)
def verify(token: str, kind: type[B], terms: Terms, keys: tuple[SigningKey, ...]) -> B:
    payload = _signed_payload(token, keys)
    issued, binding = payload.binding, terms.binding
    if issued.client != binding.client:
        raise TokenMismatch("The token was issued under another path, or with other criteria or search.")
    if issued.route == binding.route and issued.order != binding.order:
        raise TokenMismatch("The token was issued under another sort.")
    if issued != binding or payload.format not in kind.FORMATS:
        raise _outdated(payload, terms)
    return msgspec.msgpack.decode(payload.bookmark, type=kind)


def expired(cause: Cause, reason: str) -> TokenExpired:
    return TokenExpired(f"{reason} Read the collection again, without a token.", details={"cause": cause})


def _outdated(payload: _Payload, terms: Terms) -> TokenExpired:
    since = "has changed since the token was issued."
    if not payload.definition:
        return expired("manifest", f"The feed, a column that it uses or a claim that it selects by {since}")
    if payload.definition != terms.definition:
        plain = expired("manifest", f"The feed's definition in the manifest {since}")
        error = OtherDefinition(plain.message, details=plain.details)
        error.definition = payload.definition
        return error
    if payload.variables != terms.variables:
        return expired("claim", f"A claim that the feed selects by {since}")
    return expired("migrated", f"A table or a column that the feed uses {since}")


def _signed_payload(token: str, keys: tuple[SigningKey, ...]) -> _Payload:
    try:
        text, _, signature = token.encode("ascii").partition(b".")
        payload = _decode(urlsafe_b64decode(text + b"=="))
    except (ValueError, msgspec.DecodeError, RecursionError):
        raise expired("invalid", "This is not a token.") from None
    if not any(
        key.id == payload.key and hmac.compare_digest(signature, _signature(text, key)) for key in keys
    ):
        raise expired(
            "invalid", "The token was altered, or signed with a key that this database does not have."
        )
    return payload


def _signature(payload: bytes, key: SigningKey) -> bytes:
    return urlsafe_b64encode(hmac.digest(key.secret, payload, "sha256")[:16]).rstrip(b"=")
