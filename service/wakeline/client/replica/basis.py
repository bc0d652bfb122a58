"""Which rows a new write refers to. It must never reach other rows that come to have their names.

A row's *name* is what it has in one of its table's unique keys. Another row can have it after a restore, or
when the write that gave it is refused because somebody else came first. Few values are known to be
references. So each that equals a name counts as one, unless the feeds' descriptions rule that out.

The names that writes give are indexed among the overlays' records, and are lifted and laid with them. The
index is a tree: its root lists the keys, each level adds one column's value, and a leaf lists the writes.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from msgspec.structs import replace

from wakeline.client.parts import NestedOutput
from wakeline.client.replica.batches import scalars_in
from wakeline.client.replica.columns import TableLayout
from wakeline.client.replica.records import Covered, Records
from wakeline.client.replica.table import FeedTable, quoted
from wakeline.client.replica.writes import (
    HANDED_BACK,
    UNSENT,
    Basis,
    CallPlace,
    StoredCall,
    StoredWrite,
    json_of,
    read_json,
)

_INDEX, _ROOT = "_wakeline_names", "[]"
_LONGEST_NAME = 500
_MOST_GIVERS = 8
"""Of the writes that give one name, only the last few are listed."""


class _Mention(NamedTuple):
    text: str
    call: StoredCall
    property: str
    """That which holds it. It is `id` for the entity that the call changes, and empty where there is none."""


class _UniqueKey(NamedTuple):
    feed: str
    properties: Sequence[str]


class References:
    """For one transaction, and the user whom the tables show."""

    def __init__(self, records: Records, tables: Mapping[str, FeedTable]) -> None:
        self._records = records
        self._tables = tables
        self._unique = records.session().unique

    def note(self, write: StoredWrite) -> None:
        """Indexes the names that a write gives. Writes are noted in their order."""
        for index, call in enumerate(write.calls):
            for name in self._names_given_by(call):
                key, values = _UniqueKey(call.feed or "", [*name]), [*name.values()]
                if json_of(key) not in (keys := self._listed(_ROOT)):
                    self._list(_ROOT, keys | {json_of(key): (0, 0)})
                for length in range(1, len(values)):
                    self._list(_node(key, values[:length]), {})
                earlier = [*self._listed(leaf := _node(key, values)).items()][1 - _MOST_GIVERS :]
                self._list(leaf, dict(earlier) | {write.key: (write.place, index)})

    def basis_of(self, calls: Sequence[StoredCall], before: int) -> Basis:
        """Of the writes that were handed back, only those count whose place is `before` that one."""
        texts, basis = {each.text for call in calls for each in _mentions_in(call)}, Basis()
        feeds = self._records.feeds()
        for feed, table in self._tables.items():
            bookmark = feeds[feed].bookmark
            for id in table.ids_among(json_of(sorted(set(map(table.layout.spelled_id, texts))))):
                under = self._records.covered(feed, id)
                if not under or under.synced is not None:
                    if bookmark and bookmark.history:
                        basis.seen.setdefault(bookmark.history, []).append(id)
                elif (creator := self._creator(under)) and creator.temporary and creator.id != id:
                    basis.assumed[creator.id or ""] = id

        keys, creators = self._keys(), set()
        known = [key for key in keys if key.feed in self._unique or self._is_primary(key)]
        for key, values, givers in self._names_in(calls, known):
            places = [each.place for each in givers if each.state in (*UNSENT, "applied")]
            handed_back = [each.place for each in givers if each.state in HANDED_BACK and each.place < before]
            # Where a row shows under a name whose write was handed back, the application means that row.
            if not places and handed_back and not self._shows_row(key, values):
                places = handed_back
            creators.update(places[-1:])
        unread = sorted({key.feed for key in keys} - self._unique.keys())
        return replace(basis, creators=sorted(creators), unread=unread)

    def complete(self, write: StoredWrite, *, is_last_chance: bool = False) -> None:
        """Adds what could not be told when the write was queued, since some feeds' keys were not known."""
        feeds = {feed for feed in write.basis.unread if is_last_chance or feed in self._unique}
        if write.state != "queued" or not feeds:
            return
        creators = set(write.basis.creators)
        for _, _, givers in self._names_in(write.calls, [key for key in self._keys() if key.feed in feeds]):
            earlier = [each for each in givers if each.place < write.place]
            standing = [each for each in earlier if each.state in (*UNSENT, "applied")]
            creators.update(each.place for each in (standing or earlier)[-1:])
        unread = sorted({*write.basis.unread} - feeds)
        write.basis = replace(write.basis, creators=sorted(creators), unread=unread)
        self._records.put_write(write)

    def _names_given_by(self, call: StoredCall) -> Iterator[dict[str, str]]:
        """Until the service has named a feed's keys, any property may be one."""
        if call.feed is None or not isinstance(call.body, dict):
            return
        layout, row = self._layout(call.feed), dict(call.body)
        keys = self._unique.get(call.feed, [[name] for name in row])
        if call.method == "PATCH":
            changed = {name for name in row if name not in call.seen or row[name] != call.seen[name]}
            keys = [key for key in keys if changed & {*key}]
            row = read_json((keys and self._entry(call.feed, call.id or "")) or "{}") | row
        elif not call.temporary:
            row[layout.key_property], keys = call.id, [[layout.key_property], *keys]
        for key in keys:
            # A column that the write leaves out, as one that a claim fills, may be left out by others too.
            given = {name: row[name] for name in key if name in row}
            if given and None not in given.values() and ("id" in given or "id" not in key):
                texts = {name: str(value) for name, value in given.items() if _may_be_name(value)}
                if texts:
                    yield {name: _spelled(layout, name, text) for name, text in texts.items()}

    def _names_in(
        self, calls: Sequence[StoredCall], keys: Collection[_UniqueKey]
    ) -> Iterator[tuple[_UniqueKey, list[str], list[StoredWrite]]]:
        """Each indexed name that a call may refer to, with the writes that gave it, oldest first."""
        for call in calls if keys else ():
            mentions = list(_mentions_in(call))
            for key in keys:
                for values, found in self._descend(key, mentions):
                    listed = self._listed(_node(key, values)).items()
                    givers = ((self._records.write_at(place), held) for held, (place, _) in listed)
                    if self._may_name(found, key):
                        yield key, values, [write for write, held in givers if write and write.key == held]

    def _descend(self, key: _UniqueKey, mentions: list[_Mention]) -> list[tuple[list[str], list[_Mention]]]:
        """The leaves under `key` that these values lead to, each with the mentions that do."""
        layout, paths = self._layout(key.feed), list[tuple[list[str], list[_Mention]]]([([], [])])
        if len(key.properties) > 1:
            mentions = [*mentions, *(part for each in mentions for part in _parts_of_id(each))]
        for name in key.properties:
            equal: dict[str, list[_Mention]] = {}
            for each in mentions:
                if each.property == name or each.property not in key.properties:
                    equal.setdefault(_spelled(layout, name, each.text), []).append(each)
            paths = [
                ([*values, value], [*found, *holders])
                for values, found in paths
                for value, holders in equal.items()
                if self._records.covered(_INDEX, _node(key, [*values, value]))
            ]
        return paths

    def _may_name(self, mentions: Sequence[_Mention], key: _UniqueKey) -> bool:
        """To give the same name to another row is not to refer to the first."""
        own = {*key.properties, *(["id"] if self._is_primary(key) else [])}
        others = [
            each
            for each in mentions
            if _is_target(each) or each.property not in own or not self._is_same_entity(each.call, key.feed)
        ]
        return any(len(key.properties) > 1 or not self._is_explained(each, key) for each in others)

    def _is_explained(self, mention: _Mention, key: _UniqueKey) -> bool:
        """Whether a value that equals a name of one column is known to be something else."""
        text, call, name = mention
        own, other, column = self._layout(call.feed), self._layout(key.feed), key.properties[0]
        if _is_target(mention):
            is_its_id = self._is_same_entity(call, key.feed) and (self._is_primary(key) or not other.key)
            return not is_its_id and bool(self._entry(call.feed, text))
        if (kind := own.properties.get(name)) in ("float", "decimal"):
            return other.properties.get(column, kind) != kind
        layouts = {feed: table.layout for feed, table in self._tables.items()}
        joined = {
            theirs for each in layouts.values() for ours, theirs in _joins(each) if ours == (own.entity, name)
        }
        columns = [column, *(["id"] if self._is_primary(key) else [])]
        if other.entity is None or any((other.entity, each) in joined for each in columns):
            return False
        # Two entities may be of one table. So a relation to another explains a value only if it has that row.
        return any(
            joined & {(each.entity, "id"), (each.entity, each.key_property)} and self._entry(feed, text)
            for feed, each in layouts.items()
        )

    def _shows_row(self, key: _UniqueKey, values: Sequence[str]) -> bool:
        if self._is_primary(key):
            return bool(self._entry(key.feed, values[0]))
        layout = self._layout(key.feed)
        if not layout.properties.keys() >= {*key.properties}:
            return False
        equal = " and ".join(f"{quoted(layout.columns[name])} = ?" for name in key.properties)
        return any(list(self._tables[key.feed].entries(f"{equal} limit 1", *values)))

    def _is_primary(self, key: _UniqueKey) -> bool:
        return [*key.properties] == [self._layout(key.feed).key_property]

    def _is_same_entity(self, call: StoredCall, feed: str) -> bool:
        entity = self._layout(feed).entity
        return call.feed == feed or (entity is not None and entity == self._layout(call.feed).entity)

    def _creator(self, under: Covered) -> StoredCall | None:
        place, index = under.set_by.get("id", (None, 0))
        return write.calls[index] if (write := self._records.write_at(place)) else None

    def _entry(self, feed: str | None, id: str) -> str | None:
        return table.entry(table.layout.spelled_id(id)) if (table := self._tables.get(feed or "")) else None

    def _layout(self, feed: str | None) -> TableLayout:
        return table.layout if (table := self._tables.get(feed or "")) else TableLayout()

    def _keys(self) -> list[_UniqueKey]:
        return [_UniqueKey(*read_json(key)) for key in self._listed(_ROOT)]

    def _listed(self, node: str) -> dict[str, CallPlace]:
        return found.set_by if (found := self._records.covered(_INDEX, node)) else {}

    def _list(self, node: str, listed: dict[str, CallPlace]) -> None:
        self._records.cover(_INDEX, node, Covered(None, listed))


