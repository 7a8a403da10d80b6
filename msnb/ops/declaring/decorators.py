"""The decorators that declare an operation.

    @operation("absolute", method=True, operator="Abs", mint="abs", ufunc=True)
    def abs(input: TensorLike) -> Tensor: ...

makes `ops.abs`, `ops.absolute`, `x.abs()`, `x.absolute()`, `ops.Abs`, `mint.abs`, `numpy.abs` and
`numpy.absolute`. The other decorators here are for what has no function in `ops`.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from msnb.core.tensor import Tensor
from msnb.ops.declaring import forms
from msnb.ops.declaring.names import Declaration, Gives, Spelling
from msnb.ops.primitive import Primitive

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class _Respelled:
    words: Mapping[str, str]


def respelled(**words: str) -> _Respelled:
    """The function's own names, with other keywords too: `numpy=respelled(k="diagonal")`."""
    return _Respelled(words)


Names = bool | str | tuple[str, ...] | _Respelled
"""One name or several. True stands for the function's own name and its aliases, and False for none."""


def _spell(
    declaration: Declaration,
    namespace: str,
    names: Names,
    form: Callable[[Spelling], Any],
    own: tuple[str, ...],
) -> None:
    words = names.words if isinstance(names, _Respelled) else {}
    for name in (
        (names,) if isinstance(names, str) else names if isinstance(names, tuple) else own * bool(names)
    ):
        spelling = Spelling(declaration, namespace, name, form, words)
        if namespace == "Tensor":
            if name in vars(Tensor):
                raise ValueError(f"`Tensor.{name}` is declared twice")
            setattr(Tensor, name, spelling.value)


def operation(
    *aliases: str, ops: Names = True, method: Names = False, in_place: Names = False, operator: Names = False,
    settings: tuple[str, ...] = (), mint: Names = False, functional: Names = False, numpy: Names = False,
    ufunc: Names = False, linalg: Names = False, special: Names = False, fft: Names = False,
    overrides: bool | str = True, gives: Gives = Gives.OWN,
) -> Callable[[F], F]:  # fmt: skip
    """Declare a function of `ops`, under its own name and the `aliases`, and its names elsewhere.

    method      of Tensor
    in_place    methods that write the result into the tensor. True adds `_` to the name
    operator    classes in `ops`. True gives the name in CamelCase. They take the parameters that `settings`
                names when they are made, and the others when they are called
    mint, functional, numpy     in `mint`, `mint.nn.functional` and `msnb.numpy`
    linalg, special             in `mint.linalg` and `mint.special`
    fft         in `msnb.numpy.fft`
    ufunc       in `msnb.numpy` too, where it takes only its operands and a `dtype`
    overrides   whether it can stand in for the NumPy functions that it is named after in `msnb.numpy`. Or the
                path of another that it stands in for, such as "linalg.det"
    gives       what the result may share with the arguments: nothing, unless this says so
    """

    def declare(function: F) -> F:
        declaration = Declaration(function, gives, settings, overrides is not False)
        own = (name := function.__name__), *aliases
        _spell(declaration, "ops", ops, forms.as_function, own)
        _spell(declaration, "Tensor", method, forms.as_function, own)
        _spell(declaration, "Tensor", in_place, forms.as_in_place_method, (f"{name}_",))
        _spell(declaration, "ops", operator, forms.as_operator, (name.title().replace("_", ""),))
        _spell(declaration, "mint", mint, forms.as_function, own)
        _spell(declaration, "functional", functional, forms.as_function, own)
        _spell(declaration, "linalg", linalg, forms.as_function, own)
        _spell(declaration, "special", special, forms.as_function, own)
        _spell(declaration, "fft", fft, forms.as_function, own)
        _spell(declaration, "numpy", numpy, forms.as_function, own)
        _spell(declaration, "numpy", ufunc, forms.as_ufunc, own)
        _spell(declaration, "overrides", overrides is not True and overrides, forms.as_function, own)
        first = declaration.spellings[0]
        if first.value is not function:  # Python's messages about arguments then have the public name
            for each in function, inspect.unwrap(function):
                each.__name__ = each.__qualname__ = first.name
        return cast(F, first.value)

    return declare


def tensor_method(*names: str, in_place: Names = False, gives: Gives = Gives.OWN) -> Callable[[F], F]:
    """Declare a method that no function has the arguments of."""
    return operation(ops=False, method=names or True, in_place=in_place, gives=gives)


def in_place_method(name: str) -> Callable[[F], F]:
    """Declare a method that has only an in-place form. The function computes what is written."""
    return operation(ops=False, in_place=name)


def tensor_property(name: str, gives: Gives = Gives.OWN) -> Callable[[F], F]:
    """Declare an attribute of Tensor, which the function computes."""

    def declare(function: F) -> F:
        _spell(Declaration(function, gives), "Tensor", name, forms.as_property, ())
        return function

    return declare


def mint_function() -> Callable[[F], F]:
    """Declare a function that only `mint` has."""
    return operation(ops=False, mint=True)


def functional(gives: Gives = Gives.OWN) -> Callable[[F], F]:
    """Declare a function that only `mint.nn.functional` has."""
    return operation(ops=False, functional=True, gives=gives)


def numpy_function(*aliases: str, gives: Gives = Gives.OWN, overrides: bool = True) -> Callable[[F], F]:
    """Declare a function that only `msnb.numpy` has."""
    return operation(*aliases, ops=False, numpy=True, gives=gives, overrides=overrides)


def scipy_function(module: str) -> Callable[[F], F]:
    """Declare a function of a module of `msnb.scipy`, such as "linalg"."""

    def declare(function: F) -> F:
        return cast(
            F, Spelling(Declaration(function), f"scipy_{module}", function.__name__, forms.as_function).value
        )

    return declare


def operator_class(*aliases: str) -> Callable[[Callable[..., Any]], type[Primitive]]:
    """Declare a function as an operator class alone. Its keyword-only parameters are the settings.

    So `def Softmax(x, *, axis=-1)` is used as `Softmax(0)(x)`.
    """

    def declare(function: Callable[..., Any]) -> type[Primitive]:
        declaration = Declaration(function, settings=forms.keyword_only_names(function))
        cls: type[Primitive] = Spelling(declaration, "ops", function.__name__, forms.as_operator).value
        _spell(declaration, "ops", aliases, lambda _: cls, ())
        return cls

    return declare


def public(gives: Gives = Gives.OWN) -> Callable[[F], F]:
    """Declare a class of `ops` that is written out."""

    def declare(cls: F) -> F:
        spelling = Spelling(Declaration(cls, gives), "ops", cls.__name__, forms.as_written_class)
        return cast(F, spelling.value)

    return declare


def publish(namespace: str, **values: object) -> None:
    """Give public names to what is no operation, such as a constant or a transform."""
    for name, value in values.items():
        Spelling(Declaration(value, Gives.OPERAND), namespace, name, forms.as_it_is)
