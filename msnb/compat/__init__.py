"""Makes `import mindspore` give msnb, under MindSpore's 1.x and 2.x module paths."""

from __future__ import annotations

import importlib
import importlib.machinery
import sys
import types
from typing import Any

import msnb
from msnb.compat.paths import ALSO_FUNCTIONS, ALSO_IN, OTHER_NAMES, TARGETS, paths_in
from msnb.ops.declaring import missing_name

__all__ = ["install"]


def _public_names(target: str) -> list[str]:
    """What `from ... import *` gives."""
    module = importlib.import_module(target)
    names = vars(module).get("__all__") or [name for name in dir(module) if not name.startswith("_")]
    if module is not msnb:
        return list(names)
    only_ours = ("msnb.notebook", "msnb.viz")
    return [name for name in names if msnb._LAZY_NAMES.get(name) not in only_ours]


def _among(tables: dict[str, dict[str, Any]], path: str) -> dict[str, Any]:
    """The names that are given for a module, or for one above it."""
    fitting = [names for prefix, names in tables.items() if f"{path}.".startswith(f"{prefix}.")]
    return {name: value for names in fitting for name, value in names.items()}


def _behind_mint(name: str) -> Any:
    """MindSpore defines `mint.f` as `ops.f_ext`, and some methods such as `x.f_` as `ops.f_`."""
    if name.endswith("_ext"):
        word = name.removesuffix("_ext")
        return vars(msnb.mint).get(word) or vars(msnb.mint.nn.functional).get(word)
    return vars(msnb.Tensor).get(name) if name.endswith("_") and not name.startswith("_") else None


def find(path: str, name: str) -> Any:
    """What a script gets for a name in one of MindSpore's modules."""
    if name in (others := _among(OTHER_NAMES, path)):
        return others[name]
    target = TARGETS[path]
    if hasattr(module := importlib.import_module(target), name):
        return getattr(module, name)
    for other in ALSO_IN.get(target, "").split():
        if name in _public_names(other):
            return getattr(sys.modules[other], name)
    if target == "msnb.ops" and (found := _behind_mint(name)):
        return found
    from msnb.compat.internals import INTERNALS

    if name in (internals := _among(INTERNALS, path)):
        return internals[name]
    raise _missing(path, name)


def _missing(path: str, name: str) -> AttributeError:
    below = [each.removeprefix(f"{path}.") for each in TARGETS if each.rpartition(".")[0] == path]
    return missing_name(path, name, [*_public_names(TARGETS[path]), *below])


def _alias(path: str) -> types.ModuleType:
    """A module of its own, so that Python never imports one of ours a second time under another name."""
    module = types.ModuleType(path)
    module.__spec__ = importlib.machinery.ModuleSpec(path, None, is_package=True)
    module.__path__ = []

    def attribute(name: str) -> Any:
        if name == "__all__":
            return _public_names(TARGETS[path])
        if name.startswith("__") and name != "__version__":  # tools ask every module for these
            raise AttributeError(name)
        return vars(module).setdefault(name, find(path, name))

    vars(module).update(__getattr__=attribute, __dir__=lambda: _public_names(TARGETS[path]), _is_msnb=True)
    return module


class _Lacking:
    """Python asks the finders about a name that `from ... import` did not find, in case it is a module.

    That is the one chance to say why it is missing: Python drops the module's own AttributeError.
    """

    @staticmethod
    def find_spec(fullname: str, path: object = None, target: object = None) -> None:
        parent, _, name = fullname.rpartition(".")
        if parent not in TARGETS or "_is_msnb" not in vars(sys.modules.get(parent, sys)):
            return
        # `importlib.util.find_spec` only asks whether there is such a module, and its answer is None.
        if sys._getframe(2).f_globals.get("__name__") != "importlib.util":
            raise ModuleNotFoundError(str(_missing(parent, name)))


def install() -> None:
    """From now on, in this process, `import mindspore` gives msnb. Calling it again does nothing."""
    if "mindspore" in sys.modules:
        if "_is_msnb" in vars(sys.modules["mindspore"]):
            return
        raise RuntimeError("the real MindSpore has been imported already, so msnb cannot stand in for it")
    also_functions = set(paths_in(ALSO_FUNCTIONS))
    for path in sorted(TARGETS):
        sys.modules[path] = _alias(path)
        parent, _, name = path.rpartition(".")
        if parent and path not in also_functions:
            setattr(sys.modules[parent], name, sys.modules[path])
    if _Lacking not in sys.meta_path:
        sys.meta_path.append(_Lacking)
