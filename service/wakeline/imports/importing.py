"""Writing a sheet's rows into the table, all but those that it refuses."""

from collections.abc import AsyncIterator, Sequence

import asyncpg

from wakeline.database import (
    Connection,
    Violation,
    is_about_other_rows,
    is_violation,
    row_violation,
    translate,
    value_violation,
    with_databases_money,
)
from wakeline.entities import EntityCall, EntityPlan, refused_value, respelled
from wakeline.imports.bisection import BadRow, Bisection, OutOfTime
from wakeline.imports.sheets import MOST_PROBLEMS, Layout, Money, Problem, Report, Sheet, read_sheet
from wakeline.imports.staging import StagingTable
from wakeline.imports.upserts import Upserts, hooks_of
from wakeline.protocol import Refusal

_BATCH_ROWS = 2500


async def import_sheet(
    call: EntityCall, upload: AsyncIterator[bytes], charset: str, currency: str | None
) -> Report:
    """`currency` is the code of the one that the route's amounts are in."""
    plan, values, operation = call.plan, call.plan.values(call.inputs), call.operation
    async with call.snapshot() as connection:
        if refused := await refused_value(connection, values):
            raise refused
        layout = _layout(plan, currency, await _money(connection, plan))
    async with (
        read_sheet(upload, charset, layout, operation.importing) as sheet,
        operation.importing,
        call.step(values) as connection,
    ):
        scope, staging = await call.scope(connection), StagingTable(connection, sheet.fields)
        path, hooks = await respelled(connection, values), await hooks_of(connection, plan.shape)
        upserts = Upserts(connection, plan.shape, scope, staging, path, hooks)
        await _Import(connection, plan, sheet, staging, upserts).run(operation.database.max_query_seconds)
        return sheet.report


def _layout(plan: EntityPlan, currency: str | None, money: Money) -> Layout:
    entity = plan.rules.entity
    return Layout(
        taken=plan.writable,
        refused=tuple(field for field in plan.fields if field not in (*plan.writable, *plan.given)),
        overridden=plan.given,
        computed=tuple(entity.computed),
        relations=tuple(entity.relations),
        key=plan.key,
        key_of=plan.shape.key_of,
        currency=currency,
        money=money,
    )


async def _money(connection: Connection, plan: EntityPlan) -> Money:
    if not any(field.column.type == "money" for field in plan.writable):
        return Money()
    async with with_databases_money(connection):
        ((one, places),) = await connection.fetch("select 1::money::text, scale(1::money::numeric)")
    return Money.like(one, places)


