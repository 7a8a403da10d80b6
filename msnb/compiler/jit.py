"""Calling a function as a compiled graph: `jit`, `explain`, and the base of all that wraps a function."""

from __future__ import annotations

import contextlib
import copy
import functools
import sys
import types
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, SupportsIndex

from msnb.compiler.arguments import Arguments, argument_names
from msnb.compiler.cache import Cache, Entry, HoldsItsCache, cache_at_hand, cache_of, own_slot
from msnb.compiler.options import JitConfig, check_options, level_in, own_level
from msnb.compiler.sizes import Sizes, may_vary
from msnb.context import GRAPH_MODE, settings
from msnb.core import modes
from msnb.core.errors import NeedsValueError
from msnb.core.recording import guards_its_own_reads, invoke
from msnb.core.tensor import plain_arrays
from msnb.ir.errors import CompileError
from msnb.ir.graph import Value

if TYPE_CHECKING:
    from msnb.compiler.compilation import Compilation

_is_jit_on = ContextVar("jit", default=True)


@contextlib.contextmanager
def without_jit() -> Iterator[None]:
    """Meanwhile `jit` has no effect, so that eager mode can be compared with it."""
    token = _is_jit_on.set(False)
    try:
        yield
    finally:
        _is_jit_on.reset(token)


def name_of(function: Any) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


