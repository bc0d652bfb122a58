"""Stateful calls, carried between processes by Postgres."""

from wakeline.operations.stateful.relay import Relay

__all__ = ["Relay"]
