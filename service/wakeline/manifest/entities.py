"""Checking what a component says of its entity, as far as that needs no database."""

from collections.abc import Mapping

from wakeline.manifest.declarations import Component
from wakeline.manifest.mistakes import choices, mistake
from wakeline.query import RESERVED, Entity, functions_of

_INHERITED = ("stream", "get", "create", "replace", "update", "delete", "history", "import")


def check_entity(component: Component, entities: Mapping[str, Entity], key: str) -> None:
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
