"""Credentials and access rules."""

from wakeline.auth.identity import Identity

__all__ = ["Identity"]
