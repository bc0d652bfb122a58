"""Operations by their full names, each read from a function or a module into the one form that is run."""

import asyncio
import inspect
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from types import ModuleType
from typing import Any

import msgspec

from wakeline.operations.chunks import Yields, yields_of
from wakeline.operations.context import Context, Upload
from wakeline.operations.declaring import OperationOptions, options_of
from wakeline.operations.modules import (
    MODULE_SIGNATURE,
    StreamingInterfaceError,
    StreamingModule,
    chunk_type,
    hint,
    is_async,
    mismatch_of,
    signature_of,
)
from wakeline.operations.schemas import Schema, schema_of
from wakeline.protocol import SetupError, plain

_GENERATOR_SIGNATURE = "async def NAME(...) -> AsyncIterator[T]"
_MODULE_MEMBERS = ("execute", "input_schema", "output_schema")


@dataclass(frozen=True, kw_only=True)
class Operation:
    name: str
    description: str = ""
    options: OperationOptions
    input: Schema | None = None
    """Without the stream property."""
    output: Schema | None = None
    chunk: Schema | None = None
    streaming: bool = False
    yields: Yields = Yields.OBJECTS
    inherited: bool = False
    """It comes with an entity. It may refuse under any code, and its result needs no conversion."""
    unstreamed: "Operation | None" = None
    """The `execute` of a module that also streams, for a caller that wants one value."""
    run: Callable[[Any, Mapping[str, Any], Context], Any]
    """Takes the checked input, the stream property if there is one, and the context."""


def _read_operation(name: str, target: Any) -> Operation:
    if inspect.isclass(target):
        raise SetupError(f"{name} is a class. Give an instance of it: {target.__name__}().")
    read = _read_function if inspect.isroutine(target) else _read_module
    options = options_of(target) or OperationOptions()
    try:
        operation = read(name, target, options)
    except (NameError, TypeError) as error:
        raise SetupError(f"{name} has a type that cannot be used: {error}") from error
    if options.transaction and (
        operation.streaming or operation.yields is Yields.BYTES or options.stream or options.stateful
    ):
        raise SetupError(
            f"{name} has transaction=True, so it takes and returns values, with no stream, bytes or state. "
            "Use context.database instead."
        )
    return operation


def _claims_to_stream(module: object) -> bool:
    annotations = inspect.getattr_static(module, "annotations", None)
    return StreamingModule in type(module).__mro__ or _flagged(annotations, "streaming")


def _read_function(name: str, function: Any, options: OperationOptions) -> Operation:
    returned, yielded = hint(function, "return"), chunk_type(function)
    streaming = bool(yielded) or inspect.isasyncgenfunction(function) or inspect.isgeneratorfunction(function)
    if not is_async(function):
        if streaming:
            raise StreamingInterfaceError(name, _GENERATOR_SIGNATURE, signature_of(function), "not_async")
        raise SetupError(f"{name} is not async. Write async def, and run what blocks with asyncio.to_thread.")
    if streaming:
        yields = yields_of(yielded) if yielded else None
    else:
        yields = Yields.BYTES if returned is bytes else Yields.OBJECTS
    if yields is None:
        raise StreamingInterfaceError(name, _GENERATOR_SIGNATURE, signature_of(function), "wrong_return_type")
    inputs, contexts = _read_parameters(name, function, options)

    def run(checked: Any, uploads: Mapping[str, Any], context: Context) -> Any:
        services = {service: context.services[service] for service in options.services}
        return function(
            **msgspec.structs.asdict(checked), **uploads, **services, **dict.fromkeys(contexts, context)
        )

    values = yields is not Yields.BYTES
    return Operation(
        name=name,
        description=inspect.getdoc(function) or "",
        options=options,
        input=schema_of(inputs),
        output=schema_of(options.output or (Any if streaming else returned)) if values else None,
        chunk=schema_of(yielded) if streaming and values else None,
        streaming=streaming,
        yields=yields,
        run=run,
    )


