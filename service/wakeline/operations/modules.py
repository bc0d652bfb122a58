"""Objects that are operations, in the form of apcore's modules. apcore itself is no dependency."""

import inspect
import re
from collections.abc import AsyncIterator, Container, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, Literal, Protocol, get_type_hints, runtime_checkable

from wakeline.operations.chunks import Yields, item_type, yields_of
from wakeline.operations.context import Context
from wakeline.protocol import (
    ExecutionCancelled,
    Forbidden,
    InvalidInput,
    Refusal,
    Rejection,
    SchemaViolation,
    SetupError,
    TimedOut,
)

Mismatch = Literal["wrong_arity", "not_async", "wrong_return_type", "missing_marker"]

MODULE_SIGNATURE = "async def stream(self, inputs: dict, context: Context) -> AsyncIterator[dict]"
_REJECTIONS: dict[str, type[Rejection]] = {
    "apcore.InvalidInputError": InvalidInput,
    "apcore.SchemaValidationError": SchemaViolation,
    "apcore.ACLDeniedError": Forbidden,
    "apcore.ApprovalDeniedError": Forbidden,
    "apcore.ExecutionCancelledError": ExecutionCancelled,
    "apcore.ModuleTimeoutError": TimedOut,
}


class StreamingInterfaceError(SetupError):
    """Something is declared to stream, and cannot. It is raised at load, not at the first call."""

    def __init__(
        self, module_id: str, expected_signature: str, actual_signature: str, mismatch_reason: Mismatch
    ) -> None:
        super().__init__(
            f"{module_id} cannot stream ({mismatch_reason}). "
            f"It has {actual_signature}. Write {expected_signature}."
        )
        self.module_id = module_id
        self.expected_signature = expected_signature
        self.actual_signature = actual_signature
        self.mismatch_reason = mismatch_reason


class _BySignature(type(Protocol)):  # type: ignore[misc]
    """A protocol alone would take any method that happens to be named `stream`."""

    def __instancecheck__(cls, candidate: object) -> bool:
        if cls is not StreamingModule:
            return bool(super().__instancecheck__(candidate))
        # Found without running any of the object's code, since a proxy may do anything when asked.
        method = inspect.getattr_static(type(candidate), "stream", None)
        if not inspect.isfunction(method):
            return False
        return any(map(_is_context, inspect.signature(method).parameters.values())) and not mismatch_of(
            candidate
        )


def _is_context(parameter: inspect.Parameter) -> bool:
    """The annotation is read as text, since it may name another library's class."""
    annotated = re.search(r"\bContext\b", str(parameter.annotation))
    return bool(annotated) or parameter.name.lstrip("_") in ("context", "ctx")


@runtime_checkable
class StreamingModule(Protocol, metaclass=_BySignature):
    """An object whose `stream` is an async generator of objects.

    It may have an `input_schema` and an `output_schema`, each a msgspec type or a pydantic model.
    """

    def stream(self, inputs: dict[str, Any], context: Context) -> AsyncIterator[dict[str, Any]]: ...


def mismatch_of(module: object) -> Mismatch | None:
    method = getattr(module, "stream", None)
    if not callable(method):
        return "missing_marker"
    if not is_async(method):
        return "not_async"
    try:
        inspect.signature(method).bind("inputs", "context")
    except TypeError:
        return "wrong_arity"
    try:
        declared = chunk_type(method)
    except NameError:
        return "wrong_return_type"
    return None if declared and yields_of(declared) is Yields.OBJECTS else "wrong_return_type"


def is_async(function: Any) -> bool:
    return inspect.isasyncgenfunction(function) or inspect.iscoroutinefunction(function)


def chunk_type(function: Any) -> Any:
    """What the function is declared to yield, or `None` where it answers no async iterator."""
    returned = hint(function, "return")
    return Any if returned is Any and inspect.isasyncgenfunction(function) else item_type(returned)


def hint(function: Any, name: str) -> Any:
    """Resolves one annotation alone: another may name a class that only a type checker imports."""
    written = SimpleNamespace(__annotations__={name: inspect.get_annotations(function).get(name, Any)})
    scope = getattr(inspect.unwrap(function), "__globals__", {})
    return get_type_hints(written, scope, include_extras=True)[name]


def signature_of(function: Any) -> str:
    if not inspect.isroutine(function):
        return "no stream method"
    return f"{'async ' * is_async(function)}def {function.__name__}{inspect.signature(function)}"


@contextmanager
def apcore_errors(declared_codes: Container[str]) -> Iterator[None]:
    """Turns apcore's errors, which are known by their names, into rejections."""
    try:
        yield
    except Exception as error:
        raised: Any = error
        for kind in type(error).__mro__:
            name = f"{kind.__module__.partition('.')[0]}.{kind.__name__}"
            if name in _REJECTIONS:
                raise _REJECTIONS[name](raised.message) from error
            if name == "apcore.ModuleError" and raised.code in declared_codes:
                raise Refusal(raised.code, raised.message, details=raised.details) from error
        raise
