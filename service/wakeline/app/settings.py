"""What the operator chooses outside the manifest."""

import math
import os
from collections.abc import Mapping
from typing import Any, Self

import msgspec
from msgspec import Struct

from wakeline.auth import Verifier
from wakeline.protocol import Limits, SetupError


class Settings(Struct, frozen=True, kw_only=True):
    """Each field is the environment variable `WAKELINE_<FIELD>`, and so is each field of `limits`."""

    database_url: str
    standby_url: str | None = None
    pool_size: int = 10
    jwt_secret: str | None = None
    jwks_url: str | None = None
    jwt_issuer: str | None = None
    jwt_audience: str | None = None
    jwt_roles_claim: str = "roles"
    cors_origins: tuple[str, ...] = ()
    limits: Limits = Limits()

    def __post_init__(self) -> None:
        if self.jwks_url and not self.jwks_url.startswith(("https://", "http://")):
            raise SetupError("WAKELINE_JWKS_URL must be an https:// URL.")
        if self.jwks_url and not (self.jwt_issuer and self.jwt_audience):
            raise SetupError(
                "WAKELINE_JWKS_URL needs WAKELINE_JWT_ISSUER and WAKELINE_JWT_AUDIENCE beside it. "
                "Without them, a credential that was issued for another application would be admitted."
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
        roles_claim=settings.jwt_roles_claim,
    )


def _read(kind: type[Struct], environment: Mapping[str, str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for field in msgspec.structs.fields(kind):
        variable = f"WAKELINE_{field.name.upper()}"
        if field.type is Limits or not (text := environment.get(variable)):
            continue
        if field.type in (int, float):
            values[field.name] = _positive(field.type, text, variable)
        elif field.type == tuple[str, ...]:
            values[field.name] = tuple(text.replace(",", " ").split())
        else:
            values[field.name] = text
    return values


def _positive(kind: type[int | float], text: str, variable: str) -> float:
    try:
        if 0 < (number := kind(text)) < math.inf:
            return number
    except ValueError:
        pass
    raise SetupError(f"{variable} is {text!r}. Write a {'whole ' if kind is int else ''}number above 0.")
