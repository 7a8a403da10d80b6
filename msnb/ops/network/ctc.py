"""Connectionist temporal classification, after Graves and others (2006).

A path has a class for each step of time. It spells what is left once repeats are merged and blanks
dropped. The *states* of a target are its labels with a blank before, between and after them.
"""

# mypy: no-warn-return-any
from __future__ import annotations

import math

from msnb.compiler.transforms.jacobians import vjp
from msnb.core.broadcasting import full
from msnb.core.promotion import widened
from msnb.core.recording import branches_on_tensors, invoke
from msnb.core.tensor import Sizes, TensorLike, Tensors, as_tensor
from msnb.ir import dtypes
from msnb.ops.arguments import as_float, choice, known_shape, require_rank, require_same_shape
from msnb.ops.declaring import operation, operator_class
from msnb.ops.network.activations import log_softmax
from msnb.ops.network.images import pad_axes
from msnb.ops.network.losses import reduced
from msnb.ops.tensors.arrays import roll, stack
from msnb.ops.tensors.reductions import extreme_with_index, logsumexp
from msnb.primitives import OPS, Tensor
from msnb.primitives.elementwise import WHERE
from msnb.primitives.indexing import IN_RANGE, added_at, written
from msnb.primitives.shapes import IOTA, RESHAPE


def _from_earlier(by_state: Tensor, distance: int, missing: float = -math.inf) -> Tensor:
    return pad_axes(by_state, [(distance, 0)], value=missing)[:, : by_state.shape[1]]


def _next_step(alpha: Tensor, can_skip: Tensor, emitted: Tensor) -> Tensor:
    """A path stays in its state, goes to the next, or skips the blank between two different labels."""
    ways = [alpha, _from_earlier(alpha, 1), WHERE(can_skip, _from_earlier(alpha, 2), -math.inf)]
    return logsumexp(stack(ways), 0) + emitted


@branches_on_tensors
def _run_forwards(
    alpha: Tensor, can_skip: Tensor, emitted: Tensor, lengths: Tensor, history: Tensor | None
) -> tuple[Tensor, Tensor | None]:
    """`alpha` is the log-probability of all paths that are in each state by now."""
    for time in range(emitted.shape[0]):
        alpha = WHERE(time < lengths, _next_step(alpha, can_skip, emitted[time]), alpha)
        if history is not None:
            history[time] = WHERE(time < lengths, alpha, -math.inf)
    return alpha, history


def _lengths(name: str, given: TensorLike | Sizes, x: Tensor, most: int) -> Tensor:
    lengths = as_tensor(given)
    require_same_shape(f"`{name}`", known_shape(lengths), known_shape(x)[1:2])
    return IN_RANGE(lengths, most + 1, what=f"length in `{name}`")


