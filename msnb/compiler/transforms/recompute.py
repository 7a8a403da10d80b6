"""`recompute`: less memory for a gradient, at the price of running some code twice."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from msnb.compiler.transforms.grad import checked_flags
from msnb.core.recording import guards_its_own_reads, invoke
from msnb.core.tape import recomputing
from msnb.ir.scope import Keeps

# These choose among MindSpore's ways to do it. msnb has one, which works in every case that they do.
_WITHOUT_EFFECT = (
    "use_reentrant", "early_stop", "mp_comm_recompute", "parallel_optimizer_comm_recompute",
    "recompute_slice_activation",
)  # fmt: skip


def kept_with(mode: bool, output_recompute: bool, context_fn: object, options: dict[str, Any]) -> Keeps:
    """What MindSpore's options ask to keep."""
    if unknown := options.keys() - set(_WITHOUT_EFFECT):
        raise ValueError(f"`recompute` has no option `{min(unknown)}`")
    checked_flags(mode=mode, output_recompute=output_recompute, **options)
    if context_fn is not None:
        raise ValueError("msnb runs the operations again, and not their Python, so it takes no `context_fn`")
    return Keeps.EVERYTHING if not mode else Keeps.NOTHING if output_recompute else Keeps.RESULTS


@guards_its_own_reads
def recompute(
    block: Callable[..., Any], /, *args: Any, use_reentrant: bool = True, output_recompute: bool = False,
    early_stop: bool = True, context_fn: object = None, **kwargs: Any,
) -> Any:  # fmt: skip
    """`block(*args, **kwargs)`, whose inner values a gradient computes again, rather than keep them.

    A loop in it keeps checkpoints, whose memory grows as the square root of its passes. Effects happen once,
    and random numbers are the same both times. With `output_recompute`, the results are not kept either.
    """
    if not callable(block):
        raise TypeError(f"expected a function or a Cell, and got {type(block).__name__}")
    options = {"use_reentrant": use_reentrant, "early_stop": early_stop}
    return call_recomputed(kept_with(True, output_recompute, context_fn, options), block, *args, **kwargs)


@guards_its_own_reads
def call_recomputed(keeps: Keeps, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with recomputing(keeps):
        return invoke(function, *args, **kwargs)
