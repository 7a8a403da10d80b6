"""Primitives that users write: as a subclass of `Primitive`, or on a NumPy function, as by `msnb.primitive`.

Either way a call is one `primitive` node, which carries the user's kernel and gradient as attributes.
"""

from __future__ import annotations

import copy
import functools
import inspect
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from msnb.compiler.transforms.custom import call_with_bprop, pushing_by
from msnb.core import dispatch, recording, trees
from msnb.core.data import type_of
from msnb.core.operands import Number, kind_of
from msnb.core.record import Trait
from msnb.core.recording import invoke, read_attribute
from msnb.core.rules.forward import UsersRule
from msnb.core.tensor import DTypeLike, Tensors
from msnb.ir import dtypes
from msnb.ir.graph import Host
from msnb.ir.signatures import Effect
from msnb.ir.types import TensorType, fits
from msnb.ops.arguments import choice
from msnb.ops.declaring import names_in, public, publish
from msnb.ops.primitive import Primitive
from msnb.ops.validator import TensorOf
from msnb.primitives import Kind, Op, Tensor
from msnb.primitives.custom import matched


def _record(name: str, effect: Effect) -> Op:
    return Op(
        name,
        Kind.OTHER,
        None,
        lambda *data, call, rule: call(*data),
        lambda wanted, g, out, *operands, call, rule: [*map(rule(operands, out, g).__getitem__, wanted)],
        effect=effect,
        several=True,
        traits=Trait.RUNS_PYTHON | Trait.MAY_FAIL | Trait.USERS_GRADIENT,
    )


PRIMITIVE = _record("primitive", Effect.NONE)
STATEFUL = _record("stateful_primitive", Effect.OUTPUT)  # each call runs, in its turn


def _apply(
    name: str,
    args: tuple[Any, ...],
    declared: Any,
    kernel: Any,
    get_bprop: Callable[[], Any],
    written: Callable[[], Any] | None = None,
    op: Op = PRIMITIVE,
) -> Any:
    """Run or record a primitive. `declared` is its result with a TensorType for each tensor, or None."""
    found, with_operands = trees.select(args, lambda leaf: isinstance(leaf, Tensor | Number))
    operands = [each._read() if isinstance(each, Tensor) else each for each in found]

    def run(data: Sequence[Any]) -> Any:
        with recording.using(None):
            return _as_arrays(name, kernel(*with_operands([*map(dispatch.wrap_data, data)])))

    recorder = recording.current()
    if declared is None and recorder is not None:
        declared = _types_by_example(name, run, operands)

    def call(*data: Any) -> list[Any]:
        nonlocal declared
        result = run(data)
        declared = trees.map_leaves(type_of, result) if declared is None else declared
        return _checked_results(name, result, declared)

    def pull(saved: Sequence[Any], out: Any, g: Any) -> list[Any]:
        saved_args = with_operands(saved)
        gradients = invoke(get_bprop(), *saved_args, _like(declared, out), _like(declared, g))
        gradients = gradients if isinstance(gradients, tuple | list) else (gradients,)
        positions = [position for position, each in enumerate(saved) if isinstance(each, Tensor)]
        by_position = dict(zip(positions, matched(f"the gradient of {name}", saved_args, gradients)))
        return [*map(by_position.get, range(len(saved)))]

    def push(tangents: Sequence[Any], out: Any, *saved: Any) -> Any:
        return pushing_by(pull, f"the gradient of {name}")(saved, out, tangents)

    attrs = {"call": Host(name, call), "rule": UsersRule(f"{name}.bprop", pull, push, written or get_bprop)}
    if recorder is None:
        data = op.run(*map(dispatch.to_data, operands), **attrs)
        return _like(declared, [*map(dispatch.wrap_data, data)])
    inputs = [dispatch.to_value(recorder, each) for each in operands]
    results = recorder.emit(op.name, inputs, _type_list(declared), attrs)
    return _like(declared, [*map(dispatch.wrap, results)])


def _with_tensors(args: Any) -> Any:
    return trees.map_leaves(lambda leaf: Tensor(leaf) if isinstance(leaf, np.ndarray) else leaf, args)


def _is_type(leaf: Any) -> bool:
    return isinstance(leaf, TensorType)


def _type_list(declared: Any) -> list[TensorType]:
    return list(trees.leaves(declared))


def _like(declared: Any, leaves: Sequence[Any]) -> Any:
    return trees.select(declared, _is_type)[1](leaves)


