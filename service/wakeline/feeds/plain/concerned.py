"""Which of many predicates a few changes concern, in one statement whatever their criteria."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.json import encode
from sqlalchemy import (
    ARRAY,
    BindParameter,
    Integer,
    Select,
    SelectBase,
    Text,
    and_,
    bindparam,
    column,
    exists,
    func,
    select,
    true,
    union_all,
)
from sqlalchemy.dialects.postgresql import array
from sqlalchemy.sql.visitors import replacement_traverse

from wakeline.changelog import TrackedTable, changes
from wakeline.database import Connection, Statements, constant
from wakeline.feeds.plain.changes import in_stretch, previous
from wakeline.query import Predicate, Sql, cast_to, value_in

_FORMS_A_STATEMENT = 200


class ConcernFinder:
    def __init__(self, table: TrackedTable) -> None:
        change = changes.alias("change")
        sides = (
            func.unnest(array([change.c.image, previous(change, lambda image: image)]))
            .table_valued("image")
            .render_derived()
        )
        self._images = (
            select(sides.c.image)
            .select_from(change.join(sides, true()))
            .where(change.c.table_id == constant(table.id), in_stretch(change.c.position))
            .cte("images")
            .prefix_with("materialized")
        )
        self._statements = Statements()

    async def find(
        self, connection: Connection, predicates: Sequence[Predicate], after: int, head: int
    ) -> set[Predicate]:
        """Those that an entity matched before or after one of the changes."""
        by_form: defaultdict[str, list[int]] = defaultdict(list)
        for number, predicate in enumerate(predicates):
            by_form[repr(predicate.form)].append(number)
        forms, concerned = sorted(by_form), set()
        for start in range(0, len(forms), _FORMS_A_STATEMENT):
            some = tuple(forms[start : start + _FORMS_A_STATEMENT])
            statement = self._statements.get(some, self._statement, (predicates[by_form[f][0]] for f in some))
            askers = [[{"number": n, **predicates[n].values} for n in by_form[form]] for form in some]
            rows = await statement.fetch(connection, after=after, until=head, askers=encode(askers).decode())
            concerned |= {predicates[number] for (number,) in rows}
        return concerned

    def _statement(self, examples: Iterable[Predicate]) -> SelectBase:
        return union_all(*(self._of_form(place, each) for place, each in enumerate(examples)))

    def _of_form(self, place: int, example: Predicate) -> Select[Any]:
        """The predicates of one form differ only in their values, which here come from a row each."""
        given = cast_to(cast_to(bindparam("askers"), "text"), "jsonb").op("->")(constant(place))
        values = (column(k, Text if isinstance(v, str) else ARRAY(Text)) for k, v in example.values.items())
        askers = (
            func.jsonb_to_recordset(given)
            .table_valued(column("number", Integer), *values)
            .render_derived(with_types=True)
        )
        image = self._images.c.image
        # The predicate implies its equalities. Said apart, they let Postgres join by a hash.
        equalities = (value_in(image, each.column) == each.value for each in example.equalities)

        def from_askers(element: Any, **_: Any) -> Any:
            return (
                askers.c[element.key]
                if isinstance(element, BindParameter) and element.key in example.values
                else None
            )

        matches: Sql = replacement_traverse(
            and_(*equalities, example.on_image(image)), {"stop_on": [self._images]}, from_askers
        )
        return select(askers.c.number).where(
            exists().select_from(self._images).where(matches).correlate(askers)
        )
