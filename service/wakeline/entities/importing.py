"""Writing a sheet's rows into the table, all but those that it refuses."""

from collections.abc import Sequence

import asyncpg

from wakeline.changelog import Predicate
from wakeline.database import Connection
from wakeline.entities.binding import Binding, Values
from wakeline.entities.faults import Fault, is_about_other_rows, row_fault, value_fault
from wakeline.entities.sheets import MOST_PROBLEMS, Problem, Sheet
from wakeline.entities.sifting import OutOfTime, Sieve
from wakeline.entities.staging import Staging
from wakeline.protocol import Refusal

_BATCH_ROWS = 2500


class Import:
    """It runs inside the caller's transaction, and fills in the sheet's report."""

    def __init__(
        self, connection: Connection, binding: Binding, scope: Predicate, path: Values, sheet: Sheet
    ) -> None:
        self._connection = connection
        self._binding = binding
        self._sheet = sheet
        self._report = sheet.report
        self._staging = Staging(connection, binding.shape, scope, sheet.fields, path)
        self._waiting: dict[int, Problem] = {}
        """Refused for the sake of another row, which the sheet may yet add or change."""

    async def run(self, max_sifting_seconds: float) -> None:
        sieve = Sieve(self._connection, max_sifting_seconds)
        await self._connection.execute("set constraints all immediate")  # At commit, no row could be blamed.
        try:
            await self._stage(sieve)
            await self._write(sieve)
        except OutOfTime:
            self._give_up_waiting()
            raise Refusal(
                "TOO_MANY_PROBLEMS",
                "So many rows break constraints that finding them ran past WAKELINE_MAX_QUERY_SECONDS. "
                "Nothing was imported. Mend the sheet, beginning with these problems.",
                details={"problems": self._report.problems},
            ) from None
        self._give_up_waiting()

    async def _stage(self, sieve: Sieve) -> None:
        await self._staging.create()
        for rows in self._sheet.batches():
            await sieve.sift(rows, self._staging.copy, self._refuse_cell)
        if repeats := await self._staging.drop_repeats(MOST_PROBLEMS):
            key = [field.property for field in self._sheet.fields if field.key]
            self._report.rejected += repeats[0][2]
            for line, kept, _ in repeats:
                reason = f"Line {kept} has the same {' and '.join(key)}, and is taken instead."
                self._report.note(Problem(line, key[0] if len(key) == 1 else None, reason))

    async def _write(self, sieve: Sieve) -> None:
        after = 0
        while lines := await self._staging.lines(after, _BATCH_ROWS):
            after = lines[-1]
            self._report.imported += await sieve.sift(lines, self._upsert, self._refuse_row)
        while lines := list(self._waiting):
            settled = await sieve.sift(lines, self._upsert, self._refuse_row)
            self._report.imported += settled
            if not settled:
                break

    async def _upsert(self, lines: Sequence[int]) -> set[int]:
        strays = await self._staging.upsert(lines)
        reason = f"The row is outside {self._binding.scope_in_words}, or would be once it is written."
        if not self._staging.inserts:
            reason += " Or it is new, and the table makes the keys of new rows itself."
        for line in strays:
            self._report.reject(Problem(line, None, reason))
        for line in strays or lines:
            self._waiting.pop(line, None)
        return strays

    async def _refuse_cell(self, row: bytes, error: asyncpg.PostgresError) -> None:
        field = self._staging.field_of(error)
        fault = value_fault(error, field.property) if field else await self._fault(error)
        self._report.reject(_problem(int(row.partition(b"\t")[0]), fault))

    async def _refuse_row(self, line: int, error: asyncpg.PostgresError) -> None:
        self._waiting[line] = _problem(line, await self._fault(error))
        if not is_about_other_rows(error):
            self._report.reject(self._waiting.pop(line))

    async def _fault(self, error: asyncpg.PostgresError) -> Fault:
        return await row_fault(error, self._binding, self._connection)

    def _give_up_waiting(self) -> None:
        for problem in self._waiting.values():
            self._report.reject(problem)


def _problem(line: int, fault: Fault) -> Problem:
    return Problem(line, fault.properties[0] if len(fault.properties) == 1 else None, fault.message)
