"""What a route selects and shows: as its manifest says, over its tables, and for one client."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import TypeAlias

from sqlalchemy import ClauseElement, null, select

from wakeline.changelog import Column, TrackedTable
from wakeline.database import Connection, Database, Statement, Statements
from wakeline.protocol import InvalidInput, Limits, SetupError
from wakeline.query.comparisons import is_defined
from wakeline.query.criteria import (
    EVERYTHING,
    WINDOW_ORDERS,
    AnyOf,
    Comparison,
    Criteria,
    Order,
    all_of,
    equals,
    parse_criteria,
    parse_order,
    parse_search,
    properties_of,
    wrong_parameter,
)
from wakeline.query.declarations import QueryDeclaration, manifest_key
from wakeline.query.expressions import Row, Sql, cast_to, is_json
from wakeline.query.predicates import Equality
from wakeline.query.properties import Property
from wakeline.query.rows import LIVE, Rows, TableNode, Uses, finders_to
from wakeline.query.tree import EntityNode, entities_reached

SortTerms: TypeAlias = Sequence[tuple[Property, bool]]
"""Each with whether it descends. The columns of the key come last."""


class ParsedQuery:
    """What the manifest alone tells of a route. Raises `SetupError` for a mistake that shows there."""

    def __init__(self, declaration: QueryDeclaration, limits: Limits) -> None:
        self.declaration = declaration
        self.limits = limits
        with manifest_key("query.criteria"):
            text = declaration.criteria.strip().removesuffix(";")
            self.criteria = parse_criteria(text, limits) if text else EVERYTHING
        with manifest_key("query.sort"):
            self.order = parse_order(declaration.sort or "")
            if self.order not in WINDOW_ORDERS:
                raise InvalidInput("A feed's own order is id, id:desc, CREATED or CREATED:desc.")
        self.names = {
            **declaration.output_by_key(),
            "query.selectors": declaration.selectors or (),
            "query.search": declaration.search,
            "query.criteria": sorted(properties_of(self.criteria)),
            "query.sort": tuple(dict(self.order)),
            "The path": declaration.variables,
        }
        """By the manifest's key that holds them."""
        entity, names = declaration.entity, [name for each in self.names.values() for name in each]
        reached = entities_reached(entity, declaration.entities, names)
        self.is_plain = not reached and not entity.computed.keys() & names
        """Whether it names only columns of its own table."""
        self.entities = tuple(dict.fromkeys((entity, *reached)))
        """Those that it may read, its own first."""


class RouteQuery:
    """What one route selects and shows. It holds for one revision of each table."""

    def __init__(self, parsed: ParsedQuery, root: EntityNode) -> None:
        self.declaration = declaration = parsed.declaration
        self.limits = parsed.limits
        self.criteria = parsed.criteria
        self.order = parsed.order
        self.is_plain = parsed.is_plain
        self.root = root
        self.shape = root.shape
        self.output = root.shape.properties if declaration.output is None else declaration.output
        self.selectors = self.output if declaration.selectors is None else declaration.selectors
        self.names = [name for each in parsed.names.values() for name in each]
        for key, names in parsed.names.items():
            root.require(names, key)
        _check_nesting(root, self.output)
        for name in declaration.search:
            if is_json(root.property(name).column) or root.find(name)[1] == "VERSION":
                raise SetupError(
                    f"query.search names {name}, which is JSON or a VERSION. To search a part of JSON, "
                    "name a formula such as colour: details ->> 'colour'."
                )
        with manifest_key("query.criteria"):
            self.predicate = root.where(self.criteria)
        """Of the route's own criteria."""
        self.statements = Statements()
        self._selections = lru_cache(maxsize=4096)(Selection)

    def select(
        self,
        path: tuple[str, ...] = (),
        variables: tuple[tuple[str, str], ...] = (),
        criteria: str = "",
        sort: str = "",
        search: str = "",
    ) -> Selection:
        """Clients that ask alike get the same object, and so share their reads."""
        return self._selections(self, path, variables, criteria, sort, search)


