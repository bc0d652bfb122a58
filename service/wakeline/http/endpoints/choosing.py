"""Choosing a route's endpoint. A new endpoint is a row in one of these tables."""

from collections.abc import Callable

from wakeline.http.endpoints.base import Endpoint, Runtime
from wakeline.http.endpoints.batch import BatchEndpoint
from wakeline.http.endpoints.entities import EntityEndpoint, HistoryEndpoint, ImportEndpoint
from wakeline.http.endpoints.feeds import FeedEndpoint
from wakeline.http.endpoints.operations import FetchEndpoint, OperationEndpoint
from wakeline.http.endpoints.several_feeds import SeveralFeedsEndpoint
from wakeline.manifest import Route, choices

_INHERITED: dict[str, Callable[[Route, Runtime], Endpoint]] = {
    **dict.fromkeys(("stream", "totals"), FeedEndpoint),
    **dict.fromkeys(("get", "create", "replace", "update", "delete"), EntityEndpoint),
    "history": HistoryEndpoint,
    "import": ImportEndpoint,
}
COMBINED: dict[str, Callable[[Runtime], Endpoint]] = {
    "/_wakeline/batch": BatchEndpoint,
    "/_wakeline/feeds": SeveralFeedsEndpoint,
}


def endpoint_for(route: Route, runtime: Runtime) -> Endpoint:
    """A component's own operation overrides the inherited one of its name."""
    name = route.endpoint
    if route.fetch:
        return FetchEndpoint(route, runtime)
    if f"{route.component}.{name}" in runtime.runner.registry:
        return OperationEndpoint(route, runtime)
    if name not in _INHERITED:
        names = (full.rpartition(".") for full in runtime.runner.registry)
        own = [short for component, _, short in names if component == route.component]
        known = [*own, *(_INHERITED if route.entity else ())]
        remedy = choices(name, known) if known else "Write it in its operations file, under @operation."
        raise route.mistake("endpoint", f"{route.component} has no operation {name}. {remedy}")
    if route.entity is None:
        remedy = "Add entity: { table: NAME } to the component."
        raise route.mistake("endpoint", f"{name} comes with an entity. {remedy}")
    return _INHERITED[name](route, runtime)
