"""Declaring operations: their options, their types, and what they are given. `calls` runs them."""

from wakeline.operations.chunks import BYTES, Yields, checked_chunk, merge_chunks
from wakeline.operations.compose import Composition
from wakeline.operations.context import Call, CancelToken, Context, Upload, transaction_of
from wakeline.operations.declaring import OperationOptions, operation
from wakeline.operations.fetching import Fetcher, no_content
from wakeline.operations.modules import StreamingInterfaceError, StreamingModule, apcore_errors
from wakeline.operations.registry import Operation, Registry
from wakeline.operations.schemas import Schema

__all__ = [
    "BYTES",
    "Call",
    "CancelToken",
    "Composition",
    "Context",
    "Fetcher",
    "Operation",
    "OperationOptions",
    "Registry",
    "Schema",
    "StreamingInterfaceError",
    "StreamingModule",
    "Upload",
    "Yields",
    "apcore_errors",
    "checked_chunk",
    "merge_chunks",
    "no_content",
    "operation",
    "transaction_of",
]
