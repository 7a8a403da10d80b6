"""Settings for the whole process: the mode, and how graphs are compiled and run."""

from __future__ import annotations

import functools
import importlib.util
import os
import sys
import types
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from msnb.core import recording, saved
from msnb.ir.callers import warn
from msnb.ir.spelling import nearest_name

__all__ = [
    "COMPATIBLE", "GRAPH_MODE", "LAX", "PYNATIVE_MODE", "STRICT", "ParallelMode", "get_auto_parallel_context",
    "get_context", "get_current_device", "reset_auto_parallel_context", "set_auto_parallel_context",
    "set_context", "set_deterministic", "set_device", "set_recursion_limit",
]  # fmt: skip

GRAPH_MODE, PYNATIVE_MODE = 0, 1
STRICT, COMPATIBLE, LAX = 0, 1, 2  # the values of `jit_syntax_level`

# These tune MindSpore's devices, caches and limits, and change no result. They are kept, so scripts run.
# Each takes values of the type of its first one.
_WITHOUT_EFFECT: dict[str, Any] = {
    "ascend_config": {}, "check_bprop": False, "compile_cache_path": "", "debug_level": 0,
    "disable_format_transform": False, "enable_auto_mixed_precision": False, "enable_compile_cache": False,
    "enable_ge": False, "enable_graph_kernel": False, "enable_reduce_precision": True, "enable_sparse": False,
    "gpu_config": {}, "graph_kernel_flags": "", "inter_op_parallel_num": 0, "max_device_memory": "1024GB",
    "memory_optimize_level": "O0", "mempool_block_size": "1GB", "op_timeout": 900,
    "pynative_synchronize": False, "reserve_class_name_in_scope": True, "runtime_num_threads": 30,
    "variable_memory_max_size": "0",
}  # fmt: skip

settings = types.SimpleNamespace(
    mode=PYNATIVE_MODE,
    device_target="CPU",
    cpu_backend="native",  # or "xla", which is what a GPU has
    jit_level=None,  # "O0": always the evaluator. "O1": always generated code. None: once a graph is hot.
    save_graphs=False,
    save_graphs_path=".",
    verify_passes=False,
    check_nan=False,  # stop at the first NaN or infinity that a compiled call makes
    print_file_path="",  # a file that gets a copy of what `ops.Print` prints
    deterministic="OFF",  # on the CPU, msnb always is
    device_id=0,
    jit_syntax_level=LAX,
    max_call_depth=1000,
    **_WITHOUT_EFFECT,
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
    "strategies": None,  # by the keys of a plan's operators
    "gradients_mean": False,
    "full_batch": False,
    "dataset_strategy": "data_parallel",
    "parameter_broadcast": False,
    "enable_alltoall": False,
    "gradient_fp32_sync": True,
    "loss_repeated_mean": True,
    "all_reduce_fusion_config": [],
    "comm_fusion": {},
    "pipeline_stages": 1,
}
parallel = types.SimpleNamespace(**_PARALLEL_DEFAULTS)

_Check = tuple[str, Callable[[Any], bool]]


def _one_of(*allowed: Any) -> _Check:
    return " or ".join(map(repr, allowed)), lambda value: value in allowed


def _at_least(lowest: int) -> _Check:
    return f"an int of {lowest} or more", lambda value: type(value) is int and value >= lowest


def _like(first: Any) -> _Check:
    return f"of type {type(first).__name__}", lambda value: type(value) is type(first)


_CHECKS: dict[str, _Check] = {
    "mode": _one_of(GRAPH_MODE, PYNATIVE_MODE),
    "device_target": _one_of("CPU", "GPU", "Ascend"),
    "cpu_backend": _one_of("native", "xla"),
    "jit_level": _one_of(None, "O0", "O1"),
    "save_graphs": _one_of(False, True, 2, 3),
    "save_graphs_path": ("a path", lambda value: isinstance(value, str | os.PathLike)),
    "verify_passes": _one_of(False, True),
    "check_nan": _one_of(False, True),
    "max_saved_bytes": _at_least(2**20),
    "print_file_path": ("a path", lambda value: isinstance(value, str | os.PathLike)),
    "deterministic": _one_of("OFF", "ON"),
    "device_id": _at_least(0),
    "jit_syntax_level": _one_of(STRICT, COMPATIBLE, LAX),
    "max_call_depth": _at_least(1),
    **{name: _like(first) for name, first in _WITHOUT_EFFECT.items()},
}


