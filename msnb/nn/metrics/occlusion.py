"""Which parts of an image a classifier relies on."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from msnb.core.data import Array
from msnb.nn.arguments import count, counts, number
from msnb.nn.metrics.metric import Totals, rearrange_inputs
from msnb.primitives import Tensor

__all__ = ["OcclusionSensitivity"]


class OcclusionSensitivity(Totals):
    """For each element, how far the label's score falls when all within `margin` of it is set to `pad_val`.

    `update` takes the network, a batch of one image, and its label. `b_box` limits the elements, with a first
    and a last index for each axis, where -1 is no limit. The network is given `n_batch` images at a time.
    """

    def __init__(
        self, pad_val: float = 0.0, margin: int | Sequence[int] = 2, n_batch: int = 128,
        b_box: Sequence[int] | None = None,
    ) -> None:  # fmt: skip
        super().__init__()
        self.pad_val, self.margin = number("pad_val", pad_val), margin
        self.n_batch, self.b_box = count("n_batch", n_batch), b_box

    @rearrange_inputs
    def update(self, *inputs: Any) -> None:
        network, batch, label = inputs[0], np.asarray(inputs[1]), int(np.asarray(inputs[2]).item())
        if len(batch) != 1:
            raise ValueError(f"OcclusionSensitivity takes a batch of one image, not shape {batch.shape}")
        image = batch[0]
        margins = counts("margin", self.margin, image.ndim, 0)
        ends = counts("b_box", -1 if self.b_box is None else self.b_box, 2 * image.ndim, -1)
        spans = [
            range(size)[max(first, 0) : None if last < 0 else last + 1]
            for size, first, last in zip(image.shape, ends[::2], ends[1::2])
        ]

        def occluded(place: Sequence[int]) -> Array:
            copy: Array = image.copy()
            copy[tuple(slice(max(at - by, 0), at + by) for at, by in zip(place, margins))] = self.pad_val
            return copy

        def scores(images: Sequence[Array]) -> Array:
            return np.asarray(network(Tensor(np.stack(images))))[:, label]

        places, found = itertools.product(*spans), []
        while some := list(itertools.islice(places, self.n_batch)):
            found.append(scores([*map(occluded, some)]))
        self._totals = [(scores([image]) - np.concatenate(found)).reshape([*map(len, spans)])]

    def eval(self) -> Array:
        return np.asarray(np.squeeze(self._seen()[0]))
