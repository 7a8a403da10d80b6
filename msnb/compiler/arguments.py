"""A call's arguments: which are inputs of the graph, and the key under which the graph is cached."""

from __future__ import annotations

import copy
import inspect
import itertools
import reprlib
import types
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from msnb.compiler.mutable import is_mutable_number, mutable
from msnb.core import dispatch, modes, storage, trees
from msnb.core.data import type_of
from msnb.core.growing import ANY_LENGTH
from msnb.core.interop.proxies import ArrayProxy
from msnb.core.operands import kind_of
from msnb.core.parameter import Parameter
from msnb.core.row_tensor import RowTensor
from msnb.core.storage import computing_in
from msnb.core.tensor import Tensor
from msnb.frontend.objects.origins import ATOMS
from msnb.ir import dtypes
from msnb.ir.graph import Value
from msnb.ir.types import FLOAT, INT, ListType, NumberType, TensorType, Type, fits
from msnb.primitives.containers.lists import tree_of

if TYPE_CHECKING:
    from msnb.frontend.paths.trace import Trace

_NOT_DECLARED = itertools.repeat(None)
_ARRAY = np.ndarray
_PLAIN_CLASS = {marked: plain for plain, marked in ANY_LENGTH.items()}


def _is_input(leaf: Any) -> bool:
    if isinstance(leaf, Tensor):
        return not leaf.const_arg and not isinstance(leaf, Parameter)
    return (
        isinstance(leaf, RowTensor)
        or is_mutable_number(leaf)
        or type(leaf) in (np.ndarray, np.memmap)  # other subclasses have meanings of their own
        and dtypes.is_supported(leaf.dtype)
    )


def _data_of(leaf: Any) -> Any:
    if isinstance(leaf, Tensor | RowTensor):
        return modes.live(leaf._contents())
    return dispatch.to_data(Tensor(leaf)) if isinstance(leaf, np.ndarray) else kind_of(leaf)(leaf)


def _item_type(value: Any) -> TensorType | NumberType | None:
    """Of a tuple or a list with `dynamic_len`, if the graph can take it as one list."""
    if type(value) not in _PLAIN_CLASS or not all(map(_is_input, value)):
        return None
    are_plain = all(
        type(each) is Tensor and not storage.is_view(each) or is_mutable_number(each) for each in value
    )
    found = {type_of(_data_of(each)) for each in value} if are_plain and not modes.top().tapes else set()
    return only if len(found) == 1 and isinstance(only := found.pop(), TensorType | NumberType) else None


def _constant_key(leaf: Any) -> Any:
    if isinstance(leaf, float):
        return type(leaf), leaf.hex()  # so that 0.0 is not -0.0, and NaN is itself
    if isinstance(leaf, complex | np.inexact):
        return type(leaf), np.asarray(leaf).tobytes()
    if isinstance(leaf, frozenset):  # in which 1, 1.0 and True are equal
        return type(leaf), leaf, frozenset(map(type, leaf))
    if type(leaf) in ATOMS or isinstance(leaf, np.generic | np.dtype):
        return type(leaf), leaf
    if isinstance(leaf, slice):
        return slice, *map(_constant_key, (leaf.start, leaf.stop, leaf.step))
    if isinstance(leaf, Tensor) and not isinstance(leaf, Parameter):
        return leaf._type, leaf.asnumpy().tobytes()
    return (id(leaf.__func__), id(leaf.__self__)) if isinstance(leaf, types.MethodType) else id(leaf)


class _Alias(NamedTuple):
    """In place of a tensor that shares its storage: which of `Arguments.bases` has it, and the way there."""

    base: int
    way: storage.Way
    operands: tuple[Any, ...]


class _ArrayOf(NamedTuple):
    """Tells a NumPy array from a Tensor of the same type, when a recompilation is explained."""

    shape: Type