def _as_arrays(name: str, result: Any) -> Any:
    if isinstance(result, tuple | list):
        return tuple(_as_arrays(name, part) for part in result)
    if not isinstance(result, Tensor | np.ndarray | np.generic | int | float | complex):
        raise TypeError(f"the kernel of {name} must give arrays or Tensors, not {dispatch.describe(result)}")
    return Tensor(result).asnumpy()


def _checked_results(name: str, result: Any, declared: Any) -> list[Any]:
    arrays = list(trees.leaves(result))
    _require_types(name, [*map(type_of, arrays)], _type_list(declared))
    return arrays


def _require_types(name: str, actual: Sequence[Any], expected: Sequence[TensorType]) -> None:
    if len(actual) != len(expected) or not all(map(fits, actual, expected)):
        raise TypeError(
            f"the kernel of {name} gave {', '.join(map(str, actual))}, "
            f"but its result was inferred to be {', '.join(map(str, expected))}"
        )


def _types_by_example(name: str, run: Callable[[Sequence[Any]], Any], operands: Sequence[Any]) -> Any:
    """With no type rule, the kernel runs once on made-up data. Every real run is checked against that."""
    advice = (
        "Give it a type rule: `infer` for `msnb.primitive`, or `infer_shape` and `infer_dtype` in a class"
    )
    examples, numbers = [], np.random.default_rng(0)
    for each in operands:
        type_ = each._type
        if not isinstance(type_, TensorType) or type_.size is None:
            raise TypeError(f"{name} is given {type_}, and its result may depend on what that is. {advice}")
        examples.append(np.asarray(numbers.uniform(0.25, 0.75, each.shape), type_.dtype))
    try:
        with np.errstate(all="ignore"):
            return trees.map_leaves(type_of, run(examples))
    except Exception as error:
        raise TypeError(f"{name} failed on the data made up to find its type ({error}). {advice}") from None


# MindSpore's way: a subclass of Primitive


def _built_in(name: str) -> Any:
    return names_in("ops").get(name)


class _Registry:
    """`@registry.register(MyPrimitive)` on a function that takes the primitive and gives a function."""

    def __init__(self, attribute: str) -> None:
        self.attribute, self.by_name = attribute, types.SimpleNamespace()

    def register(self, prim: Any) -> Callable[[Any], Any]:
        """`prim` is a class, a primitive or a primitive's name."""
        cls = _built_in(prim) if isinstance(prim, str) else prim if isinstance(prim, type) else type(prim)
        if isinstance(cls, type) and cls.__module__.startswith("msnb.") and cls is not Primitive:
            raise TypeError(f"{cls.__name__} is built in, and keeps its own rules. Use a Cell with a `bprop`")

        def add(getter: Any) -> Any:
            if isinstance(prim, type):
                setattr(prim, self.attribute, getter)
            else:
                setattr(self.by_name, prim if isinstance(prim, str) else prim.name, getter)
            return getter

        return add

    def find(self, prim: Primitive) -> Any:
        if (method := read_attribute(prim, self.attribute)) is not None:
            return invoke(method)
        getter = read_attribute(self.by_name, prim.name)
        return None if getter is None else invoke(getter, prim)


bprop_getters = _Registry("get_bprop")
vm_impl_registry = _Registry("get_vm_impl")
publish("ops", bprop_getters=bprop_getters, vm_impl_registry=vm_impl_registry)


def call_users_primitive(prim: Primitive, args: tuple[Any, ...]) -> Any:
    if type(prim) is Primitive and (operation := _built_in(prim.name)) is not None:  # as `Primitive("Add")`
        return (operation(**prim.attrs) if isinstance(operation, type) else operation)(*args)
    args = _with_tensors(args)
    name, inferred = prim.name, _inferred(prim, [*map(_described, args)])
    if inferred is not None and inferred.get("value") is not None:
        return inferred["value"]
    if (trace := recording.front_end()) and trace.heap.born(prim):
        prim = copy.copy(prim)  # the compiler takes back what it did to the original, once it has finished

    def kernel(*operands: Any) -> Any:
        function = getattr(prim, "vm_impl", None) or vm_impl_registry.find(prim)
        if function is None:
            raise NotImplementedError(
                f"the primitive {name} has no kernel, so it can be compiled and drawn but not run. "
                "Give its class a method `vm_impl(self, *operands)`"
            )
        return function(*operands)

    def get_bprop() -> Any:
        if (bprop := bprop_getters.find(prim)) is None:
            raise NotImplementedError(
                f"the primitive {name} has no gradient. Give its class a method `get_bprop`, "
                "or register one with `bprop_getters`"
            )
        return bprop

    declared = None if inferred is None else _declared(name, inferred["shape"], inferred["dtype"])
    return _apply(name, args, declared, kernel, get_bprop)


