"""Which rows a new write refers to. It must never reach other rows that come to have their ids.

That can happen after a restore, or when a create is refused because somebody else has the key that it gave.
Few values are known to be references. So each that equals the id of a row counts as one, unless the feeds'
descriptions rule that out.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from wakeline.client.parts import NestedOutput
from wakeline.client.replica.batches import TEMPORARY, scalars_in
from wakeline.client.replica.columns import TableLayout
from wakeline.client.replica.records import Covered, Records
from wakeline.client.replica.table import FeedTable, quoted
from wakeline.client.replica.writes import Basis, StoredCall, json_of

_LONGEST_ID = 500


class _Mention(NamedTuple):
    text: str
    call: StoredCall
    property: str
    """That which holds it. It is `id` for the entity that the call changes, and empty where there is none."""


def basis_of(
    calls: Sequence[StoredCall], records: Records, tables: Mapping[str, FeedTable], before: int
) -> Basis:
    """Of the writes that were handed back, only those count whose place is `before` that one."""
    mentions, basis = [each for call in calls for each in _mentions_in(call)], Basis()
    texts, feeds = {each.text for each in mentions}, records.feeds()
    for name, table in tables.items():
        bookmark = feeds[name].bookmark
        for id in table.ids_among(json_of(sorted(set(map(table.layout.spelled_id, texts))))):
            under = records.covered(name, id)
            if not under or under.synced is not None:
                if bookmark and bookmark.history:
                    basis.seen.setdefault(bookmark.history, []).append(id)
            elif (creator := _creator(records, under)) and creator.temporary and creator.id != id:
                basis.assumed[creator.id or ""] = id

    places = set(_creators_of_ids(mentions, records, tables, before))
    for table in tables.values():
        for call in calls if len(table.layout.key) > 1 else ():
            rows = (records.covered(table.name, id) for id in _new_rows_keyed_by(call, table, tables))
            places.update(under.set_by["id"][0] for under in rows if under)
    basis.creators.extend(sorted(places))
    return basis


def _mentions_in(call: StoredCall) -> Iterator[_Mention]:
    values = call.body if call.feed and isinstance(call.body, dict) else {"": call.body}
    path = [unquote(segment) for segment in call.path.split("/") if segment]
    target = [path.pop()] if call.feed and call.method != "POST" and path else []
    for name, value in (*values.items(), ("", path), ("id", target)):
        for each in scalars_in(value):
            if type(each) is int or (isinstance(each, str) and len(each) <= _LONGEST_ID):
                yield _Mention(str(each), call, name)


def _creator(records: Records, under: Covered) -> StoredCall | None:
    place, index = under.set_by.get("id", (None, 0))
    return write.calls[index] if (write := records.write_at(place)) else None


def _creators_of_ids(
    mentions: Sequence[_Mention], records: Records, tables: Mapping[str, FeedTable], before: int
) -> Iterator[int]:
    """The places of the writes that have given a new row one of these values as its id."""
    given = [each for each in mentions if not TEMPORARY.fullmatch(each.text)]
    texts = {each.text for each in given}
    ids = json_of([*texts, *{table.layout.spelled_id(text) for table in tables.values() for text in texts}])
    # Where a row shows under the id of a create that was handed back, the application means that row.
    handed_back = records.creates_handed_back(records.session().user, ids, before)
    creates = {(feed, id): place for feed, id, place in handed_back if not _shows(tables, feed, id)}
    for feed, id, under in records.covered_among(ids):
        if (creator := _creator(records, under)) and not creator.temporary:
            creates[feed, id] = under.set_by["id"][0]
    for (feed, id), place in creates.items():
        equal = (each for each in given if _layout(tables, feed).spelled_id(each.text) == id)
        if any(_may_name(each, feed, tables) for each in equal):
            yield place


def _may_name(mention: _Mention, feed: str, tables: Mapping[str, FeedTable]) -> bool:
    """Whether a value that equals the id of a row in `feed` may stand for that row."""
    text, call, name = mention
    own, other = _layout(tables, call.feed), _layout(tables, feed)
    if call.method != "POST" and name == "id":
        return _is_same_entity(call, feed, tables) or not _shows(tables, call.feed, text)
    if _is_own_key(mention, feed, tables):
        return False
    if (kind := own.properties.get(name)) in ("float", "decimal"):
        return other.properties.get("id", kind) == kind
    joined = {
        theirs
        for table in tables.values()
        for ours, theirs in _joins(table.layout)
        if ours == (own.entity, name)
    }
    if other.entity in (None, *(entity for entity, _ in joined)):
        return True
    # Two entities may be of one table. So a relation to another explains a value only if it has that row.
    return not any(
        joined & {(table.layout.entity, "id"), (table.layout.entity, table.layout.key_property)}
        and _shows(tables, table.name, text)
        for table in tables.values()
    )


def _new_rows_keyed_by(call: StoredCall, table: FeedTable, tables: Mapping[str, FeedTable]) -> list[str]:
    """Where a key has several columns: the temporary ids of the rows whose whole key the call holds."""
    layout, mentions = table.layout, list(_mentions_in(call))
    others = [each for each in mentions if not _is_own_key(each, table.name, tables)]
    among = [f"{quoted(layout.columns[name])} in (select value from json_each(?))" for name in layout.key]
    values = [
        json_of([layout.spelled({name: each.text})[name] for each in some])
        for some in (mentions, others)
        for name in layout.key
    ]
    condition = f"id between 'new:' and 'new;' and {' and '.join(among)} and ({' or '.join(among)})"
    return [id for id, _ in table.entries(condition, *values)]


def _joins(
    holder: TableLayout | NestedOutput,
) -> Iterator[tuple[tuple[str | None, str], tuple[str | None, str]]]:
    """The two sides of each relation by one column, as an entity and a property, and both ways round."""
    for relation in holder.nested.values():
        for theirs, ours in relation.on.items() if len(relation.on) == 1 else ():
            yield (holder.entity, ours), (relation.entity, theirs)
            yield (relation.entity, theirs), (holder.entity, ours)
        yield from _joins(relation)


def _is_own_key(mention: _Mention, feed: str, tables: Mapping[str, FeedTable]) -> bool:
    """To give the same key to another new row is not to refer to the first."""
    _, call, name = mention
    is_key = call.method == "POST" and name in ("id", *_layout(tables, call.feed).key)
    return is_key and _is_same_entity(call, feed, tables)


def _is_same_entity(call: StoredCall, feed: str, tables: Mapping[str, FeedTable]) -> bool:
    entity = _layout(tables, feed).entity
    return call.feed == feed or (entity is not None and entity == _layout(tables, call.feed).entity)


def _shows(tables: Mapping[str, FeedTable], feed: str | None, id: str) -> bool:
    table = tables.get(feed or "")
    return bool(table and table.entry(table.layout.spelled_id(id)))


def _layout(tables: Mapping[str, FeedTable], feed: str | None) -> TableLayout:
    return table.layout if (table := tables.get(feed or "")) else TableLayout()
