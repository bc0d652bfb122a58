"""Each route's verdict, and its cause in words.

A token says only that it has expired. To find the column behind that, each changed column in turn gets a
new stamp, as a rewrite gives it, and the feeds whose tokens then expire are those that use it. The same
finds the feeds that depend on what the schema alone cannot tell.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from wakeline.changelog import Column
from wakeline.database import Database, constant
from wakeline.planning.queued_writes import refused_inputs, refused_rows
from wakeline.planning.reach import mentions
from wakeline.planning.rehearsal import Effects
from wakeline.planning.routes import Address, ServedRoute, TokenHolder, refusal_of, take_tokens
from wakeline.planning.tables import ScratchSchema, TableState
from wakeline.protocol import SetupError, TokenExpired, Unavailable

_RESTAMP = """
    update wakeline.tables set revision = gen_random_uuid(), columns = (
        select jsonb_agg(case
            when c ->> 'name' = any($2) then c || jsonb_build_object('stamp', gen_random_uuid()) else c
        end)
        from jsonb_array_elements(columns) c
    ) where id = $1
"""
_NEW_ROUTE = "To spare old apps, leave this route as it is and serve the change at a new path."
_NEW_COLUMN = "To spare old apps, add a new column beside the old one, and serve it at a new path."
_LIST_THE_OUTPUT = "List the route's properties in io:output, so that other columns do not concern it."
_KEEP_THE_ROUTE = "Keep the route until wakeline status shows that it is no longer used."
_MEND_FIRST = "Deploy a manifest that fits the tables both before and after, and plan it with --to."
_REHEARSE = "To be sure, run the migration on a copy that has the rows."
_NO_READ = "Nothing avoids it. Migrate at a time when clients can read again."
_UNTRACKED = re.compile(r"The table (.+) is not tracked\.")
_WRITES = ("create", "replace", "update", "delete", "import")


class RoutePlan(Struct, kw_only=True):
    route: str
    verdict: Literal["live", "reread", "broken"] = "live"
    cause: str | None = None
    remedy: str | None = None
    certain: bool = True
    """Otherwise `cause` says what the schema alone cannot tell."""
    refused: list[str] = []
    """The requests of old apps, such as queued writes, that are refused although the route works."""


class Rehearsed(NamedTuple):
    before: ScratchSchema
    after: ScratchSchema
    effects: Effects
    has_sql: bool


class _Suspect(NamedTuple):
    table: TableState
    columns: list[str]
    cause: str
    remedy: str


async def judge(
    database: Database,
    change: Rehearsed,
    old: Mapping[Address, ServedRoute],
    new: Mapping[Address, ServedRoute],
    readers: Mapping[Address, Sequence[TokenHolder]],
) -> list[RoutePlan]:
    plans = {}
    for address in {**old, **new}:
        was, now = old.get(address), new.get(address)
        plans[address] = plan = RoutePlan(route=(now or old[address]).route.name)
        if not now:
            _decide(plan, "broken", "The route is gone.", _KEEP_THE_ROUTE)
        elif now.problem:
            already = "It is broken already. " if was and was.problem else ""
            _decide(plan, "broken", already + now.problem, _remedy_for(now.problem, change))
        elif now.unfilled and not (was and was.unfilled):
            cause = f"Every write is refused: {now.unfilled[0]} needs a value, and no caller can give one."
            _decide(plan, "broken", cause, "Give the column a default, or let it be null.")
        elif not was:
            plan.cause = "The route is new."
        elif was.route.endpoint != now.route.endpoint and (was.query or now.query):
            _decide(plan, "broken", f"Its endpoint is now {now.route.endpoint}.", _KEEP_THE_ROUTE)
        else:
            plan.refused = list(_refused(change, was, now))
            if now.feed:
                await _present(plan, readers[address], change, was, now)
            elif doubt := _doubt_of_code(change, now):
                plan.cause, plan.remedy, plan.certain = doubt, _REHEARSE, False

    feeds = [(plans[address], route) for address, route in new.items() if route.feed and address in old]
    expired = [(plan, route) for plan, route in feeds if plan.verdict == "reread" and plan.certain]
    for suspect in _changed_columns(change):
        for plan in await _using(database, suspect, expired):
            _decide(plan, "reread", suspect.cause, suspect.remedy)
    for plan, _ in expired:
        plan.cause = plan.cause or "A column that it uses has changed."
    for suspect in _doubts(change):
        for plan in await _using(database, suspect, [each for each in feeds if each[0].verdict == "live"]):
            _decide(plan, "reread", suspect.cause, suspect.remedy)
            plan.certain = False
    return list(plans.values())


def _remedy_for(problem: str, change: Rehearsed) -> str:
    if not (untracked := _UNTRACKED.search(problem)):
        return _MEND_FIRST
    if not change.has_sql:
        return "Track it before you deploy."
    return f"End the migration with: select wakeline.track({constant(untracked[1])});"


def _decide(plan: RoutePlan, verdict: Literal["reread", "broken"], cause: str, remedy: str) -> None:
    plan.verdict, plan.remedy = verdict, plan.remedy or remedy
    plan.cause = f"{plan.cause} {cause}" if plan.cause else cause


async def _present(
    plan: RoutePlan, readers: Sequence[TokenHolder], change: Rehearsed, was: ServedRoute, now: ServedRoute
) -> None:
    if not readers:
        why = "it is broken now" if was.problem else "no value was found for its path"
        _decide(plan, "reread", f"Cannot tell whether its tokens live, because {why}.", _REHEARSE)
        plan.certain = False
    for reader in readers:
        refusal = await refusal_of(now, reader)
        if isinstance(refusal, SetupError | Unavailable):
            _decide(plan, "broken", str(refusal), _MEND_FIRST)
            return
        if isinstance(refusal, TokenExpired) or (refusal and not reader.habit):
            plan.verdict = "reread"
            plan.cause = reader.habit and f"Only for clients that {reader.habit}:"
            if not isinstance(refusal, TokenExpired):
                plan.refused.append(f"A request with an old value in its path may be refused: {refusal}")
            for cause, remedy in _declared_changes(change, was, now):
                _decide(plan, "reread", cause, remedy)
            return
        if refusal:
            plan.refused.append(f"Clients that {reader.habit} are refused: {refusal}")


def _declared_changes(change: Rehearsed, was: ServedRoute, now: ServedRoute) -> Iterator[tuple[str, str]]:
    """The causes, each with its remedy, that show without a token."""
    if set(was.output) != set(now.output):
        gained = [each for each in now.output if each not in was.output]
        lost = sorted(set(was.output) - set(now.output))
        said = [f"{verb} {', '.join(names)}" for verb, names in (("gains", gained), ("loses", lost)) if names]
        yield (
            f"Its output {' and '.join(said)}.",
            _LIST_THE_OUTPUT if now.route.output is True else _NEW_ROUTE,
        )
    earlier_definitions = was.definitions
    changed = [name for name, each in now.definitions.items() if earlier_definitions.get(name, each) != each]
    if changed:
        yield f"The manifest changes {' and '.join(changed)}.", _NEW_ROUTE
    for table in (change.after.tracked[id] for id in now.tables):
        earlier = change.before.tracked.get(table.record.id)
        if not earlier and not changed and was.output == now.output:
            yield f"{table.record.name} is tracked anew.", "Leave it tracked during the migration."
        elif earlier and earlier.key_slots != table.key_slots:
            yield f"{table.record.name} has another primary key.", _NO_READ


def _changed_columns(change: Rehearsed) -> Iterator[_Suspect]:
    for id, table in change.after.tracked.items():
        if not (earlier := change.before.tracked.get(id)):
            continue
        by_name = {column.name: column for column in earlier.record.columns}
        by_slot = {column.slot: column for column in earlier.record.columns}
        for column in table.record.columns:
            was = by_slot.get(column.slot)
            if what := _what_happened(was, column, by_name.get(column.name), column.slot in table.rewritten):
                cause = f"The column {column.name} of {table.record.name} {what}."
                yield _Suspect(table, [column.name], cause, _NEW_COLUMN)


def _what_happened(was: Column | None, now: Column, namesake: Column | None, rewritten: bool) -> str | None:
    if namesake and namesake.slot != now.slot:
        return "is another one than before"
    if not was or not (rewritten or was.order_stamp != now.order_stamp):
        return None
    if was.declared_type != now.declared_type:
        return f"is rewritten, from {was.declared_type} to {now.declared_type}"
    return "has another collation" if was.collation != now.collation else "is rewritten"


def _doubts(change: Rehearsed) -> Iterator[_Suspect]:
    for doubt in dict.fromkeys(change.effects.doubts):
        for table in change.after.tracked.values():
            if table.oid == doubt.table:
                names = [
                    name for number, name in table.column_names.items() if doubt.column in (None, number)
                ]
                cause = f"The schema alone cannot tell {doubt.reason}. Assume that clients read again."
                yield _Suspect(table, names, cause, _NEW_COLUMN if doubt.column else _REHEARSE)


async def _using(
    database: Database, suspect: _Suspect, feeds: Sequence[tuple[RoutePlan, ServedRoute]]
) -> list[RoutePlan]:
    id = suspect.table.record.id
    taken = [(plan, route, await take_tokens(route, database)) for plan, route in feeds if id in route.tables]
    async with database.transaction() as connection:
        await connection.execute(_RESTAMP, id, suspect.columns)
    return [
        plan for plan, route, readers in taken if any([await refusal_of(route, each) for each in readers])
    ]


def _refused(change: Rehearsed, was: ServedRoute, now: ServedRoute) -> Iterator[str]:
    if was.route.access.rules != now.route.access.rules:
        yield "Its access rules change, so a caller whom they no longer admit is refused."
    if now.feed:
        if lost := [name for name in was.selectors if name not in now.selectors and name in was.output]:
            yield f"Clients that filter or sort by {' or '.join(lost)} are refused."
        return
    conditions = list(refused_inputs(was, now))
    if now.tables and now.route.endpoint in _WRITES:
        if earlier := change.before.tracked.get(now.tables[0]):
            conditions += refused_rows(now.route.endpoint, earlier, change.after.tracked[now.tables[0]])
        old, new = was.route, now.route
        if old.query.criteria != new.query.criteria or old.scope.keys() != new.scope.keys():
            conditions.append("is outside the route's new scope")
    yield from (f"A queued write is refused if it {condition}." for condition in conditions)


def _doubt_of_code(change: Rehearsed, route: ServedRoute) -> str | None:
    """Of a route that has no tokens. Neither the user's operations nor their triggers have been run."""
    if not route.tables:
        return "It runs your own code. Cannot tell whether its SQL fits." if change.has_sql else None
    oids = {change.after.tracked[id].oid for id in route.tables}
    for doubt in change.effects.doubts:
        if doubt.table in oids and doubt.column is None:
            return f"The schema alone cannot tell {doubt.reason}."
    own = change.after.tracked[route.tables[0]]
    for id, earlier in change.before.tracked.items() if route.route.endpoint in _WRITES else ():
        table = change.after.tracked.get(id, earlier)
        if table is own or mentions(own.trigger_code, table.record.table_name):
            for name in earlier.column_names.values():
                if name not in table.column_names.values() and mentions(own.trigger_code, name):
                    return (
                        f"A trigger of {own.record.name} mentions {name}, which {table.record.name} "
                        "no longer has. Cannot tell whether that fails each write."
                    )
    return None
