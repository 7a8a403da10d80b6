"""Makes `import mindspore` give msnb, under MindSpore's 1.x and 2.x module paths."""

from __future__ import annotations

import importlib
import importlib.machinery
import sys
import types
from typing import Any

__all__ = ["install"]

# Each of MindSpore's modules, and the module of ours that has its names.
_MODULES = {
    "mindspore": "msnb",
    "mindspore.common": "msnb",
    "mindspore.common.api": "msnb",
    "mindspore.common.dtype": "msnb.primitives.dtypes",
    "mindspore.common.parameter": "msnb",
    "mindspore.common.tensor": "msnb",
    "mindspore.context": "msnb.context",
    "mindspore.nn": "msnb.nn",
    "mindspore.nn.cell": "msnb.nn",
    "mindspore.ops": "msnb.ops",
    "mindspore.ops.composite": "msnb.ops",
    "mindspore.ops.functional": "msnb.ops",
    "mindspore.ops.operations": "msnb.ops",
}

# Names that MindSpore has since dropped.
_OLD_NAMES = {"ms_function": "jit"}


def _alias(path: str, target: str) -> types.ModuleType:
    """A module of its own, so that Python never imports one of ours a second time under another name."""
    module = types.ModuleType(path)
    module.__spec__ = importlib.machinery.ModuleSpec(path, None, is_package=True)
    module.__path__ = []

    def find(name: str) -> Any:
        if name in ("__file__", "__wrapped__"):
            raise AttributeError(name)
        vars(module)[name] = getattr(importlib.import_module(target), _OLD_NAMES.get(name, name))
        return vars(module)[name]

    vars(module).update(__getattr__=find, __dir__=lambda: dir(importlib.import_module(target)), _is_msnb=True)
    return module


def install() -> None:
    """From now on, in this process, `import mindspore` gives msnb. Calling it again does nothing."""
    if "mindspore" in sys.modules:
        if "_is_msnb" in vars(sys.modules["mindspore"]):
            return
        raise RuntimeError("the real MindSpore has been imported already, so msnb cannot stand in for it")
    for path, target in _MODULES.items():
        sys.modules[path] = _alias(path, target)
        parent, _, name = path.rpartition(".")
        if parent:
            setattr(sys.modules[parent], name, sys.modules[path])
