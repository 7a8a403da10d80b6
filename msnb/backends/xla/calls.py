"""A segment as something that Python can call. It is compiled at its first call."""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from msnb.backends.calls import note_interrupt
from msnb.backends.nodes import written_refs
from msnb.backends.python.segment import Segment
from msnb.backends.xla.lowerings.table import form_of
from msnb.backends.xla.parameters import lock, on_device, write_all
from msnb.backends.xla.segments import cut
from msnb.backends.xla.stacks import Layouts, likely_passes, struct_of
from msnb.backends.xla.translator import Status, Translator
from msnb.context import XlaTarget, settings
from msnb.core import saved
from msnb.core.data import Array, stored_part
from msnb.core.undo import journal, uninterrupted
from msnb.ir.graph import Const, Graph, Node, Value
from msnb.ir.types import INT, NumberType, RefType, TensorType

FIRST_FUEL, MOST_FORESEEN = 1 << 14, 1 << 20
"""Nothing can stop XLA's loops from outside. So they stop by themselves after so many passes, where Ctrl-C
can land, and the call starts again with twice as many. Later calls start with what was enough, and
the first also gets the passes that can be foreseen."""

LARGE_CONSTANT = 256
"""Elements. A larger constant is an argument, since XLA would take long to copy and fold it."""


@contextlib.contextmanager
def _as_msnb_computes(device: Any) -> Iterator[None]:
    """JAX's settings for this thread, meanwhile. The user's own JAX code keeps the user's."""
    with (
        jax.enable_x64(True),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.disable_jit(False),
        jax.default_device(device),
    ):
        yield


