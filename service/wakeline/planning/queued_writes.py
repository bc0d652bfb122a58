"""Which of the writes that an old app has queued would be refused after the change."""

import re
from collections.abc import Iterator

from wakeline.changelog import Column
from wakeline.planning.routes import ServedRoute
from wakeline.planning.tables import TableState

_NUMBERS = ("smallint", "integer", "bigint", "numeric")
"""Each holds every value of those before it."""


def refused_inputs(old: ServedRoute, new: ServedRoute) -> Iterator[str]:
    """Each completes "A queued write is refused if it …"."""
    for name in old.route.input or ():
        if new.route.input is not None and name not in new.route.input:
            yield f"has {name}"
        elif (was := old.inputs.get(name)) and (now := new.inputs.get(name)):
            yield from _narrowed(name, was, now)
        if old.route.endpoint == "update" and name in old.output and name not in new.output:
            yield f"expects a value of {name}, as a replica's edit of it does"
    yield from (f"lacks {name}" for name in new.required if name not in old.required)


def refused_rows(action: str, was: TableState, now: TableState) -> Iterator[str]:
    """As `refused_inputs`, for what has changed in the table that an inherited write goes to."""
    if action != "create" and was.key_slots != now.key_slots:
        yield "names its row by the old key"
    # Changing a column's type makes its constraints anew, and renaming it changes their text.
    oids, definitions = {rule.oid for rule in was.rules}, {rule.definition for rule in was.rules}
    for rule in now.rules:
        is_new = rule.oid not in oids and rule.definition not in definitions
        if is_new and (rule.refers_here == (action == "delete") or "TRIGGER" in rule.definition):
            yield f"does not pass {rule.name}"


def _narrowed(name: str, was: Column, now: Column) -> Iterator[str]:
    if was.nullable and not now.nullable:
        yield f"sets {name} to null"
    if was.labels and now.labels:
        if gone := [label for label in was.labels if label not in now.labels]:
            yield f"sets {name} to {' or '.join(gone)}"
    elif not _holds_all(now, was):
        yield f"has a value of {name} that does not fit {now.declared_type}"


def _holds_all(now: Column, was: Column) -> bool:
    if now.declared_type == was.declared_type:
        return True
    old_size, new_size = (list(map(int, re.findall(r"(?<=[(,])\d+", c.declared_type))) for c in (was, now))
    if now.kind == was.kind == "text":
        return now.declared_type in ("text", "character varying") or [] < old_size <= new_size
    if now.type == was.type == "numeric" and old_size and new_size:
        return new_size[1] >= old_size[1] and new_size[0] - new_size[1] >= old_size[0] - old_size[1]
    in_order = {was.type, now.type} <= set(_NUMBERS) and _NUMBERS.index(was.type) <= _NUMBERS.index(now.type)
    return in_order and now.declared_type == now.type