class _Import:
    """It runs inside the caller's transaction, and fills in the sheet's report."""

    def __init__(
        self, connection: Connection, plan: EntityPlan, sheet: Sheet, staging: StagingTable, upserts: Upserts
    ) -> None:
        self._connection = connection
        self._plan = plan
        self._sheet = sheet
        self._report = sheet.report
        self._staging = staging
        self._upserts = upserts
        self._blocked: dict[int, Problem] = {}
        """Refused for the sake of another row, which the sheet may yet add or change."""

    async def run(self, max_bisecting_seconds: float) -> None:
        bisection = Bisection(self._connection, max_bisecting_seconds)
        await self._connection.execute("set constraints all immediate")  # At commit, no row could be blamed.
        try:
            await self._stage(bisection)
            await self._drop_repeats()
            await self._staging.move_sequences(self._plan.shape.table.quoted)
            await self._write(bisection)
        except OutOfTime:
            self._reject_blocked()
            raise Refusal(
                "TOO_MANY_PROBLEMS",
                "So many rows break constraints that finding them ran past WAKELINE_MAX_QUERY_SECONDS. "
                "Nothing was imported. Mend the sheet, beginning with these problems.",
                details={"problems": self._report.problems},
            ) from None
        self._reject_blocked()

    async def _stage(self, bisection: Bisection) -> None:
        await self._staging.create()
        async with with_databases_money(self._connection):
            for rows in self._sheet.batches():
                await bisection.write_good_rows(rows, self._copy, self._reject_cell)
            if self._upserts.has_keys:
                await self._staging.analyze()
                if self._sheet.has_altered_cells:
                    await self._upserts.keep_stored_texts()
        if not self._sheet.has_altered_cells:
            return
        count, doubts = await self._staging.drop_doubtful(MOST_PROBLEMS)
        self._report.rejected += count
        for line, field, reason in doubts:
            self._report.note(Problem(line, field.property, reason))

    async def _drop_repeats(self) -> None:
        if self._upserts.has_keys and (repeats := await self._staging.drop_repeats(MOST_PROBLEMS)):
            key = [field.property for field in self._sheet.fields if field.key]
            self._report.rejected += repeats[0][2]
            for line, kept, _ in repeats:
                reason = f"Line {kept} has the same {' and '.join(key)}, and is taken instead."
                self._report.note(Problem(line, key[0] if len(key) == 1 else None, reason))

    async def _write(self, bisection: Bisection) -> None:
        after = 0
        while lines := await self._staging.lines(after, _BATCH_ROWS):
            after = lines[-1]
            self._report.imported += await bisection.write_good_rows(lines, self._upsert, self._reject_row)
        while lines := list(self._blocked):
            settled = await bisection.write_good_rows(lines, self._upsert, self._reject_row)
            self._report.imported += settled
            if not settled:
                break

    async def _copy(self, rows: Sequence[bytes]) -> frozenset[bytes]:
        try:
            await self._staging.copy(rows)
        except asyncpg.PostgresError as error:
            # An extension's type may refuse its input under any code, even that of an internal error.
            if is_violation(error) or (self._staging.field_of(error) and not translate(error)):
                raise BadRow(error) from None
            raise
        return frozenset()

    async def _upsert(self, lines: Sequence[int]) -> set[int]:
        try:
            unwritten = await self._upserts.write(lines)
        except asyncpg.PostgresError as error:
            if is_violation(error):
                raise BadRow(error) from None
            raise
        for line, is_outside in unwritten.items():
            self._report.reject(self._outside_scope(line) if is_outside else self._turned_away(line))
        for line in unwritten or lines:
            self._blocked.pop(line, None)
        return set(unwritten)

    async def _reject_cell(self, row: bytes, bad: BadRow) -> None:
        assert bad.error
        field = self._staging.field_of(bad.error)
        violation = value_violation(bad.error, field.property) if field else await self._violation(bad.error)
        self._report.reject(_problem(int(row.partition(b"\t")[0]), violation))

    async def _reject_row(self, line: int, bad: BadRow) -> None:
        error = bad.error
        self._blocked[line] = (
            _problem(line, await self._violation(error)) if error else self._outside_scope(line)
        )
        if not (error and is_about_other_rows(error)):
            self._report.reject(self._blocked.pop(line))

    async def _violation(self, error: asyncpg.PostgresError) -> Violation:
        return await row_violation(
            error, self._connection, {self._plan.shape.table.quoted: self._plan.properties}
        )

    def _outside_scope(self, line: int) -> Problem:
        if not (names := self._plan.scope_names):
            return self._turned_away(line)
        words = " or ".join(name.removesuffix("_id").replace("_", " ").replace(".", "'s ") for name in names)
        if set(names) <= set(self._plan.rules.variables):
            return Problem(line, None, f"The row belongs to another {words}, or would. You cannot change it.")
        return Problem(line, None, f"The row's {words} is not, or would not be, one that you may import.")

    def _turned_away(self, line: int) -> Problem:
        if self._upserts.takes_new_keys:
            return Problem(line, None, "The table turned the row away, and gave no reason.")
        reason = "The table turned the row away. If it is new, leave its key empty: the table makes it."
        return Problem(line, None, reason)

    def _reject_blocked(self) -> None:
        for problem in self._blocked.values():
            self._report.reject(problem)


def _problem(line: int, violation: Violation) -> Problem:
    return Problem(
        line, violation.properties[0] if len(violation.properties) == 1 else None, violation.message
    )
