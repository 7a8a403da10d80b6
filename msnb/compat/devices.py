"""`mindspore.hal`, `runtime` and `device_context`: what scripts ask before they choose a device."""

from __future__ import annotations

import functools
import gc
import types

from msnb import context

__all__ = [
    "ascend",
    "cpu",
    "device_count",
    "empty_cache",
    "gpu",
    "is_available",
    "launch_blocking",
    "synchronize",
]


def device_count(device_target: str | None = None) -> int:
    """There is one CPU, and the GPUs that XLA can use. By default it is asked of the context's target."""
    target = device_target or context.get_context("device_target")
    return context.gpu_count() if target == "GPU" else int(target == "CPU")


def is_available(device_target: str) -> bool:
    """Whether there is a device of this sort."""
    return device_count(device_target) > 0


def synchronize() -> None:
    """Wait for all operations. Each has finished by the time that it returns, so this returns at once."""


def launch_blocking() -> None:
    """Have each operation finish before the next starts, as it always does in msnb."""


def empty_cache() -> None:
    """Give back the memory of tensors that are no longer used."""
    gc.collect()


cpu, gpu, ascend = (
    types.SimpleNamespace(
        device_count=functools.partial(device_count, target),
        is_available=functools.partial(is_available, target),
    )
    for target in ("CPU", "GPU", "Ascend")
)