class Arguments:
    """`declared` are tensors whose types, with unknown sizes perhaps, stand for those of the arguments."""

    def __init__(
        self, args: tuple[Any, ...], kwargs: Mapping[str, Any], declared: Sequence[Any] = ()
    ) -> None:
        self.args, self.kwargs, self.declared = args, kwargs, declared
        self.is_pinned = self.has_fixed_lengths = False
        self.taken_as: Sequence[Type] = ()  # see `retyped`
        self.bases: list[Tensor] = []  # passed ahead of the arguments, which `aliases` then stand for
        self.aliases: dict[int, _Alias] = {}
        self._take_in()

    def keep_aliases(self) -> None:
        """Pass once what several arguments share, and let the graph take each from that.

        Otherwise a view is an input like any other, so that `f(data[i : i + 32])` needs only one graph.
        """
        tensors = [each for each in self.objects if isinstance(each, Tensor)]
        counts = Counter(id(storage.base_of(each)) for each in tensors)
        positions: dict[int, int] = {}
        for each in tensors:
            if counts[id(base := storage.base_of(each))] > 1 or isinstance(base, Parameter):
                if id(base) not in positions:
                    positions[id(base)] = len(self.bases)
                    self.bases.append(base)
                way, operands = storage.way_to(each)
                indices = (
                    mutable(given) if "key" in dict(step[1]) else given for step, given in zip(way, operands)
                )
                self.aliases[id(each)] = _Alias(positions[id(base)], way, tuple(indices))
        self._take_in()

    def fix_lengths(self) -> None:
        """Make each item an input of its own, even with `dynamic_len`."""
        self.has_fixed_lengths = True
        self._take_in()

    def _take_in(self) -> None:
        self.lists: dict[int, TensorType | NumberType] = {}  # by id, the item type of each of any length
        self.own_types: dict[int, Type] = {}  # by id, that of each other input
        self.data: list[Any] = []  # for the graph's inputs
        self.types: list[Type] = []
        self.objects: list[Any] = []  # those that the function could change in place
        keys = [self._own_key(base, None) for base in self.bases]
        keys += map(self._key, self.args, itertools.chain(self.declared, _NOT_DECLARED))
        for name, value in self.kwargs.items():
            keys.append((name, self._key(value, None)))
        self.key = (computing_in.get(), *keys)  # an eager Cell's `to_float` reaches the graphs that it calls

    def retyped(self, types: Sequence[Type]) -> Arguments:
        """The same arguments, for a graph whose inputs have these types."""
        other = copy.copy(self)
        other.taken_as = types
        other._take_in()
        return other

    def pinned(self) -> Arguments | None:
        """The same arguments with their mutable integers as constants after all, if they have any."""
        integers = [each for each in self.objects if isinstance(each, int)]
        if not integers:
            return None
        pinned = copy.copy(self)
        pinned.key, pinned.is_pinned = (*self.key, "pinned", *integers), True
        return pinned

    def _key(self, value: Any, declared: Any) -> Any:
        alias = self.aliases.get(id(value))
        return self._own_key(value, declared) if alias is None else self._own_key(alias, None)

    def _own_key(self, value: Any, declared: Any) -> Any:
        if _is_input(value):
            self.objects.append(value)
            self.data.append(_data_of(value))
            taken_as = self.taken_as and self.taken_as[len(self.types)]
            self.types.append(taken_as or _declared_type(type_of(self.data[-1]), declared))
            self.own_types[id(value)] = self.types[-1]
            is_special = isinstance(value, Tensor | np.ndarray) and type(value) is not Tensor
            return (type(value), self.types[-1]) if is_special else self.types[-1]
        if (found := trees.split(value)) is None:
            return _constant_key(value)
        self.objects.append(value)
        if not self.has_fixed_lengths and declared is None and (item := _item_type(value)):
            self.lists[id(value)], stored = item, np.float64 if item == FLOAT else _itself
            self.data += tree_of(stored(_data_of(each)) for each in value), len(value)
            self.types += ListType(TensorType(np.dtype(float), ()) if item == FLOAT else item), INT
            return type(value), item
        parts = trees.children(declared) or [None] * len(found[1])
        if len(parts) != len(found[1]):
            raise ValueError(f"an argument has {len(found[1])} items, but was declared with {len(parts)}")
        key_types = tuple(map(type, value)) if isinstance(value, dict) else ()  # 1, 1.0 and True are equal
        return found[0], key_types, *map(self._key, found[1], parts)

    def stand_ins(
        self, trace: Trace, names: Sequence[str]
    ) -> tuple[list[Value], tuple[Any, ...], dict[str, Any]]:
        """The graph's inputs, and the arguments with those in place of their data."""
        inputs: list[Value] = []

        def stand_in(value: Any, name: str, is_nested: bool = False) -> Any:
            if id(value) not in self.aliases:
                return own_stand_in(value, name, is_nested)
            base, way, operands = own_stand_in(self.aliases[id(value)], name, True)
            if not way:
                return bases[base]
            return trace.heap.notice(storage.unread_view(value, bases[base], storage.steps_on(way, operands)))

        def own_stand_in(value: Any, name: str, is_nested: bool) -> Any:
            position = len(made)
            if _is_input(value):
                inputs.append(Value(self.types[len(inputs)], name if is_nested else None))
                like = ArrayProxy if isinstance(value, np.ndarray) else value
                is_tensor = isinstance(value, Tensor | np.ndarray)
                made.append(like._of(inputs[-1]) if is_tensor else dispatch.wrap(inputs[-1]))
                if self.is_pinned and isinstance(value, int):
                    return value
            elif item := self.lists.get(id(value)):
                inputs.extend([Value(self.types[len(inputs)], name), Value(INT, f"len_{name}")])
                made.append(_PLAIN_CLASS[type(value)]([grown := lists.argument(trace, item, *inputs[-2:])]))
                growing[id(grown)] = position
            elif found := trees.split(value):
                made.append(None)
                found = (_PLAIN_CLASS.get(found[0][0], found[0][0]), found[0][1]), found[1]
                parts = [stand_in(part, name + step, True) for part, step in zip(found[1], _steps(value))]
                made[position] = trees.join(found[0], parts)
            else:
                return _constant(trace, value, name)
            return trace.heap.notice(made[position])

        from msnb.frontend.paths import lists  # a program that stays in eager mode never waits for it

        made: list[Any] = []
        growing: dict[int, int] = {}
        bases = [own_stand_in(base, "base", True) for base in self.bases]
        args = tuple(map(stand_in, self.args, names))
        kwargs = {name: stand_in(value, name) for name, value in self.kwargs.items()}
        trace.arguments = {id(each): position for position, each in enumerate(made)} | growing
        return inputs, args, kwargs

    def described(self, names: Sequence[str]) -> dict[str, tuple[Hashable, str]]:
        """For each argument and each part of one: what its key is, and that in the user's terms."""
        types_ = self.own_types

        def parts(value: Any, name: str) -> Iterator[tuple[str, tuple[Hashable, str]]]:
            if alias := self.aliases.get(id(value)):
                yield name, ((alias.base, alias.way), "a view that shares its storage")
            elif _is_input(value) and isinstance(value, np.ndarray):
                yield name, (_ArrayOf(types_[id(value)]), f"an array, {types_[id(value)]}")
            elif _is_input(value):
                type_ = types_[id(value)]
                is_constant = self.is_pinned and isinstance(value, int)
                yield (
                    name,
                    (value, f"{value} (needed at compile time)") if is_constant else (type_, str(type_)),
                )
            elif item := self.lists.get(id(value)):
                yield name, ((type(value).__name__, item), f"any number of {item}")
            elif found := trees.split(value):
                yield name, (found[0], f"a {type(value).__name__} of {len(found[1])}")
                for part, step in zip(found[1], _steps(value)):
                    yield from parts(part, name + step)
            else:
                yield name, (_constant_key(value), _constant_text(value))

        return dict(
            pair
            for name, value in [*zip(names, self.args), *self.kwargs.items()]
            for pair in parts(value, name)
        )


