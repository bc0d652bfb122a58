"""Many tenants at one bookmark, as when a commit wakes them all.

Each would read the same few changes, only to find that they are someone else's. So one read lists
the tenants that the changes touch, and the others move on without a query.
"""

import asyncio
import re

from wakeline.changelog import Column, Head
from wakeline.feeds.parts import Parts
from wakeline.feeds.steps import Step, Stepper
from wakeline.feeds.tokens import Bookmark
from wakeline.feeds.view import Selection

_MOST_CHANGES = 1000
_ANY = re.compile(".*", re.DOTALL)
_WHOLE = re.compile("0|-?[1-9][0-9]*")
_UUID = re.compile("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_AS_STORED = {"text": _ANY, "enum": _ANY, "integer": _WHOLE, "bigint": _WHOLE, "uuid": _UUID}
"""A value that is written like this equals a stored one only if their texts are equal."""


class Crowds:
    def __init__(self, stepper: Stepper) -> None:
        self._stepper = stepper
        self._touched: dict[tuple[Head, Bookmark, str], asyncio.Task[set[str]] | None] = {}

    async def steps(
        self, selection: Selection, head: Head, bookmark: Bookmark, count: int, most: int
    ) -> list[Step]:
        near = bookmark.cursor is None and head.seal.position - bookmark.position <= _MOST_CHANGES
        if near and (tenant := _tenant(selection)):
            column, text = tenant
            key = (head, bookmark, column.name)
            if key not in self._touched:  # The first may be alone, and then one read is quicker than two.
                self._touched[key] = None
                asyncio.get_running_loop().call_soon(self._touched.pop, key)
            else:
                touched = self._touched[key] = self._touched[key] or asyncio.create_task(
                    self._stepper.touched(selection, head, bookmark, column)
                )
                if text not in await touched:
                    return [Step(Parts(), Bookmark(head.seal.position, head.seal, None))]
        return await self._stepper.steps(selection, head, bookmark, count, most)


def _tenant(selection: Selection) -> tuple[Column, str] | None:
    predicate = selection.predicate
    for column, name in predicate.equalities.values():
        spelling, text = _AS_STORED.get(column.kind), predicate.values[name]
        if spelling and column.deterministic and spelling.fullmatch(text):
            return column, text
    return None
