"""Several feeds in one SQLite file, with the writes that wait to be sent."""

from wakeline.client.replica.draft import Draft
from wakeline.client.replica.replica import Replica, ReplicaFeed
from wakeline.client.replica.writes import QueuedCall, Write

__all__ = ["Draft", "QueuedCall", "Replica", "ReplicaFeed", "Write"]
