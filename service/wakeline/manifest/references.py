"""The Python code that a manifest names."""

import importlib
import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from wakeline.manifest.declarations import choices, mistake


class Code:
    """Loads each file once, so that operations, services and middleware share its state.

    The manifest's folder joins the import path, so its files can import one another.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory.resolve()

    def module(self, name: Any, key: str) -> ModuleType:
        if isinstance(name, ModuleType):
            return name
        if not isinstance(name, str):
            raise mistake(key, "name a file beside the manifest, such as orders.py, or a module.")
        file = (self._directory / name).resolve() if name.endswith(".py") else None
        if file and not file.is_file():
            beside = (path.name for path in self._directory.glob("*.py"))
            raise mistake(key, f"there is no file {file}. {choices(name, beside)}")
        if str(self._directory) not in sys.path:
            sys.path.append(str(self._directory))
        try:
            return _load_file(file) if file else importlib.import_module(name)
        except Exception as error:
            raise mistake(key, f"{name} failed to load: {_described(error)}") from error

    def value(self, reference: Any, key: str) -> Any:
        """What `file.py:name` or `module:name` refers to. Anything but text stands for itself."""
        if not isinstance(reference, str):
            return reference
        source, _, name = reference.rpartition(":")
        if not source:
            raise mistake(key, "write the file and the name in it, as in services.py:mailer.")
        members = vars(self.module(source, key))
        if name not in members:
            public = (member for member in members if not member.startswith("_"))
            raise mistake(key, f"{source} defines no {name}. {choices(name, public)}")
        return members[name]


def _load_file(file: Path) -> ModuleType:
    """Under its own name, so that an `import` of it finds the same module, unless another has that name."""
    name = file.stem
    if not name.isidentifier() or _origin_of(name) != str(file):
        name = "wakeline_file" + "_".join(file.with_suffix("").parts).replace("/", "").replace(".", "_")
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec and spec.loader
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _origin_of(name: str) -> str | None:
    if name in sys.modules:
        return getattr(sys.modules[name], "__file__", None)
    spec = importlib.util.find_spec(name)
    return spec.origin if spec else None


def _described(error: Exception) -> str:
    own = str(Path(__file__).parents[1])
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((own, "<")) and "importlib" not in frame.filename
    ]
    place = f" ({Path(frames[0].filename).name}, line {frames[0].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{place}"
