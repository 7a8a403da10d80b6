"""Operators that hand values from inside a network to the next `SummaryRecord.record`."""

from __future__ import annotations

from msnb.core import recording
from msnb.core.data import Array
from msnb.core.tensor import TensorLike
from msnb.ops.declaring import operator_class
from msnb.primitives import OPS, Tensor

_latest: dict[tuple[str, str], Array] = {}


def taken_summaries() -> dict[tuple[str, str], Array]:
    """The latest value for each plugin and name, since this was last called."""
    taken = dict(_latest)
    _latest.clear()
    return taken


def _keep(plugin: str, name: str, value: Tensor) -> None:
    _latest[plugin, name] = value.asnumpy()


def _summarize(plugin: str, name: str, value: TensorLike) -> None:
    if not isinstance(name, str) or not name:
        raise ValueError(f"a summary's `name` must be a string that is not empty, not {name!r}")
    given = plugin, name, OPS["stop_gradient"](value)
    if (trace := recording.front_end()) is None:
        return _keep(*given)
    from msnb.frontend.paths.host import defer

    defer(trace, _keep, given, {})  # so that it happens on every run


@operator_class()
def ScalarSummary(name: str, value: TensorLike) -> None:
    """Have a `SummaryRecord` record a number."""
    _summarize("scalar", name, value)


@operator_class()
def TensorSummary(name: str, value: TensorLike) -> None:
    """Have a `SummaryRecord` record a tensor."""
    _summarize("tensor", name, value)


@operator_class()
def HistogramSummary(name: str, value: TensorLike) -> None:
    """Have a `SummaryRecord` record how a tensor's elements are spread."""
    _summarize("histogram", name, value)


@operator_class()
def ImageSummary(name: str, value: TensorLike) -> None:
    """Have a `SummaryRecord` record a batch of images."""
    _summarize("image", name, value)
