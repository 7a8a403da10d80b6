"""One row of a table of layers, and the columns in which it is shown."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from msnb.backends.statistics import Statistics
from msnb.ir.scope import Call
from msnb.ir.types import shape_text
from msnb.tools.wording import count_text, duration_text, size_text


@dataclass(frozen=True)
class Layer:
    """One call of a Cell. Its counts include the layers inside it. What does not apply is None."""

    path: str  # "Net.blocks.3.fc"
    name: str  # its last part
    class_name: str
    depth: int
    is_leaf: bool
    shapes: tuple[tuple[int, ...], ...]  # of the tensors that it gave
    parameters: int  # elements of its trainable Parameters
    untrainable: int  # and of its others
    flops: int  # of the forward pass, in matrix products and convolutions
    other_flops: int  # of the rest of that: one for each element that is computed, or reduced
    backward_flops: int  # of the backward pass, in products and convolutions
    seconds: float
    backward_seconds: float
    saved_bytes: int  # kept for its part of the backward pass
    output: Statistics | None  # of the first tensor that it gave
    gradient: Statistics | None  # of the loss, by its outputs
    weight_gradient: float | None  # the norm of that by its trainable Parameters
    dead: float | None  # the share of its units that gave 0 for every example
    saturated: float | None  # the share of its activations that have almost no slope
    examples: int = field(repr=False)  # that those units saw
    call: Call = field(repr=False)

    @property
    def shape(self) -> tuple[int, ...] | None:
        return self.shapes[0] if self.shapes else None

    @property
    def mean(self) -> float | None:
        return self.output.mean if self.output and self.output.count else None

    @property
    def std(self) -> float | None:
        if self.output is None or self.output.count + self.output.nans < 2:
            return None
        return float("nan") if self.output.nans else self.output.std

    @property
    def gradient_norm(self) -> float | None:
        return self.gradient.norm if self.gradient else None

    @property
    def shapes_text(self) -> str:
        return ", ".join(map(shape_text, self.shapes[:2])) + ", ..." * (len(self.shapes) > 2)

    def is_inside(self, other: Layer) -> bool:
        return self.path.startswith(f"{other.path}.")


@dataclass(frozen=True)
class Column:
    attribute: str
    heading: str
    meaning: str
    as_text: Callable[[Any], str]
    is_count: bool = False  # a 0 is left blank
    spans_decades: bool = False  # it is best seen on a logarithmic scale

    @property
    def is_share(self) -> bool:
        return self.as_text is _SHARE

    def text(self, row: Layer) -> str:
        value = getattr(row, self.attribute)
        return "" if value is None or self.is_count and not value else self.as_text(value)


_NUMBER, _SHARE = "{:.2g}".format, "{:.0%}".format

COLUMNS = (
    Column("parameters", "Parameters", "Elements of trainable Parameters", "{:,}".format, is_count=True),
    Column("flops", "FLOPs", "FLOPs of forward products and convolutions", count_text, is_count=True),
    Column("seconds", "time", "Time of the forward pass, on the evaluator", duration_text, is_count=True),
    Column("saved_bytes", "saved", "Bytes saved for the backward pass", size_text, is_count=True),
    Column("mean", "mean", "Mean of the output", _NUMBER),
    Column("std", "std", "Standard deviation of the output", _NUMBER, spans_decades=True),
    Column("dead", "dead", "Units that give 0 for every example", _SHARE),
    Column("saturated", "saturated", "Activations that have almost no slope", _SHARE),
    Column("gradient_norm", "grad", "Norm of the gradient by the output", _NUMBER, spans_decades=True),
    Column(
        "weight_gradient",
        "weight grad",
        "Norm of the gradient by the Parameters",
        _NUMBER,
        spans_decades=True,
    ),
)