def _described(arg: Any) -> dict[str, Any]:
    """An operand as a type rule sees it. A size that is not known is -1, and a tensor's value is None."""
    if isinstance(arg, Tensor):
        shape = [-1 if size is None else size for size in arg._tensor_type.shape]
        return {"shape": shape, "dtype": TensorOf(arg.dtype), "value": None}
    is_known = not any(isinstance(leaf, Tensor | Number) for leaf in trees.leaves(arg))
    described: dict[str, Any] = {"shape": [], "dtype": None, "value": arg if is_known else None}
    if isinstance(arg, tuple | list):
        described |= {key: tuple(_described(item)[key] for item in arg) for key in ("shape", "dtype")}
    elif isinstance(arg, int | float | complex | Number):
        described["dtype"] = dtypes.from_numpy(dtypes.DEFAULTS[kind_of(arg)])
    return described


def _inferred(prim: Primitive, operands: list[dict[str, Any]]) -> dict[str, Any] | None:
    def ask(method: str, key: str) -> Any:
        rule = read_attribute(prim, method)
        return None if rule is None else invoke(rule, *(operand[key] for operand in operands))

    if (infer := read_attribute(prim, "__infer__")) is not None:
        return dict(invoke(infer, *operands))
    ask("check_dtype", "dtype"), ask("check_shape", "shape")
    inferred = {key: ask(f"infer_{key}", key) for key in ("value", "dtype", "shape")}
    return inferred if any(part is not None for part in inferred.values()) else None


def _declared(name: str, shape: Any, dtype: Any) -> Any:
    if not isinstance(shape, tuple | list) or dtype is None:
        raise TypeError(
            f"the type rule of {name} must give a shape and a dtype, and gave {shape} and {dtype}"
        )
    if isinstance(dtype, tuple | list):
        if len(shape) != len(dtype):
            raise TypeError(f"the type rule of {name} gave {len(shape)} shapes and {len(dtype)} dtypes")
        return tuple(_declared(name, *pair) for pair in zip(shape, dtype))
    sizes = tuple(None if size in (-1, None) else int(size) for size in shape)
    return TensorType(dtypes.to_numpy(dtype), sizes)


# The short way


def primitive(function: Any = None, *, gradient: Any = None, infer: Any = None) -> Any:
    """A decorator that makes one operation of a pure function from NumPy arrays to an array, or to a tuple.

    `gradient(*inputs, out, dout)` gives a gradient for each input. It gets Tensors, so it has a gradient too.
    `infer(*inputs)` gets a `shape` and a `dtype` in place of each tensor, and gives `(shape, dtype)`;
    without it, the function runs once on made-up data when it is compiled.
    """
    if function is None:
        return functools.partial(primitive, gradient=gradient, infer=infer)
    name = getattr(function, "__name__", "primitive")
    get_bprop = _gradient_from(name, gradient, "Give `primitive` a `gradient`")

    def apply(*args: Any, **settings: Any) -> Any:
        if any(isinstance(leaf, Tensor | Number) for leaf in trees.leaves(settings)):
            raise TypeError(f"the primitive {name} takes tensors by position, and only constants by keyword")
        args = _with_tensors(args)
        declared = infer and _declared(name, *invoke(infer, *_each_tensor(_outline, args), **settings))
        return _apply(
            name,
            args,
            declared,
            lambda *operands: function(*_each_tensor(Tensor.asnumpy, operands), **settings),
            lambda: functools.partial(invoke, get_bprop(), **settings),
            get_bprop,
        )

    return functools.wraps(function)(apply)


def _outline(tensor: Tensor) -> Any:
    return types.SimpleNamespace(shape=tensor._tensor_type.shape, dtype=tensor.dtype)


def _each_tensor(change: Callable[[Tensor], Any], args: Any) -> Any:
    return trees.map_leaves(lambda leaf: change(leaf) if isinstance(leaf, Tensor) else leaf, args)


# MindSpore's operators around a Python function


def _gradient_from(name: str, bprop: Any, advice: str) -> Callable[[], Any]:
    def get_bprop() -> Any:
        if bprop is None:
            raise NotImplementedError(f"the primitive {name} has no gradient. {advice}")
        return bprop

    return get_bprop


