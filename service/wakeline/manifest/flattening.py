"""From the manifest's tree to a list of routes, with every check that needs no database."""

import re
from collections.abc import Iterator, Mapping

from wakeline.auth import Access, Rules, variables_in
from wakeline.manifest import directives
from wakeline.manifest.declarations import (
    Component,
    Manifest,
    Method,
    Node,
    choices,
    mistake,
)
from wakeline.manifest.routes import Route
from wakeline.query import RESERVED, Entity, functions_of

_COMPONENT = re.compile(r"[\w-]+(\.[\w-]+)*", re.ASCII)
_WATCHED = ("/health", "/ready", "/metrics")
_SEGMENT = re.compile(r":\w+|(?!\.+$)[\w.~@-]+")
_INHERITED = ("stream", "totals", "get", "create", "replace", "update", "delete", "history", "import")


def routes_of(manifest: Manifest) -> tuple[Route, ...]:
    """Raises `SetupError` on every mistake that shows without the operations and the database."""
    routes: dict[object, Route] = {}
    entities = {name: component.entity for name, component in manifest.components.items() if component.entity}
    for name, component in manifest.components.items():
        key = f"components.{name}"
        if not _COMPONENT.fullmatch(name):
            raise mistake(key, "name a component with letters, digits, _ and -, in parts joined by dots.")
        base = "/" + name.replace(".", "/")
        if name.partition(".")[0] == "_wakeline":
            raise mistake(key, "the service's own files are under /_wakeline. Choose another name.")
        _check_entity(component, entities, key)
        for route in _walk(name, entities, component.exposition, f"{key}.exposition", base, ()):
            if route.path in _WATCHED:
                raise route.mistake("", f"the server itself answers at {route.path}. Choose another path.")
            twin = routes.setdefault((route.method, route.segments), route)
            if twin is not route:
                raise route.mistake("", f"it answers the same requests as {twin.key}. Remove one of them.")
    return tuple(routes.values())


def _check_entity(component: Component, entities: Mapping[str, Entity], key: str) -> None:
    if component.entity:
        _check_relations(component.entity, entities, f"{key}.entity")
        _check_computed(component.entity, f"{key}.entity.computed")
    elif component.inherited:
        raise mistake(f"{key}.inherited", "only a component with an entity inherits operations. Add entity.")
    for name in component.inherited:
        if name not in _INHERITED:
            raise mistake(f"{key}.inherited.{name}", f"it is not inherited. {choices(name, _INHERITED)}")


def _check_relations(entity: Entity, entities: Mapping[str, Entity], key: str) -> None:
    for name, relation in entity.relations.items():
        here = f"{key}.relations.{name}"
        if not name or "." in name:
            raise mistake(here, "name a relation without a dot, since dots lead from one to the next.")
        if (relation.one is None) == (relation.many is None):
            raise mistake(here, "write either one or many, with the component that it leads to.")
        if (far := relation.one or relation.many or "") not in entities:
            remedy = f"{far} is no component with an entity. {choices(far, entities)}"
            raise mistake(f"{here}.{'many' if relation.one is None else 'one'}", remedy)
        if not relation.by:
            raise mistake(f"{here}.by", "pair a column of this table with one of that, as { order_id: id }.")


def _check_computed(entity: Entity, key: str) -> None:
    for name, definition in entity.computed.items():
        here = f"{key}.{name}"
        if not name or "." in name:
            raise mistake(here, "name a computed property without a dot, since dots follow relations.")
        if name in (*RESERVED, *entity.properties, *entity.relations):
            raise mistake(here, f"the entity already has a property or a relation named {name}. Rename one.")
        if not (definition.strip() if isinstance(definition, str) else len(functions_of(definition)) == 1):
            raise mistake(here, "write a formula, or exactly one of from, count, sum, min, max and avg.")


def _walk(
    name: str,
    entities: Mapping[str, Entity],
    nodes: Mapping[str, Node],
    key: str,
    base: str,
    above: tuple[Rules, ...],
) -> Iterator[Route]:
    for step, node in nodes.items():
        here = f"{key}.{step}"
        path = base + _checked_step(step, here)
        variables = tuple(part[1:] for part in path.split("/") if part.startswith(":"))
        if len(set(variables)) < len(variables):
            raise mistake(here, f"{path} names a variable twice. Give each a name of its own.")
        _check_rules(node, here)
        methods = {
            "GET": node.get,
            "POST": node.post,
            "PUT": node.put,
            "PATCH": node.patch,
            "DELETE": node.delete,
        }
        if not node.paths and not any(methods.values()):
            raise mistake(here, "add a method, such as GET, or a path below this one.")
        for verb, method in methods.items():
            if method:
                yield _route(name, entities, verb, method, f"{here}.{verb}", path, variables, (*above, node))
        yield from _walk(name, entities, node.paths, here, path, (*above, node))


def _route(
    name: str,
    entities: Mapping[str, Entity],
    verb: str,
    method: Method,
    key: str,
    path: str,
    variables: tuple[str, ...],
    above: tuple[Rules, ...],
) -> Route:
    _check_rules(method, key)
    for rules in (*above, method):
        for rule, variable in variables_in(rules):
            if variable not in variables:
                raise mistake(
                    key, f"{rule} names {variable}, no variable of {path}. {choices(variable, variables)}"
                )
    access = Access(*above, method)
    if access.anonymous and any(rules.anonymous is False for rules in (*above, method)):
        raise mistake(key, "anonymous: false does not lift anonymous: true. Write auth:anyone: true instead.")
    inputs, scope = directives.path_properties(method, variables, key)
    claimed = directives.claimed_properties(method, inputs, access, key)
    return Route(
        key=key,
        component=name,
        entity=entities.get(name),
        entities=entities,
        method=verb,
        path=path,
        variables=variables,
        access=access,
        endpoint=directives.endpoint(method, key),
        fetch=method.fetch is not None,
        redirects=directives.redirects(method, key),
        input=None if method.input is None else tuple(method.input),
        output=method.output if isinstance(method.output, bool) else tuple(method.output),
        framing=directives.framing(method, key),
        currency=directives.currency(method, key),
        query=directives.query(method, key),
        inputs=inputs | claimed,
        scope=scope | claimed,
        claims=method.claims,
        instance=method.instance,
        upload=directives.upload(method, key),
        compose=method.compose,
        cache_seconds=directives.cache_seconds(method, verb, access, key),
    )


def _checked_step(step: str, key: str) -> str:
    if not step.startswith("/"):
        raise mistake(
            key, "a path begins with a slash, as /feed does. Methods and rules go under a path; / is one."
        )
    step = step.removesuffix("/")
    for segment in step.split("/")[1:]:
        if not _SEGMENT.fullmatch(segment):
            raise mistake(
                key, f"{segment!r} cannot be part of a path. Write a word, or a variable such as :id."
            )
    return step


def _check_rules(rules: Rules, key: str) -> None:
    """An empty rule is refused: its author meant something, and neither reading of it is safe."""
    written = {"auth:role": rules.role, "auth:claim": rules.claim, "auth:any": rules.any_of}
    for name, value in written.items():
        if value is not None and not value:
            raise mistake(f"{key}.{name}", "it is empty. Fill it in, or remove it.")
    for number, alternative in enumerate(rules.any_of or ()):
        _check_rules(alternative, f"{key}.auth:any[{number}]")
        if Access(alternative).closed:
            raise mistake(f"{key}.auth:any[{number}]", "give this alternative a rule, such as auth:role.")
