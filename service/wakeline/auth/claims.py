"""Reading the claims of a credential."""

from typing import Any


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
    return tuple(str(value) for value in values if type(value) in (str, int))


def roles_in(claim: Any) -> tuple[str, ...]:
    """A single string lists its roles with spaces between them, as the `scope` claim does."""
    return tuple(claim.split()) if isinstance(claim, str) else texts_in(claim)
