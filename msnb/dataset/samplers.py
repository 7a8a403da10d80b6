"""Samplers: which of a source's rows an epoch has, and in which order."""

from __future__ import annotations

import enum
import itertools
import math
from collections.abc import Iterable, Iterator, Sized
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from msnb.core.data import Array
from msnb.dataset import config
from msnb.dataset.epochs import Epoch, trial
from msnb.dataset.iterators import repeatable
from msnb.dataset.rows import integer
from msnb.nn.arguments import flag, one_of

__all__ = [
    "DistributedSampler", "PKSampler", "RandomSampler", "Sampler", "SequentialSampler", "Shuffle",
    "SubsetRandomSampler", "SubsetSampler", "WeightedRandomSampler",
]  # fmt: skip


class Shuffle(enum.StrEnum):
    """What is shuffled: nothing, all the rows or, for CSV and text files, only the order of the files."""

    FALSE = "false"
    GLOBAL = "global"
    FILES = "files"


class Population(NamedTuple):
    """The rows that there are to choose from."""

    size: int
    labels: Array | None = None


class Sampler:
    """Subclass this, and define `__iter__` to give the rows' numbers. It can read `self.dataset_size`."""

    dataset_size = 0
    num_samples: int | None = None
    child_sampler: Sampler | None = None

    def __init__(self, num_samples: int | None = None) -> None:
        self.num_samples = None if num_samples is None else integer("num_samples", num_samples, 0)

    def __iter__(self) -> Iterator[int]:
        raise NotImplementedError(f"{type(self).__name__} defines no `__iter__`. Give it to a data set")

    def reset(self) -> None:
        """Called after each epoch's numbers have been read."""

    def add_child(self, sampler: Sampler) -> None:
        """From now on, choose among the rows that `sampler` has chosen."""
        if not isinstance(sampler, Sampler):
            raise TypeError(f"`sampler` must be a Sampler, not {type(sampler).__name__}")
        self.child_sampler = sampler

    def get_child(self) -> Sampler | None:
        """The sampler given to `add_child`."""
        return self.child_sampler

    def get_num_samples(self) -> int | None:
        """The most rows in an epoch, or None where only the data set limits them."""
        limits = (
            self.num_samples,
            None if self.child_sampler is None else self.child_sampler.get_num_samples(),
        )
        return min(filter(None, limits), default=None)

    def _choose(self, among: Population, epoch: Epoch) -> Iterable[int]:
        self.dataset_size = among.size
        if self.num_samples is None:  # users' samplers count up to it
            self.num_samples = among.size
            try:
                numbers = list(iter(self))
            finally:
                self.num_samples = None
        else:
            numbers = list(itertools.islice(self, self.num_samples or None))
        self.reset()
        return numbers

    def _order(self, among: Population, epoch: Epoch) -> list[int]:
        if self.child_sampler is None:
            return self._checked(among, epoch)
        first = self.child_sampler._order(among, epoch.of_input())
        among = Population(len(first), None if among.labels is None else among.labels[first])
        return [first[number] for number in self._checked(among, epoch)]

    def _checked(self, among: Population, epoch: Epoch) -> list[int]:
        numbers = [*map(int, itertools.islice(self._choose(among, epoch), self.num_samples or None))]
        if wrong := [number for number in numbers if not 0 <= number < among.size]:
            raise IndexError(f"the sampler asks for row {wrong[0]}, but the data set has {among.size} rows")
        return numbers

    def _count(self, among: Population) -> int:
        """A sampler that says how long it is must not be run to find out: it may count its epochs."""
        if isinstance(self, Sized) and self.child_sampler is None:
            self.dataset_size = among.size
            return min(len(self), self.num_samples or len(self))
        return len(self._order(among, trial()))