Forms = list[tuple[Any, Any]]


def plain_forms(key: Any) -> Forms | None:
    """The shape and dtype of each argument, if the key is that of a call with plain Tensors alone."""
    is_plain = key[0] is None and all(type(each) is TensorType for each in key[1:])
    return [(each.shape, each.dtype) for each in key[1:]] if is_plain else None


def _declared_type(actual: Type, declared: Any) -> Type:
    if not isinstance(declared, Tensor):
        return actual
    if not fits(actual, declared._tensor_type):
        raise ValueError(f"an input is {actual}, but was declared as {declared._tensor_type}")
    return declared._tensor_type


def _constant(trace: Trace, value: Any, name: str) -> Any:
    if isinstance(value, Tensor) and not isinstance(value, Parameter):
        # It is in the key by value, so it needs no guard.
        return trace.heap.notice(Tensor._of(value._contents()).set_const_arg())
    for each in (value.__func__, value.__self__) if isinstance(value, types.MethodType) else (value,):
        if isinstance(_constant_key(each), int):  # an id means this object only for as long as it lives
            trace.watcher.require(name, _nothing, each, "", None)
        trace.watcher.admit(each, name)
    return value


def _itself(data: Any) -> Any:
    return data


def _nothing(subject: Any, name: str) -> None:
    return None


def _constant_text(value: Any) -> str:
    if isinstance(value, Parameter):
        return f"the Parameter `{value.name}`"
    if isinstance(value, Tensor):
        return f"the constant {reprlib.repr(value.tolist())}"
    return (
        reprlib.repr(value)
        if type(value) in ATOMS or isinstance(value, np.generic)
        else f"a {type(value).__name__}"
    )


def _steps(container: Any) -> list[str]:
    if isinstance(container, dict):
        return [f"[{key!r}]" for key in container]
    if isinstance(container, tuple | list):
        return [f"[{index}]" for index in range(len(container))]
    return [f".{name}" for name in vars(container)]


def argument_names(function: Any, count: int) -> list[str]:
    """What a function, or a Cell's `construct`, calls its first `count` positional arguments."""
    try:
        parameters = [*inspect.signature(getattr(function, "construct", function)).parameters.values()]
    except (TypeError, ValueError):
        parameters = []
    names = [
        each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
    ]
    names = names or [*getattr(function, "_input_names", ())]  # a GraphCell has them from its file
    rest = next((each.name for each in parameters if each.kind is each.VAR_POSITIONAL), "args")
    return (names + [f"{rest}[{index}]" for index in range(count - len(names))])[:count]
