"""MindSpore's private helpers that libraries and courses import, and the names that msnb only refuses."""

from __future__ import annotations

import contextlib
import functools
import os
import types
from collections.abc import Callable
from typing import Any, NoReturn

import msnb
from msnb import context, mint
from msnb.compat import devices, log
from msnb.compiler.options import lazy_inline
from msnb.core import modes, recording
from msnb.core.data import Array
from msnb.nn import initializers
from msnb.nn.arguments import counts, one_of
from msnb.nn.cell import floats_as
from msnb.nn.layers.normalization import BatchNorm
from msnb.nn.losses import LossBase
from msnb.ops import validator
from msnb.primitives import Tensor
from msnb.train.callbacks import Run


def _correct_fan(shape: tuple[int, ...], mode: str) -> int:
    return initializers.fans(shape)[one_of("mode", mode.lower(), ("fan_in", "fan_out")) == "fan_out"]


def _gain(nonlinearity: str, param: float | None = None) -> float:
    return initializers.gain_of(nonlinearity, 0.01 if param is None else param)


def _assignment(arr: Array, num: Any) -> Array:
    arr[...] = num
    return arr


def _unchanged(function: Callable[..., Any]) -> Callable[..., Any]:
    """For decorators that only note a call's arguments for MindSpore's own use."""
    return function


class _NoGrad(contextlib.ContextDecorator):
    """msnb notes operations only inside `grad`, so elsewhere there is nothing to switch off."""

    def __enter__(self) -> None:
        if modes.top().tapes or recording.current() is not None:
            raise NotImplementedError(
                "msnb has no `_no_grad` inside code that is differentiated or compiled. "
                "Pass the block's results through `ops.stop_gradient`"
            )

    def __exit__(self, *error: object) -> None:
        pass


def _run_check() -> None:
    """What MindSpore's guide to installing ends with."""
    x = Tensor([1.0, 2.0])
    if (product := (x * x).tolist()) != [1, 4]:
        raise RuntimeError(f"msnb is not installed properly: the squares of 1 and 2 came out as {product}")
    print(f"msnb {msnb.__version__} stands in for MindSpore, and multiplies correctly on the CPU.")


def _handle_loss(loss: Any) -> Any:
    """What a callback shows of a step's results: the first of several, or a tensor's mean."""
    if isinstance(loss, tuple | list):
        return loss[0] if isinstance(loss[0], Tensor) else loss
    return loss.float().mean().item() if isinstance(loss, Tensor) else loss


def _make_directory(path: str) -> str:
    os.makedirs(absolute := os.path.realpath(path), exist_ok=True)
    return absolute


def _is_sharding_propagation() -> bool:
    return bool(context.get_auto_parallel_context("search_mode") == "sharding_propagation")


def _parallel(name: str) -> Callable[[], Any]:
    return functools.partial(context.get_auto_parallel_context, name)


def _refused(name: str, advice: str) -> type:
    """Libraries import such a name at the top of a file, and use it only if an option asks for that."""

    def refuse(cls: type, *args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(f"msnb has no `{name}`. {advice}")

    return type(name, (), {"__new__": refuse, "__doc__": f"Not in msnb. {advice}"})


_REFUSALS = {
    "Profiler": "`msnb.graph_profile` times each node of a compiled call",
    "SummaryLandscape": "Record values with a `SummaryRecord`, or use `train.History`",
    "load_mindir save_mindir": "It neither writes nor reads MindIR: use ONNX, or save a checkpoint",
    "set_dump": "`msnb.graph_debug` shows each node's values",
}

# `nn` has these layers of `mint.nn` too, with "Ext" after their names.
_OF_MINT = """AvgPool1d AvgPool2d AvgPool3d Dropout Dropout2d Embedding L1Loss LayerNorm LogSoftmax MaxPool2d
PReLU"""

INTERNALS: dict[str, dict[str, Any]] = {
    "mindspore": {
        "_no_grad": _NoGrad,
        "get_level": log.get_level,
        "run_check": _run_check,
        **{name: _refused(name, advice) for names, advice in _REFUSALS.items() for name in names.split()},
    },
    "mindspore._checkparam": {"Validator": validator, "twice": lambda value: counts("size", value, 2)},
    "mindspore._extends": {"cell_attr_register": lazy_inline},
    "mindspore.common.initializer": {
        "_assignment": _assignment,
        "_calculate_correct_fan": _correct_fan,
        "_calculate_fan_in_and_fan_out": initializers.fans,
        "_calculate_gain": _gain,
        "_calculate_in_and_out": lambda arr: initializers.fans(arr.shape),
        "_register": initializers.register,
    },
    "mindspore.dataset": {"not_random": _unchanged},
    "mindspore.nn": {
        "opt_init_args_register": _unchanged,
        "_BatchNorm": BatchNorm,
        "_Loss": LossBase,
        **{f"{name}Ext": getattr(mint.nn, name) for name in _OF_MINT.split()},
    },
    "mindspore.ops": {
        "_get_cache_prim": _unchanged,
        "mixed_precision_cast": floats_as,
        "empty": mint.empty,
        "empty_like": mint.empty_like,
        "inplace_sigmoid": mint.nn.functional.sigmoid_,
    },
    "mindspore.parallel._utils": {
        "_get_device_num": _parallel("device_num"),
        "_get_enable_parallel_optimizer": _parallel("enable_parallel_optimizer"),
        "_get_full_batch": _parallel("full_batch"),
        "_get_global_rank": _parallel("global_rank"),
        "_get_gradients_mean": _parallel("gradients_mean"),
        "_get_parallel_mode": _parallel("parallel_mode"),
        "_get_pipeline_stages": _parallel("pipeline_stages"),
        "_is_sharding_propagation": _is_sharding_propagation,
    },
    "mindspore.train.callback": {"_handle_loss": _handle_loss, "_InternalCallbackParam": Run},
    "mindspore.train._utils": {"_make_directory": _make_directory},
    "mindspore.common.api": {"_pynative_executor": types.SimpleNamespace(sync=devices.synchronize)},
}
"""By the module at or below which MindSpore has them. A name of msnb's own comes first."""