def _on_arrays(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: function(*_each_tensor(Tensor.asnumpy, operands))


@public()
class Custom(Primitive):
    """An operator whose kernel is `func`, a pure function of NumPy arrays. Only "pyfunc" is a `func_type`.

    `out_shape` and `out_dtype` are values, or functions of the operands' shapes and of their dtypes. Without
    them the result is as the kernel gives it. `bprop(*inputs, out, dout)` gives a gradient for each input.
    """

    def __init__(
        self, func: Callable[..., Any], out_shape: Any = None, out_dtype: Any = None,
        func_type: str = "pyfunc", bprop: Callable[..., Any] | None = None, reg_info: None = None,
    ) -> None:  # fmt: skip
        super().__init__(getattr(func, "__name__", "Custom"))
        choice("func_type", func_type, "pyfunc"), choice("reg_info", reg_info, None)
        if not callable(func):
            raise TypeError(f"`func` must be a Python function, not {type(func).__name__}")
        if (out_shape is None) != (out_dtype is None):
            raise TypeError("give both `out_shape` and `out_dtype`, or neither")
        self.func, self.out_shape, self.out_dtype, self.bprop = func, out_shape, out_dtype, bprop

    def __call__(self, *args: Any) -> Any:
        args = _with_tensors(args)
        shape, dtype = (
            invoke(rule, *(_described(each)[key] for each in args)) if inspect.isroutine(rule) else rule
            for rule, key in ((self.out_shape, "shape"), (self.out_dtype, "dtype"))
        )
        declared = None if self.out_shape is None else _declared(self.name, shape, dtype)
        get_bprop = _gradient_from(self.name, self.bprop, "Give `Custom` a `bprop`")
        return _apply(self.name, args, declared, _on_arrays(self.func), get_bprop)


@public()
class PyFunc(Primitive):
    """Calls `fn` on the arrays of a tuple of tensors, and gives a tuple of tensors. It has no gradient.

    The types and shapes of both are listed. If it is `stateful`, no call is ever dropped, shared or moved.
    """

    def __init__(
        self, fn: Callable[..., Any], in_types: Sequence[DTypeLike], in_shapes: Sequence[Sequence[int]],
        out_types: Sequence[DTypeLike], out_shapes: Sequence[Sequence[int]], stateful: bool = True,
    ) -> None:  # fmt: skip
        super().__init__(getattr(fn, "__name__", "PyFunc"))
        self.fn, self.stateful = fn, stateful
        self.takes = _declared(self.name, in_shapes, tuple(in_types))
        self.gives = _declared(self.name, out_shapes, tuple(out_types))

    def __call__(self, inputs: Sequence[Tensor]) -> Tensors:
        operands = tuple(map(Tensor, inputs if isinstance(inputs, tuple | list) else (inputs,)))
        given = [each._tensor_type for each in operands]
        if len(given) != len(self.takes) or not all(map(fits, given, self.takes)):
            expected, found = (", ".join(map(str, each)) for each in (self.takes, given))
            raise TypeError(f"{self.name} was declared to take ({expected}), and is given ({found})")
        function, gives = _on_arrays(self.fn), self.gives

        def kernel(*tensors: Tensor) -> Any:
            result = function(*tensors)
            if not gives:
                return np.int32(0)  # a node has a result, and so has MindSpore's
            return result if isinstance(result, tuple | list) else (result,)

        get_bprop = _gradient_from(self.name, None, "Use `Custom`, with a `bprop`")
        declared = gives or TensorType(np.dtype(np.int32), ())
        op = STATEFUL if self.stateful else PRIMITIVE
        results: Tensors = _apply(self.name, operands, declared, kernel, get_bprop, op=op)
        return results if gives else ()


@public()
class Morph(Primitive):
    """`fn`, a function of tensors, as an operator. `bprop_fn(*inputs, out, dout)` may replace its gradient.

    Its result must have the shape that `infer_shape` gives, and the dtype that `infer_dtype` does.
    """

    def __init__(
        self, fn: Callable[..., Any], infer_shape: Callable[..., Any], infer_dtype: Callable[..., Any],
        bprop_fn: Callable[..., Any] | None = None,
    ) -> None:  # fmt: skip
        super().__init__()
        self.fn, self.rules, self.bprop_fn = fn, {"shape": infer_shape, "dtype": infer_dtype}, bprop_fn

    def __call__(self, *args: Any) -> Any:
        inferred = (
            invoke(rule, *(_described(each)[key] for each in args)) for key, rule in self.rules.items()
        )
        expected = _type_list(_declared(self.name, *inferred))
        if self.bprop_fn is None:
            result = invoke(self.fn, *args)
        else:
            result = call_with_bprop(self.fn, self.bprop_fn, "the gradient of Morph", args, {})
        _require_types(self.name, [Tensor(each)._tensor_type for each in trees.leaves(result)], expected)
        return result
