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
)
from wakeline.entities import EntityCall, EntityPlan, Values, refused_value
from wakeline.imports.rejected_rows import BadRow, Bisection, OutOfTime
from wakeline.imports.sheets import MOST_PROBLEMS, Layout, Problem, Report, Sheet, read_sheet
from wakeline.imports.staging import StagingTable
from wakeline.imports.upserts import Upserts
from wakeline.protocol import Refusal
from wakeline.query import Predicate

_BATCH_ROWS = 2500


async def import_sheet(call: EntityCall, upload: AsyncIterator[bytes], charset: str) -> Report:
    plan, values, collection = call.plan, call.plan.values(call.inputs), call.collection
    async with call.snapshot() as connection:
        if refused := await refused_value(connection, values):
            raise refused
    async with (
        read_sheet(upload, charset, _layout(plan)) as sheet,
        collection.importing,
        call.step(values) as connection,
    ):
        scope = await call.scope(connection)
        await Import(connection, plan, scope, values, sheet).run(collection.database.max_query_seconds)
        return sheet.report


def _layout(plan: EntityPlan) -> Layout:
    refused = (field for field in plan.fields if field not in (*plan.writable, *plan.given))
    return Layout(taken=plan.writable, refused=tuple(refused), overridden=plan.given)


class Import:
    """It runs inside the caller's transaction, and fills in the sheet's report."""

    def __init__(
        self, connection: Connection, plan: EntityPlan, scope: Predicate, path: Values, sheet: Sheet
    ) -> None:
        self._connection = connection
        self._plan = plan
        self._sheet = sheet
        self._report = sheet.report
        self._staging = StagingTable(connection, sheet.fields)
        self._upserts = Upserts(connection, plan.shape, scope, self._staging, path)
        self._blocked: dict[int, Problem] = {}
        """Refused for the sake of another row, which the sheet may yet add or change."""

    async def run(self, max_bisecting_seconds: float) -> None:
        bisection = Bisection(self._connection, max_bisecting_seconds)
        await self._connection.execute("set constraints all immediate")  # At commit, no row could be blamed.
        try:
            await self._stage(bisection)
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
        for rows in self._sheet.batches():
            await bisection.write_good_rows(rows, self._copy, self._reject_cell)
        if not self._upserts.has_keys:
            return
        await self._staging.analyze()
        if self._sheet.has_trimmed_cells:
            await self._upserts.keep_stored_texts()
        if repeats := await self._staging.drop_repeats(MOST_PROBLEMS):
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
            outside = await self._upserts.write(lines)
        except asyncpg.PostgresError as error:
            if is_violation(error):
                raise BadRow(error) from None
            raise
        for line in outside:
            self._report.reject(self._outside_scope(line))
        for line in outside or lines:
            self._blocked.pop(line, None)
        return outside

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
        reason = f"The row is outside {self._plan.scope_in_words}, or would be once it is written."
        if not self._upserts.takes_new_keys:
            reason += " Or it is new: then leave its key empty, since the table makes it."
        return Problem(line, None, reason)

    def _reject_blocked(self) -> None:
        for problem in self._blocked.values():
            self._report.reject(problem)


def _problem(line: int, violation: Violation) -> Problem:
    return Problem(
        line, violation.properties[0] if len(violation.properties) == 1 else None, violation.message
    )
