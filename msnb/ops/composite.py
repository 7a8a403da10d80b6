"""Operations on functions and on containers. Each is plain Python, which the compiler runs as it compiles."""

# mypy: no-warn-return-any
from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from msnb.compiler.transforms import hooks
from msnb.compiler.transforms.custom import call_with_bprop
from msnb.context import get_context
from msnb.core import dispatch, trees
from msnb.core.broadcasting import full
from msnb.core.interop.proxies import FloatProxy
from msnb.core.operands import Number, kind_of
from msnb.core.recording import branches_on_tensors, guards_its_own_reads, invoke, read_attribute
from msnb.ir import dtypes
from msnb.ops.declaring import Gives, operation, public, publish, tensor_method
from msnb.ops.primitive import Primitive
from msnb.primitives import OPS, RowTensor, Tensor


def _is_number(value: Any, *kinds: type) -> bool:
    return isinstance(value, int | float | Number) and kind_of(value) in kinds


# For each name that `register` takes, whether a value is of that type.
_TYPES: dict[str, Callable[[Any], bool]] = {
    "Tensor": lambda value: isinstance(value, Tensor),
    "RowTensor": lambda value: isinstance(value, RowTensor),
    "Number": lambda value: _is_number(value, bool, int, float),
    "Bool": lambda value: _is_number(value, bool),
    "Int": lambda value: _is_number(value, int),
    "Int64": lambda value: _is_number(value, int),
    "Float": lambda value: _is_number(value, float),
    "Float32": lambda value: _is_number(value, float),
    "String": lambda value: isinstance(value, str),
    "Tuple": lambda value: isinstance(value, tuple),
    "List": lambda value: isinstance(value, list),
    "Dictionary": lambda value: isinstance(value, dict),
    "Slice": lambda value: isinstance(value, slice),
    "None": lambda value: value is None,
    "Ellipsis": lambda value: value is Ellipsis,
    "Function": callable,
    # msnb has no such tensors, but code that also serves them can still be used for the rest.
    **dict.fromkeys(("COOTensor", "CSRTensor", "MapTensor", "SparseTensor"), lambda value: False),
}

_FAMILIES = {dtypes.tensor: "Tensor", dtypes.number: "Number", dtypes.int_: "Int", dtypes.float_: "Float"}


@public()
class MultitypeFuncGraph:
    """A function with several bodies, of which the types of the arguments choose one.

    A Parameter counts as a "Tensor" and stays a Parameter, unless `read_value` asks for what it holds.
    """

    def __init__(self, name: str, read_value: bool = False) -> None:
        self.name, self.read_value = name, read_value
        self.entries: tuple[tuple[tuple[str, ...], Any], ...] = ()

    def register(self, *type_names: Any) -> Callable[[Any], Any]:
        """A decorator that adds a body for arguments of these types, such as "Tensor" and "Number"."""
        names = tuple(_FAMILIES.get(name, name) for name in type_names)
        for name in names:
            if name not in _TYPES:
                raise ValueError(f"{name!r} is not a type to register for. These are: {', '.join(_TYPES)}")

        def add(function: Any) -> Any:
            self.entries = ((names, function), *self.entries)  # first, so that it replaces an earlier one
            return function

        return add

    def __call__(self, *args: Any) -> Any:
        fitting = [
            (names, function)
            for names, function in self.entries
            if len(names) == len(args) and all(_TYPES[name](arg) for name, arg in zip(names, args))
        ]
        if not fitting:
            given = ", ".join(map(dispatch.describe, args))
            known = "; ".join(f"({', '.join(names)})" for names, _ in reversed(self.entries)) or "nothing"
            raise ValueError(f"`{self.name}` has no body for ({given}). It is registered for {known}")
        _, function = min(fitting, key=lambda entry: entry[0].count("Number"))  # "Bool" is the closer fit
        if self.read_value:
            args = tuple(arg._read() if isinstance(arg, Tensor) else arg for arg in args)
        return invoke(function, *args)


@public()
class Map:
    """Applies a function to the items of sequences, side by side: `Map()(f, xs, ys)` or `Map(f)(xs, ys)`.

    With `reverse`, the last items go first. The results keep their order.
    """

    def __init__(self, ops: Any = None, reverse: bool = False) -> None:
        self.ops, self.reverse = ops, reverse

    def __call__(self, *args: Any) -> Any:
        function, *arguments = args if self.ops is None else (self.ops, *args)
        if not arguments:
            raise TypeError(f"{type(self).__name__} needs a function and at least one sequence")
        return self._over(function, arguments)

    def _over(self, function: Any, arguments: list[Any]) -> Any:
        first = arguments[0]
        keys = list(first) if isinstance(first, dict) else range(len(first)) if _is_nested(first) else None
        if keys is None:
            raise TypeError(f"Map goes over tuples and lists, not over {dispatch.describe(first)}")
        for other in arguments[1:]:
            if not _is_nested(other) or isinstance(other, dict) != isinstance(first, dict):
                raise TypeError(
                    f"cannot go over a {type(first).__name__} and {dispatch.describe(other)} together"
                )
            if len(other) != len(first):
                raise ValueError(f"cannot go over {len(first)} items and {len(other)} items together")
        order = keys[::-1] if self.reverse else keys
        results = {key: self._at(function, [each[key] for each in arguments]) for key in order}
        if isinstance(first, dict):
            return {key: results[key] for key in keys}
        return (list if isinstance(first, list) else tuple)(results[key] for key in keys)

    def _at(self, function: Any, items: list[Any]) -> Any:
        return invoke(function, *items)


