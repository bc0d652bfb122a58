"""Checking a route against the database: its mistakes, its warnings, and the indexes that it needs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from sqlalchemy import func, null

from wakeline.changelog import Column, TrackedTable, index_advice, index_by, leading_columns
from wakeline.database import Connection, Database
from wakeline.protocol import SetupError
from wakeline.query.changed_rows import ChangeFinder
from wakeline.query.comparisons import is_defined
from wakeline.query.criteria import comparisons_of
from wakeline.query.declarations import manifest_key
from wakeline.query.expressions import cast_to, comparable
from wakeline.query.properties import Property, Rollup
from wakeline.query.rows import TableNode, finders_to
from wakeline.query.selection import RouteQuery
from wakeline.query.tree import EntityNode

_IS_UNIQUE = """
    select exists (
        select from pg_index i
        where i.indrelid = to_regclass($1) and i.indisunique and i.indisvalid and i.indpred is null
            and (i.indkey::int2[])[:i.indnkeyatts - 1]
                <@ array(select attnum from pg_attribute where attrelid = i.indrelid and attname = any($2))
    )
"""
_IS_PARTITIONED_BY_OTHERS = """
    select not partattrs::int2[]
        <@ array(select attnum from pg_attribute where attrelid = partrelid and attname = any($2))
    from pg_partitioned_table where partrelid = to_regclass($1)
