"""The operations that a manifest names, ready to be called."""

from wakeline.database import Database
from wakeline.manifest import Code, Manifest, mistake
from wakeline.operations import Executor, Registry
from wakeline.protocol import Limits, SetupError


def registry_of(manifest: Manifest, code: Code) -> Registry:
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


def executor_for(
    manifest: Manifest, code: Code, registry: Registry, database: Database, limits: Limits
) -> Executor:
    return Executor(
        registry,
        database=database.engine,
        services={name: code.value(each, f"services.{name}") for name, each in manifest.services.items()},
        middleware=[code.value(each, f"middleware[{n}]") for n, each in enumerate(manifest.middleware)],
        approval=code.value(manifest.approval, "approval"),
        limits=limits,
    )
