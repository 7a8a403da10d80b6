"""The options that MindSpore's scripts give the compiler. Most steer its own, and change no result."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from msnb.context import LAX, STRICT
from msnb.primitives import Tensor

F = TypeVar("F", bound=Callable[..., Any])

_CHOICES: dict[str, tuple[Any, ...]] = {
    "auto_offload": ("", "all", "activation", "weight"),
    "backend": ("", "ms_backend", "GE"),
    "capture_mode": ("ast", "bytecode", "trace"),
    "compile_once": (False, True),
    "debug_level": ("RELEASE", "DEBUG"),
    "disable_format_transform": (False, True),
    "dynamic": (0, 1),
    "exc_mode": ("auto", "sink", "no_sink"),
    "exec_order": ("bfs", "dfs"),
    "fullgraph": (False, True),
    "infer_boost": ("off", "on"),
    "jit_level": (None, "", "O0", "O1", "O2"),
    "jit_syntax_level": ("", "STRICT", "COMPATIBLE", "LAX", *range(STRICT, LAX + 1)),
    "mode": ("PSJit", "PIJit"),
}


def check_options(options: Mapping[str, object]) -> None:
    for name, value in options.items():
        if name not in _CHOICES:
            raise TypeError(f"the compiler has no option `{name}`. Its options are {', '.join(_CHOICES)}")
        if value not in _CHOICES[name]:
            raise ValueError(f"`{name}` must be one of {_CHOICES[name]}, not {value!r}")


def own_level(jit_level: str | None) -> str | None:
    """msnb's highest level is O1, and it writes "not chosen" as None."""
    return "O1" if jit_level == "O2" else jit_level or None


class JitConfig:
    """Options for `Cell.set_jit_config` and `jit`. `jit_level` overrides the context's.

    msnb takes all the syntax that it can and has one way to run a graph, so the others make no difference.
    """

    def __init__(
        self, jit_level: str = "", exc_mode: str = "auto", jit_syntax_level: str = "",
        debug_level: str = "RELEASE", infer_boost: str = "off", **kwargs: object,
    ) -> None:  # fmt: skip
        self.jit_config_dict: dict[str, Any] = {
            "jit_level": jit_level, "exc_mode": exc_mode, "jit_syntax_level": jit_syntax_level,
            "debug_level": debug_level, "infer_boost": infer_boost, **kwargs,
        }  # fmt: skip
        check_options(self.jit_config_dict)


def level_in(jit_config: JitConfig) -> str | None:
    if not isinstance(jit_config, JitConfig):
        raise TypeError(f"`jit_config` must be a JitConfig, not {type(jit_config).__name__}")
    return own_level(jit_config.jit_config_dict["jit_level"])


def lazy_inline(fn: Callable[..., Any] | None = None, attrs: object = None, policy: object = None) -> Any:
    """Marks a Cell's `__init__`, so that MindSpore compiles equal Cells once.

    msnb compiles each call where it stands, so the method stays as it is, whatever `attrs` and `policy` say.
    """
    return lazy_inline if fn is None else fn


def no_inline(fn: Callable[..., Any] | None = None) -> Any:
    """Marks a function that MindSpore is to keep as a graph of its own. In msnb it stays as it is."""
    return no_inline if fn is None else fn


def declared_by_name(function: Callable[..., Any], inputs: Mapping[str, object]) -> tuple[object, ...]:
    """Declarations of some arguments, in the places of the parameters. The others are None."""
    names = [name for name in inspect.signature(function).parameters if name != "self"]
    if unknown := [name for name in inputs if name not in names]:
        raise TypeError(f"cannot declare `{unknown[0]}`: the parameters are {', '.join(names)}")
    return tuple(map(inputs.get, names))


def enable_dynamic(**kwargs: Tensor | tuple[Tensor, ...] | list[Tensor]) -> Callable[[F], F]:
    """A decorator that declares arguments by name, as Tensors whose sizes may be None. Use it with `jit`."""

    def declare(function: F) -> F:
        vars(function)["declared_inputs"] = declared_by_name(function, kwargs)
        return function

    return declare


class Symbol(int):
    """In the shape of a declared input, a size that is known only when the graph runs, as None is.

    The arguments are promises, with which MindSpore specializes a graph. msnb's serves every size.
    """

    def __new__(
        cls, max: int = 0, min: int = 1, divisor: int = 1, remainder: int = 0, unique: bool = False
    ) -> Symbol:
        if min < 1 or 0 < max < min or not 0 <= remainder < divisor:
            raise ValueError("a Symbol needs 0 < `min` <= `max`, and 0 <= `remainder` < `divisor`")
        return super().__new__(cls, -1)  # which a shape takes for None

    def __getnewargs__(self) -> Any:
        return ()