def _read_parameters(name: str, function: Any, options: OperationOptions) -> tuple[type, list[str]]:
    """The input as a struct, and the parameters that take the context."""
    parameters = inspect.signature(function).parameters
    filled = [*options.services, *filter(None, [options.stream])]
    if missing := filled - parameters.keys():
        raise SetupError(f"{name} declares {min(missing)}, and has no parameter of that name. Add it.")
    fields: list[Any] = []
    contexts = []
    for key, parameter in parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise SetupError(f"{name} takes {parameter}. Give each input property a named parameter.")
        if key in filled:
            continue
        if key == "context" or (declared := hint(function, key)) is Context:
            contexts.append(key)
        elif declared is Upload:
            raise SetupError(f'{name} takes an Upload. Declare it: @operation(stream="{key}").')
        else:
            fields.append((key, declared, _default_of(parameter)))
    return msgspec.defstruct("Input", fields, kw_only=True, forbid_unknown_fields=True), contexts


def _default_of(parameter: inspect.Parameter) -> Any:
    if isinstance(parameter.default, list | dict | set):  # One call must not see what another added to it.
        return msgspec.field(default_factory=partial(deepcopy, parameter.default))
    return msgspec.NODEFAULT if parameter.default is parameter.empty else parameter.default


def _read_module(name: str, module: Any, options: OperationOptions) -> Operation:
    """One that has `execute` and makes no claim to stream may have a `stream` method for its own purposes."""
    execute = getattr(module, "execute", None)
    streaming = isinstance(module, StreamingModule) or _claims_to_stream(module) or not callable(execute)
    if streaming and (reason := mismatch_of(module)):
        raise StreamingInterfaceError(
            name, MODULE_SIGNATURE, signature_of(getattr(module, "stream", None)), reason
        )
    guarded = _flagged(getattr(module, "annotations", None), "requires_approval")

    def run(method: Any, checked: Any, uploads: Mapping[str, Any], context: Context) -> Any:
        inputs = {**plain(checked), **uploads}
        return method(inputs, context) if is_async(method) else asyncio.to_thread(method, inputs, context)

    unstreamed = Operation(
        name=name,
        description=getattr(module, "description", None) or inspect.cleandoc(type(module).__doc__ or ""),
        options=replace(options, approval=options.approval or guarded),
        input=_module_schema(name, getattr(module, "input_schema", None)),
        output=_module_schema(name, options.output or getattr(module, "output_schema", None)),
        run=partial(run, execute),
    )
    if not streaming:
        return unstreamed
    return replace(
        unstreamed,
        chunk=schema_of(chunk_type(module.stream)),
        streaming=True,
        run=partial(run, module.stream),
        unstreamed=unstreamed if callable(execute) else None,
    )


def _module_schema(name: str, declared: Any) -> Schema | None:
    if isinstance(declared, Mapping):
        raise SetupError(f"{name} has a schema that is a dict. Give a msgspec type or a pydantic model.")
    return schema_of(declared or Any)


def _flagged(annotations: object, flag: str) -> bool:
    return bool(
        annotations.get(flag) if isinstance(annotations, Mapping) else getattr(annotations, flag, None)
    )


class Registry(Mapping[str, Operation]):
    """Whatever is wrong with an operation is raised when it is added."""

    def __init__(self, targets: Mapping[str, object] | None = None) -> None:
        """Each target is an async function, an async generator or a module."""
        self._operations = {name: _read_operation(name, target) for name, target in (targets or {}).items()}

    def load(self, component: str, file: ModuleType) -> None:
        """Adds what the file declares with `operation`, and its modules."""
        found = {
            (f"{component}.{getattr(options_of(member), 'name', None) or name}", id(member)): member
            for name, member in vars(file).items()
            if _is_operation(member)
        }
        for (name, _), member in found.items():
            if name in self._operations:
                raise SetupError(f"Two operations are named {name}. Rename one of them.")
            self._operations[name] = _read_operation(name, member)

    def __getitem__(self, name: str) -> Operation:
        return self._operations[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._operations)

    def __len__(self) -> int:
        return len(self._operations)


def _is_operation(member: object) -> bool:
    if inspect.isclass(member) or inspect.ismodule(member):
        return False
    if options_of(member) or _claims_to_stream(member) or isinstance(member, StreamingModule):
        return True
    return all(inspect.getattr_static(member, name, None) for name in _MODULE_MEMBERS)
