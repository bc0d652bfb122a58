"""Keeping copies of feeds, and calling operations. Importing this loads no server code."""

from wakeline.client.client import Client
from wakeline.client.copy import MemoryCopy
from wakeline.client.errors import ConnectionLost
from wakeline.client.feed import Feed
from wakeline.client.sqlite import SqliteCopy
from wakeline.protocol import Rejection, SetupError

__all__ = ["Client", "ConnectionLost", "Feed", "MemoryCopy", "Rejection", "SetupError", "SqliteCopy"]
