"""Prints what programs may rely on, one fact a line, so that an addition alters no line."""

import inspect
import re
from pathlib import Path

import msgspec

import wakeline
import wakeline.client
from wakeline.cli import main
from wakeline.operations.declaring import OperationOptions
from wakeline.protocol.errors import REJECTIONS, status_of

PACKAGE = Path(wakeline.__file__).parent
NOT_CONSTRUCTED = ("Context", "StreamingModule", "Feed", "Replica", "ReplicaFeed", "Draft")
"""Programs are handed these, or implement them."""
COPIES = (wakeline.client.MemoryCopy, wakeline.client.SqliteCopy)
"""They are read through their feed."""
DECLARATIONS = (
    "Manifest",
    "Component",
    "Entity",
    "Relation",
    "Inherited",
    "Node",
    "Method",
    "Query",
    "QueryLimit",
    "MapStream",
)


def surface():
    return sorted(
        {
            *_python(),
            *_browser(),
            *_browser_types(),
            *_commands("wakeline", main),
            *_settings(),
            *_keys(),
            *_codes(),
        }
    )


def _python():
    exports = {
        f"{m.__name__}.{name}": getattr(m, name) for m in (wakeline, wakeline.client) for name in m.__all__
    }
    yield from _signature("wakeline.operation", OperationOptions)
    for name, export in exports.items():
        yield f"python {name}"
        if not inspect.isclass(export):
            yield from _signature(name, export)
            continue
        for base in export.__mro__[1:]:
            if base in exports.values() or base in (Exception, TypeError, ConnectionError):
                yield f"python {name} extends {base.__name__}"
        if issubclass(export, msgspec.Struct):
            yield from _signature(name, export)
        elif inspect.isfunction(export.__init__) and export.__name__ not in NOT_CONSTRUCTED:
            yield from _signature(name, export.__init__)
        yield from _members(name, export)


def _members(name, kind):
    ours = [base for base in kind.__mro__ if base is kind or base.__module__.startswith("wakeline.client")]
    assigned = re.findall(r"self\.([a-z]\w*)(?::.*)? = ", "".join(map(inspect.getsource, ours)))
    defined = (name for base in ours for name in vars(base))
    for member in {*defined, *assigned, *getattr(kind, "__annotations__", ())}:
        if member in ("close", "__enter__", "__aenter__") or not (member.startswith("_") or kind in COPIES):
            yield f"python {name}.{member}"
            function = getattr(kind, member, None)
            if inspect.isfunction(function) or inspect.ismethod(function):
                yield from _signature(f"{name}.{member}", function)


def _signature(name, function):
    if inspect.iscoroutinefunction(function):
        yield f"python {name} is awaited"
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for place, each in enumerate(parameters, start=1):
        default = "" if each.default is each.empty else f" = {_shown(each.default)}"
        how = each.kind.description + (f" {place}" if each.kind <= each.POSITIONAL_OR_KEYWORD else "")
        yield f"python {name}({each.name}{default}), {how}"


def _shown(default):
    """A struct's own defaults have their own lines."""
    return f"{type(default).__name__}()" if isinstance(default, msgspec.Struct) else repr(default)


def _browser():
    folder = PACKAGE / "browser"
    for names in re.findall(r"^export { (.+) }", (folder / "index.js").read_text(), re.MULTILINE):
        yield from (f"browser {name}" for name in names.split(", "))
    for kind in ("Client", "Feed"):
        source = (
            (folder / f"{kind.lower()}.js")
            .read_text()
            .partition(f"export class {kind}")[2]
            .partition("\n}")[0]
        )
        for name, parameters in re.findall(r"^  (?:async )?\*?(\w+)(?: = )?\((.*)\)", source, re.MULTILINE):
            if (kind, name) != ("Feed", "constructor"):
                yield f"browser {kind}.{name}"
                words = re.findall(r"(?:^|, |{ )(\w+)", parameters)
                yield from (f"browser {kind}.{name}({word})" for word in words)


def _browser_types():
    for file in (PACKAGE / "browser/types").glob("*.d.ts"):
        source = file.read_text()
        module = "" if file.name == "index.d.ts" else file.name.removesuffix(".d.ts") + " "
        yield from (f"browser type {module}{name}" for name in re.findall(r"(?m)^export \w+ (\w+)", source))
        for name, body in re.findall(r"(?ms)^export (?:class|interface) (\w+)[^\n]*{$(.*?)^}", source):
            yield from (f"browser type {module}{name}.{each}" for each in re.findall(r"(?m)^  (\w+)", body))


def _commands(name, command):
    yield f"command {name}"
    for each in command.params:
        default = f" = {each.default}" if isinstance(each.default, int | str) and each.default else ""
        needed = ", required" if each.required else ""
        yield from (f"command {name} {option}{default}{needed}" for option in each.opts)
    for word in command.list_commands(None) if hasattr(command, "list_commands") else ():
        yield from _commands(f"{name} {word}", command.get_command(None, word))


def _settings():
    for name in {*wakeline.Settings.__struct_fields__, *wakeline.Limits.__struct_fields__} - {"limits"}:
        yield f"setting WAKELINE_{name.upper()}"


def _keys():
    for name in DECLARATIONS:
        yield from (f"manifest {name} {key}" for key in getattr(wakeline, name).__struct_encode_fields__)


def _codes():
    for code, kind in REJECTIONS.items():
        yield f"error {code} {status_of(kind(''))}"
    for file in PACKAGE.rglob("*.py"):
        if "shop" not in file.relative_to(PACKAGE).parts:
            codes = re.findall(r'Refusal\(\s*"([A-Z_]+)"', file.read_text())
            yield from (f"error {code} 422" for code in codes)


if __name__ == "__main__":
    print("\n".join(surface()))
