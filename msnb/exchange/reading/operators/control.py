"""If, Loop and Scan, as Python's own `if`, `while` and `for`, which the front end compiles."""

# mypy: no-warn-return-any
from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from msnb import ops
from msnb.core import dispatch, recording
from msnb.core.broadcasting import full
from msnb.core.recording import branches_on_tensors, guards_its_own_reads, invoke
from msnb.core.tensor import Size
from msnb.exchange.reading.sizes import Numbers, Scalar, Sizes, as_value, scalar
from msnb.exchange.reading.table import lowers
from msnb.exchange.reading.tensors import UnsupportedError
from msnb.ir.graph import Value
from msnb.ir.types import INT, TensorType
from msnb.primitives import Tensor

Values = tuple[Any, ...]
Pass = Callable[[Size, Values], tuple[Size, Values, Values]]
"""From the count so far and the variables: whether to go on, the next variables, and the results to stack."""

_NO_LIMIT = 2**62
"""A `while` is exported as a Loop with a count of at least this."""


@dataclass(frozen=True)
class Subgraph:
    run: Callable[..., Values]
    results: int  # how many it gives


def _carried(values: Sequence[Any]) -> Values:
    """What goes into the front end's hands: tensors that nothing else holds, lists, and None."""
    return tuple(Tensor(as_value(each)) if isinstance(each, Tensor | Sizes) else each for each in values)


@branches_on_tensors
def _either(condition: Size, then: Callable[[], Values], otherwise: Callable[[], Values]) -> Values:
    return then() if condition else otherwise()


@lowers("If")
def _if(condition: Scalar, *, then_branch: Subgraph, else_branch: Subgraph) -> Values:
    if isinstance(condition, int):
        return (then_branch if condition else else_branch).run()
    return invoke(
        _either, condition, lambda: _carried(then_branch.run()), lambda: _carried(else_branch.run())
    )


@branches_on_tensors
def _while(going: Size, one_pass: Pass, variables: Values, stacked: int) -> tuple[Values, Values]:
    done, found = 0, tuple([[] for _ in range(stacked)])  # type: ignore[var-annotated]
    while going:
        going, variables, results = one_pass(done, variables)
        done += 1
        for at in range(stacked):
            found[at].append(results[at])
    return variables, found


@branches_on_tensors
def _for(count: Size, going: Size, one_pass: Pass, variables: Values, stacked: int) -> tuple[Values, Values]:
    found = tuple([[] for _ in range(stacked)])  # type: ignore[var-annotated]
    for done in range(count):
        if not going:
            break
        going, variables, results = one_pass(done, variables)
        for at in range(stacked):
            found[at].append(results[at])
    return variables, found


@branches_on_tensors
def _stacked(items: list[Tensor], empty: Tensor) -> Tensor:
    return ops.stack(items) if len(items) else empty


def _repeated(count: Size | None, going: Size, one_pass: Pass, initial: Values, stacked: int) -> Values:
    """The last variables, and then each result of all the passes as one tensor."""
    seen: list[TensorType] = []

    @guards_its_own_reads
    def noted(done: Size, variables: Values) -> tuple[Size, Values, Values]:
        going, variables, results = one_pass(done, variables)
        seen[:] = [each._tensor_type for each in results]
        return going, variables, results

    given = going, noted, initial, stacked
    variables, found = invoke(_while, *given) if count is None else invoke(_for, count, *given)
    if stacked and not seen:  # there was no pass, so one is recorded just to see what it would give
        with recording.using(recording.Recorder()):
            noted(dispatch.wrap(Value(INT)), initial)
    empties = (full((0, *(size or 0 for size in each.shape)), 0, each.dtype) for each in seen)
    return *variables, *(invoke(_stacked, *pair) for pair in zip(found, empties))


@lowers("Loop")
def _loop(count: Scalar = None, condition: Scalar = None, *initial: Any, body: Subgraph) -> Values:
    if count is None and condition is None:
        raise ValueError("it has no count and no condition, and so would never end")

    @guards_its_own_reads
    def one_pass(done: Size, variables: Values) -> tuple[Size, Values, Values]:
        going, *results = body.run(Sizes((done,), 0), Tensor(True), *variables)
        going = True if condition is None else scalar(going)
        return going, _carried(results[: len(initial)]), _carried(results[len(initial) :])

    if isinstance(count, int) and count >= _NO_LIMIT and condition is not None:
        count = None
    going, stacked = True if condition is None else condition, body.results - 1 - len(initial)
    return _repeated(count, going, one_pass, _carried(initial), stacked)


@lowers("Scan", since=9)
def _scan(
    *operands: Tensor, body: Subgraph, num_scan_inputs: int, scan_input_axes: Numbers = (),
    scan_input_directions: Numbers = (), scan_output_axes: Numbers = (), scan_output_directions: Numbers = (),
) -> Values:  # fmt: skip
    held = len(operands) - num_scan_inputs
    rows = [x.moveaxis(_at(scan_input_axes, at), 0) for at, x in enumerate(operands[held:])]
    rows = [Tensor(x[::-1] if _at(scan_input_directions, at) else x) for at, x in enumerate(rows)]

    @guards_its_own_reads
    def one_pass(done: Size, variables: Values) -> tuple[Size, Values, Values]:
        results = _carried(body.run(*variables, *(x[done] for x in rows)))
        return True, results[:held], results[held:]

    results = _repeated(rows[0].shape[0], True, one_pass, _carried(operands[:held]), body.results - held)
    ys = [y[::-1] if _at(scan_output_directions, at) else y for at, y in enumerate(results[held:])]
    return *results[:held], *(y.moveaxis(0, _at(scan_output_axes, at)) for at, y in enumerate(ys))


def _at(settings: Numbers, position: int) -> int:
    return settings[position] if settings else 0


@lowers("Scan")
def _scan_of_a_batch(
    lengths: Tensor | None, *operands: Tensor, body: Subgraph, num_scan_inputs: int, directions: Numbers = ()
) -> Values:
    if lengths is not None:
        raise UnsupportedError("msnb does not take the lengths that it has in opset 8")
    each = (
        _scan(
            *(x[at] for x in operands),
            body=body,
            num_scan_inputs=num_scan_inputs,
            scan_input_directions=directions,
        )
        for at in range(operands[0].shape[0])
    )
    return tuple(map(ops.stack, zip(*each)))
