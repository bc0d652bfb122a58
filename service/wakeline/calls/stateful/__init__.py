"""Stateful calls, carried between processes by Postgres."""

from wakeline.calls.stateful.relay import Relay

__all__ = ["Relay"]