@public()
class HyperMap(Map):
    """Like `Map`, but it goes into nested tuples, lists and dicts, and applies the function to the leaves."""

    def _over(self, function: Any, arguments: list[Any]) -> Any:
        return (
            super()._over(function, arguments) if _is_nested(arguments[0]) else invoke(function, *arguments)
        )

    def _at(self, function: Any, items: list[Any]) -> Any:
        return self._over(function, items)


def _is_nested(value: Any) -> bool:
    return isinstance(value, tuple | list | dict)


publish("ops", hyper_add=HyperMap(operator.add))


@operation(operator="Partial", gives=Gives.OPERAND)
@guards_its_own_reads
def partial(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Callable[..., Any]:
    """The function with its first arguments filled in, as by `functools.partial`."""
    return invoke(functools.partial, function, *args, **kwargs)


def _filled_like(tree: Any, number: int) -> Any:
    def filled(leaf: Any) -> Any:
        if isinstance(leaf, RowTensor):
            return RowTensor(leaf.indices, filled(leaf.values), leaf.dense_shape)
        if isinstance(leaf, Tensor):
            return full(leaf.shape, number, leaf.dtype)
        return kind_of(leaf)(number) if _is_number(leaf, bool, int, float) else leaf

    return trees.map_leaves(filled, tree)


def zeros_like_each(tree: Any) -> Any:
    """Zeros in place of each tensor and number. A `bprop` returns this for an input that has no gradient."""
    return _filled_like(tree, 0)


def ones_like_each(tree: Any) -> Any:
    return _filled_like(tree, 1)


@operation(operator=True)
def stop_gradient(value: Any) -> Any:
    """The same tensors, through which no gradient flows."""

    def stopped(leaf: Any) -> Any:
        if isinstance(leaf, RowTensor):
            return RowTensor(leaf.indices, stopped(leaf.values), leaf.dense_shape)
        if isinstance(leaf, FloatProxy):
            return FloatProxy.of(OPS["stop_gradient"](leaf))
        return OPS["stop_gradient"](leaf) if isinstance(leaf, Tensor) else leaf

    return trees.map_leaves(stopped, value)


@operation(operator=True, gives=Gives.OPERAND)
@guards_its_own_reads
def depend(value: Any, expr: Any) -> Any:
    """`value`, after `expr`. Effects always happen in program order in msnb, so there is nothing to add."""
    return value


@operation(gives=Gives.OPERAND)
@branches_on_tensors
def switch(condition: Any, if_true: Any, if_false: Any) -> Any:
    """One of two values or functions."""
    return if_true if condition else if_false


@operation(operator=True)
def print_(*input_x: Any) -> None:
    """Print each value on a line of its own, and a tensor with its shape and dtype.

    If the context has a `print_file_path`, the text is added to that file too.
    """
    shown = [invoke(repr, value._read()) if isinstance(value, Tensor) else value for value in input_x]
    invoke(print, *shown, sep="\n")
    if path := get_context("print_file_path"):
        invoke(_print_to, path, shown)


@branches_on_tensors
def _print_to(path: str, shown: list[Any]) -> None:
    with open(path, "a", encoding="utf-8") as file:
        print(*shown, sep="\n", file=file)


@tensor_method("register_hook", gives=Gives.OPERAND)
def _register_hook(self: Tensor, hook: Callable[[Tensor], Any]) -> Any:
    """Have `hook(gradient)` see this tensor's gradient. Unless it gives None, its result replaces that.

    It gives a handle, whose `remove()` ends this.
    """
    return hooks.register(self, hook)


@public()
class InsertGradientOf(Primitive):
    """Gives its operand unchanged. On the way back, the gradient passes through `f`."""

    def __init__(self, f: Any) -> None:
        super().__init__()
        self.f = f

    def __call__(self, x: Any) -> Any:
        def bprop(x: Any, out: Any, dout: Any) -> Any:
            changed = invoke(read_attribute(self, "f"), dout)
            return (dout if changed is None else changed,)

        return call_with_bprop(
            lambda x: x,
            bprop,
            self.name,
            (x._read() if isinstance(x, Tensor) else x,),
            {},
            isinstance(self, HookBackward),
        )


@public()
class HookBackward(InsertGradientOf):
    """As `InsertGradientOf`, but the hook gets a tuple of the one gradient, and gives one or None."""

    def __init__(self, hook_fn: Any, cell_id: str = "") -> None:
        self.cell_id = cell_id

        def hook(gradient: Any) -> Any:
            return next(trees.leaves(invoke(hook_fn, (gradient,))))

        super().__init__(hook)


@operation(gives=Gives.OPERAND)
def constexpr(
    fn: Any = None,
    get_instance: bool = True,
    name: str | None = None,
    reuse_result: bool = True,
    check: bool = True,
) -> Any:
    """Marks a function of constants, to be run at compile time. msnb does that with every such function.

    So the function stays as it is, and `name`, `reuse_result` and `check`, which steer MindSpore's caching
    and warnings, make no difference. Without `get_instance`, call the result to get the function.
    """

    def mark(function: Any) -> Any:
        return function if get_instance else lambda: function

    return mark if fn is None else mark(fn)


@operation(gives=Gives.OPERAND)
def jit_class(cls: Any) -> Any:
    """Marks a class for use in compiled code. msnb can use any class there, so it stays as it is."""
    if not isinstance(cls, type):
        raise TypeError(f"`jit_class` is for a class, not for a {type(cls).__name__}")
    if any(base.__name__ == "Cell" and base.__module__.startswith("msnb.") for base in cls.__mro__):
        raise TypeError(f"`jit_class` is for a plain class, and {cls.__name__} is a Cell")
    return cls
