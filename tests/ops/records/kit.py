"""What a record is made of. The peers import the records too, so these need nothing but NumPy.

    record("ops.exp", case(x), like=np.exp)

covers `ops.exp` and every other spelling of its declaration. A case holds the arguments of one call. Its
arrays become Tensors, and for an operator class its keywords are the settings. The right answer is what
`like` gives for the same arguments. With no `like` it is the peer's, and `scripts/compare_ops.py` records it.
"""

import dataclasses
import importlib
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

MINDSPORE, TORCH, NUMPY = "mindspore", "torch", "numpy"
PEERS = {"ops": MINDSPORE, "Tensor": MINDSPORE, "mint": TORCH, "functional": TORCH, "numpy": NUMPY}
PEERS |= {"linalg": TORCH, "special": TORCH}

_random = np.random.RandomState(0)  # whose numbers are the same in every version of NumPy


def _real(*shape, low=-2.0, high=2.0):
    return _random.uniform(low, high, shape).astype(np.float32)


x, y = _real(2, 3), _real(2, 3)
v, w = _real(3), _real(3, low=0.5)  # `w` is positive
t = _real(2, 3, 2)
p, q = _real(2, 3, low=0.1, high=0.9), _real(2, 3, low=0.1, high=0.9)
m = _real(3, 3) + 4 * np.eye(3, dtype="f4")  # which has an inverse
im, k, kg = _real(1, 2, 5, 4), _real(2, 2, 3, 2), _real(4, 1, 2, 2)  # an image, a kernel, and one for groups
c = _real(2)
seq, k1 = _real(1, 2, 7), _real(2, 2, 3)  # a sequence and a kernel
vol, k3 = (np.sin(np.arange(n) ** 2.0).astype("f4") for n in (72, 16))  # a volume and a kernel
vol, k3 = vol.reshape(1, 2, 4, 3, 3), k3.reshape(2, 2, 2, 1, 2)
z, zm = (x + 1j * y).astype("c8"), (m + 1j * np.outer(v, w)).astype("c8")  # complex
ties = np.array([3, 1, 3, 0, 1, 1], "f4")
i, j = np.array([[4, -7, 2], [1, 5, -3]], "i4"), np.array([2, 3, 1], "i4")
labels, idx = np.array([2, 0], "i8"), np.array([[1, 0, 1], [0, 0, 1]], "i8")
b = np.array([[True, False, True], [False, False, True]])
odd = np.array([1.5, np.nan, np.inf, -np.inf, -0.0, -2.0], "f4")


class Fixed(np.ndarray):
    pass


class State(np.ndarray):
    pass


def fixed(data):
    """Floats by which no gradient is taken."""
    return np.array(data, np.float32).view(Fixed)


def state(data):
    """A Parameter that the call writes. What it then holds is the answer."""
    return np.array(data, np.float32).view(State)


def same(x, **settings):
    return x


def made(thing):
    """For a name that is spelled both as a function and as an operator class with no settings."""
    return thing() if isinstance(thing, type) else thing


@dataclasses.dataclass(frozen=True, eq=False)
class Case:
    args: tuple
    kwargs: dict
    name: str | None = None
    peer: str | None = None
    use: Callable | None = None
    is_smooth: bool = True
    compares_gradient: bool = True
    takes_unknown_sizes: bool = True
    can_be_batched: bool = True
    only_first: bool = False

    def via(self, name):
        """The peer is asked under this spelling, and not under the record's."""
        return dataclasses.replace(self, name=name)

    def ask(self, peer):
        """The answer is this peer's, and not that of the spelling's namespace."""
        return dataclasses.replace(self, peer=peer)

    def through(self, use):
        """For what is not simply called: the result is `use(the thing, *args)`."""
        return dataclasses.replace(self, use=use)

    def rough(self):
        """Finite differences say nothing here: it is at a tie or a corner, or the gradient is cut."""
        return dataclasses.replace(self, is_smooth=False)

    def value_only(self):
        """The peer has no gradient here, or one that is not the derivative."""
        return dataclasses.replace(self, compares_gradient=False)

    def known_sizes(self):
        """It cannot be compiled for tensors of unknown sizes."""
        return dataclasses.replace(self, takes_unknown_sizes=False)

    def unbatched(self):
        """`vmap` does not apply, as where the size of the result depends on the values."""
        return dataclasses.replace(self, can_be_batched=False)

    def first(self):
        """Only the first result is compared."""
        return dataclasses.replace(self, only_first=True)


