"""What the operator chooses outside the manifest."""

import math
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

import msgspec
from msgspec import Struct

from wakeline.auth import SET_A_SECRET, Verifier
from wakeline.protocol import Limits, SetupError

_LEAST_SECRET_BYTES = 32


class Settings(Struct, frozen=True, kw_only=True):
    """Each field is the environment variable `WAKELINE_<FIELD>`, and so is each field of `limits`."""

    database_url: str
    standby_url: str | None = None
    pool_size: int = 10
    jwt_secret: str | None = None
    jwks_url: str | None = None
    jwt_issuer: str | None = None
    jwt_audience: str | None = None
    jwt_subject_claim: str = "sub"
    jwt_audience_claim: str = "aud"
    jwt_roles_claim: str = "roles"
    jwt_split_roles: bool = False
    jwt_require: tuple[str, ...] = ()
    """Each as `CLAIM=VALUE`."""
    jwt_leeway_seconds: float = 30
    cors_origins: tuple[str, ...] = ()
    allow_broken_routes: bool = False
    """Whether a server starts although a route does not fit its table. That route answers 503."""
    limits: Limits = Limits()

    def __post_init__(self) -> None:
        if self.jwt_secret and len(self.jwt_secret.encode()) < _LEAST_SECRET_BYTES:
            raise SetupError(
                f"The secret is short enough to be guessed, and then anyone can sign in. {SET_A_SECRET}."
            )
        if self.jwks_url and not self.jwks_url.startswith(("https://", "http://")):
            raise SetupError("WAKELINE_JWKS_URL must be an https:// URL.")
        if self.jwks_url and not (self.jwt_issuer and self.jwt_audience):
            raise SetupError(
                "WAKELINE_JWKS_URL needs WAKELINE_JWT_ISSUER and WAKELINE_JWT_AUDIENCE beside it. "
                "Without them, a credential that was issued for another application would be admitted."
            )
        for pair in self.jwt_require:
            if not all(pair.partition("=")):
                raise SetupError(
                    f"WAKELINE_JWT_REQUIRE holds {pair!r}. Write pairs such as token_type=access."
                )
        for origin in self.cors_origins:
            scheme, _, host = origin.removesuffix("/").partition("://")
            if origin != "*" and not (scheme and host and not set(host) & set("/*")):
                raise SetupError(
                    f"WAKELINE_CORS_ORIGINS holds {origin!r}. "
                    "Write origins such as https://app.example.com, or *."
                )

    def __repr__(self) -> str:
        return "Settings(...)"  # Several fields are secrets.

    @classmethod
    def from_environment(cls, **given: Any) -> Self:
        """`given` takes precedence, and may name fields of `Limits` too."""
        limits = _read(Limits, os.environ)
        limits.update((name, given.pop(name)) for name in Limits.__struct_fields__ if name in given)
        values = {"limits": Limits(**limits), **_read(cls, os.environ), **given}
        if "database_url" not in values:
            raise SetupError(
                "No database is named. Set WAKELINE_DATABASE_URL, as postgres://user:password@host/name."
            )
        return cls(**values)


def verifier_for(settings: Settings) -> Verifier:
    return Verifier(
        secret=settings.jwt_secret,
        jwks_url=settings.jwks_url,
        issuer=settings.jwt_issuer,
        audience=settings.jwt_audience,
        subject_claim=settings.jwt_subject_claim,
        audience_claim=settings.jwt_audience_claim,
        roles_claim=settings.jwt_roles_claim,
        split_roles=settings.jwt_split_roles,
        required=[pair.partition("=")[::2] for pair in settings.jwt_require],
        leeway_seconds=settings.jwt_leeway_seconds,
    )


def _read(kind: type[Struct], environment: Mapping[str, str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for field in msgspec.structs.fields(kind):
        variable = f"WAKELINE_{field.name.upper()}"
        if field.type is Limits or not (text := environment.get(variable)):
            continue
        if field.type in (int, float):
            values[field.name] = _number(field.type, text, variable)
        elif field.type is bool:
            values[field.name] = _switch(text, variable)
        elif field.type == tuple[str, ...]:
            values[field.name] = tuple(text.replace(",", " ").split())
        else:
            values[field.name] = text
    return values


def _number(kind: type[int | float], text: str, variable: str) -> float:
    may_be_zero = variable == "WAKELINE_JWT_LEEWAY_SECONDS"
    with suppress(ValueError):
        if 0 < (number := kind(text)) < math.inf or (may_be_zero and number == 0):
            return number
    wanted = f"{'whole ' if kind is int else ''}number {'of 0 or more' if may_be_zero else 'above 0'}"
    raise SetupError(f"{variable} is {text!r}. Write a {wanted}.")


def _switch(text: str, variable: str) -> bool:
    try:
        return msgspec.convert(text, bool, strict=False)
    except msgspec.ValidationError:
        raise SetupError(f"{variable} is {text!r}. Write true or false.") from None
