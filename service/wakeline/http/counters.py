"""Counts of what the routes answered, and the log of it."""

import logging
import time
from functools import cache

from prometheus_client import CollectorRegistry, Counter

from wakeline.http.requests import Request
from wakeline.manifest import Route
from wakeline.protocol import TokenExpired

access_log = logging.getLogger("wakeline.access")


class Counters:
    """A route is labelled by its pattern, so callers cannot make the labels grow."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        requests = Counter(
            "wakeline_requests", "Requests answered.", ("method", "route", "status"), registry=self.registry
        )
        self._requests = cache(requests.labels)
        self.parts = Counter("wakeline_parts", "Parts sent, tokens aside.", registry=self.registry)
        self._expired_tokens = Counter(
            "wakeline_expired_tokens",
            "Tokens refused as expired.",
            ("route", "cause"),
            registry=self.registry,
        )

    def expired(self, route: Route, refusal: TokenExpired) -> None:
        self._expired_tokens.labels(route.path, refusal.details.get("cause", "invalid")).inc()

    def answered(self, request: Request, status: int) -> None:
        # Callers can make up methods, so one is a label only where a handler has it.
        self._requests(request.pattern and request.method, request.pattern, status).inc()

    def ended(self, request: Request, status: int) -> None:
        if access_log.isEnabledFor(logging.DEBUG):
            facts = {"method": request.method, "route": request.pattern, "status": status}
            seconds = round(time.perf_counter() - request.started, 4)
            access_log.debug("Answered.", extra={**facts, "seconds": seconds})
