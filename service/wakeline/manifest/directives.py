"""Checking the keys of one method, and bringing their short and long forms to one."""

import re
from decimal import Decimal

from msgspec import UNSET
from msgspec.structs import replace

from wakeline.auth import Access
from wakeline.manifest.declarations import MapStream, Method, Query, QueryLimit, choices, mistake
from wakeline.manifest.routes import UploadRule, claim_variable
from wakeline.protocol import NDJSON

_UNITS = {"": 1, "b": 1} | {
    f"{prefix}{unit}": base**power
    for power, prefix in enumerate("kmgt", start=1)
    for unit, base in (("b", 1000), ("ib", 1024))
}
_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?([a-z]*)")
_MEDIA_TYPE = re.compile(r"[a-z0-9][\w.+-]*/[a-z0-9][\w.+-]*", re.ASCII)
_MEDIA_RANGE = re.compile(rf"{_MEDIA_TYPE.pattern}|([a-z]+|\*)/\*", re.ASCII)
_ORIGIN = re.compile(r"https?://([a-z0-9._-]+|\[[0-9a-f:]+\])(?::(?P<port>\d{1,5}))?")


def endpoint(method: Method, key: str) -> str:
    if method.fetch is None:
        if not method.endpoint:
            raise mistake(key, "add endpoint, the name of the operation to call, or flow:fetch.")
        return method.endpoint
    others = (method.endpoint, method.stream, method.instance)
    if method.compose is not UNSET or any(other is not None for other in others):
        raise mistake(
            f"{key}.flow:fetch", "remove endpoint, flow:compose, map:stream and map:instance beside it."
        )
    if "." not in method.fetch:
        raise mistake(f"{key}.flow:fetch", f"name the operation in full, as COMPONENT.{method.fetch}.")
    return method.fetch


def redirects(method: Method, key: str) -> tuple[str, ...]:
    if method.redirects and method.fetch is None:
        raise mistake(f"{key}.flow:redirects", "it applies to flow:fetch alone. Remove it.")
    origins = tuple(origin.lower().removesuffix("/") for origin in method.redirects)
    for origin in origins:
        if not (match := _ORIGIN.fullmatch(origin)) or int(match["port"] or 0) > 65535:
            raise mistake(
                f"{key}.flow:redirects", f"{origin} is not an origin such as https://cdn.example.com."
            )
    return origins


def path_properties(
    method: Method, variables: tuple[str, ...], key: str
) -> tuple[dict[str, str], dict[str, str]]:
    """The variable behind each property that the path gives, and behind each that is a criterion."""
    named = [("map:segments", variable.removeprefix("~")) for variable in method.segments.values()]
    if method.instance is not None:
        named.append(("map:instance", method.instance))
    for directive, variable in named:
        if variable not in variables:
            remedy = f"{variable} is no variable of the path. {choices(variable, variables)}"
            raise mistake(f"{key}.{directive}", remedy)
    taken = {variable for _, variable in named}
    written = {variable: variable for variable in variables if variable not in taken}
    if clashes := written.keys() & method.segments.keys():
        raise mistake(f"{key}.map:segments", f"the path already gives {min(clashes)}. Rename that variable.")
    written |= method.segments
    inputs = {name: variable.removeprefix("~") for name, variable in written.items()}
    return inputs, {name: variable for name, variable in written.items() if not variable.startswith("~")}


def claimed_properties(method: Method, inputs: dict[str, str], access: Access, key: str) -> dict[str, str]:
    """The variable behind each property that a claim gives. `inputs` are those that the path gives."""
    key = f"{key}.map:claims"
    if method.claims and access.anonymous:
        raise mistake(
            key, "an anonymous caller has no claims. Write auth:anyone: true in place of anonymous."
        )
    if clashes := inputs.keys() & method.claims.keys():
        raise mistake(key, f"the path already gives {min(clashes)}. Check it with auth:claim instead.")
    return {name: claim_variable(claim) for name, claim in method.claims.items()}


def framing(method: Method, key: str) -> str | None:
    if method.framing not in (None, "ndjson"):
        raise mistake(f"{key}.io:framing", "write ndjson, or remove the key.")
    return method.framing and NDJSON


def currency(method: Method, key: str) -> str | None:
    if method.currency is not None:
        if method.endpoint != "import":
            raise mistake(f"{key}.io:currency", "it applies to import alone. Remove it.")
        if not re.fullmatch("[A-Z]{3}", method.currency):
            raise mistake(f"{key}.io:currency", "write the currency's code, such as USD or EUR.")
    return method.currency


def query(method: Method, key: str) -> Query:
    """A limit always comes back with a range."""
    declared = method.query or Query()
    if (declared.group is not None or declared.totals) and method.endpoint != "totals":
        raise mistake(
            f"{key}.query", "group and totals are for endpoint: totals. Write that, or remove them."
        )
    if declared.limit is None:
        return declared
    value = declared.limit.value
    least, most = declared.limit.range or (1, value)
    if not 1 <= least <= value <= most:
        raise mistake(f"{key}.query.limit", "value must lie within range, and both must be 1 or more.")
    return replace(declared, limit=QueryLimit(value=value, range=(least, most)))


def upload(method: Method, key: str) -> UploadRule | None:
    if method.stream is None:
        return None
    declared = MapStream(property=method.stream) if isinstance(method.stream, str) else method.stream
    if declared.produces and method.compose is not UNSET:
        raise mistake(
            f"{key}.flow:compose", "a route that produces bytes has no parts to compose. Remove one."
        )
    key = f"{key}.map:stream"
    return UploadRule(
        property=declared.property,
        accept=_media_types(declared.accept, _MEDIA_RANGE, f"{key}.accept"),
        produces=_media_types(declared.produces, _MEDIA_TYPE, f"{key}.produces"),
        max_bytes=None if declared.limit is None else _bytes(declared.limit, f"{key}.limit"),
    )


def cache_seconds(method: Method, verb: str, access: Access, key: str) -> int | None:
    if method.cache_seconds is not None:
        if verb != "GET" or not access.anonymous:
            raise mistake(
                f"{key}.cache:seconds", "only a GET that is open to anonymous callers may be cached."
            )
        if method.cache_seconds < 1:
            raise mistake(f"{key}.cache:seconds", "write 1 or more, or remove the key.")
    return method.cache_seconds


def _media_types(written: list[str] | None, form: re.Pattern[str], key: str) -> tuple[str, ...]:
    if written is not None and not written:
        raise mistake(key, "it is empty. Fill it in, or remove it.")
    for media_type in written or ():
        if not form.fullmatch(media_type.lower()):
            raise mistake(key, f"{media_type} is not a media type such as text/csv.")
    return tuple(media_type.lower() for media_type in written or ())


def _bytes(size: int | str, key: str) -> int:
    match = _SIZE.fullmatch(str(size).lower())
    if not match or match[2] not in _UNITS or (count := int(Decimal(match[1]) * _UNITS[match[2]])) < 1:
        raise mistake(key, f"{size} is not a size. Write it like 500KB or 20MiB.")
    return count