def ctc_losses(
    log_probs: TensorLike, targets: TensorLike, input_lengths: TensorLike | Sizes,
    target_lengths: TensorLike | Sizes, blank: int, reduction: str, zero_infinity: bool, gives_alphas: bool,
) -> Tensors:  # fmt: skip
    """The loss and, if they are wanted, the log-probabilities of each state at each step."""
    x = as_float(require_rank("ctc_loss", log_probs, 3))
    labels = require_rank("the targets of ctc_loss", targets, 2)
    (steps, batch, classes), longest = x.shape, labels.shape[1]
    require_same_shape("the targets", known_shape(labels), (known_shape(x)[1], None))
    if blank < 0 or isinstance(classes, int) and blank >= classes:
        raise ValueError(f"`blank` must be one of the {classes} classes, not {blank}")
    lengths = _lengths("input_lengths", input_lengths, x, steps)
    counts = _lengths("target_lengths", target_lengths, x, longest)
    states, last = IOTA(2 * longest + 1), 2 * counts[:, None]
    spelled = WHERE((states % 2 == 1) & (states < last), pad_axes(labels, [(0, 1)])[:, states // 2], blank)
    scores = widened(x)[:, IOTA(batch)[:, None], IN_RANGE(spelled, classes, what="label")]
    emitted = WHERE(states <= last, scores, -math.inf)
    start = WHERE(states == 0, full((batch, 2 * longest + 1), 0, emitted.dtype), -math.inf)
    history = full(emitted.shape, 0, emitted.dtype) if gives_alphas else None
    can_skip = spelled != _from_earlier(spelled, 2, blank)
    alpha, history = invoke(_run_forwards, start, can_skip, emitted, lengths[:, None], history)
    losses = -logsumexp(WHERE(states >= last - 1, alpha, -math.inf), 1)
    losses = WHERE(OPS["isinf"](losses), 0, losses) if zero_infinity else losses
    reduction = choice("reduction", reduction, "mean", "sum", "none")
    losses = reduced(losses / counts.clamp(min=1) if reduction == "mean" else losses, reduction)
    results = [losses, history.swapaxes(0, 1)] if gives_alphas else [losses]
    return tuple(Tensor(each, x.dtype) for each in results)


@operation()
def ctc_loss(
    log_probs: TensorLike, targets: TensorLike, input_lengths: TensorLike | Sizes,
    target_lengths: TensorLike | Sizes, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """Minus the log-probability that [time, batch, classes] spells the targets; and that of each state.

    "mean" first divides each loss by its target's length. `zero_infinity` forgives a target that cannot fit.
    """
    loss, alphas = ctc_losses(
        log_probs, targets, input_lengths, target_lengths, blank, reduction, zero_infinity, True
    )
    return loss, alphas


@operator_class()
def CTCLossV2(
    log_probs: TensorLike, targets: TensorLike, input_lengths: TensorLike | Sizes,
    target_lengths: TensorLike | Sizes, *, blank: int = 0, reduction: str = "none",
    zero_infinity: bool = False,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """`ctc_loss`, by default with a loss for each sample."""
    return ctc_loss(log_probs, targets, input_lengths, target_lengths, blank, reduction, zero_infinity)


@operator_class()
def CTCLoss(
    x: TensorLike, labels_indices: TensorLike, labels_values: TensorLike, sequence_length: TensorLike, *,
    preprocess_collapse_repeated: bool = False, ctc_merge_repeated: bool = True,
    ignore_longer_outputs_than_inputs: bool = False,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """The loss of each sample, and its gradient by the raw scores `x`, in which the last class is the blank.

    The labels are sparse: each index is (sample, position). A target that cannot fit has an infinite loss or,
    with `ignore_longer_outputs_than_inputs`, none.
    """
    choice("preprocess_collapse_repeated", preprocess_collapse_repeated, False)
    choice("ctc_merge_repeated", ctc_merge_repeated, True)
    scores = as_float(require_rank("CTCLoss", x, 3))
    places = require_rank("`labels_indices`", labels_indices, 2)
    (_, batch, classes), samples, positions = scores.shape, places[:, 0], places[:, 1]
    labels = IN_RANGE(Tensor(labels_values, int), classes - 1, what="label") + 1
    targets = written(full((batch, positions.amax().item() + 1), 0, int), (samples, positions), labels)
    counts = added_at(full((batch,), 0, int), samples, 1)

    def losses_of(scores: Tensor) -> Tensor:
        log_probs = roll(log_softmax(scores), 1, 2)  # with the blank first
        settings = 0, "none", ignore_longer_outputs_than_inputs
        return ctc_losses(log_probs, targets, sequence_length, counts, *settings, gives_alphas=False)[0]

    losses, pullback = vjp(losses_of, scores)
    return losses, pullback(full(losses.shape, 1, losses.dtype))[0]


@operation(operator="CTCGreedyDecoder", settings=("merge_repeated",))
def ctc_greedy_decoder(
    inputs: TensorLike, sequence_length: TensorLike, merge_repeated: bool = True
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """What the best class at each step spells, where the last class is the blank.

    It gives the indices, values and shape of a sparse [batch, labels], and minus the sum of those scores.
    """
    x = as_float(require_rank("ctc_greedy_decoder", inputs, 3))
    is_real = IOTA(x.shape[0]) < _lengths("sequence_length", sequence_length, x, x.shape[0])[:, None]
    scores, best = extreme_with_index("max", x.swapaxes(0, 1), -1, False)
    is_kept = is_real & (best != x.shape[2] - 1)
    is_kept = is_kept & (best != _from_earlier(best, 1, -1)) if merge_repeated else is_kept
    so_far = Tensor(is_kept, dtypes.int64).cumsum(1)
    samples = IOTA(x.shape[1])[:, None].broadcast_to(best.shape)
    shape = stack([Tensor(x.shape[1], dtypes.int64), so_far.amax()])
    total = RESHAPE(WHERE(is_real, scores, 0).sum(1), x.shape[1], 1)
    return stack([samples[is_kept], so_far[is_kept] - 1], 1), best[is_kept], shape, -total
