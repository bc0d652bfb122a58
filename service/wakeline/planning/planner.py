"""The steps of a plan: copy the schema, take a token from each feed, migrate, and present the tokens.

So the verdicts come from the code that will give them in production.
"""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from wakeline.app import Settings
from wakeline.database import Database
from wakeline.manifest import Manifest
from wakeline.planning.rehearsal import Effects, rehearse
from wakeline.planning.routes import Address, ServedRoute, served, take_tokens
from wakeline.planning.scratch import scratch_like
from wakeline.planning.tables import TablePlan, checks_of_rows, plan_tables, read_schema
from wakeline.planning.verdicts import Rehearsed, RoutePlan, judge


class Plan(Struct, frozen=True, kw_only=True):
    routes: list[RoutePlan]
    tables: list[TablePlan]
    notes: list[str]
    """What was not rehearsed or cannot be told, and in which order to migrate and deploy."""


async def make_plan(
    settings: Settings, manifest: Manifest, script: str | None, to: Manifest | None, scratch_url: str | None
) -> Plan:
    """Raises `SetupError` where the migration fails."""
    url = settings.database_url
    async with (
        Database(url) as real,
        scratch_like(url, real, scratch_url) as scratch,
        Database(scratch.url) as database,
    ):
        settings = replace(settings, database_url=scratch.url, standby_url=None)
        async with served(manifest, settings) as old:
            tokens = {address: await take_tokens(route, database) for address, route in old.items()}
        before = await read_schema(database, Effects())
        early = await _problems(to, settings) if to and script else {}

        effects = await rehearse(scratch, script) if script else Effects()
        notes = [*scratch.notes, *effects.notes, *await checks_of_rows(real, before, effects)]
        after = await read_schema(database, effects)
        tables = await plan_tables(real, before, after, effects)

        late = await _problems(manifest, settings) if to and script else {}
        async with served(to or manifest, settings) as new:
            change = Rehearsed(before, after, effects, has_sql=bool(script))
            routes = await judge(database, change, old, new, tokens)
    # Only what the other step mends tells anything about the order.
    early = {address: name for address, name in early.items() if not new[address].problem}
    late = {address: name for address, name in late.items() if not old[address].problem}
    newly_broken = _broken(new) - _broken(old)
    if to and script and not newly_broken:  # Otherwise no order works.
        notes.append(_order(early, late))
    return Plan(routes=routes, tables=tables, notes=notes)


async def _problems(manifest: Manifest, settings: Settings) -> dict[Address, str]:
    """The names of the routes that do not fit the tables as they are now."""
    async with served(manifest, settings) as routes:
        return {address: route.route.name for address, route in routes.items() if route.problem}


def _broken(routes: Mapping[Address, ServedRoute]) -> set[Address]:
    return {address for address, route in routes.items() if route.problem}


def _order(early: Mapping[Address, str], late: Mapping[Address, str]) -> str:
    needs_it = f"The new manifest needs the migration for {', '.join(early.values())}."
    breaks = f"Under the old manifest, the migration breaks {', '.join(late.values())}."
    if early and late:
        return (
            f"No order is without a 503. {needs_it} {breaks} Add in one migration, and drop in a later one."
        )
    if early:
        return f"Migrate first, then deploy. {needs_it}"
    return f"Deploy first, then migrate. {breaks}" if late else "Migrate and deploy in either order."
