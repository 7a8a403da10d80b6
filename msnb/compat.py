"""Makes `import mindspore` give msnb, under MindSpore's 1.x and 2.x module paths."""

from __future__ import annotations

import importlib
import importlib.machinery
import operator
import sys
import types
from collections.abc import Iterator
from typing import Any

import msnb
from msnb.ops import composite

__all__ = ["install"]

# For each module of ours, the modules of MindSpore's whose names it has. `a:b,c` stands for a.b and a.c.
_MODULES = {
    "msnb": "common common:api,mutable,parameter,seed,sparse_tensor,tensor",
    "msnb.amp": "amp train:amp,loss_scale_manager",
    "msnb.communication": "communication communication:management",
    "msnb.context": "context",
    "msnb.dataset": "dataset dataset:engine,samplers dataset.engine:datasets,samplers",
    "msnb.dataset.config": "dataset.config",
    "msnb.dataset.text": "dataset.text dataset.text:transforms",
    "msnb.dataset.transforms": "dataset.transforms dataset.transforms:c_transforms,py_transforms,transforms",
    "msnb.dataset.vision": "dataset.vision dataset.vision:c_transforms,py_transforms,transforms,utils",
    "msnb.mint": "mint",
    "msnb.mint.nn": "mint.nn",
    "msnb.mint.nn.functional": "mint.nn.functional",
    "msnb.nn": """
        nn nn:cell,grad,layer,loss,optim,wrap nn.loss:loss
        nn.layer:activation,basic,container,conv,dense,embedding,normalization,pooling,rnns,transformer
        nn.optim:ada_grad,adam,lazyadam,momentum,optimizer,rmsprop,sgd
        nn.wrap:cell_wrapper,loss_scale""",
    "msnb.nn.initializers": "common.initializer",
    "msnb.nn.optim.schedules": "nn:dynamic_lr,learning_rate_schedule",
    "msnb.numpy": "numpy",
    "msnb.ops": """
        ops ops:_grad,_grad_experimental,auto_generate,composite,function,functional,operations
        ops:primitive,vm_impl_registry ops._grad:grad_base ops._grad_experimental:grad_base
        ops.composite:base,multitype_ops
        ops.composite.multitype_ops:add_impl,ones_like_impl,zeros_like_impl
        ops.function:array_func,clip_func,grad,math_func,nn_func,parameter_func,random_func,vmap_func
        ops.function.grad:grad_func
        ops.operations:_inner_ops,array_ops,comm_ops,debug_ops,math_ops,nn_ops,other_ops,random_ops""",
    "msnb.ops.validator": "_checkparam",
    "msnb.ir.dtypes": "dtype common.dtype",
    "msnb.train": "train train:callback,metrics,model,serialization,summary nn:metrics",
}

# Importing one of these must not hide the function of the same name.
_ALSO_FUNCTIONS = ("mindspore.common.mutable", "mindspore.ops.vm_impl_registry")

_EXECUTOR = types.SimpleNamespace(compile=msnb.explain)

# What a module and those below it have besides: names that MindSpore has dropped, or uses for two things.
_OTHER_NAMES: dict[str, dict[str, Any]] = {
    "mindspore": {"ms_function": msnb.jit, "ms_class": composite.jit_class},
    "mindspore.common.api": {"_executor": _EXECUTOR, "_cell_graph_executor": _EXECUTOR},
    "mindspore.ops.composite": {
        "add": operator.add,
        "ones_like": composite.ones_like_each,
        "zeros_like": composite.zeros_like_each,
    },
    "mindspore.ops.functional": {"print": composite.print_},
    "mindspore.ops.primitive": {"_primexpr": composite.constexpr},
}

# MindSpore offers these modules' names in a second place, which msnb's layers do not allow.
_ALSO_IN = {"msnb": "msnb.amp msnb.train", "msnb.nn": "msnb.amp msnb.train", "msnb.train": "msnb.amp"}


def _paths(listed: str) -> Iterator[str]:
    for word in listed.split():
        parent, _, names = word.rpartition(":")
        for name in names.split(","):
            yield ".".join(filter(None, ("mindspore", parent, name)))


def _public_names(target: str) -> list[str]:
    """What `from ... import *` gives."""
    module = importlib.import_module(target)
    names = vars(module).get("__all__") or [name for name in dir(module) if not name.startswith("_")]
    if module is not msnb:
        return list(names)
    only_ours = ("msnb.notebook", "msnb.viz")
    return [name for name in names if msnb._LAZY_NAMES.get(name) not in only_ours]


def _find(path: str, target: str, name: str) -> Any:
    for prefix, names in _OTHER_NAMES.items():
        if name in names and f"{path}.".startswith(f"{prefix}."):
            return names[name]
    try:
        return getattr(importlib.import_module(target), name)
    except AttributeError:
        for other in _ALSO_IN.get(target, "").split():
            if name in _public_names(other):
                return getattr(sys.modules[other], name)
        raise


def _alias(path: str, target: str) -> types.ModuleType:
    """A module of its own, so that Python never imports one of ours a second time under another name."""
    module = types.ModuleType(path)
    module.__spec__ = importlib.machinery.ModuleSpec(path, None, is_package=True)
    module.__path__ = []

    def find(name: str) -> Any:
        if name == "__all__":
            return _public_names(target)
        if name.startswith("__") and name != "__version__":  # tools ask every module for these
            raise AttributeError(name)
        return vars(module).setdefault(name, _find(path, target, name))

    vars(module).update(__getattr__=find, __dir__=lambda: _public_names(target), _is_msnb=True)
    return module


def install() -> None:
    """From now on, in this process, `import mindspore` gives msnb. Calling it again does nothing."""
    if "mindspore" in sys.modules:
        if "_is_msnb" in vars(sys.modules["mindspore"]):
            return
        raise RuntimeError("the real MindSpore has been imported already, so msnb cannot stand in for it")
    targets = {path: target for target, listed in _MODULES.items() for path in _paths(listed)}
    for path, target in sorted({"mindspore": "msnb", **targets}.items()):
        sys.modules[path] = _alias(path, target)
        parent, _, name = path.rpartition(".")
        if parent and path not in _ALSO_FUNCTIONS:
            setattr(sys.modules[parent], name, sys.modules[path])
