"""Operations: declaring them, running them, and what can be done with their answers."""

from wakeline.operations.chunks import Yields
from wakeline.operations.compose import Composition
from wakeline.operations.context import Call, CancelToken, Context, Upload, transaction_of
from wakeline.operations.declaring import OperationOptions, operation
from wakeline.operations.executor import Executor, dispatcher_of
from wakeline.operations.fetching import Fetcher, no_content
from wakeline.operations.interface import StreamingInterfaceError, StreamingModule
from wakeline.operations.pump import Pump
from wakeline.operations.registry import Registry
from wakeline.operations.schemas import Schema
from wakeline.operations.signatures import Operation
from wakeline.operations.stateful import Relay
from wakeline.operations.stored_replies import IdempotencyKey, pruning_replies

__all__ = [
    "Call",
    "CancelToken",
    "Composition",
    "Context",
    "Executor",
    "Fetcher",
    "IdempotencyKey",
    "Operation",
    "OperationOptions",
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
    "pruning_replies",
    "transaction_of",
]
