"""Who is calling."""

from typing import Any

from msgspec import Struct


class Identity(Struct, frozen=True):
    """What a verified credential says of its bearer."""

    sub: str
    roles: tuple[str, ...] = ()
    claims: dict[str, Any] = {}
    expires_at: float = float("inf")
    """Epoch seconds."""

    def has_role(self, role: str) -> bool:
        """A role covers those below it: `store` covers `store:orders`."""
        return role in self.roles or any(role.startswith(held + ":") for held in self.roles)