class Selection:
    """One client's collection: the route's query with the client's path, criteria, search and sort.

    Raises `InvalidInput` where the client asks for what the route does not offer.
    """

    def __init__(
        self,
        route: RouteQuery,
        path: tuple[str, ...],
        variables: tuple[tuple[str, str], ...],
        criteria: str,
        sort: str,
        search: str,
    ) -> None:
        self.route = route
        self.root = route.root
        self.output = route.output
        self.path = path
        self.variables = variables
        self.asked = self._asked_criteria(criteria)
        self.words = self._asked_words(search)
        self.order = self._asked_order(sort) if sort else route.order
        self.terms: SortTerms = [
            (part, descending) for name, descending in self.order for part in self.root.property(name).parts
        ]
        # Each word has a join of its own, so two words may be found in two related rows.
        searched = route.declaration.search
        groups = (
            all_of(*(equals(*each) for each in variables), route.criteria),
            self.asked,
            *(AnyOf(tuple(Comparison(name, "search", (word,)) for name in searched)) for word in self.words),
        )
        self.criteria = all_of(*groups)
        self.scope = self.root.where(groups[0])
        """Of the path, the claims and the route. Its `values` are among those of `predicate`."""
        self.predicate = self.root.where(*groups)
        self.values = self.predicate.values
        self.form: Hashable = self.predicate.form, self.order
        """A route's selections of one form differ only in their `values`."""
        self._checked = False

    def matches(self, row: Row, rows: Rows = LIVE) -> Sql:
        return self.predicate.on_row(row, rows)

    def statement(self, build: Callable[..., ClauseElement], *options: Hashable) -> Statement:
        """`build(selection, *options)`, compiled once for all the selections of this form."""
        return self.route.statements.get((build, self.form, options), build, self, *options)

    async def check(self, database: Database) -> None:
        """Has Postgres read the client's values and sort. A token shows that this was done before."""
        if not self._checked:
            async with database.snapshot() as connection:
                await self.predicate.check(connection)
                for name, _ in self.order:
                    await _check_sortable(connection, name, self.root.property(name).column)
            self._checked = True

    @cached_property
    def selecting(self) -> Uses:
        """What decides whether an entity matches, and where it stands."""
        return self.root.uses([*self.predicate.names, *dict(self.order)])

    @cached_property
    def uses(self) -> Uses:
        return self.root.uses([*self.predicate.names, *dict(self.order), *self.output])

    @cached_property
    def versioned(self) -> set[TableNode]:
        """Where the output shows every change."""
        shown: set[TableNode] = {node for node, name in map(self.root.find, self.output) if name == "VERSION"}
        return shown - {self.root} if self.route.declaration.skip_unchanged else shown

    @cached_property
    def tables(self) -> list[TrackedTable]:
        by_id = {node.shape.table.id: node.shape.table for node in self.uses}
        return [by_id[id] for id in sorted(by_id)]

    @cached_property
    def scope_tables(self) -> set[int]:
        return {self.root.shape.table.id, *self.scope.related}

    @cached_property
    def tenant(self) -> Equality | None:
        """An equality from which the changelog's indexes lead to the entities."""
        for each in self.predicate.equalities:
            if all(finder.is_quick for finder in finders_to(each.node, each.column)):
                return each
        return None

    def _asked_criteria(self, text: str) -> Criteria:
        if not text:
            return EVERYTHING
        if self.route.declaration.criteria.strip()[-1:] not in ("", ";"):
            raise wrong_parameter("criteria", "This feed takes no criteria.")
        criteria = parse_criteria(text, self.route.limits)
        self._require_selectors(properties_of(criteria), "criteria")
        return criteria

    def _asked_words(self, text: str) -> tuple[str, ...]:
        words = parse_search(text, self.route.limits)
        if words and not self.route.declaration.search:
            raise wrong_parameter(
                "search", "This feed takes no search, as the manifest gives it no query.search."
            )
        return words

    def _asked_order(self, text: str) -> Order:
        order = parse_order(text)
        names = dict(order).keys() - {"id"} - dict(self.route.order).keys()
        self._require_selectors(names, "sort")
        for name in sorted(names):
            sorted_by = self.root.property(name)
            if sorted_by.many:
                raise wrong_parameter(
                    "sort",
                    f"sort cannot use {name}, which has several values for one entity. Sort by a computed "
                    f"property that has one, such as {{ max: {name} }} in the manifest.",
                )
            stored = sorted_by.source.stored
            if stored and is_json(stored) and stored.type != "jsonb":
                raise _no_order(name)
        return order

    def _require_selectors(self, names: set[str], parameter: str) -> None:
        allowed = set(self.route.selectors)
        if self.route.declaration.shows_entities:  # By its time, totals could be narrowed to one entity.
            allowed |= {"CREATED"} & self.root.shape.moments.keys()
            if "CREATED" in names - allowed:
                reason = "because the manifest names no entity.created"
                raise wrong_parameter(parameter, f"{parameter} cannot use CREATED, {reason}.")
        allowed = {name for name in allowed if self.root.find(name)[1] != "VERSION"}
        if refused := names - allowed:
            usable = ", ".join(sorted(allowed)) or "nothing"
            raise wrong_parameter(
                parameter, f"{parameter} cannot use {min(refused)[:100]}. It can use: {usable}."
            )


def order_by(terms: SortTerms, values: Iterable[Sql], *, nulls_from: int = 0) -> list[Sql]:
    """Takes each term's value. The terms before `nulls_from` are known not to be NULL.

    NULL sorts lowest. The SQL says so only for a nullable value, since it keeps Postgres from using an index.
    """
    order: list[Sql] = []
    for n, (value, (term, descending)) in enumerate(zip(values, terms, strict=True)):
        key = value.desc() if descending else value.asc()
        if term.column.nullable and n >= nulls_from:
            key = key.nulls_last() if descending else key.nulls_first()
        order.append(key)
    return order


def _check_nesting(node: EntityNode, output: Iterable[str]) -> None:
    for branch in filter(None, node.nested(output).values()):
        _check_nesting(*branch)


async def _check_sortable(connection: Connection, name: str, column: Column) -> None:
    sorting = select(null()).order_by(cast_to(null(), column.type)).scalar_subquery()
    if "other" in (column.kind, column.element) and not await is_defined(connection, sorting):
        raise _no_order(name)


def _no_order(name: str) -> InvalidInput:
    return wrong_parameter("sort", f"sort cannot use {name}, whose type has no order.")
