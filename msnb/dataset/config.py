"""Settings of data sets."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from msnb.dataset.rows import positive
from msnb.ops import random

__all__ = [
    "get_num_parallel_workers", "get_prefetch_size", "get_seed",
    "set_num_parallel_workers", "set_prefetch_size", "set_seed",
]  # fmt: skip

_MINDSPORES_DEFAULT_SEED = 5489


@dataclass
class _Settings:
    seed: int | None = None
    workers: int = 1
    prefetch: int = 16


_settings = _Settings()


def set_seed(seed: int) -> None:
    """Make shuffles and random transforms repeatable, by seeding NumPy's generator like `msnb.set_seed`."""
    np.random.seed(positive("seed", seed, 0))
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
    _settings.workers = positive("num", num)


def get_num_parallel_workers() -> int:
    """What `num_parallel_workers=None` stands for: at first, 1."""
    return _settings.workers


def set_prefetch_size(size: int) -> None:
    """The most rows that a worker makes at a time. It also decides which rows share a seed."""
    _settings.prefetch = positive("size", size)


def get_prefetch_size() -> int:
    """The most rows that a worker makes at a time: at first, 16."""
    return _settings.prefetch
