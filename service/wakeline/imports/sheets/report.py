"""What an import answers."""

from bisect import insort

from msgspec import Struct

MOST_PROBLEMS = 100
_SHOWN_CHARACTERS = 60


class Problem(Struct, frozen=True):
    line: int
    column: str | None
    """`None` where the whole row is at fault."""
    reason: str


class Report(Struct):
    """How many rows were imported and rejected, and the first problems by line."""

    imported: int = 0
    rejected: int = 0
    problems: list[Problem] = []

    def reject(self, *problems: Problem) -> None:
        """Counts one row."""
        self.rejected += 1
        for problem in problems:
            self.note(problem)

    def note(self, problem: Problem) -> None:
        insort(self.problems, problem, key=lambda each: each.line)
        del self.problems[MOST_PROBLEMS:]


def shown(text: str) -> str:
    return repr(text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…")
