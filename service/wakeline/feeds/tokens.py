"""Tokens: where a client has got to, signed, and bound to what it was reading.

A token is `payload.signature`, both in base64url. The payload is MessagePack, and begins with its
format. The signature is the first half of an HMAC-SHA256.
"""

import hashlib
import hmac
from base64 import urlsafe_b64decode, urlsafe_b64encode
from functools import lru_cache
from typing import Literal

import msgspec
from msgspec import Struct

from wakeline.changelog import Seal, SigningKey
from wakeline.protocol import TokenExpired, TokenMismatch


class Bookmark(Struct, frozen=True, array_like=True):
    position: int
    """Changes are read from after here."""
    witness: Seal
    """The newest seal that the copy may depend on. A history that lacks it is another one (G8)."""
    cursor: tuple[str | None, ...] | None
    """CREATED, if it is in the order, and the id of the last entity read. `None` after the last window."""


class Binding(Struct, frozen=True, array_like=True):
    """Who changed what decides between 400 and 410, so client and operator each have a digest."""

    client: bytes
    route: bytes
    order: int
    created: bytes
    """Stands for the column behind CREATED, where the order uses it."""


class _Payload(Struct, frozen=True, array_like=True):
    format: Literal[1]
    key: bytes
    binding: Binding
    bookmark: Bookmark


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Payload).decode


def digest(*values: object) -> bytes:
    return hashlib.sha256(_encode(values)).digest()[:8]


def expired(reason: str) -> TokenExpired:
    return TokenExpired(f"{reason} Read the collection again, without a token.")


@lru_cache(maxsize=1024)  # Clients that have caught up are all given the same token, and send it back.
def sign(bookmark: Bookmark, binding: Binding, keys: tuple[SigningKey, ...]) -> str:
    key = keys[-1]
    payload = urlsafe_b64encode(_encode(_Payload(1, key.id, binding, bookmark))).rstrip(b"=")
    return (payload + b"." + _signature(payload, key)).decode()


@lru_cache(maxsize=1024)
def verify(token: str, binding: Binding, keys: tuple[SigningKey, ...]) -> Bookmark:
    try:
        text, _, signature = token.encode("ascii").partition(b".")
        payload = _decode(urlsafe_b64decode(text + b"=="))
    except (ValueError, msgspec.DecodeError, RecursionError):
        raise expired("This is not a token.") from None
    if not any(
        key.id == payload.key and hmac.compare_digest(signature, _signature(text, key)) for key in keys
    ):
        raise expired("The token was altered, or signed with a key that this database does not have.")
    if (issued := payload.binding) != binding:
        if issued.client != binding.client:
            raise TokenMismatch("The token was issued under another path or other criteria.")
        if issued.route == binding.route and issued.order != binding.order:
            raise TokenMismatch("The token was issued under another sort.")
        raise expired("The feed, or a column that it uses, has changed since the token was issued.")
    return payload.bookmark


def _signature(payload: bytes, key: SigningKey) -> bytes:
    return urlsafe_b64encode(hmac.digest(key.secret, payload, "sha256")[:16]).rstrip(b"=")