"""


async def check_route(database: Database, route: RouteQuery) -> None:
    """Raises `SetupError` for what only Postgres can tell."""
    if route.predicate.values or not route.is_plain:
        async with database.snapshot() as connection:
            await _check_tree(connection, route.root)
            with manifest_key("query.criteria"):
                await route.predicate.check(connection)


async def _check_tree(connection: Connection, root: EntityNode) -> None:
    """The relations and rollups that a name has reached."""
    for node in root.below():
        where = f"relations.{node.path[-1]}"
        for near, far in node.by:
            await _check_comparable(connection, near, far, where)
        table, names = node.shape.table, [far.name for _, far in node.by]
        if not node.many and not await connection.fetchval(_IS_UNIQUE, table.quoted, names):
            remedy = f"Write many, or run: {await index_advice(connection, table, names, unique=True)}"
            if await connection.fetchval(_IS_PARTITIONED_BY_OTHERS, table.quoted, names):
                remedy = "Write many, since a unique key would need the columns of its partitioning."
            raise SetupError(
                f"{where} is one, but {table.name} has no unique key on {' and '.join(names)}. {remedy}"
            )
        with manifest_key(f"{where}.criteria"):
            await node.predicate.check(connection)
    for node in root, *root.below():
        for name, each in node.properties.items():
            if isinstance(each, Rollup) and each.function in ("min", "max") and each.column.kind == "other":
                least = func.min(cast_to(null(), each.column.type))
                if not await is_defined(connection, least):
                    raise SetupError(
                        f"entity.computed.{name}: {each.function} does not take a value of the type "
                        f"{each.column.type}. Give the related component a formula that casts it."
                    )


async def _check_comparable(connection: Connection, near: Column, far: Column, where: str) -> None:
    one, other = (comparable(cast_to(null(), each.type), each) for each in (near, far))
    remedy = "Relate columns of one type and collation."
    if not await is_defined(connection, one == other):
        raise SetupError(
            f"{where}.by pairs {near.name}, a {near.type}, with {far.name}, a {far.type}. {remedy}"
        )
    if len({near.collation, far.collation} - {None}) > 1:
        raise SetupError(f"{where}.by pairs {near.name} with {far.name}, whose collations differ. {remedy}")


async def index_changes(database: Database, route: RouteQuery) -> bool:
    """Has the changelog index a feed's changes by what joins them, and by what its clients select by.

    Returns whether it added an index, which gives the table a new revision.
    """
    root = route.root
    finders = [ChangeFinder(node.shape, [(far, near) for near, far in node.by]) for node in root.below()]
    selected = list(_selected_by(route))
    if route.is_plain:  # An index on the table shows which selectors matter.
        async with database.connection() as connection:
            leading = {index[0] for index in await leading_columns(connection, root.shape.table) if index}
        selected += [each for each in map(root.property, route.selectors) if each.column.name in leading]
    for each in selected:
        finders += finders_to(each.node, each.stored) if each.stored else []
    lacking: defaultdict[TrackedTable, set[str]] = defaultdict(set)
    for finder in finders:
        wanted = {column.name for column in finder.textual} if route.is_plain else {finder.join}
        if not finder.by_key and (missing := wanted - finder.shape.table.lookups.keys()):
            lacking[finder.shape.table] |= missing
    for table, names in lacking.items():
        await index_by(database, table, names)
    return bool(lacking)


async def warnings_of(
    database: Database, route: RouteQuery, *, feed: bool = True, inputs: Iterable[str] = ()
) -> list[str]:
    """About what works, but is slow or probably a mistake. `inputs` are the names that a route writes."""
    async with database.connection() as connection:
        indexes = await _missing_indexes(connection, route, feed=feed)
    return list(dict.fromkeys([*indexes, *_doubts(route, inputs)]))


async def _missing_indexes(connection: Connection, route: RouteQuery, *, feed: bool) -> list[str]:
    """A feed goes both ways: from an entity to its related rows, and from a changed row back."""
    warnings = []

    async def need(node: TableNode, columns: Sequence[Column], name: str) -> None:
        table, names = node.shape.table, [column.name for column in columns]
        if not any(index and index[0] in names for index in await leading_columns(connection, table)):
            warnings.append(
                f"No index serves {name}, so each look-up reads all of {table.name}. "
                f"Run: {await index_advice(connection, table, names)}"
            )

    for node in route.root.below():
        await need(node, [far for _, far in node.by], node.name)
        if feed and node.parent:
            await need(node.parent, [near for near, _ in node.by], node.name)
    if not feed:
        return warnings
    warnings += [
        f"The path or a claim selects by {name}, which is computed for every row on each first read. "
        "Select by a column with an index, which may be a generated one."
        for name in route.declaration.variables
        if route.root.property(name).can_fail
    ]
    for each in _selected_by(route):
        if each.stored and each.node.parent:
            await need(each.node, [each.stored], f"{each.node.name}.{each.stored.name}")
    return warnings + await _missing_for_windows(connection, route)


async def _missing_for_windows(connection: Connection, route: RouteQuery) -> list[str]:
    shape = route.shape
    indexes = await leading_columns(connection, shape.table)
    given = [each.stored.name for each in _selected_by(route) if each.stored and each.node is route.root]
    key = [name for name in shape.table.key if name not in given]
    needs = {}
    if given and not any(index and index[0] in given for index in indexes):
        needs["The path selects without an index"] = [*given, *key]
    if route.declaration.shows_entities and (created := shape.moments.get("CREATED")):
        after_given = ([name for name in index if name not in given] for index in indexes)
        if not any(names[:1] == [created.name] for names in after_given):
            needs["No index serves the order by CREATED"] = [*given, created.name, *key]
    return [
        f"{problem}, so each window reads the whole table. "
        f"Run: {await index_advice(connection, shape.table, names)}"
        for problem, names in needs.items()
    ]


def _selected_by(route: RouteQuery) -> Iterator[Property]:
    """What the path and the claims select by, each at the table that holds it."""
    for each in map(route.root.property, route.declaration.variables):
        yield from each.source.parts


def _doubts(route: RouteQuery, inputs: Iterable[str]) -> Iterator[str]:
    root, declaration, table = route.root, route.declaration, route.shape.table
    for node in root, *root.below():
        names = [*node.properties, *(inputs if node is root else ())]
        yield from (f"In {node.name}: " * (node is not root) + each for each in node.shape.renamed(names))
        yield from _renamed_joins(node)
        for name in node.shape.entity.computed.keys() & node.shape.by_column_name.keys() & set(names):
            if name not in node.shape.entity.properties.values():
                yield f"{name} is computed, so the column of that name is served as _{name}. Rename one."
    if declaration.output is None and table.excluded:
        yield (
            f"io:output is true, and {table.name} excludes {', '.join(table.excluded)}. A column "
            "that is added later is served, even if it holds a copy of that. List the output's properties."
        )
    visible = {root.property(name).source for name in (*route.output, *route.selectors)}
    for name in declaration.search:
        if root.property(name).source not in visible:
            yield (
                f"query.search names {name}, which the route does not show. By searching, a client can find "
                "out what it holds. If that is meant, add it to query.selectors."
            )
    for comparison in comparisons_of(route.criteria):
        for value in filter(None, comparison.values):
            if "*" in value:
                yield f"query.criteria has {value!r}, in which * is plain text. For a part, use =contains=."
            elif "$" in value:
                yield (
                    f"query.criteria has {value!r}, in which $ is plain text. To select by the caller or the "
                    "path, use map:claims or a path variable."
                )


def _renamed_joins(node: EntityNode) -> Iterator[str]:
    for key, child in node.children.items():
        for written, columns in zip(node.shape.entity.relations[key].by.items(), child.by, strict=True):
            for was, now in zip(written, columns, strict=True):
                if was != now.name:
                    yield f"relations.{key}.by names {was}, which has been renamed. Write {now.name} instead."
