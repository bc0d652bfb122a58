"""A queued write as it shows in nested output: a line inside its order, a customer inside each of theirs."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

from wakeline.client.parts import NestedOutput
from wakeline.client.replica.table import FeedTable, quoted
from wakeline.client.replica.writes import json_of, read_json

_Row: TypeAlias = dict[str, Any]
_Relations: TypeAlias = Mapping[str, NestedOutput]
_Tables: TypeAlias = Mapping[str, FeedTable]


class Edit(NamedTuple):
    """What one call does to one entity."""

    entity: str | None
    id: str
    before: _Row | None
    """As the call's own feed shows it, if it does."""
    values: _Row | None
    """`None` deletes it."""

    @property
    def after(self) -> _Row | None:
        return None if self.values is None else (self.before or {}) | self.values


def parents_of(edit: Edit, tables: _Tables) -> Iterator[tuple[FeedTable, str, _Row]]:
    """The entries that nest the entity, each with its table and id, as they are after the edit."""
    for table in tables.values():
        conditions = [
            condition
            for name, relation in table.layout.nested.items()
            for condition in _candidates(table, name, relation, edit)
        ]
        if not conditions:
            continue
        where = " or ".join(f"({sql})" for sql, _ in conditions)
        for id, entry in list(table.entries(where, *(each for _, values in conditions for each in values))):
            parent = read_json(entry)
            _rewrite(parent, table.layout.nested, edit, tables)
            if parent != read_json(entry):
                yield table, id, parent


def fill_relations(row: _Row, relations: _Relations, given: _Row, tables: _Tables, *, is_new: bool) -> None:
    """Gives a row the related rows that its `given` values point to, where some table holds those."""
    for name, relation in relations.items():
        if name in given:
            continue
        if relation.many:
            if is_new:
                row[name] = []
        elif relation.on and given.keys() & relation.on.values():
            sources = [each for each in tables.values() if each.layout.entity == relation.entity]
            found = next(filter(None, (_find(each, relation, row) for each in sources)), None)
            row[name] = found and _as_nested(found, relation, tables)


def _candidates(
    table: FeedTable, name: str, relation: NestedOutput, edit: Edit
) -> Iterator[tuple[str, list[Any]]]:
    """Conditions, with their parameters, for the entries in whose property `name` the edit may show."""
    rows, columns = [row for row in (edit.before, edit.after) if row], table.layout.columns
    clues: set[tuple[str, str]] = set()
    for each in _within(relation):
        if each.entity != edit.entity:
            continue
        joinable = [row for row in rows if each.on and row.keys() >= each.on.keys()]
        if each is relation and joinable and table.layout.properties.keys() >= set(each.on.values()):
            equal = _equal(table, each.on.values())
            yield from ((equal, [_bound(row[theirs]) for theirs in each.on]) for row in joinable)
        else:
            clues.add(("id", edit.id))
            clues.update((key, str(row[key])) for row in rows for key in each.key if key in row)
            clues.update((ours, str(row[theirs])) for row in joinable for theirs, ours in each.on.items())
    if clues and name in columns:
        pairs = " or ".join(["key = ? and cast(atom as text) = ?"] * len(clues))
        tree = f"json_tree({quoted(table.name)}.{quoted(columns[name])})"
        yield f"exists (select from_tree.key from {tree} as from_tree where {pairs})", [*sum(clues, ())]


def _within(relation: NestedOutput) -> Iterator[NestedOutput]:
    yield relation
    for inner in relation.nested.values():
        yield from _within(inner)


def _rewrite(parent: _Row, relations: _Relations, edit: Edit, tables: _Tables) -> None:
    for name, relation in relations.items():
        held = parent.get(name)
        items = [item for item in (held if isinstance(held, list) else [held]) if isinstance(item, dict)]
        for item in items:
            _rewrite(item, relation.nested, edit, tables)
        if relation.entity != edit.entity:
            continue
        was, now = (_joins(parent, relation, row) for row in (edit.before, edit.after))
        place = next((i for i, item in enumerate(items) if _is_edited(item, relation, edit, was)), None)
        if place is None:
            if not (edit.after and now and not was):
                continue
            items.append(_as_nested(edit.after, relation, tables))
        elif edit.values is None or now is False:
            del items[place]
        else:
            item = items[place]
            item |= {k: v for k, v in edit.values.items() if k in item}
            joined = (edit.after or {}) | item
            fill_relations(joined, relation.nested, edit.values, tables, is_new=False)
            item |= {inner: joined[inner] for inner in relation.nested if inner in joined}
        parent[name] = items if relation.many else next(reversed(items), None)


def _joins(parent: _Row, relation: NestedOutput, row: _Row | None) -> bool | None:
    """Whether `row` is among the parent's related rows. `None` where the output does not tell."""
    if not row or not relation.on or not all(t in row and o in parent for t, o in relation.on.items()):
        return None
    return all(row[t] is not None and str(row[t]) == str(parent[o]) for t, o in relation.on.items())


def _is_edited(item: _Row, relation: NestedOutput, edit: Edit, was_related: bool | None) -> bool:
    if "id" in item:
        return bool(item["id"] == edit.id)
    before = edit.before or {}
    if relation.key and all(name in item and name in before for name in relation.key):
        return all(str(item[name]) == str(before[name]) for name in relation.key)
    # Of related rows that read the same, it does not matter which is taken.
    shared = item.keys() & before.keys() - relation.nested.keys()
    return bool(was_related) and (not relation.many or all(item[name] == before[name] for name in shared))


def _find(table: FeedTable, relation: NestedOutput, parent: _Row) -> _Row | None:
    if not table.layout.properties.keys() >= relation.on.keys():
        return None
    equal = _equal(table, relation.on)
    found = table.entries(f"{equal} limit 1", *(_bound(parent.get(ours)) for ours in relation.on.values()))
    return next((read_json(entry) for _, entry in list(found)), None)


def _as_nested(row: _Row, relation: NestedOutput, tables: _Tables) -> _Row:
    own = {name: value for name, value in row.items() if name not in relation.nested}
    filled = dict(own)
    fill_relations(filled, relation.nested, own, tables, is_new=True)
    return {name: filled.get(name) for name in (*relation.properties, *relation.nested)}


def _equal(table: FeedTable, names: Iterable[str]) -> str:
    """The key is also the id, which has the index."""
    layout = table.layout
    return " and ".join(f"{quoted(layout.columns['id' if layout.key == (n,) else n])} = ?" for n in names)


def _bound(value: Any) -> str | None:
    """SQLite converts a text to the type of the column that it is compared with."""
    return value if value is None or isinstance(value, str) else json_of(value)