def case(*args, **kwargs):
    return Case(args, kwargs)


def value(*args, **kwargs):
    """A case whose gradient only finite differences check."""
    return case(*args, **kwargs).value_only()


def scipys(name):
    """A function of `scipy.special`, which a peer need not have."""
    return lambda *args: getattr(importlib.import_module("scipy.special"), name)(*args)


@dataclasses.dataclass(frozen=True, eq=False)
class Record:
    name: str
    cases: list
    like: Callable | None = None  # gives the right values, from the same arguments as arrays
    holds: Callable | None = None  # for a random result: whether it is as it should be
    shares: str | None = None  # "storage" for a view, and "operand" for a result that may be an argument
    value: Any = None  # of a constant

    def name_of(self, case):
        return case.name or self.name

    def peer_of(self, case):
        """Who has the right answer, if neither `like` nor `holds` does."""
        return case.peer or (None if self.like or self.holds else PEERS[self.name_of(case).split(".")[0]])

    def call_text(self, case):
        """Tells the cases apart. A recorded answer is kept under it, so a changed case has none."""
        parts = [*map(_text, case.args), *(f"{name}={_text(each)}" for name, each in case.kwargs.items())]
        return f"{self.name_of(case)}({', '.join(parts)})"


RECORDS = {}


def record(name, *cases, **about):
    assert name not in RECORDS, f"{name} has two records"
    RECORDS[name] = Record(name, list(cases), **about)


def _numbers(array):
    """A complex number is two."""
    return np.ravel([array.real, array.imag] if array.dtype.kind == "c" else array).astype(float)


def _text(arg):
    if isinstance(arg, np.ndarray):
        digest = zlib.crc32(" ".join(f"{n:.3g}" for n in _numbers(arg)).encode())
        return f"{arg.dtype.name}{list(arg.shape)}#{digest % 16**3:03x}"
    if isinstance(arg, tuple | list):
        return f"[{', '.join(map(_text, arg))}]"
    return arg.name if isinstance(arg, np.dtype) else getattr(arg, "__name__", None) or repr(arg)


# Calling a case, with any library


def converted(given, convert):
    """The arguments, with `convert` applied to each array and dtype."""
    if isinstance(given, dict):
        return {name: converted(each, convert) for name, each in given.items()}
    if isinstance(given, tuple | list):
        return type(given)(converted(each, convert) for each in given)
    return convert(given) if isinstance(given, np.ndarray | np.dtype) else given


def leaves(tree):
    parts = tree.values() if isinstance(tree, dict) else tree
    return (
        [leaf for part in parts for leaf in leaves(part)] if isinstance(tree, tuple | list | dict) else [tree]
    )


def arrays_of(case):
    return [each for each in leaves((case.args, case.kwargs)) if isinstance(each, np.ndarray)]


def arguments(case, tensors, as_dtype=lambda dtype: dtype):
    """The case's positional and keyword arguments, with these in place of its arrays."""
    rest = iter(tensors)
    return converted(
        (case.args, case.kwargs), lambda each: as_dtype(each) if isinstance(each, np.dtype) else next(rest)
    )


def variable_positions(case):
    """Those of its arrays that gradients are taken by."""
    arrays = arrays_of(case)
    if any(isinstance(each, State) for each in arrays):
        return ()
    return tuple(at for at, each in enumerate(arrays) if type(each) is np.ndarray and each.dtype.kind in "fc")


def answer_in(case, result, tensors):
    """What is compared: the Parameters that were written, or else the results."""
    written = [tensor for tensor, array in zip(tensors, arrays_of(case)) if isinstance(array, State)]
    return written or leaves(result)[: 1 if case.only_first else None]


def described(results):
    """Results as JSON."""
    arrays = [np.asarray(each.asnumpy() if hasattr(each, "asnumpy") else each) for each in leaves(results)]
    return [
        [each.dtype.name, list(each.shape), [float(f"{n:.6g}") for n in _numbers(each)]] for each in arrays
    ]


def weights_for(shape):
    """The gradient that is compared is that of the sum of the first result, times these."""
    return np.asarray(np.cos(np.arange(np.prod(shape, dtype=int))).reshape(shape), np.float32)