def _node(key: _UniqueKey, values: Sequence[str]) -> str:
    """A key may ignore case, as one of `citext` does."""
    return json_of(key) + json_of([value.lower() for value in values])


def _mentions_in(call: StoredCall) -> Iterator[_Mention]:
    values = call.body if call.feed and isinstance(call.body, dict) else {"": call.body}
    path = [unquote(segment) for segment in call.path.split("/") if segment]
    target = [path.pop()] if call.feed and call.method != "POST" and path else []
    for name, value in (*values.items(), ("", path), ("id", target)):
        yield from (_Mention(str(each), call, name) for each in scalars_in(value) if _may_be_name(each))


def _parts_of_id(mention: _Mention) -> Iterator[_Mention]:
    """Where a key has several columns, an id joins them with `_`."""
    for part in mention.text.split("_") if "_" in mention.text else ():
        yield _Mention(part.replace("~1", "_").replace("~0", "~"), mention.call, "")


def _is_target(mention: _Mention) -> bool:
    return mention.call.method != "POST" and mention.property == "id"


def _may_be_name(value: object) -> bool:
    return type(value) is int or (isinstance(value, str) and len(value) <= _LONGEST_NAME)


def _spelled(layout: TableLayout, name: str, text: str) -> str:
    return str(layout.spelled({name: text}).get(name, text))


def _joins(
    holder: TableLayout | NestedOutput,
) -> Iterator[tuple[tuple[str | None, str], tuple[str | None, str]]]:
    """The two sides of each relation by one column, as an entity and a property, and both ways round."""
    for relation in holder.nested.values():
        for theirs, ours in relation.on.items() if len(relation.on) == 1 else ():
            yield (holder.entity, ours), (relation.entity, theirs)
            yield (relation.entity, theirs), (holder.entity, ours)
        yield from _joins(relation)
