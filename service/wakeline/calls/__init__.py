"""Admitting and running calls: of an operation by its name, of a route, and of several in a batch."""

from wakeline.calls.batches import Batch, CallResult, RouteCall, run_batch
from wakeline.calls.entity_routes import EntityRoute, ImportRoute, InheritedRoute
from wakeline.calls.executor import Executor
from wakeline.calls.loading import load_runner
from wakeline.calls.operation_routes import FetchRoute, OperationRoute
from wakeline.calls.relay import Relay
from wakeline.calls.runner import Runner
from wakeline.calls.stored_replies import IdempotencyKey, keep_pruning_replies, stored_keys

__all__ = [
    "Batch",
    "CallResult",
    "EntityRoute",
    "Executor",
    "FetchRoute",
    "IdempotencyKey",
    "ImportRoute",
    "InheritedRoute",
    "OperationRoute",
    "Relay",
    "RouteCall",
    "Runner",
    "keep_pruning_replies",
    "load_runner",
    "run_batch",
    "stored_keys",
]
