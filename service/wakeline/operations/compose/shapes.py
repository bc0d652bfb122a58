"""A composition as the manifest writes it: one shape, or a list of shapes to try in turn."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from wakeline.operations.compose.evaluation import Missing, evaluate
from wakeline.operations.compose.grammar import parse
from wakeline.protocol import Refusal

_ValueFromParts = Callable[[list[Any]], Any]


class Composition:
    def __init__(self, written: Any, mistake: Callable[[str, str], Exception]) -> None:
        """`mistake` is given the path inside `written`, and the remedy."""
        self._mistake = mistake
        if written is None or written == []:
            raise mistake("", "it is empty. Fill it in, or remove it.")
        if isinstance(written, list):
            self._shapes = [self._read(shape, f"[{number}]") for number, shape in enumerate(written)]
        else:
            self._shapes = [self._read(written, "")]

    def of(self, parts: list[Any]) -> Any:
        for shape in self._shapes:
            with suppress(Missing):
                return shape(parts)
        raise Refusal(
            "NOT_COMPOSABLE",
            f"The answer needs a part or a property that the stream lacks. It had {len(parts)} part(s).",
        )

    def _read(self, written: Any, path: str) -> _ValueFromParts:
        match written:
            case dict():
                if misread := [name for name in map(str, written) if name.startswith(("$[", "$."))]:
                    raise self._mistake(path, f"{misread[0]} reads as a key. Quote the whole expression.")
                members = {str(name): self._read(value, f"{path}.{name}") for name, value in written.items()}
                return lambda parts: {name: member(parts) for name, member in members.items()}
            case list():
                items = [self._read(value, f"{path}[{number}]") for number, value in enumerate(written)]
                return lambda parts: [item(parts) for item in items]
            case str() if written.startswith("\\"):
                return lambda _: written[1:]
            case str() if "$" in written:
                try:
                    return partial(evaluate, parse(written))
                except ValueError as error:
                    remedy = f"it is no expression over $: {error}. If it is text, put a backslash before it."
                    raise self._mistake(path, remedy) from None
        return lambda _: written
