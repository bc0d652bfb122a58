"""Who is calling, and what their credential claims."""

from typing import Any

from msgspec import Struct
from msgspec.structs import force_setattr

from wakeline.protocol import Forbidden

SCOPE_CLAIMS = ("scope", "scp")
"""OAuth defines these as lists with spaces between the items."""


class Identity(Struct, frozen=True):
    """What a verified credential says of its bearer."""

    sub: str
    roles: tuple[str, ...] = ()
    claims: dict[str, Any] = {}
    expires_at: float = float("inf")
    """Epoch seconds."""
    exact_roles: bool = False
    """Whether no role covers another, as with OAuth's scopes."""

    def __post_init__(self) -> None:
        roles: object = self.roles
        if isinstance(roles, str):  # Or `in` would find Admin inside "Read Only Admin".
            force_setattr(self, "roles", (roles,))

    @property
    def id(self) -> str:
        """`sub`, as apcore's modules know it."""
        return self.sub

    @property
    def attrs(self) -> dict[str, Any]:
        """`claims`, as apcore's modules know them."""
        return self.claims

    def has_role(self, role: str) -> bool:
        """A role covers those below it: `store` covers `store:orders`."""
        if role in self.roles:
            return True
        return not self.exact_roles and any(role.startswith(held + ":") for held in self.roles)


def claim_at(claims: Any, name: str) -> Any:
    """`name` is a claim, such as `https://example.com/roles`, or a path, such as `realm_access.roles`."""
    if not isinstance(claims, dict):
        return None
    if name in claims:
        return claims[name]
    for key, inner in claims.items():
        if name.startswith(key + ".") and (found := claim_at(inner, name[len(key) + 1 :])) is not None:
            return found
    return None


def values_of(claims: dict[str, Any], name: str) -> tuple[str, ...]:
    """The strings and whole numbers that a claim is or lists, as they would be written in a path."""
    claim = claim_at(claims, name)
    if name in SCOPE_CLAIMS and isinstance(claim, str):
        return tuple(claim.split())
    values = claim if isinstance(claim, list) else [claim]
    return tuple(text for text in map(text_of, values) if text is not None)


def has_claim(identity: Identity, name: str, value: str) -> bool:
    """`sub` is the caller, whichever claim or function named them."""
    return value == identity.sub if name == "sub" else value in values_of(identity.claims, name)


def claim_of(identity: Identity | None, name: str) -> str:
    """The claim's one value, as it would be written in a path."""
    claim = identity and (identity.sub if name == "sub" else claim_at(identity.claims, name))
    if not (value := text_of(claim)):
        raise Forbidden(f"This route needs a credential whose claim {name} is one text or whole number.")
    return value


def text_of(claim: Any) -> str | None:
    return str(claim) if type(claim) in (str, int) else None
