"""Feeds: a first read of a collection, and then what changed. `feed.py` is the way in."""

from wakeline.feeds.deployment import Deployment
from wakeline.feeds.feed import FeedReader
from wakeline.feeds.plain.windows import version_in_snapshot
from wakeline.feeds.related import entry_columns
from wakeline.feeds.replies import FeedReply
from wakeline.feeds.requests import (
    PARAMETERS,
    FeedDeclaration,
    FeedQuery,
    FeedRequest,
    Grouping,
    LimitRange,
    read_wait,
)
from wakeline.feeds.several import RequestedFeed, take_cut

__all__ = [
    "PARAMETERS",
    "Deployment",
    "FeedDeclaration",
    "FeedQuery",
    "FeedReader",
    "FeedReply",
    "FeedRequest",
    "Grouping",
    "LimitRange",
    "RequestedFeed",
    "entry_columns",
    "read_wait",
    "take_cut",
    "version_in_snapshot",
]
