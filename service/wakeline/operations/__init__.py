"""Operations: declaring them, running them, and what can be done with their answers."""

from wakeline.operations.chunks import Yields
from wakeline.operations.compose import Composition
from wakeline.operations.context import Call, CancelToken, Context, Upload
from wakeline.operations.declaring import operation
from wakeline.operations.executor import Executor, dispatcher_of
from wakeline.operations.fetching import Fetcher, no_content
from wakeline.operations.interface import StreamingInterfaceError, StreamingModule
from wakeline.operations.pump import Pump
from wakeline.operations.registry import Registry
from wakeline.operations.schemas import Schema
from wakeline.operations.signatures import Operation
from wakeline.operations.stateful import Relay

__all__ = [
    "Call",
    "CancelToken",
    "Composition",
    "Context",
    "Executor",
    "Fetcher",
    "Operation",
    "Pump",
    "Registry",
    "Relay",
    "Schema",
    "StreamingInterfaceError",
    "StreamingModule",
    "Upload",
    "Yields",
    "dispatcher_of",
    "no_content",
    "operation",
]