class XlaCall:
    def __init__(self, segment: Segment, staying: Collection[Value], target: XlaTarget) -> None:
        self.segment, self.target = segment, target
        self.device = jax.local_devices(backend=target.platform)[target.number]
        self.layouts = Layouts(segment.nodes)
        nodes = [each for node in segment.nodes for each in node.walk()]
        self.loops = [node for node in nodes if node.repeats]
        self.written = written_refs(segment.nodes)
        self.read = [value for value in segment.inputs if value not in self.written]
        self.constants = list(
            dict.fromkeys(x for node in nodes for x in node.inputs if _is_large_constant(x))
        )
        self.fetched = [value not in staying for value in segment.outputs]
        self.may_overwrite = bool(self.written) and not self.loops  # a loop may have to start again
        self.fuel, self.is_broken = FIRST_FUEL + min(_foreseen_passes(segment.nodes), MOST_FORESEEN), False
        self._programs: dict[bool, Any] = {}

    # Compiling

    def lowered(self, overwrites: bool) -> Any:
        """If it `overwrites` the Parameters that it writes, it needs no second copy of them."""

        def function(written: list[Any], read: list[Any], constants: list[Any], fuel: Any) -> Any:
            given = zip((*self.written, *self.read, *self.constants), (*written, *read, *constants))
            translator = Translator(self.layouts, dict(given), fuel, self.loops)
            translator.run()
            after = map(translator.whole_or_nothing if overwrites else translator.get, self.written)
            report = translator.report() if translator.may_fail or self.layouts.piles else None
            return [*after], [*map(translator.get, self.segment.outputs)], report

        function.__name__ = self.segment.name
        here = jax.sharding.SingleDeviceSharding(self.device)
        jitted = jax.jit(function, in_shardings=here, out_shardings=here, donate_argnums=[0] * overwrites)
        with _as_msnb_computes(self.device):
            written, read = ([struct_of(each.type) for each in part] for part in (self.written, self.read))
            return jitted.lower(written, read, [*map(_stored, self.constants)], struct_of(INT))

    def compiled(self, overwrites: bool) -> Any:
        if overwrites not in self._programs:
            options = {"xla_allow_excess_precision": False}  # or a cast to float16 and back might not round
            options |= {"xla_gpu_deterministic_ops": True} if self.target.is_deterministic else {}
            with _as_msnb_computes(self.device):
                self._programs[overwrites] = self.lowered(overwrites).compile(options)
        return self._programs[overwrites]

    @functools.cached_property
    def _constants_there(self) -> list[Any]:
        return [jax.device_put(_stored(each), self.device) for each in self.constants]

    @functools.cached_property
    def _stack_bytes(self) -> int:
        return self.layouts.bytes

    # Running

    def __call__(self, *data: Any) -> Sequence[Any] | None:
        """The results; or None, with nothing changed, if NumPy must do this after all."""
        if self.is_broken:
            return None
        try:
            with lock, jax.enable_x64(True):
                results = self._run(dict(zip(self.segment.inputs, data)))
        except OverflowError:  # one of Python's integers needs more than 64 bits
            return None
        if results is None:
            return None
        return [*map(_for_the_host, results, self.segment.outputs, self.fetched)]

    def _run(self, given: dict[Value, Any]) -> Sequence[Any] | None:
        overwrites = self.may_overwrite and journal.undos is None  # else a step is open, and may be undone
        fuel, status = self.fuel, 0
        try:
            while self._stack_bytes <= saved.limit.max_saved_bytes:  # else NumPy may fit. If not, it says so
                if (outcome := self._attempt(given, fuel, overwrites)) is None:
                    break
                results, (status, *depths) = outcome
                if self._made_room(depths):
                    continue
                if status < Status.OUT_OF_FUEL:
                    self.fuel = fuel
                    return results if status == Status.DONE else None
                fuel *= 2
        except KeyboardInterrupt as interrupt:
            endless = self.loops[max(status - Status.OUT_OF_FUEL, 0) :]
            note_interrupt(interrupt, (endless or self.segment.nodes)[0].source)
            raise
        return None

    def _attempt(self, given: dict[Value, Any], fuel: int, overwrites: bool) -> Any:
        """The results and the report, or None if XLA has failed. Parameters change only if all went well."""
        parameters = [given[ref] for ref in self.written]
        kept = [*map(on_device, parameters)]
        try:
            program = self.compiled(overwrites)
            old = [each.current(parameter, self.device) for each, parameter in zip(kept, parameters)]
            read = [self._argument(value, given[value]) for value in self.read]
            # Once the old values are overwritten, nothing may keep the new ones from their Parameters.
            with uninterrupted() if overwrites else contextlib.nullcontext():
                new, results, report = _ready(program(old, read, self._constants_there, fuel))
                report = [Status.DONE] if report is None else report.tolist()
                if overwrites or report[0] == Status.DONE and not self._lacking(report[1:]):
                    write_all(parameters, new)
        except OverflowError:
            raise
        except Exception as error:
            self._give_up_for_good(error, any(each.is_absent and each.buffer.is_deleted() for each in kept))
            return None
        return results, report

    def _argument(self, value: Value, data: Any) -> Any:
        if isinstance(value.type, RefType):
            return on_device(data).current(data, self.device)
        return data if isinstance(data, jax.Array) else np.asarray(data, form_of(value.type).dtype)

    def _lacking(self, depths: Sequence[int]) -> bool:
        return any(depth > pile.room for depth, pile in zip(depths, self.layouts.piles))

    def _made_room(self, depths: Sequence[int]) -> bool:
        """Whether a stack needed more. It at least doubles, so that few calls wait for a compilation."""
        if not self._lacking(depths):
            return False
        for depth, pile in zip(depths, self.layouts.piles):
            pile.room = pile.room if depth <= pile.room else max(depth, 2 * pile.room)
        self._programs.clear()
        del self._stack_bytes
        return True

    def _give_up_for_good(self, error: Exception, has_lost_values: bool) -> None:
        """A program that NumPy can run must not stop for want of the device's memory, or for our fault."""
        if has_lost_values or settings.verify_passes:
            raise error
        self.is_broken = True
        reason = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
        line = self.segment.nodes[0].source.line
        warnings.warn(
            f"XLA failed on the part from line {line}, which now runs on NumPy. {reason}", RuntimeWarning, 2
        )


def calls_for(graph: Graph, target: XlaTarget) -> dict[Segment, XlaCall]:
    segments, staying = cut(graph)
    return {segment: XlaCall(segment, staying, target) for segment in segments}


def _foreseen_passes(nodes: Sequence[Node]) -> int:
    def of(node: Node) -> int:
        inner = sum(_foreseen_passes(region.nodes) for region in node.regions)
        return (likely_passes(node) or 1) * (1 + inner) if node.repeats else inner

    return sum(map(of, nodes))


def _ready(arrays: Any) -> Any:
    """A device works in the background, and its errors come only to whoever waits."""
    return jax.block_until_ready(arrays)  # type: ignore[no-untyped-call]


def _is_large_constant(value: Value) -> bool:
    is_tensor = isinstance(value, Const) and isinstance(value.type, TensorType)
    return is_tensor and _stored(value).size > LARGE_CONSTANT


def _stored(constant: Any) -> Array:
    return stored_part(np.asarray(constant.data))


def _for_the_host(data: Any, value: Value, is_fetched: bool) -> Any:
    if isinstance(value.type, NumberType):
        return data.item()
    return np.asarray(data) if is_fetched else data
