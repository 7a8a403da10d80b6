"""`Primitive`: the base of the operator classes, such as `ops.MatMul`, and of those that users write."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Self

from msnb.compiler.sharding import call_sharded, well_formed
from msnb.compiler.transforms.recompute import kept_with
from msnb.core import recording
from msnb.core.tape import recomputing
from msnb.ir.scope import Keeps


def _shardable(call: Callable[..., Any]) -> Callable[..., Any]:
    """An operator's `__call__`, after which its nodes carry its strategy, and are recomputed if it asks."""

    def call_with_strategy(self: Primitive, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self.in_strategy is None and self.out_strategy is None and not self.cross_batch:
            return call(self, *args, **kwargs)
        return call_sharded(self, call, args, kwargs)

    @functools.wraps(call)
    def call_as_asked(self: Primitive, *args: Any, **kwargs: Any) -> Any:
        if self._keeps is None:
            return call_with_strategy(self, args, kwargs)
        with recomputing(self._keeps):
            return call_with_strategy(self, args, kwargs)

    return call_as_asked


class Primitive:
    """An operation with its settings. Make one, then call it with tensors.

    To write your own, give a subclass a kernel (`vm_impl`), a type rule (`__infer__`, or `infer_shape` and
    `infer_dtype`) and a gradient (`get_bprop`). `custom.py` makes a node of these.
    """

    _attr_names: tuple[str, ...] = ()
    in_strategy: Any = None
    out_strategy: Any = None
    cross_batch = False
    _keeps: Keeps | None = None

    def __init__(self, name: str | None = None) -> None:
        self.name = name or type(self).__name__

    def __init_subclass__(cls) -> None:
        if "__call__" in vars(cls) and cls.__module__.partition(".")[0] == "msnb":
            setattr(cls, "__call__", _shardable(vars(cls)["__call__"]))  # noqa: B010

    @_shardable
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        from msnb.ops.custom import call_users_primitive

        if kwargs:
            raise TypeError(f"the primitive {self.name} takes its operands by position")
        return call_users_primitive(self, args)

    @property
    def attrs(self) -> dict[str, Any]:
        """What `add_prim_attr` and `prim_attr_register` have recorded."""
        return {name: getattr(self, name) for name in self._attr_names}

    def add_prim_attr(self, name: str, value: Any) -> Self:
        """Set an attribute, and list it in `attrs`."""
        for attribute, new in ((name, value), ("_attr_names", (*dict.fromkeys((*self._attr_names, name)),))):
            recording.before_change(self, attribute)
            setattr(self, attribute, new)
        return self

    def shard(self, in_strategy: Any = None, out_strategy: Any = None) -> Self:
        """Say how to split the operator over devices, under semi_auto_parallel or auto_parallel.

        For each tensor operand, `in_strategy` gives into how many pieces each dimension is cut. So
        `MatMul().shard(((2, 1), (1, 4)))` halves the rows of one matrix and quarters the columns of the
        other. `out_strategy` does the same for the results. None leaves it to the planner.
        """
        given = {"in_strategy": in_strategy, "out_strategy": out_strategy}
        checked = {name: each if each is None else well_formed(self, each) for name, each in given.items()}
        for name, strategy in checked.items():
            if strategy != getattr(self, name):
                self.add_prim_attr(name, strategy)
        return self

    def recompute(self, mode: bool = True) -> Self:
        """Have a gradient compute this operator's results again, rather than keep them.

        With `mode` False they are kept, even in a Cell that is recomputed.
        """
        keeps = kept_with(mode, True, None, {})
        recording.before_change(self, "_keeps")
        self._keeps = keeps
        return self

    def init_prim_io_names(self, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        """Record the names of the operands and of the results as attributes."""
        self.add_prim_attr("input_names", inputs).add_prim_attr("output_names", outputs)

    def set_prim_instance_name(self, instance_name: str) -> Self:
        """Record a name for this operator, as the attribute `instance_name`."""
        return self.add_prim_attr("instance_name", instance_name)

    def set_device(self, device_target: str) -> Self:
        """Recorded as the attribute `primitive_target`. Every target runs on the CPU."""
        return self.add_prim_attr("primitive_target", device_target)

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.attrs.items())
        return f"Prim[{self.name}]" + (f"<{settings}>" if settings else "")


class PrimitiveWithInfer(Primitive):
    """A user's primitive that has a type rule. A `__call__` of its own is its kernel, as `vm_impl` is."""

    def __init_subclass__(cls) -> None:
        own_call = vars(cls).get("__call__")
        if own_call is not None and "super" not in own_call.__code__.co_names:
            delattr(cls, "__call__")
            if "vm_impl" not in vars(cls):
                setattr(cls, "vm_impl", own_call)  # noqa: B010


class PrimitiveWithCheck(PrimitiveWithInfer):
    """A user's primitive whose `check_shape` and `check_dtype` refuse the operands that it cannot take."""


def prim_attr_register(init: Callable[..., None]) -> Callable[..., None]:
    """Decorates a primitive's `__init__`: each of its arguments becomes an attribute."""
    signature = inspect.signature(init)

    @functools.wraps(init)
    def initialize(self: Primitive, *args: Any, **kwargs: Any) -> None:
        bound = signature.bind(self, *args, **kwargs)
        bound.apply_defaults()
        Primitive.__init__(self)
        for name, value in list(bound.arguments.items())[1:]:
            self.add_prim_attr(name, value)
        recording.invoke(init, self, *args, **kwargs)

    return initialize
