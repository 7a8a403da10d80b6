"""Calling a record's case with msnb, under each spelling that takes its arguments."""

import inspect
from typing import Any, NamedTuple

import numpy as np
from ops.records import kit

import msnb as ms
from msnb import Parameter, Tensor, mint, ops
from msnb.core import modes
from msnb.ops.declaring import forms
from msnb.ops.declaring.names import SPELLINGS

NAMESPACES = {"ops": ops, "mint": mint, "functional": mint.nn.functional, "numpy": ms.numpy, "Tensor": Tensor}
NAMESPACES |= {"linalg": mint.linalg, "special": mint.special, "fft": ms.numpy.fft}
NAMESPACES |= {f"scipy_{name}": getattr(ms.scipy, name) for name in ms.scipy.__all__}


class Way(NamedTuple):
    name: str
    call: Any
    is_in_place: bool = False


def public_names():
    listed = {name: getattr(each, "__all__", None) or dir(each) for name, each in NAMESPACES.items()}
    names = {f"{space}.{name}" for space in listed for name in listed[space] if not name.startswith("_")}
    return {name for name in names if not inspect.ismodule(find(name))}


def find(path):
    namespace, name = path.split(".")
    return getattr(NAMESPACES[namespace], name)


def spelling_of(path):
    """None for what Tensor's own class defines."""
    namespace, name = path.split(".")
    return SPELLINGS[namespace].get(name)


def names_of(record):
    """All the public names that a record stands for."""
    if (spelling := spelling_of(record.name)) is None:
        return [record.name]
    paths = (f"{each.namespace}.{each.name}" for each in spelling.declaration.spellings)
    return [path for path in paths if not path.startswith("overrides.")]


def tensors_of(case, floats=None):
    """New tensors for the case's arrays. `floats` is another dtype for those that are float32."""
    wider = {"float32": floats, "complex64": floats and np.promote_types(floats, np.complex64)}
    return [
        (Parameter if isinstance(each, kit.State) else Tensor)(np.array(each, wider.get(each.dtype.name)))
        for each in kit.arrays_of(case)
    ]


def arguments_of(case, tensors):
    return kit.arguments(case, tensors, ms.dtype.from_numpy)


def _bound(function, case, words):
    try:
        return inspect.signature(function).bind(
            *case.args, **{words.get(k, k): v for k, v in case.kwargs.items()}
        )
    except TypeError:
        return None


def _as_operator(spelling, case):
    """An operator that has the case's settings, and is called with its other arguments."""
    definition, names = spelling.declaration.definition, spelling.declaration.settings
    if _bound(definition, case, {}) is None:
        return None
    args, kwargs = arguments_of(case, kit.arrays_of(case))
    given = inspect.signature(definition).bind(*args, **kwargs).arguments
    operator = spelling.value(**{name: given[name] for name in names if name in given})
    count = min((at for at, name in enumerate(given) if name in names), default=None)
    keywords = [name for name in kwargs if name not in names]
    return lambda *args, **kwargs: operator(*args[:count], **{name: kwargs[name] for name in keywords})


def _call(path, case):
    thing, spelling = find(path), spelling_of(path)
    if case.use:
        use = case.use
        return lambda *args, **kwargs: use(thing, *args, **kwargs)
    if isinstance(thing, property):
        name = path.split(".")[1]
        return lambda tensor: getattr(tensor, name)
    if spelling is None:
        return thing
    if isinstance(thing, type) and inspect.isfunction(spelling.declaration.definition):
        return _as_operator(spelling, case)
    if isinstance(thing, type):
        operator = thing(**case.kwargs)
        return lambda *args, **_: operator(*args)
    if not inspect.isfunction(thing):
        return thing
    if spelling.namespace == "Tensor" and not isinstance(case.args[0], np.ndarray):
        return None
    words = {} if spelling.form is forms.as_ufunc else forms.other_words(spelling)
    return _bound(thing, case, words) and thing


def ways_to_call(record, case):
    """The case's own spelling comes first."""
    paths = dict.fromkeys([record.name_of(case), *names_of(record)])
    return [
        Way(path, call, getattr(spelling_of(path), "form", None) is forms.as_in_place_method)
        for path in paths
        if (call := _call(path, case))
    ]


def run(way, case, tensors):
    args, kwargs = arguments_of(case, tensors)
    return way.call(*args, **kwargs)


class _Watching(modes.Mode):
    """Notes each call of a primitive."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def compute(self, op, data, attrs):
        self.calls.append((op.name, tuple(data), dict(attrs)))
        return super().compute(op, data, attrs)


def calls_of_primitives():
    """Each primitive that a record's case calls eagerly: its name, its data, its attributes, and the case."""
    for record in kit.RECORDS.values():
        for case in (case for case in record.cases if not case.use and not record.holds):
            way, tensors = ways_to_call(record, case)[0], tensors_of(case, np.float64)
            with modes.entered(watching := _Watching()):
                run(way, case, tensors)
            yield from ((*call, case) for call in watching.calls)
