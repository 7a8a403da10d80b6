"""One pass over a data set, and where its random numbers come from.

A pass takes one seed from NumPy's global generator. Each step of the pipeline works out its own from that,
and each row its own from the step's. So no draw depends on when a row is made, or on who makes it.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import pickle
import random
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")
R = TypeVar("R")

_np_random: Any = np.random  # its stubs leave out what swaps the global generator


def _new_seed() -> int:
    return int(np.random.randint(2**63, dtype=np.int64))


@dataclass(frozen=True)
class Epoch:
    """What a step is told of the pass that it is in."""

    number: int = 0  # of the passes finished before
    root: Callable[[], int] = field(default_factory=lambda: functools.cache(_new_seed))  # drawn if needed
    place: tuple[int, ...] = ()  # the way from the pipeline's end to this step
    cleanup: contextlib.ExitStack[bool | None] = field(default_factory=contextlib.ExitStack)

    def of_input(self, which: int = 0) -> Epoch:
        """The same pass, for a step that this one reads from."""
        return replace(self, place=(*self.place, which))

    def generator(self) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.root(), spawn_key=self.place))


def trial() -> Epoch:
    """A pass that only counts or looks, and so leaves the global generator as it is."""
    return Epoch(root=lambda: 0)


class _ThisRow(threading.local):
    seed: int | None = None
    generator: random.Random | None = None


_row = _ThisRow()


def chance() -> random.Random:
    """What a random transform draws from: its row's own generator or, outside a data set, NumPy's."""
    if _row.seed is None:
        return random.Random(_new_seed())
    if _row.generator is None:
        _row.generator = random.Random(~_row.seed << 1)  # not the stream that `random.seed` is given
    return _row.generator


def with_own_seed(function: Callable[[T], R], item: T, seed: int) -> R:
    """Call `function`, with `chance` following from `seed`. Threads can do this side by side."""
    outer = _row.seed, _row.generator
    _row.seed, _row.generator = seed, None
    try:
        return function(item)
    finally:
        _row.seed, _row.generator = outer


class GlobalGenerators:
    """Lends `np.random` and `random` to users' functions, seeded for some rows, and then puts them back."""

    def __init__(self) -> None:
        self._stand_in = np.random.MT19937(0)

    def call(self, work: Callable[[], R], seed: int) -> R:
        own, state = _np_random.get_bit_generator(), _np_random.get_state(legacy=False)
        pythons_state = random.getstate()
        _np_random.set_bit_generator(self._stand_in)  # which is much quicker than putting a state back
        try:
            np.random.seed(seed % 2**32)
            random.seed(seed)
            return work()
        finally:
            _np_random.set_bit_generator(own)
            if state["has_gauss"]:  # normal numbers come in pairs, and the swap has dropped the second
                _np_random.set_state(state)
            random.setstate(pythons_state)

    def watch(self, work: Callable[[], R], seed: int) -> tuple[R, bool]:
        """The result of `work`, and whether it used the global generators."""

        def watched() -> tuple[R, bool]:
            before = self._state()
            return work(), self._state() != before

        return self.call(watched, seed)

    def _state(self) -> object:
        state = self._stand_in.state["state"]
        return state["pos"], state["key"].tobytes(), random.getstate()


_GENERATORS = {random.Random, *np.random.BitGenerator.__subclasses__()}


class CopiedGenerators:
    """The generators that a fork copies, such as a `default_rng()` that a source keeps.

    Each worker would draw the same numbers from its copy, and the same again in the next epoch. Only one that
    is seen to be drawn from is seeded anew, since a function may count on one that it merely copies.
    """

    def __init__(self) -> None:
        self._found = [each for each in gc.get_objects() if type(each) in _GENERATORS]
        self._unused: list[tuple[Any, bytes]] = []

    def watch(self) -> None:
        """From now on, in the new process."""
        self._unused = [(each, pickle.dumps(each)) for each in self._found]

    def seed_those_used(self, seed: int) -> bool:
        """Whether any has been drawn from for the first time. What it gave then must be thrown away."""
        used = [each for each, state in self._unused if pickle.dumps(each) != state]
        self._unused = [pair for pair in self._unused if pair[0] not in used]
        for each in used:  # with a draw of its own too, or two generators would give the same
            if isinstance(each, random.Random):
                each.seed(f"{seed} {each.random()}")
            else:
                each.state = type(each)([seed, each.random_raw()]).state
        return bool(used)
