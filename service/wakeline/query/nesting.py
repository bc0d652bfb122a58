"""A whole entity as JSON, written by Postgres, with its related and computed properties.

Equal states give equal text, wherever the rows are from.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import FromClause, Select, Text, and_, case, cast, func, true

from wakeline.database import constant
from wakeline.protocol import TooLarge
from wakeline.query.expressions import Sql, comparable, inner, one_row
from wakeline.query.properties import JoinedRow
from wakeline.query.rows import Rows
from wakeline.query.tree import Branch, EntityNode


class Nesting(NamedTuple):
    rows: Rows
    most: int
    """The most related rows in one entity."""

    def entity(
        self, node: EntityNode, output: Sequence[str], row: FromClause, version: Sql | None = None
    ) -> Sql:
        """NULL where it has too many related rows. `version` stands in for the row's own."""
        keys = node.nested(output)
        text, count, branches = self._object(node, keys, row, version)
        if not branches:
            return text
        within = case((count <= constant(self.most), text))
        entity = _over(inner(within), one_row(), branches).scalar_subquery()
        # Each list ends at the limit, but lists in lists multiply, so their rows are counted first.
        deepest = [each for each in _listed(node, output) if sum(step.many for step in each.lineage()) > 1]
        return case((and_(*(self._has_few(each, row) for each in deepest)), entity)) if deepest else entity

    def _has_few(self, node: EntityNode, root: FromClause) -> Sql:
        rows = node.rows_from(root, self.rows)[1]
        return ~rows.offset(constant(self.most)).exists()

    def _object(
        self, node: EntityNode, keys: dict[str, Branch | None], row: FromClause, version: Sql | None = None
    ) -> tuple[Sql, Sql, list[FromClause]]:
        """Its text, how many related rows that holds, and the subqueries that both read."""
        pieces: list[Sql] = []
        joined = JoinedRow(row, (node.property(key) for key, branch in keys.items() if not branch), self.rows)
        count, branches = constant(0), [*joined.joins]
        for key, branch in keys.items():
            if branch:
                branches.append(self._branch(branch, row))
                value: Sql = branches[-1].c.text
                count += func.coalesce(branches[-1].c.rows, constant(0))
            elif key == "VERSION" and version is not None:
                value = cast(version, Text)
            else:
                value = node.property(key).as_json(joined, self.rows)
            label = ("," if pieces else "{") + msgspec.json.encode(key).decode() + ":"
            pieces += constant(label), func.coalesce(value, constant("null"))
        pieces.append(constant("}" if pieces else "{}"))
        return _concatenated(pieces), count, branches

    def _branch(self, branch: Branch, parent: FromClause) -> FromClause:
        node = branch.node
        source, condition = node.rows_of(parent, self.rows)
        order = [comparable(source.c[column.name], column) for column in node.shape.key] if node.many else []
        most = constant(self.most + 1 if node.many else 1)
        row = inner(source).where(condition).order_by(*order).limit(most).lateral()
        text, count, branches = self._object(node, node.nested(branch.output), row)
        count += constant(1)
        if node.many:  # Nothing between the sort and here can change the order.
            text = func.concat(constant("["), func.string_agg(text, constant(",")), constant("]"))
            count = func.sum(count)
        return _over(inner(text.label("text"), count.label("rows")), row, branches).lateral()


def too_many_rows(id: str, most: int) -> TooLarge:
    return TooLarge(
        f"The entity {id} has more than {most} related rows, the limit WAKELINE_MAX_RELATED_ROWS. "
        "Narrow the relation with criteria, or serve its rows in a feed of their own.",
        details={"id": id},
    )


def _concatenated(texts: Sequence[Sql]) -> Sql:
    """By halves, so that no text is copied often. `concat` and arrays take an eighth longer for a page."""
    if len(texts) == 1:
        return cast(texts[0], Text)
    half = len(texts) // 2
    return func.textcat(_concatenated(texts[:half]), _concatenated(texts[half:]), type_=Text)


def _listed(node: EntityNode, output: Sequence[str]) -> Iterator[EntityNode]:
    for branch in filter(None, node.nested(output).values()):
        if branch.node.many:
            yield branch.node
        yield from _listed(*branch)


def _over(query: Select[Any], row: FromClause, branches: Sequence[FromClause]) -> Select[Any]:
    for branch in branches:
        row = row.outerjoin(branch, true())
    return query.select_from(row)
