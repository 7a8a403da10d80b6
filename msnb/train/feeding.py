"""The batches of any data set, and MindSpore's ways to feed them to a device. Here they need no moving."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sized
from typing import Any

from msnb.compiler.jit import jit
from msnb.compiler.options import JitConfig
from msnb.core.tensor import as_tensor
from msnb.nn.arguments import count, flag
from msnb.nn.cell import Cell
from msnb.primitives import Tensor

__all__ = ["DatasetHelper", "connect_network_with_dataset", "data_sink"]

Batches = Iterable[object]


def batch_count(dataset: Batches) -> int | None:
    """How many batches it says that it has. Only its iterator decides when an epoch ends."""
    if hasattr(dataset, "get_dataset_size"):
        return int(dataset.get_dataset_size())
    return len(dataset) if isinstance(dataset, Sized) else None


def batches_of(dataset: Batches) -> Generator[list[Tensor]]:
    """One pass. Every part of a batch is data, so even a number becomes a Tensor and not a constant."""
    is_empty = True
    try:
        for batch in dataset:
            is_empty = False
            yield [*map(as_tensor, _parts_of(batch))]
    finally:
        if hasattr(dataset, "reset"):
            dataset.reset()
    if is_empty:
        raise ValueError(
            "the data set gave no batches. A generator runs only once: for more passes, use a list"
        )


def _parts_of(batch: Any) -> Iterable[Any]:
    if isinstance(batch, Mapping):
        return batch.values()
    return batch if isinstance(batch, tuple | list) else [batch]


def _endless_batches(dataset: Batches) -> Iterator[list[Tensor]]:
    return itertools.chain.from_iterable(map(batches_of, itertools.repeat(dataset)))


def data_sink(
    fn: Callable[..., Any], dataset: Batches, sink_size: int = 1, jit_config: JitConfig | None = None,
    input_signature: Tensor | tuple[Tensor, ...] | None = None,
) -> Callable[[], Any]:  # fmt: skip
    """A function that calls `fn` on the next `sink_size` batches, and gives the last result.

    After the last batch it starts again. With `jit_config` or `input_signature`, `fn` is compiled.
    """
    steps, batches = count("sink_size", sink_size), _endless_batches(dataset)
    if jit_config is not None or input_signature is not None:
        fn = jit(fn, input_signature=input_signature, jit_config=jit_config)

    def sink() -> Any:
        for batch in itertools.islice(batches, steps):
            result = fn(*batch)
        return result

    return sink


class DatasetHelper:
    """Gives a data set's batches as lists of Tensors: in each loop a pass over it, or `sink_size` of them.

    As in `Model`, `sink_size` counts only with `dataset_sink_mode`. `epoch_num` limits the loops, unless -1.
    """

    def __init__(
        self, dataset: Batches, dataset_sink_mode: bool = True, sink_size: int = -1, epoch_num: int = 1
    ) -> None:
        is_sized = flag("dataset_sink_mode", dataset_sink_mode) and sink_size != -1
        self._steps = count("sink_size", sink_size) if is_sized else None
        self._dataset, self._batches = dataset, _endless_batches(dataset)
        self._is_sink = dataset_sink_mode
        self._epochs_left = count("epoch_num", epoch_num, -1)

    def __iter__(self) -> Iterator[list[Tensor]]:
        if not self._epochs_left:
            raise RuntimeError("this DatasetHelper has given all of its `epoch_num` epochs")
        self._epochs_left -= 1
        return (
            batches_of(self._dataset) if self._steps is None else itertools.islice(self._batches, self._steps)
        )

    def sink_size(self) -> int | None:
        """How many batches a loop gives, if that is known."""
        return self._steps or batch_count(self._dataset)


def connect_network_with_dataset(network: Cell, dataset_helper: DatasetHelper) -> Cell:
    """The network, to be called with each batch that the helper gives. On a CPU it needs no wrapper."""
    if not dataset_helper._is_sink:
        raise RuntimeError("only a DatasetHelper with `dataset_sink_mode` can be connected")
    return network
