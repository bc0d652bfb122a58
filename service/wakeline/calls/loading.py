"""A runner for the operations, middleware and services that a manifest names."""

from wakeline.calls.entity_routes import routeless_operations
from wakeline.calls.runner import Runner
from wakeline.changelog import Changelog
from wakeline.database import Engines
from wakeline.manifest import Code, Manifest, mistake
from wakeline.operations import OperationOptions, Registry
from wakeline.protocol import Limits, SetupError


def load_runner(manifest: Manifest, code: Code, changelog: Changelog, limits: Limits) -> Runner:
    database, entities = changelog.database, (each.entity for each in manifest.components.values())
    renamed = {
        each.table: {column: name for name, column in each.properties.items()} for each in entities if each
    }
    runner = Runner(
        _registry_of(manifest, code),
        engines=Engines(database.engine, limits.max_query_seconds, database, renamed),
        services={name: code.value(each, f"services.{name}") for name, each in manifest.services.items()},
        middleware=[code.value(each, f"middleware[{n}]") for n, each in enumerate(manifest.middleware)],
        approval=code.value(manifest.approval, "approval"),
        limits=limits,
    )
    for name, component in manifest.components.items():
        for action, each in component.inherited.items():
            if each.approval and not manifest.approval:
                raise mistake("approval", f"{name}.{action} needs it. Name the function that gives it.")
            options = OperationOptions(roles=each.roles, approval=each.approval)
            runner.inherited_options[f"{name}.{action}"] = options
        if entity := component.entity:
            for operation in routeless_operations(name, entity, runner, changelog):
                runner.inherited[operation.name] = operation
    return runner


def _registry_of(manifest: Manifest, code: Code) -> Registry:
    registry = Registry()
    for name, component in manifest.components.items():
        if component.operations is not None:
            key = f"components.{name}.operations"
            module = code.module(component.operations, key)
            try:
                registry.load(name, module)
            except SetupError as error:
                error.args = mistake(key, str(error)).args  # Its class and fields stay as they are.
                raise
    return registry