def _are_strategies(value: Any) -> bool:
    def is_strategy(strategy: Any) -> bool:
        is_nested = isinstance(strategy, tuple) and all(isinstance(each, tuple) for each in strategy)
        return is_nested and all(type(pieces) is int and pieces > 0 for each in strategy for pieces in each)

    if not isinstance(value, Mapping):
        return value is None
    return all(isinstance(key, str) and (each is None or is_strategy(each)) for key, each in value.items())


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
    "strategies": ("None, or a dict from operators' keys to strategies such as ((8, 1),)", _are_strategies),
    # In MindSpore each rank feeds its own part of a batch, and these say how the parts combine and travel.
    # Here callers pass whole tensors and get one device's results, so they change no plan.
    "gradients_mean": _one_of(False, True),
    "full_batch": _one_of(False, True),
    "dataset_strategy": _one_of("data_parallel", "full_batch"),
    "parameter_broadcast": _one_of(False, True),
    "enable_alltoall": _one_of(False, True),
    "gradient_fp32_sync": _one_of(False, True),
    "loss_repeated_mean": _one_of(False, True),
    "all_reduce_fusion_config": _like([]),
    "comm_fusion": _like({}),
    "pipeline_stages": _one_of(1),
}

_noticed_devices: set[str] = set()

INSTALL_GPU = 'pip install ".[gpu]"'


class XlaTarget(NamedTuple):
    """The device for which graphs are compiled through XLA."""

    platform: str = "cpu"
    number: int = 0
    is_deterministic: bool = False


_xla = types.SimpleNamespace(is_usable=True)

if hasattr(os, "register_at_fork"):  # JAX's threads do not survive a fork, such as a data set's worker
    os.register_at_fork(after_in_child=lambda: setattr(_xla, "is_usable", "jax" not in sys.modules))


@functools.cache
def gpu_count() -> int:
    """JAX takes a second to import, so it is asked only if it has a plugin for some device."""
    if not _is_installed("jax") or not _is_installed("jax_plugins"):
        return 0
    import logging

    log = logging.getLogger("jax._src.xla_bridge")
    was_disabled, log.disabled = log.disabled, True  # it logs a traceback, where our notice is enough
    try:
        return len(importlib.import_module("jax").local_devices(backend="gpu"))
    except Exception:  # no GPU, no driver, or a plugin that does not fit: JAX has no one error for these
        return 0
    finally:
        log.disabled = was_disabled


def _is_installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None


def xla_target() -> XlaTarget | None:
    """None if graphs run without XLA."""
    if settings.device_target == "GPU" and _xla.is_usable and gpu_count():
        return XlaTarget("gpu", settings.device_id, settings.deterministic == "ON")
    return XlaTarget() if settings.cpu_backend == "xla" and _xla.is_usable else None


def lacks_in_a_browser(what: str, instead: str) -> bool:
    """Whether this is a browser. If so, tell the user that it has no `what`, and what happens `instead`."""
    if sys.platform == "emscripten":
        warnings.warn(
            f"A browser has no {what}, so {instead}.", skip_file_prefixes=(os.path.dirname(__file__),)
        )
    return sys.platform == "emscripten"


def _require_devices(changes: Mapping[str, Any]) -> None:
    if changes.get("cpu_backend") == "xla" and not _is_installed("jax"):
        raise ModuleNotFoundError(
            f'`cpu_backend="xla"` needs JAX: pip install jax, or {INSTALL_GPU}', name="jax"
        )
    target, number = (changes.get(name, getattr(settings, name)) for name in ("device_target", "device_id"))
    if target == "GPU" and type(number) is int and 0 < gpu_count() <= number:
        raise ValueError(f"`device_id` must be less than the number of GPUs, {gpu_count()}, and is {number}")


