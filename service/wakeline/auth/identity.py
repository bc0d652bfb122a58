"""Who is calling, and what their credential claims."""

from typing import Any

from msgspec import Struct

from wakeline.protocol import Forbidden


class Identity(Struct, frozen=True):
    """What a verified credential says of its bearer."""

    sub: str
    roles: tuple[str, ...] = ()
    claims: dict[str, Any] = {}
    expires_at: float = float("inf")
    """Epoch seconds."""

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
        return role in self.roles or any(role.startswith(held + ":") for held in self.roles)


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


def texts_in(claim: Any) -> tuple[str, ...]:
    """The strings and whole numbers that a claim is or lists, as they would be written in a path."""
    values = claim if isinstance(claim, list) else [claim]
    return tuple(text for text in map(text_of, values) if text is not None)


def claim_in(identity: Identity, name: str) -> Any:
    """`sub` is the caller, whichever claim or function named them."""
    return identity.sub if name == "sub" else claim_at(identity.claims, name)


def claim_of(identity: Identity | None, name: str) -> str:
    """The claim's one value, as it would be written in a path."""
    if not (value := text_of(identity and claim_in(identity, name))):
        raise Forbidden(f"This route needs a credential whose claim {name} is one text or whole number.")
    return value


def text_of(claim: Any) -> str | None:
    return str(claim) if type(claim) in (str, int) else None
