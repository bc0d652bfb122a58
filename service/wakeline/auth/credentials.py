"""Bearer credentials, which are JSON Web Tokens."""

import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

import jwt

from wakeline.auth.identity import SCOPE_CLAIMS, Identity, claim_at, text_of, values_of
from wakeline.auth.jwks import KeySet
from wakeline.protocol import Unauthenticated

_SECRET_ALGORITHM = "HS256"
_MAX_REMEMBERED = 4096
_REMEMBER_SECONDS = 60  # Bounds how long a key that its issuer withdrew still admits anyone.
# By claim, the values with which issuers mark a token that is good only for getting another one.
_REFRESH = {"refresh", "refresh_token", "refresh+jwt", "rt+jwt"}
_UNFINISHED = {
    "token_type": _REFRESH,
    "token_use": _REFRESH,
    "type": _REFRESH,
    "typ": {*_REFRESH, "offline"},
    "sts": {"pending"},
}

EXPIRED = "The credential has expired. Get a new one."
SET_A_SECRET = "Set WAKELINE_JWT_SECRET to 32 or more random characters (openssl rand -hex 32 prints some)"


class Verifier:
    """Checks signatures against a shared secret, an identity provider's keys, or both."""

    def __init__(
        self,
        *,
        secret: str | None = None,
        jwks_url: str | None = None,
        issuer: str | None = None,
        audience: str | None = None,
        subject_claim: str = "sub",
        audience_claim: str = "aud",
        roles_claim: str = "roles",
        split_roles: bool = False,
        required: Iterable[tuple[str, str]] = (),
        leeway_seconds: float = 30,
    ) -> None:
        self._secret = secret
        self._key_set = KeySet(jwks_url) if jwks_url else None
        self._issuer = issuer
        self.subject_claim = subject_claim
        self._roles_claim = roles_claim
        self._split_roles = split_roles
        self._required = [*required, *([(audience_claim, audience)] if audience else [])]
        self._leeway_seconds = leeway_seconds
        self._remembered: dict[bytes, tuple[Identity, float]] = {}

    async def identify(self, authorization: bytes) -> Identity:
        """The bearer of an `authorization` header. Verifying costs more than a poll, so it is kept."""
        now = time.time()
        known = self._remembered.get(authorization)
        if known and now < known[1]:
            return known[0]
        identity = await self._verify(authorization)
        if len(self._remembered) >= _MAX_REMEMBERED:
            del self._remembered[next(iter(self._remembered))]
        self._remembered[authorization] = identity, min(identity.expires_at, now + _REMEMBER_SECONDS)
        return identity

    async def _verify(self, authorization: bytes) -> Identity:
        scheme, _, credential = authorization.partition(b" ")
        if scheme.lower() != b"bearer":
            raise Unauthenticated('Send the credential as "authorization: Bearer CREDENTIAL".')
        try:
            claims = await self._claims(credential.strip())
            expires_at = float(claims["exp"])
        except jwt.ExpiredSignatureError:
            raise Unauthenticated(EXPIRED) from None
        except jwt.PyJWTError as error:
            raise Unauthenticated(
                f"The credential is not accepted: {str(error).partition(':')[0]}."
            ) from None
        except (ValueError, TypeError, OverflowError, RecursionError):
            raise Unauthenticated("The credential is malformed.") from None
        # Leeway is for an issuer whose clock is ahead. A stream ends at `exp`, so none applies there.
        if expires_at <= time.time():
            raise Unauthenticated(EXPIRED)
        return self._bearer(claims, expires_at)

    def _bearer(self, claims: dict[str, Any], expires_at: float) -> Identity:
        _refuse_unfinished_sign_in(claims)
        for name, value in self._required:
            if not _has(claims, name, value):
                raise Unauthenticated(f"The credential is not accepted: its claim {name} is not as required.")
        if not (subject := text_of(claim_at(claims, self.subject_claim))):
            raise Unauthenticated(
                f"The credential is not accepted: its claim {self.subject_claim} does not name the caller."
            )
        roles = values_of(claims, self._roles_claim)
        if self._split_roles and isinstance(listed := claim_at(claims, self._roles_claim), str):
            roles = tuple(listed.split())
        return Identity(subject, roles, claims, expires_at, exact_roles=self._roles_claim in SCOPE_CLAIMS)

    async def _claims(self, credential: bytes) -> dict[str, Any]:
        header = jwt.get_unverified_header(credential)
        _refuse_unfinished_sign_in(header)
        # The key fixes the algorithm. The credential's own header only chooses among our keys.
        if self._key_set and header.get("alg") != _SECRET_ALGORITHM:
            *others, last = await self._key_set.keys(header.get("kid"))
            for key in others:
                with suppress(jwt.InvalidSignatureError, jwt.InvalidAlgorithmError):
                    return self._decode(credential, key, key.algorithm_name)
            return self._decode(credential, last, last.algorithm_name)
        if not self._secret:
            raise Unauthenticated("The credential is not signed in a way that this server accepts.")
        return self._decode(credential, self._secret, _SECRET_ALGORITHM)

    def _decode(self, credential: bytes, key: str | jwt.PyJWK, algorithm: str) -> dict[str, Any]:
        return jwt.decode(
            credential,
            key,
            algorithms=[algorithm],
            issuer=self._issuer,
            leeway=self._leeway_seconds,
            options={"require": ["exp"], "verify_aud": False, "verify_sub": False, "verify_iat": False},
        )


def _refuse_unfinished_sign_in(claims: dict[str, Any]) -> None:
    for name, marks in _UNFINISHED.items():
        for value in values_of(claims, name):
            if value.lower() in marks:
                raise Unauthenticated(
                    f"The credential is not accepted: its {name} is {value}. "
                    "Send the access token of a finished sign-in."
                )


def _has(claims: dict[str, Any], name: str, value: str) -> bool:
    claim = claim_at(claims, name)
    return value == str(claim).lower() if isinstance(claim, bool) else value in values_of(claims, name)


def issue_credential(
    secret: str,
    sub: str,
    roles: Sequence[str] = (),
    lifetime: timedelta = timedelta(days=1),
    claims: Mapping[str, Any] | None = None,
) -> str:
    expires_at = int(time.time() + lifetime.total_seconds())
    payload = {"sub": sub, "roles": list(roles), "exp": expires_at, **(claims or {})}
    return jwt.encode(payload, secret, _SECRET_ALGORITHM)