class Wrapper(HoldsItsCache):
    """A function made from another, as by `jit` or `grad`. It never changes, so it needs no guards.

    A subclass says what it does in `apply`, once for both modes: there, tensors compute or record alike.
    """

    __slots__ = ("function", "innermost", "options", "__dict__", "__weakref__")
    prefix = ""
    signature: Sequence[Any] = ()

    def __init__(self, function: Any, options: Hashable = ()) -> None:
        if not callable(function):
            raise TypeError(f"expected a function or a Cell, and got {type(function).__name__}")
        self.function, self.options = function, options
        self.innermost, self._jit_level = function, getattr(function, "_jit_level", None)
        if isinstance(function, Wrapper):
            self.innermost, self.signature = function.innermost, function.signature
        self.__name__ = self.prefix + name_of(function)
        if isinstance(self.innermost, types.FunctionType):  # %autoreload updates only a module's own objects
            self.__module__ = self.innermost.__module__

    def apply(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    @property
    def declared_inputs(self) -> Sequence[Any]:  # type: ignore[override]
        """Those given to `jit`, or else to the Cell's `set_inputs`."""
        return self.signature or _own_declared_inputs(self.innermost)

    @property
    def compiles(self) -> bool:
        """Whether a call is compiled whole: in graph mode, or if the function inside is jitted."""
        if settings.mode == GRAPH_MODE:
            return True
        inner = getattr(self.function, "__func__", self.function)
        inner = vars(type(inner)).get("construct", inner)
        return isinstance(inner, Wrapper) and inner.compiles

    @guards_its_own_reads
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if modes.top().recorder is None and self.compiles:
            return call_compiled(self, args, kwargs)
        return self.apply(*args, **kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<msnb {type(self).__name__} {self.__name__}>"


class Jitted(Wrapper):
    def __init__(
        self, function: Any, input_signature: Sequence[Any] = (), jit_level: str | None = None
    ) -> None:
        super().__init__(function)
        if isinstance(function, types.FunctionType):
            functools.update_wrapper(self, function, updated=())
        self.signature = input_signature or self.signature
        self._jit_level = jit_level or self._jit_level

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        """A decorated function is pickled by its name, as the function itself would be."""
        name = getattr(self, "__qualname__", "")
        found: object = functools.reduce(
            lambda it, part: getattr(it, part, None), name.split("."), sys.modules.get(self.__module__)
        )
        return name if found is self else super().__reduce_ex__(protocol)

    @property
    def compiles(self) -> bool:
        return _is_jit_on.get()

    def apply(self, *args: Any, **kwargs: Any) -> Any:
        return invoke(self.function, *args, **kwargs)


def jit(
    function: Any = None,
    *,
    input_signature: Any = (),
    jit_level: str | None = None,
    capture_mode: str = "ast",
    dynamic: int = 0,
    backend: str = "",
    fullgraph: bool = False,
    jit_config: JitConfig | None = None,
    **options: object,
) -> Any:
    """Compile a function or a Cell on each new kind of call, in either mode. Works as a decorator too.

    `input_signature` gives Tensors whose sizes may be None, and one graph then serves all such sizes.
    `jit_level`, or that of `jit_config`, overrides the context's. msnb always compiles the whole function
    from its source, and again if what it read has changed, so MindSpore's other options make no difference.
    """
    function = options.pop("fn", function)  # as MindSpore called it until 2.5
    options.pop("hash_args", None)  # the guards notice every change that it could name
    given = {"jit_level": jit_level, "capture_mode": capture_mode, "dynamic": dynamic, "backend": backend}
    check_options(given | {"fullgraph": fullgraph} | options)
    level = own_level(jit_level) or (None if jit_config is None else level_in(jit_config))
    signature = () if input_signature is None else input_signature
    signature = signature if isinstance(signature, tuple | list) else (signature,)
    make = functools.partial(_jitted, input_signature=signature, jit_level=level)
    return make if function is None else make(function)


def _jitted(function: Any, **settings: Any) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(_jitted(function.__func__, **settings))
    if isinstance(function, type) and hasattr(function, "construct"):
        function.construct = _jitted(function.construct, **settings)
        return function
    if getattr(function, "__name__", "") == "__init__":  # it makes Parameters, which is no work for a graph
        return function
    return Jitted(function, **settings)


def explain(function: Any, /, *args: Any, **kwargs: Any) -> Compilation:
    """Compile the call `function(*args, **kwargs)`, and run nothing."""
    if isinstance(function, types.MethodType) and isinstance(function.__func__, Wrapper):
        function, args = function.__func__, (function.__self__, *args)
    return entry_for(function, arguments_for(function, args, kwargs)).compilation


def arguments_as_compiled(function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Arguments:
    """The arguments of a call, as the graph that `explain` gives for it takes them."""
    arguments = arguments_for(function, args, kwargs)
    entry_for(function, arguments)
    return arguments


def cache_info(function: Any) -> Cache:
    """A function's or a Cell's cache: `.compilations` counts them, and `.reasons` explains each."""
    if isinstance(function, HoldsItsCache) and (cache := own_slot(function, "__cache__")):
        return cache  # type: ignore[no-any-return]
    function = function.__func__ if isinstance(getattr(function, "__func__", None), Wrapper) else function
    layers = _layers(function)
    variant: Any = tuple(
        (type(layer), layer.options) for layer in layers[:-1] if not isinstance(layer, Jitted)
    )
    cache = cache_of(layers[-1], variant, name_of(function))
    if isinstance(function, HoldsItsCache):
        object.__setattr__(function, "__cache__", cache)
    return cache


def _layers(function: Any) -> list[Any]:
    """The wrappers from the outside in, and last the function or Cell that they wrap."""
    return [function, *_layers(function.function)] if isinstance(function, Wrapper) else [function]


def _innermost(function: Any) -> Any:
    return function.innermost if isinstance(function, Wrapper) else function


def _own_declared_inputs(function: Any) -> Sequence[Any]:
    return getattr(function, "__dict__", {}).get("declared_inputs") or ()


def arguments_for(function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Arguments:
    declared = function.declared_inputs if isinstance(function, Wrapper) else _own_declared_inputs(function)
    is_method = declared and len(args) > len(declared) and argument_names(_innermost(function), 1) == ["self"]
    return Arguments(args, kwargs, (None, *declared) if is_method else declared)


def entry_for(function: Any, arguments: Arguments) -> Entry:
    """If it matters that the arguments share storage, they are changed to say so."""
    if arguments.lists:
        if entry := _entry_for_any_length(function, arguments):
            return entry
        arguments.fix_lengths()
    entry = _entry_for(function, arguments)
    if not entry.compilation.program.needs_aliases(arguments.objects):
        return entry
    arguments.keep_aliases()
    return _entry_for(function, arguments)


def _entry_to_run(function: Any, arguments: Arguments) -> Entry:
    """A call may also take a graph that knows more of its sizes, or fewer, than `explain` would give."""
    cache = cache_info(function)
    if may_vary(cache, arguments) and Value not in map(type, arguments.data):
        names = functools.partial(argument_names, _innermost(function), len(arguments.args))
        sizes = Sizes(cache, names, lambda retyped: _compile(function, retyped, names()))
        entry = sizes.entry_for(arguments, may_forget=not (function._jit_level or settings.jit_level))
        if entry and not entry.compilation.program.needs_aliases(arguments.objects):
            return entry
    return entry_for(function, arguments)


def _entry_for_any_length(function: Any, arguments: Arguments) -> Entry | None:
    """None if the code needs the length of an argument with `dynamic_len`, or its items as objects."""
    cache, fixed = cache_info(function), copy.copy(arguments)
    if (entry := cache.find(arguments.key)) is None:
        fixed.fix_lengths()
        with contextlib.suppress(CompileError):
            entry = None if cache.find(fixed.key) else _entry_for(function, arguments)
    program = entry and entry.compilation.program
    return entry if program and not program.writes and not program.needs_aliases(arguments.objects) else None


def _entry_for(function: Any, arguments: Arguments) -> Entry:
    cache = cache_info(function)
    if entry := cache.find(arguments.key) or (pinned := arguments.pinned()) and cache.find(pinned.key):
        return entry
    names = argument_names(_innermost(function), len(arguments.args))
    try:
        return cache.add(arguments, names, functools.partial(_compile, function, arguments, names))
    except CompileError:
        if pinned is None:
            raise
    # The code may need a mutable integer's value, as for an axis or a list's length. Then each gets a graph.
    return cache.add(pinned, names, functools.partial(_compile, function, pinned, names))


@modes.left_on_error
def _compile(function: Any, arguments: Arguments, names: Sequence[str]) -> Compilation:
    # A program that stays in eager mode never waits for these.
    from msnb.compiler.compilation import Compilation
    from msnb.frontend.interpreter import Interpreter
    from msnb.frontend.iterators import with_items_taken
    from msnb.frontend.objects.source import calling_line
    from msnb.frontend.program import record

    trace = Interpreter()
    trace.source, name = calling_line(), trace.new_graph_name(name_of(function))
    inputs, args, kwargs = arguments.stand_ins(trace, names)
    call: Callable[..., Any] = (
        function.apply if isinstance(function, Wrapper) else functools.partial(invoke, function)
    )
    try:
        program = record(trace, name, inputs, lambda: with_items_taken(trace, call(*args, **kwargs)))
    except CompileError as error:
        # It says where the trouble is. The compiler's own frames would only hide that.
        raise error.with_traceback(error.__traceback__ if settings.verify_passes else None) from None
    for argument in zip(args, names):
        trace.hold_as(*argument)
    return Compilation(program)


def call_compiled(function: HoldsItsCache, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    """A small graph runs in microseconds, so a call like the one before takes as few steps as can be."""
    try:
        entry = cache_at_hand(function).entries[0]
    except (AttributeError, IndexError):  # it has no graph yet
        data = None
    else:
        data = None if kwargs or function.declared_inputs else plain_arrays(args, entry.forms)
    if data is None or not entry.is_surely_valid():
        arguments = arguments_for(function, args, kwargs)
        entry, data, args = _entry_to_run(function, arguments), arguments.data, tuple(arguments.objects)
        if Value in map(type, data):
            raise NeedsValueError("an argument that has a type but no data")
        entry.compilation.program.check_arguments(args)
    entry.calls += 1
    compilation = entry.compilation
    return compilation.program.finish(compilation.run(data, function._jit_level), args)
