"""Settings of data sets."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from msnb.dataset.rows import integer, refuse
from msnb.nn.arguments import flag
from msnb.ops import random

__all__ = [
    "get_num_parallel_workers", "get_prefetch_size", "get_seed",
    "set_num_parallel_workers", "set_prefetch_size", "set_seed",
    "get_auto_num_workers", "get_callback_timeout", "get_enable_autotune", "get_enable_shared_mem",
    "get_enable_watchdog", "get_monitor_sampling_interval", "get_multiprocessing_timeout_interval",
    "get_numa_enable", "set_auto_num_workers", "set_callback_timeout", "set_enable_autotune",
    "set_enable_shared_mem", "set_enable_watchdog", "set_monitor_sampling_interval",
    "set_multiprocessing_timeout_interval", "set_numa_enable", "get_debug_mode", "set_debug_mode",
]  # fmt: skip

_MINDSPORES_DEFAULT_SEED = 5489


@dataclass
class _Settings:
    seed: int | None = None
    workers: int = 1
    prefetch: int = 16
    is_debugging: bool = False


_settings = _Settings()


def set_seed(seed: int) -> None:
    """Make shuffles and random transforms repeatable, by seeding NumPy's generator like `msnb.set_seed`."""
    np.random.seed(integer("seed", seed, 0))
    _settings.seed = seed


def get_seed() -> int:
    """The seed given to `set_seed` here, or else to `msnb.set_seed`."""
    seeds = (_settings.seed, random.get_seed(), _MINDSPORES_DEFAULT_SEED)
    return next(seed for seed in seeds if seed is not None)


def shared_generator(epoch: int) -> np.random.Generator:
    """For a shuffle on which all shards must agree. Scripts often give each its own `msnb.set_seed`."""
    return np.random.default_rng([_settings.seed or 0, epoch])


def set_num_parallel_workers(num: int) -> None:
    """The workers of each step that is made from now on with `num_parallel_workers=None`."""
    _settings.workers = integer("num", num)


def get_num_parallel_workers() -> int:
    """What `num_parallel_workers=None` stands for: at first, 1."""
    return _settings.workers


def set_prefetch_size(size: int) -> None:
    """The most rows that a worker makes at a time. It also decides which rows share a seed."""
    _settings.prefetch = integer("size", size)


def get_prefetch_size() -> int:
    """The most rows that a worker makes at a time: at first, 16."""
    return _settings.prefetch


# MindSpore's tuning of its threads and processes. None of it changes a row, so it is only checked and kept.

T = TypeVar("T")


@dataclass
class _Kept(Generic[T]):
    value: T

    def get(self) -> T:
        """The setting. It tunes MindSpore's pipeline, and makes no difference in msnb."""
        return self.value


def _switch(default: bool) -> tuple[Callable[..., None], Callable[[], bool]]:
    def set_switch(enable: bool) -> None:
        """It tunes MindSpore's pipeline, and makes no difference in msnb."""
        kept.value = flag("enable", enable)

    return set_switch, (kept := _Kept(default)).get


def _interval(default: int) -> tuple[Callable[..., None], Callable[[], int]]:
    def set_interval(interval: int) -> None:
        """It tunes MindSpore's pipeline, and makes no difference in msnb."""
        kept.value = integer("interval", interval)

    return set_interval, (kept := _Kept(default)).get


set_auto_num_workers, get_auto_num_workers = _switch(False)
set_enable_autotune, get_enable_autotune = _switch(False)
set_enable_shared_mem, get_enable_shared_mem = _switch(True)
set_enable_watchdog, get_enable_watchdog = _switch(True)
set_numa_enable, get_numa_enable = _switch(False)
set_callback_timeout, get_callback_timeout = _interval(60)
set_monitor_sampling_interval, get_monitor_sampling_interval = _interval(1000)
set_multiprocessing_timeout_interval, get_multiprocessing_timeout_interval = _interval(300)


def set_debug_mode(debug_mode_flag: bool, debug_hook_list: None = None) -> None:
    """In debug mode, each step that is made from now on has one worker, so that a debugger can follow it."""
    refuse(debug_hook_list=debug_hook_list)
    _settings.is_debugging = flag("debug_mode_flag", debug_mode_flag)


def get_debug_mode() -> bool:
    """Whether each step has only one worker."""
    return _settings.is_debugging
