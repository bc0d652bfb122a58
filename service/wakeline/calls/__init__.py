"""Admitting and running calls: of an operation by its name, of a route, and of several in a batch."""

from wakeline.calls.batches import Batch, CallableRoute, CallResult, RouteCall, run_batch
from wakeline.calls.entity_routes import EntityRoute, ImportRoute, InheritedRead
from wakeline.calls.executor import Executor
from wakeline.calls.loading import load_runner
from wakeline.calls.operation_routes import FetchRoute, OperationRoute
from wakeline.calls.runner import Runner
from wakeline.calls.stateful import Relay
from wakeline.calls.stored_replies import IdempotencyKey, pruning_replies, stored_keys

__all__ = [
    "Batch",
    "CallResult",
    "CallableRoute",
    "EntityRoute",
    "Executor",
    "FetchRoute",
    "IdempotencyKey",
    "ImportRoute",
    "InheritedRead",
    "OperationRoute",
    "Relay",
    "RouteCall",
    "Runner",
    "load_runner",
    "pruning_replies",
    "run_batch",
    "stored_keys",
]
