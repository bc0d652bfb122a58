"""Feeds with relations or computed properties, live lists and totals.

The changelog gives every row as of any cut, so a token that holds a cut says exactly what its copy has.
A reply is the difference between that and a newer cut.
"""

from wakeline.feeds.related.differences import Differences
from wakeline.feeds.related.lists import Lists
from wakeline.feeds.related.reads import RelatedReads
from wakeline.feeds.related.tallies import check_grouping, entry_columns
from wakeline.feeds.related.totals import Totals

__all__ = ["Differences", "Lists", "RelatedReads", "Totals", "check_grouping", "entry_columns"]
