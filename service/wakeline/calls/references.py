"""Values that a call of a batch takes from the outputs of the calls before it."""

import re
from collections.abc import Mapping, Sequence, Set
from decimal import Decimal
from typing import Any, TypeAlias

import msgspec
from msgspec import Raw

from wakeline.protocol import InvalidInput, TooLarge

Reference: TypeAlias = tuple[int, str]
"""The index of an earlier call, and a property of its output."""


class EarlierOutputs:
    def __init__(self, outputs: Sequence[Raw], exact_numbers: bool, max_bytes: int) -> None:
        self._outputs = outputs
        self._decoder = msgspec.json.Decoder(float_hook=Decimal if exact_numbers else None)
        self._max_bytes = self._room = max_bytes
        self._properties: dict[int, dict[str, Raw]] = {}

    def value(self, reference: Reference) -> Any:
        return self._decoder.decode(self._json(reference))

    def substituted(
        self, properties: Mapping[str, Any], marks: Mapping[str, Reference], numbers: Mapping[str, Set[str]]
    ) -> dict[str, Any]:
        """Those of the properties that hold a mark, with the outputs in the marks' places.

        A string that is a mark becomes the value. In a longer string or an object's key, it becomes its text.
        `numbers` has, by property, the marks that stand for an id which is to be a number there.
        """
        if not marks:
            return {}
        any_mark = re.compile("|".join(map(re.escape, sorted(marks, key=len, reverse=True))))

        def text_of(mark: re.Match[str]) -> str:
            json = self._json(marks[mark[0]])
            value = self._decoder.decode(json)
            return value if isinstance(value, str) else bytes(json).decode()

        def filled(value: Any, as_number: Set[str]) -> Any:
            match value:
                case str() if value in as_number:
                    return int(self.value(marks[value]))
                case str():
                    return self.value(marks[value]) if value in marks else any_mark.sub(text_of, value)
                case list():
                    return [filled(item, as_number) for item in value]
                case dict():
                    return {
                        any_mark.sub(text_of, key): filled(item, as_number) for key, item in value.items()
                    }
            return value

        after = {name: filled(old, numbers.get(name, set())) for name, old in properties.items()}
        return {name: new for name, new in after.items() if new != properties[name]}

    def _json(self, reference: Reference) -> Raw:
        index, name = reference
        try:
            if index not in self._properties:
                self._properties[index] = msgspec.json.decode(self._outputs[index], type=dict[str, Raw])
            json = self._properties[index][name]
        except (msgspec.DecodeError, KeyError):
            raise InvalidInput(f"The output of call {index} has no property {name} to take.") from None
        self._room -= len(json)  # A short mark can stand for a long value, any number of times.
        if self._room < 0:
            raise TooLarge(
                f"The call takes over {self._max_bytes} bytes from earlier ones, WAKELINE_MAX_BODY_BYTES."
            )
        return json
