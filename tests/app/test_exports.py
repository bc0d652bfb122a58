import ast
import importlib
from pathlib import Path

import pytest

import wakeline


def test_each_public_name_is_at_run_time_what_type_checkers_are_told():
    source = ast.parse(Path(wakeline.__file__).read_text())
    typed = {
        alias.name: getattr(importlib.import_module(node.module), alias.name)
        for node in ast.walk(source)
        if isinstance(node, ast.ImportFrom) and node.module.startswith("wakeline.")
        for alias in node.names
    }

    assert {name: getattr(wakeline, name) for name in wakeline.__all__} == typed
    with pytest.raises(AttributeError):
        wakeline.Verifier  # noqa: B018
