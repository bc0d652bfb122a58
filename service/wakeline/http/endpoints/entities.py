"""`get`, `create`, `replace`, `update` and `delete` over HTTP."""

import re
from collections.abc import Mapping
from decimal import Decimal
from functools import partial
from typing import Any

import msgspec

from wakeline.database import Transaction
from wakeline.entities import (
    ACTIONS,
    NUMBER,
    EntityCall,
    EntityPlan,
    Preconditions,
)
from wakeline.http.endpoints.inherited import InheritedEndpoint
from wakeline.http.endpoints.transactional import (
    AdmittedCall,
    Result,
    Run,
    TransactionalEndpoint,
    run_calls,
)
from wakeline.http.replies import Reply
from wakeline.http.requests import Request, read_properties
from wakeline.operations import Context
from wakeline.protocol import InvalidInput

# A proxy that compresses a reply marks its etag as weak, or adds the coding. It still names the version.
_ETAG = re.compile(r'(?:W/)?"([^"-]*)[^"]*"')
_exact = msgspec.json.Decoder(float_hook=Decimal)


class EntityEndpoint(InheritedEndpoint, TransactionalEndpoint):
    async def answer(self, request: Request) -> Reply:
        media_type, action = self._media_type(request), self._route.endpoint
        versions = _etags(request, "if-match")
        preconditions = Preconditions(
            versions=None if versions in ((), ("*",)) else versions,
            other_than=() if action == "get" else _etags(request, "if-none-match"),
        )
        body = {} if action in ("get", "delete") else await read_properties(request, exact_numbers=True)
        call = AdmittedCall(self, request, body, preconditions)
        if action == "get":
            result = await self._run(await self.collection.plan(), call, {}, None)
        else:
            (result,) = await run_calls(self._runtime, request, [call])
        return result.reply(media_type)

    async def prepare(self) -> tuple[Run, str]:
        plan = await self.collection.plan()
        return partial(self._run, plan), plan.shape.table.quoted

    async def _run(
        self,
        plan: EntityPlan,
        call: AdmittedCall,
        used: Mapping[str, msgspec.Raw],
        transaction: Transaction | None,
    ) -> Result:
        action, version = plan.rules.action, 0

        async def run(inputs: dict[str, Any], _: Context) -> msgspec.Raw:
            nonlocal version
            found = await ACTIONS[action](
                EntityCall(self.collection, plan, inputs, transaction, call.preconditions)
            )
            version = found.version
            return found.entity

        body = {**call.body, **{name: _used(plan, name, value) for name, value in used.items()}}
        result = await self._execute(call.request, body, transaction, run)
        return Result(result.status, result.body, None if action == "delete" else f'"{version}"')


def _etags(request: Request, name: str) -> tuple[str, ...]:
    header = request.header(name)
    if header is None or header == "*":
        return (header,) if header else ()
    versions = _ETAG.findall(header)
    if not versions or _ETAG.sub("", header).strip(", \t"):
        raise InvalidInput(f'{name} must be an etag with its quotes, as in {name}: "3".')
    return tuple(versions)


def _used(plan: EntityPlan, name: str, output: msgspec.Raw) -> Any:
    """An id is a string, also where the column that refers to it holds numbers."""
    value, column = _exact.decode(output), plan.shape.columns.get(name)
    numeric = column and column.kind == "integer" and isinstance(value, str) and re.fullmatch(NUMBER, value)
    return Decimal(value) if numeric else value