class SequentialSampler(Sampler):
    """The rows in their own order, from `start_index` on."""

    def __init__(self, start_index: int | None = None, num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        self.start_index = integer("start_index", start_index or 0, 0)

    def _choose(self, among: Population, epoch: Epoch) -> Iterable[int]:
        if self.start_index >= max(among.size, 1):
            raise ValueError(f"`start_index` is {self.start_index}, but the data set has {among.size} rows")
        return range(self.start_index, among.size)


class RandomSampler(Sampler):
    """The rows in a new order in each epoch. With `replacement`, a row can come more than once."""

    def __init__(
        self, replacement: bool = False, num_samples: int | None = None, shuffle: Shuffle = Shuffle.GLOBAL
    ) -> None:
        super().__init__(num_samples)
        self.replacement = flag("replacement", replacement)
        one_of("shuffle", shuffle, [Shuffle.GLOBAL])

    def _choose(self, among: Population, epoch: Epoch) -> Iterable[int]:
        return epoch.generator().choice(among.size, among.size, self.replacement)


class SubsetSampler(Sampler):
    """The rows with these numbers, in this order."""

    def __init__(self, indices: Iterable[int], num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        given = indices if isinstance(indices, Iterable) else [indices]
        self.indices = [integer("indices", each, 0) for each in given]

    def get_num_samples(self) -> int:
        return min(len(self.indices), super().get_num_samples() or len(self.indices))

    def _choose(self, among: Population, epoch: Epoch) -> Iterable[int]:
        return self.indices


class SubsetRandomSampler(SubsetSampler):
    """The rows with these numbers, in a new order in each epoch."""

    def _choose(self, among: Population, epoch: Epoch) -> Iterable[int]:
        return epoch.generator().permutation(self.indices)


class WeightedRandomSampler(Sampler):
    """Draws each row with a chance in proportion to its weight. Rows past the last weight have none."""

    def __init__(self, weights: ArrayLike, num_samples: int | None = None, replacement: bool = True) -> None:
        super().__init__(num_samples)
        self.weights, self.replacement = np.array(weights, float).ravel(), flag("replacement", replacement)
        if (self.weights < 0).any() or not 0 < self.weights.sum() < math.inf:
            raise ValueError("`weights` must be finite and not negative, and one must be above zero")

    def _choose(self, among: Population, epoch: Epoch) -> Iterable[int]:
        if len(self.weights) > among.size:
            raise ValueError(f"there are {len(self.weights)} weights, but the data set has {among.size} rows")
        count = min(self.num_samples or among.size, among.size)
        if not self.replacement and count > (usable := np.count_nonzero(self.weights)):
            raise ValueError(f"without `replacement`, {usable} weights above zero cannot give {count} rows")
        return epoch.generator().choice(
            len(self.weights), count, self.replacement, self.weights / self.weights.sum()
        )


class PKSampler(Sampler):
    """`num_val` random rows of each class, class after class. `shuffle` shuffles the classes."""

    def __init__(
        self, num_val: int, num_class: int | None = None, shuffle: bool = False, class_column: str = "label",
        num_samples: int | None = None,
    ) -> None:  # fmt: skip
        super().__init__(num_samples)
        self.num_val, self.shuffle = integer("num_val", num_val), flag("shuffle", shuffle)
        self.num_class = None if num_class is None else integer("num_class", num_class)
        one_of("class_column", class_column, ["label"])

    def _choose(self, among: Population, epoch: Epoch) -> Iterator[int]:
        if among.labels is None:
            raise ValueError("PKSampler needs a source that knows its labels, such as ImageFolderDataset")
        generator, classes = epoch.generator(), np.unique(among.labels)
        for label in (generator.permutation(classes) if self.shuffle else classes)[: self.num_class]:
            members = np.flatnonzero(among.labels == label)
            yield from generator.choice(members, self.num_val, replace=len(members) < self.num_val)


class DistributedSampler(Sampler):
    """Every `num_shards`th row. Shards are made equally long with rows from the start.

    With an `offset`, they are not: the first row goes to that shard, and each row comes once.
    All shards must shuffle alike, so the order follows only from `config.set_seed` and the epoch's number.
    """

    def __init__(
        self, num_shards: int, shard_id: int, shuffle: bool = True, num_samples: int | None = None,
        offset: int = -1,
    ) -> None:  # fmt: skip
        super().__init__(num_samples)
        self.num_shards, self.shard_id = checked_shard(num_shards, shard_id)
        self.shuffle, self.offset = is_shuffled(shuffle), integer("offset", offset, -1)
        if offset > num_shards:
            raise ValueError(f"`offset` is {offset}, which is more than the {num_shards} shards")

    def _choose(self, among: Population, epoch: Epoch) -> Iterable[int]:
        order = np.arange(among.size)
        if self.shuffle:
            config.shared_generator(epoch.number).shuffle(order)
        if self.offset != -1:
            return order[(self.shard_id - self.offset) % self.num_shards :: self.num_shards]
        evened = np.resize(order, math.ceil(among.size / self.num_shards) * self.num_shards)
        return evened[self.shard_id :: self.num_shards]


class _Listed(Sampler):
    """Any iterable of numbers."""

    def __init__(self, numbers: Iterable[int], num_samples: int | None) -> None:
        super().__init__(num_samples)
        self._numbers, self._again = numbers, repeatable(numbers)

    def _choose(self, among: Population, epoch: Epoch) -> Iterable[int]:
        return self._again()

    def _count(self, among: Population) -> int:
        if isinstance(self._numbers, Sized) and self.child_sampler is None:
            return min(len(self._numbers), self.num_samples or len(self._numbers))
        return super()._count(among)


def checked_shard(num_shards: int | None, shard_id: int | None) -> tuple[int, int]:
    if (num_shards is None) != (shard_id is None):
        raise ValueError("`num_shards` and `shard_id` go together: give both or neither")
    if num_shards is None or shard_id is None:
        return 1, 0
    if integer("shard_id", shard_id, 0) >= integer("num_shards", num_shards):
        raise ValueError(f"`shard_id` must be from 0 to {num_shards - 1}, not {shard_id}")
    return num_shards, shard_id


def is_shuffled(shuffle: bool | Shuffle | None) -> bool:
    if isinstance(shuffle, Shuffle):
        return one_of("shuffle", shuffle, [Shuffle.FALSE, Shuffle.GLOBAL]) is Shuffle.GLOBAL
    return shuffle is None or flag("shuffle", shuffle)


def chosen_sampler(
    num_samples: int | None, shuffle: bool | None = None, sampler: Sampler | Iterable[int] | None = None,
    num_shards: int | None = None, shard_id: int | None = None,
) -> Sampler:  # fmt: skip
    """The one sampler that a source's arguments amount to. As in MindSpore, it shuffles by default."""
    if sampler is None:
        if num_shards is not None or shard_id is not None:
            return DistributedSampler(*checked_shard(num_shards, shard_id), is_shuffled(shuffle), num_samples)
        return (
            RandomSampler(False, num_samples) if is_shuffled(shuffle) else SequentialSampler(0, num_samples)
        )
    for name, value in {"shuffle": shuffle, "num_shards": num_shards, "shard_id": shard_id}.items():
        if value is not None:
            raise ValueError(f"a `sampler` decides the order, so `{name}` cannot be given as well")
    if not isinstance(sampler, Sampler):
        if not isinstance(sampler, Iterable | int) or isinstance(sampler, bool):
            raise TypeError(f"`sampler` must be a Sampler or an iterable of numbers, not {sampler!r}")
        return _Listed([sampler] if isinstance(sampler, int) else sampler, num_samples)
    if num_samples is not None:
        raise ValueError("give `num_samples` to the sampler, and not to the data set as well")
    return sampler
