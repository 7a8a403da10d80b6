"""The forms that a declaration takes in public: a function, an in-place method, an operator class and so on.

Each `as_...` makes one from a Spelling, with the name, help and signature that `?` and `inspect` show.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from inspect import Parameter, Signature
from types import CodeType
from typing import Any

from msnb.core import recording
from msnb.core.tensor import Tensor
from msnb.ir import dtypes
from msnb.ops.arguments import known_shape, require_same_shape
from msnb.ops.declaring.names import MODULES, Gives, Spelling
from msnb.ops.declaring.parameters import EARLIER, SYNONYMS, operands_of_ufunc, renamed
from msnb.ops.declaring.results import own
from msnb.ops.primitive import Primitive

Function = Callable[..., Any]

_SELF = Parameter("self", Parameter.POSITIONAL_OR_KEYWORD)


def _renamed(spelling: Spelling) -> dict[str, str]:
    return renamed(spelling.namespace, spelling.name, _parameter_names(spelling.declaration.definition))


def _translations(spelling: Spelling) -> dict[str, str]:
    """The keywords that a spelling takes and its definition lacks, each with the one that it means."""
    taken = _parameter_names(spelling.declaration.definition)
    words = dict(EARLIER.get((spelling.namespace, spelling.name), {}))
    for group in SYNONYMS if spelling.namespace != "ops" else ():
        if meant := next((word for word in group if word in taken), None):
            words |= {word: meant for word in group if word not in taken}
    return words | dict(spelling.words) | {word: own for own, word in _renamed(spelling).items()}


def other_words(spelling: Spelling) -> dict[str, str]:
    """The keywords that a spelling takes besides those in its signature, each with the one that it means."""
    shown = _renamed(spelling)
    words = {word: shown.get(meant, meant) for word, meant in _translations(spelling).items()} | shown
    return {word: meant for word, meant in words.items() if word not in shown.values()}


def _signature(spelling: Spelling) -> Signature | None:
    """None if it is the definition's own."""
    if not (shown := _renamed(spelling)):
        return None
    whole = inspect.signature(spelling.declaration.definition)
    return whole.replace(
        parameters=[each.replace(name=shown.get(name, name)) for name, each in whole.parameters.items()]
    )


def keyword_only_names(function: Function) -> tuple[str, ...]:
    return _parameter_names(function)[inspect.unwrap(function).__code__.co_argcount :]


def _parameter_names(function: Function) -> tuple[str, ...]:
    code: CodeType = inspect.unwrap(function).__code__  # quicker than a signature, with hundreds to import
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def _translated(name: str, kwargs: Mapping[str, Any], words: Mapping[str, str]) -> dict[str, Any]:
    translated = {words.get(word, word): value for word, value in kwargs.items()}
    if len(translated) != len(kwargs):
        raise TypeError(f"{name}() got one argument under two names, among {list(kwargs)}")
    return translated


def _caller(function: Function, gives: Gives, words: Mapping[str, str]) -> Function:
    """Calls a definition: it translates the keywords, and parts the result from the arguments."""
    is_own, code = gives is Gives.OWN, function.__code__
    if not is_own and not words:
        return function
    run = functools.partial(recording.invoke, function) if code in recording.COMPILED_IN_PLACE else function

    def call(*args: Any, **kwargs: Any) -> Any:
        if kwargs and words:
            kwargs = _translated(function.__name__, kwargs, words)
        result = run(*args, **kwargs)
        return own(result, args, kwargs) if is_own else result

    if code in recording.GUARD_THEIR_OWN_READS:  # the mark goes by code, which all callers otherwise share
        call.__code__ = call.__code__.replace(co_name=f"call of {function.__module__}.{function.__name__}")
        recording.guards_its_own_reads(call)
    return functools.update_wrapper(call, function)


def _help(spelling: Spelling, *more: str) -> str:
    return "\n\n".join(filter(None, [inspect.cleandoc(spelling.declaration.definition.__doc__ or ""), *more]))


def _about_words(words: Mapping[str, str]) -> str:
    by_meaning: dict[str, list[str]] = {}
    for word, meant in words.items():
        by_meaning.setdefault(meant, []).append(f"`{word}`")
    return " ".join(f"`{meant}` is also called {' or '.join(said)}." for meant, said in by_meaning.items())


def _labelled(function: Any, spelling: Spelling, text: str, signature: Signature | None = None) -> Any:
    function.__name__, function.__module__ = spelling.name, MODULES[spelling.namespace]
    function.__qualname__ = f"Tensor.{spelling.name}" if spelling.namespace == "Tensor" else spelling.name
    function.__doc__ = text
    if signature is not None:
        function.__signature__ = signature
    return function


def as_it_is(spelling: Spelling) -> Any:
    return spelling.declaration.definition


