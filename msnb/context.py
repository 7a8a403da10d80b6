"""Settings for the whole process: the mode, and how graphs are compiled and run."""

from __future__ import annotations

import os
import types
import warnings
from collections.abc import Callable
from typing import Any

from msnb.core import recording, saved
from msnb.ir.spelling import nearest_name

__all__ = [
    "GRAPH_MODE", "PYNATIVE_MODE", "ParallelMode", "get_auto_parallel_context", "get_context",
    "reset_auto_parallel_context", "set_auto_parallel_context", "set_context", "set_device",
]  # fmt: skip

GRAPH_MODE, PYNATIVE_MODE = 0, 1

settings = types.SimpleNamespace(
    mode=PYNATIVE_MODE,
    device_target="CPU",
    jit_level=None,  # "O0": always the evaluator. "O1": always generated code. None: once a graph is hot.
    save_graphs=False,
    save_graphs_path=".",
    verify_passes=False,
    check_nan=False,  # stop at the first NaN or infinity that a compiled call makes
)

MAX_DEVICES = 65_536


class ParallelMode:
    """The values of the setting `parallel_mode`."""

    STAND_ALONE = "stand_alone"
    DATA_PARALLEL = "data_parallel"
    SEMI_AUTO_PARALLEL = "semi_auto_parallel"
    AUTO_PARALLEL = "auto_parallel"
    MODE_LIST = [STAND_ALONE, DATA_PARALLEL, SEMI_AUTO_PARALLEL, AUTO_PARALLEL]


_PARALLEL_DEFAULTS = {
    "parallel_mode": ParallelMode.STAND_ALONE,
    "device_num": 1,
    "global_rank": 0,
    "backend": "simulated",  # or "mpi": a process for each device
    "search_mode": "dynamic_programming",
    "memory_limit": None,  # the most bytes that a plan may need on one device
    "enable_parallel_optimizer": False,
    "gradients_mean": False,
    "full_batch": False,
    "dataset_strategy": "data_parallel",
    "parameter_broadcast": False,
    "enable_alltoall": False,
    "gradient_fp32_sync": True,
    "loss_repeated_mean": True,
}
parallel = types.SimpleNamespace(**_PARALLEL_DEFAULTS)

_Check = tuple[str, Callable[[Any], bool]]


def _one_of(*allowed: Any) -> _Check:
    return " or ".join(map(repr, allowed)), lambda value: value in allowed


def _at_least(lowest: int) -> _Check:
    return f"an int of {lowest} or more", lambda value: type(value) is int and value >= lowest


_CHECKS: dict[str, _Check] = {
    "mode": _one_of(GRAPH_MODE, PYNATIVE_MODE),
    "device_target": _one_of("CPU", "GPU", "Ascend"),
    "jit_level": _one_of(None, "O0", "O1"),
    "save_graphs": _one_of(False, True, 2, 3),
    "save_graphs_path": ("a path", lambda value: isinstance(value, str | os.PathLike)),
    "verify_passes": _one_of(False, True),
    "check_nan": _one_of(False, True),
    "max_saved_bytes": _at_least(2**20),
    # These tune MindSpore's devices and limits, and change no result. They are kept, so scripts run.
    "device_id": _at_least(0),
    "enable_graph_kernel": _one_of(False, True),
    "enable_sparse": _one_of(False, True),
    "jit_syntax_level": _one_of(0, 1, 2),
    "max_call_depth": _at_least(1),
    "pynative_synchronize": _one_of(False, True),
}

_PARALLEL_CHECKS: dict[str, _Check] = {
    "parallel_mode": _one_of(*ParallelMode.MODE_LIST),
    "device_num": (
        f"an int from 1 to {MAX_DEVICES:,}",
        lambda value: type(value) is int and 1 <= value <= MAX_DEVICES,
    ),
    "global_rank": _at_least(0),
    "backend": _one_of("simulated", "mpi"),
    "search_mode": _one_of("dynamic_programming", "recursive_programming", "sharding_propagation"),
    "memory_limit": (
        "a number of bytes above 0, or None",
        lambda value: value is None or type(value) in (int, float) and value > 0,
    ),
    "enable_parallel_optimizer": _one_of(False, True),
    # In MindSpore each rank feeds its own part of a batch, and these say how the parts combine and travel.
    # Here callers pass whole tensors and get one device's results, so they change no plan.
    "gradients_mean": _one_of(False, True),
    "full_batch": _one_of(False, True),
    "dataset_strategy": _one_of("data_parallel", "full_batch"),
    "parameter_broadcast": _one_of(False, True),
    "enable_alltoall": _one_of(False, True),
    "gradient_fp32_sync": _one_of(False, True),
    "loss_repeated_mean": _one_of(False, True),
}

_noticed_devices: set[str] = set()


def _require_known(name: str, checks: dict[str, _Check]) -> None:
    if name not in checks:
        nearest = nearest_name(name, checks)
        advice = f"Did you mean `{nearest}`?" if nearest else f"The settings are {', '.join(checks)}."
        raise ValueError(f"msnb has no setting `{name}`. {advice}")


def _home(name: str) -> types.SimpleNamespace:
    """What holds a setting. The tape has to see one of them, and cannot import this module."""
    return parallel if name in _PARALLEL_CHECKS else saved.limit if name in vars(saved.limit) else settings


def _update(checks: dict[str, _Check], changes: dict[str, Any]) -> None:
    for name, value in changes.items():
        _require_known(name, checks)
        allowed, holds = checks[name]
        if not holds(value):
            raise ValueError(f"`{name}` must be {allowed}, not {value!r}")
    for name, value in changes.items():
        recording.before_change(_home(name), name)
        setattr(_home(name), name, value)


def set_context(**changes: Any) -> None:
    """Change some settings. If one is refused, none changes.

    The main ones are `mode`, `jit_level`, `device_target`, `check_nan`, `verify_passes`, `save_graphs`,
    `save_graphs_path`, and `max_saved_bytes`, the most that one backward pass may have saved for it.
    """
    changes.update(changes.pop("jit_config", {}))
    _update(_CHECKS, changes)
    if settings.device_target != "CPU" and not _noticed_devices:
        _noticed_devices.add(settings.device_target)
        warnings.warn(f"msnb has no {settings.device_target} backend, and runs on the CPU", stacklevel=2)


def get_context(attr_key: str) -> Any:
    """The value of a setting of `set_context`."""
    _require_known(attr_key, _CHECKS)
    return recording.read_attribute(_home(attr_key), attr_key)


def set_device(device_target: str, device_id: int = 0) -> None:
    """Short for `set_context(device_target=..., device_id=...)`."""
    set_context(device_target=device_target, device_id=device_id)


def set_auto_parallel_context(**changes: Any) -> None:
    """Change how graphs are split across devices. If one setting is refused, none changes.

    The main ones are `parallel_mode`, `device_num`, `backend`, `search_mode`, `memory_limit` and
    `enable_parallel_optimizer`.
    """
    _update(_PARALLEL_CHECKS, changes)


def get_auto_parallel_context(attr_key: str) -> Any:
    """The value of a setting of `set_auto_parallel_context`."""
    _require_known(attr_key, _PARALLEL_CHECKS)
    return recording.read_attribute(parallel, attr_key)


def reset_auto_parallel_context() -> None:
    """Give every setting of `set_auto_parallel_context` its first value again."""
    set_auto_parallel_context(**_PARALLEL_DEFAULTS)
