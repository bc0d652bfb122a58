"""What a sheet's own values show about how it writes numbers and dates."""

from typing import Literal, TypeAlias

Question: TypeAlias = Literal["decimal mark", "date order"]


class Undecided(Exception):
    """The value has two readings, and a row further down may yet rule one out."""


class Notation:
    """`18.50` shows that `1.234` is a fraction, and `25/02/2024` that `01/02/2024` is in February."""

    def __init__(self) -> None:
        self._seen: dict[Question, set[str]] = {"decimal mark": set(), "date order": set()}
        self.complete = False

    def witness(self, question: Question, answer: str) -> None:
        self._seen[question].add(answer)

    def answer(self, question: Question) -> str | None:
        """`None` if the whole sheet gives no answer, or gives both."""
        if not self.complete:
            raise Undecided
        answers = self._seen[question]
        return next(iter(answers)) if len(answers) == 1 else None
