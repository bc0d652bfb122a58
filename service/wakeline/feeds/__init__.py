"""Collection streams: windows from the table, then changes from its changelog."""

from wakeline.feeds.feed import Feed
from wakeline.feeds.messages import FeedDeclaration, FeedReply, FeedRequest, LimitRange, Page

__all__ = ["Feed", "FeedDeclaration", "FeedReply", "FeedRequest", "LimitRange", "Page"]
