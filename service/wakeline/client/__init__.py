"""Keeping copies of feeds, queueing writes, and calling operations. Importing this loads no server code."""

from wakeline.client.client import Client
from wakeline.client.copies import MemoryCopy, SqliteCopy
from wakeline.client.errors import ConnectionLost
from wakeline.client.feed import Feed
from wakeline.client.replica import Draft, QueuedCall, Replica, ReplicaFeed, Write
from wakeline.protocol import Rejection, SetupError

__all__ = [
    "Client",
    "ConnectionLost",
    "Draft",
    "Feed",
    "MemoryCopy",
    "QueuedCall",
    "Rejection",
    "Replica",
    "ReplicaFeed",
    "SetupError",
    "SqliteCopy",
    "Write",
]
