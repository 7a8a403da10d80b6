"""An operation is defined once, as a function. These give it MindSpore's other spellings."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from msnb.core.tensor import Tensor
from msnb.ir.spelling import nearest_name
from msnb.ops.primitive import Primitive

F = TypeVar("F", bound=Callable[..., Any])

# MindSpore has both NumPy's words and PyTorch's for these arguments, often on the same method.
_SYNONYMS = [
    ("axis", "dim", "dims", "axes"), ("keepdims", "keep_dims", "keepdim"), ("shape", "size"),
    ("axis0", "dim0"), ("shifts", "shift"), ("other", "tensor2", "mat2", "vec2"),
    ("split_size_or_sections", "split_size"),
]  # fmt: skip


def named(name: str, function: F) -> F:
    function.__name__ = function.__qualname__ = name
    return function


def respelled(function: Any, **renames: str) -> Any:
    """The function, taking any of MindSpore's words for its arguments, and those in `renames` too."""
    code = inspect.unwrap(function).__code__
    own = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    for group in _SYNONYMS:
        for word in set(group) & set(own):
            renames |= {other: word for other in group if other not in own}
    if not renames:
        return function

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        translated = {renames.get(word, word): value for word, value in kwargs.items()}
        if len(translated) != len(kwargs):
            raise TypeError(f"{function.__name__}() got one argument under two names, among {list(kwargs)}")
        return function(*args, **translated)

    return call


def tensor_method(*names: str) -> Callable[[F], F]:
    """Make the function a method of Tensor too: under its own name, or else under these."""

    def attach(function: F) -> F:
        for name in names or (function.__name__,):
            setattr(Tensor, name, respelled(function))
        return function

    return attach


def operator_with_settings(function: Callable[..., Any]) -> Any:
    """Make an operator class of a function: its keyword-only arguments go to the class, the rest to the call.

    So `def Softmax(x, *, axis=-1)` is used as `Softmax(0)(x)`. Each setting is an attribute of the operator.
    """

    @functools.cache  # there are hundreds of operators, and a program uses few
    def settings() -> inspect.Signature:
        parameters = inspect.signature(function).parameters.values()
        return inspect.Signature(
            [
                each.replace(kind=each.POSITIONAL_OR_KEYWORD)
                for each in parameters
                if each.kind is each.KEYWORD_ONLY
            ]
        )

    def set_up(self: Primitive, *args: Any, **kwargs: Any) -> None:
        try:
            given = settings().bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{function.__name__}({', '.join(settings().parameters)}): {error}") from None
        given.apply_defaults()
        Primitive.__init__(self, function.__name__)
        vars(self).update(given.arguments)

    def call(self: Primitive, *operands: Any, **by_name: Any) -> Any:
        return function(*operands, **by_name, **{name: getattr(self, name) for name in settings().parameters})

    members = {"__init__": set_up, "__call__": call, "__doc__": function.__doc__, "__module__": "msnb.ops"}
    return type(function.__name__, (Primitive,), members)


def missing_name(module: str, name: str, names: Iterable[str]) -> AttributeError:
    """The error for a name that a module lacks."""
    nearest = nearest_name(name, names)
    advice = f". The nearest that it has is `{nearest}`" if nearest else ""
    return AttributeError(f"{module} has no `{name}`: msnb has only part of MindSpore's API{advice}")