def _notice_a_missing_device() -> None:
    target = settings.device_target
    if target == "CPU" or _noticed_devices or target == "GPU" and gpu_count():
        return
    _noticed_devices.add(target)
    notice = f"msnb has no {target} backend, and runs on the CPU"
    if target == "GPU" and sys.platform != "emscripten":
        notice = f"msnb found no GPU, and runs on the CPU. A GPU needs NVIDIA's driver and `{INSTALL_GPU}`"
    warnings.warn(notice, stacklevel=3)


def _notice_xlas_cpu() -> None:
    """XLA has no setting that turns these off."""
    if xla_target() == XlaTarget():
        warn(
            "XLA's CPU takes subnormal numbers (below 1e-38 in float32) as zero, and may drop the sign of a "
            "zero. So near zero its results can differ from those of eager code"
        )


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

    The main ones are `mode`, `jit_level`, `device_target`, `cpu_backend`, `check_nan`, `verify_passes`,
    `save_graphs`, `save_graphs_path`, and `max_saved_bytes`, the most that a backward pass may have saved.
    """
    changes.update(changes.pop("jit_config", {}))
    if changes.get("jit_level") == "O2":  # MindSpore's highest level
        changes["jit_level"] = "O1"
    if changes.get("cpu_backend") == "xla" and lacks_in_a_browser("XLA", "graphs run on NumPy"):
        del changes["cpu_backend"]
    _require_devices(changes)
    _update(_CHECKS, changes)
    _notice_a_missing_device()
    if changes.get("cpu_backend") == "xla":
        _notice_xlas_cpu()


def get_context(attr_key: str) -> Any:
    """The value of a setting of `set_context`."""
    if attr_key == "jit_config":
        return {"jit_level": level} if (level := get_context("jit_level")) else {}
    _require_known(attr_key, _CHECKS)
    return recording.read_attribute(_home(attr_key), attr_key)


def set_device(device_target: str, device_id: int | None = None) -> None:
    """Short for `set_context(device_target=..., device_id=...)`."""
    set_context(device_target=device_target, device_id=0 if device_id is None else device_id)


def get_current_device() -> tuple[str, int]:
    """The target and the number that `set_device` was given."""
    return get_context("device_target"), get_context("device_id")


def set_deterministic(deterministic: bool) -> None:
    """Sets `deterministic`. A GPU then gives the same bits on every run, as the CPU always does."""
    if not isinstance(deterministic, bool):
        raise TypeError(f"`deterministic` must be a bool, not {type(deterministic).__name__}")
    set_context(deterministic="ON" if deterministic else "OFF")


def set_recursion_limit(recursion_limit: int = 1000) -> None:
    """Sets `max_call_depth`, MindSpore's limit on nested calls. msnb has limits of its own."""
    set_context(max_call_depth=recursion_limit)


def set_auto_parallel_context(**changes: Any) -> None:
    """Change how graphs are split across devices. If one setting is refused, none changes.

    The main ones are `parallel_mode`, `device_num`, `backend`, `search_mode`, `memory_limit`,
    `enable_parallel_optimizer` and `strategies`.
    """
    if "auto_parallel_search_mode" in changes:  # its name in MindSpore 1.x
        changes["search_mode"] = changes.pop("auto_parallel_search_mode")
    if isinstance(changes.get("strategies"), dict):  # a change to the caller's dict would go unnoticed
        changes["strategies"] = types.MappingProxyType(dict(changes["strategies"]))
    if changes.get("backend") == "mpi" and lacks_in_a_browser("MPI", "the devices are simulated"):
        changes["backend"] = "simulated"
    _update(_PARALLEL_CHECKS, changes)


def get_auto_parallel_context(attr_key: str) -> Any:
    """The value of a setting of `set_auto_parallel_context`."""
    _require_known(attr_key, _PARALLEL_CHECKS)
    return recording.read_attribute(parallel, attr_key)


def reset_auto_parallel_context() -> None:
    """Give every setting of `set_auto_parallel_context` its first value again."""
    set_auto_parallel_context(**_PARALLEL_DEFAULTS)
