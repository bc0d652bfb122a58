"""Tokens: where a client has got to, signed, and bound to what it was reading.

A token is `payload.signature`, both in base64url. The payload is MessagePack, and begins with its
format, which says how to read its bookmark. The signature is the first half of an HMAC-SHA256.
"""

import hmac
from base64 import urlsafe_b64decode, urlsafe_b64encode
from functools import lru_cache
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct

from wakeline.changelog import SigningKey
from wakeline.feeds.errors import expired
from wakeline.protocol import TokenMismatch
from wakeline.query import Binding

B = TypeVar("B", bound=Struct)


class _Payload(Struct, frozen=True, array_like=True):
    format: int
    key: bytes
    binding: Binding
    bookmark: msgspec.Raw


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Payload).decode


class TokenFormat(Generic[B]):
    """The tokens that hold one type of bookmark, which must be hashable."""

    def __init__(self, number: int, bookmark: type[B]) -> None:
        self._number = number
        self._decode_bookmark = msgspec.msgpack.Decoder(bookmark).decode
        # Clients that have caught up are all given the same token, and send it back.
        self.sign = lru_cache(maxsize=1024)(self._sign)
        self.verify = lru_cache(maxsize=1024)(self._verify)

    def _sign(self, bookmark: B, binding: Binding, keys: tuple[SigningKey, ...]) -> str:
        key = keys[-1]
        payload = urlsafe_b64encode(_encode((self._number, key.id, binding, bookmark))).rstrip(b"=")
        return (payload + b"." + _signature(payload, key)).decode()

    def _verify(self, token: str, binding: Binding, keys: tuple[SigningKey, ...]) -> B:
        payload = _signed_payload(token, keys)
        issued = payload.binding
        if issued.client != binding.client:
            raise TokenMismatch("The token was issued under another path or other criteria.")
        if issued.route == binding.route and issued.order != binding.order:
            raise TokenMismatch("The token was issued under another sort.")
        if issued != binding or payload.format != self._number:
            raise expired(
                "The feed, a column that it uses or a claim that it selects by has changed "
                "since the token was issued."
            )
        return self._decode_bookmark(payload.bookmark)


def _signed_payload(token: str, keys: tuple[SigningKey, ...]) -> _Payload:
    try:
        text, _, signature = token.encode("ascii").partition(b".")
        payload = _decode(urlsafe_b64decode(text + b"=="))
    except (ValueError, msgspec.DecodeError, RecursionError):
        raise expired("This is not a token.") from None
    if not any(
        key.id == payload.key and hmac.compare_digest(signature, _signature(text, key)) for key in keys
    ):
        raise expired("The token was altered, or signed with a key that this database does not have.")
    return payload


def _signature(payload: bytes, key: SigningKey) -> bytes:
    return urlsafe_b64encode(hmac.digest(key.secret, payload, "sha256")[:16]).rstrip(b"=")
