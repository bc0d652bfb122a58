"""Operations: declaring them, running them, and what can be done with their answers."""

from wakeline.operations.chunks import Yields
from wakeline.operations.context import Caller, CancelToken, Context, Upload
from wakeline.operations.declaring import operation
from wakeline.operations.executor import Executor
from wakeline.operations.interface import StreamingInterfaceError, StreamingModule
from wakeline.operations.registry import Registry
from wakeline.operations.schemas import Schema
from wakeline.operations.signatures import Operation

__all__ = [
    "Caller",
    "CancelToken",
    "Context",
    "Executor",
    "Operation",
    "Registry",
    "Schema",
    "StreamingInterfaceError",
    "StreamingModule",
    "Upload",
    "Yields",
    "operation",
]