def as_function(spelling: Spelling) -> Any:
    declaration, words = spelling.declaration, _translations(spelling)
    first = declaration.spellings[0]
    is_alias = spelling.namespace == first.namespace == "ops" and spelling is not first
    if is_alias and _renamed(spelling) == _renamed(first):
        return first.value
    call = _caller(declaration.definition, declaration.gives, words)
    if call is declaration.definition and spelling is not first:
        return call  # which has been labelled already
    text = _help(spelling, _about_words(other_words(spelling) if words else {}))
    return _labelled(call, spelling, text, _signature(spelling))


def as_property(spelling: Spelling) -> property:
    return property(as_function(spelling))


def as_ufunc(spelling: Spelling) -> Any:
    """As one of `mindspore.numpy`'s ufuncs: it takes only the operands, and then a dtype for the result."""
    function = spelling.declaration.definition
    signature, count = inspect.signature(function), inspect.unwrap(function).__code__.co_argcount

    names = operands_of_ufunc(spelling.name, count)

    @functools.wraps(function)
    def call(*operands: Any, dtype: Any = None, **named: Any) -> Tensor:
        operands += tuple(named.pop(name) for name in names[len(operands) :] if name in named)
        if named:
            raise TypeError(f"{spelling.name}() got an unexpected keyword argument {min(named)!r}")
        if len(operands) == count + 1 and dtype is None:
            operands, dtype = operands[:count], operands[count]
        return Tensor(function(*operands), dtype)

    shown = [each.replace(name=name) for each, name in zip(signature.parameters.values(), names)]
    shown.append(_SELF.replace(name="dtype", default=None, annotation="DTypeLike | None"))
    text = _help(spelling, "The result is converted to `dtype`, if one is given.")
    return _labelled(call, spelling, text, signature.replace(parameters=shown))


def as_in_place_method(spelling: Spelling) -> Any:
    """It writes what the definition computes into the tensor, and so into its base or its Parameter."""
    name, function, words = spelling.name, spelling.declaration.definition, _translations(spelling)

    @functools.wraps(function)
    def method(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        result = function(self, *args, **_translated(name, kwargs, words))
        if not dtypes.holds(self.dtype.dtype, result.dtype.dtype):
            raise TypeError(f"`{name}` cannot put {result.dtype} elements into a tensor of {self.dtype}")
        require_same_shape(f"the result of `{name}`", known_shape(result), known_shape(self))
        self._become(Tensor(result, self.dtype))
        return self

    shown = Signature(
        [_SELF, *[*inspect.signature(function).parameters.values()][1:]], return_annotation="Self"
    )
    text = _help(
        spelling, "In place: it writes the result into the tensor, and gives that.", _about_words(words)
    )
    return _labelled(method, spelling, text, shown)


def as_operator(spelling: Spelling) -> type[Primitive]:
    """A class that is made with the settings, which become its attributes, and called with the rest."""
    declaration, names = spelling.declaration, spelling.declaration.settings
    function = _caller(declaration.definition, declaration.gives, {})
    whole = inspect.signature(declaration.definition)
    settings = Signature([whole.parameters[name].replace(kind=_SELF.kind) for name in names])
    operands = [each for each in whole.parameters.values() if each.name not in names]

    def set_up(self: Primitive, *args: Any, **kwargs: Any) -> None:
        try:
            given = settings.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{spelling.name}({', '.join(names)}): {error}") from None
        given.apply_defaults()
        Primitive.__init__(self, spelling.name)
        vars(self).update(given.arguments)

    def call(self: Primitive, *args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs, **{name: getattr(self, name) for name in names})

    usage = f"{spelling.name}({', '.join(names)})({', '.join(map(_without_type, operands))})"
    text = _help(spelling, f"An operator: make one, then call it, as `{usage}`.")
    members: dict[str, Any] = {"__doc__": text, "__module__": "msnb.ops"}
    members["__call__"] = _member(call, spelling, "__call__", operands, whole.return_annotation)
    if names:
        members["__init__"] = _member(set_up, spelling, "__init__", [*settings.parameters.values()], "None")
    return type(spelling.name, (Primitive,), members)


def _without_type(parameter: Parameter) -> str:
    return str(parameter.replace(annotation=parameter.empty))


def _member(method: Any, spelling: Spelling, name: str, parameters: list[Parameter], returns: str) -> Any:
    method.__name__, method.__qualname__ = name, f"{spelling.name}.{name}"
    method.__doc__ = spelling.declaration.definition.__doc__ if name == "__call__" else None
    first = _SELF.replace(kind=min(_SELF.kind, parameters[0].kind)) if parameters else _SELF
    method.__signature__ = Signature([first, *parameters], return_annotation=returns)
    return method


def as_written_class(spelling: Spelling) -> Any:
    """A class that is written out. If it is an operator, its results are treated as a function's are."""
    cls = spelling.declaration.definition
    if issubclass(cls, Primitive) and "__call__" in vars(cls):
        setattr(cls, "__call__", _caller(vars(cls)["__call__"], spelling.declaration.gives, {}))  # noqa: B010
    return cls
