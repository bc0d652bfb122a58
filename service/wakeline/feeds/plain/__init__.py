"""The feed of one table: windows from the table itself, then changes from its changelog."""

from wakeline.feeds.plain.algorithm import PlainAlgorithm

__all__ = ["PlainAlgorithm"]
