"""First values for Parameters. The random ones come from NumPy's generator, which `set_seed` seeds."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from msnb.core import recording
from msnb.core.data import Array
from msnb.core.parameter import ParameterInGraphError
from msnb.ir import dtypes
from msnb.nn.arguments import Sizes, count, number, one_of
from msnb.primitives import Parameter, Tensor

Shape = tuple[int, ...]


class Initializer:
    """Fills an array in place when called. For one of your own, define `_initialize(self, arr)`."""

    def __init__(self, **kwargs: object) -> None:
        """A subclass may hand its settings on, as MindSpore's do. They are then its attributes."""
        vars(self).update(kwargs)

    def __call__(self, arr: Array) -> None:
        recording.invoke(self._initialize, arr)

    def _initialize(self, arr: Array) -> None:
        raise NotImplementedError(f"{type(self).__name__} defines no `_initialize`")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in vars(self).items())})"


Init = Initializer | str | float | Tensor | Array
"""An Initializer or its name, a number to fill with, or the values themselves."""


class Constant(Initializer):
    """`value` everywhere."""

    def __init__(self, value: float | Array) -> None:
        self.value = value

    def _initialize(self, arr: Array) -> None:
        arr[...] = self.value


class Zero(Initializer):
    """Zeros."""

    def __init__(self) -> None:
        super().__init__()

    def _initialize(self, arr: Array) -> None:
        arr[...] = 0


class One(Initializer):
    """Ones."""

    def __init__(self) -> None:
        super().__init__()

    def _initialize(self, arr: Array) -> None:
        arr[...] = 1


class Identity(Initializer):
    """A matrix with ones on its diagonal, and zeros elsewhere."""

    def __init__(self) -> None:
        super().__init__()

    def _initialize(self, arr: Array) -> None:
        if arr.ndim != 2:
            raise ValueError(f"Identity fills a matrix, not an array of shape {arr.shape}")
        arr[...] = np.eye(*arr.shape)


class _Random(Initializer):
    def _initialize(self, arr: Array) -> None:
        if recording.current() is not None:
            raise TypeError(
                f"compiled code cannot use the initializer {type(self).__name__}, since it would draw once "
                "and not on every call. Use `ops.randn` or `ops.rand`"
            )
        arr[...] = self._draw(arr.shape)

    def _draw(self, shape: Shape) -> Array:
        raise NotImplementedError


class Uniform(_Random):
    """Uniform within `scale` of zero."""

    def __init__(self, scale: float = 0.07) -> None:
        self.scale = number("scale", scale, 0)

    def _draw(self, shape: Shape) -> Array:
        return np.random.uniform(-self.scale, self.scale, shape)


class _Normal(_Random):
    def __init__(self, sigma: float = 0.01, mean: float = 0.0) -> None:
        self.sigma, self.mean = number("sigma", sigma, 0), number("mean", mean)

    def _draw(self, shape: Shape) -> Array:
        return np.random.normal(self.mean, self.sigma, shape)


class Normal(_Normal):
    """Normal around `mean`, with the standard deviation `sigma`."""


class TruncatedNormal(_Normal):
    """Normal, but between `a` and `b`. As in MindSpore, these are values and not multiples of `sigma`."""

    _LEAST_KEPT = 0.01

    def __init__(self, sigma: float = 0.01, mean: float = 0.0, a: float = -2.0, b: float = 2.0) -> None:
        super().__init__(sigma, mean)
        self.a, self.b = number("a", a), number("b", b, a)
        low, high = (math.erf((end - mean) / (sigma * 2**0.5 or 1e-300)) for end in (a, b))
        if (high - low) / 2 < self._LEAST_KEPT:
            raise ValueError(f"under {self._LEAST_KEPT:.0%} of this distribution lies between {a} and {b}")

    def _draw(self, shape: Shape) -> Array:
        values = super()._draw(shape)
        while (outside := (values < self.a) | (values > self.b)).any():
            values[outside] = super()._draw((outside.sum(),))
        return values


def fans(shape: Shape) -> tuple[int, int]:
    """How many inputs reach an output, and the reverse, through a weight of shape (out, in, *kernel)."""
    if len(shape) < 2:
        raise ValueError(f"this initializer needs a weight with two axes or more, not one of shape {shape}")
    kernel = math.prod(shape[2:])
    return shape[1] * kernel, shape[0] * kernel


def _uniform_with_deviation(deviation: float, shape: Shape) -> Array:
    return np.random.uniform(-1, 1, shape) * deviation * 3**0.5


class _Xavier(_Random):
    def __init__(self, gain: float = 1) -> None:
        self.gain = number("gain", gain, 0)

    def _deviation(self, shape: Shape) -> float:
        return self.gain * math.sqrt(2 / sum(fans(shape)))

    def _draw(self, shape: Shape) -> Array:
        return np.random.normal(0, self._deviation(shape), shape)


class XavierNormal(_Xavier):
    """Keeps the variance of values and of gradients about the same from layer to layer."""


class XavierUniform(_Xavier):
    """Uniform, with the variance of XavierNormal."""

    def _draw(self, shape: Shape) -> Array:
        return _uniform_with_deviation(self._deviation(shape), shape)


def gain_of(nonlinearity: str, slope: float) -> float:
    """By how much an activation shrinks a deviation. `slope` is that of a leaky ReLU below zero."""
    linear = "linear conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d sigmoid"
    gains = dict.fromkeys(linear.split(), 1.0)
    gains |= {"tanh": 5 / 3, "relu": math.sqrt(2), "leaky_relu": math.sqrt(2 / (1 + slope**2))}
    return gains[one_of("nonlinearity", nonlinearity, gains)]


class _He(_Random):
    def __init__(
        self, negative_slope: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
    ) -> None:
        self.gain = gain_of(nonlinearity, number("negative_slope", negative_slope))
        self.mode = one_of("mode", mode, ("fan_in", "fan_out"))

    def _deviation(self, shape: Shape) -> float:
        return self.gain / math.sqrt(fans(shape)[self.mode == "fan_out"])

    def _draw(self, shape: Shape) -> Array:
        return np.random.normal(0, self._deviation(shape), shape)


class HeNormal(_He):
    """Makes up for the variance that the activation after the layer takes away."""


class HeUniform(_He):
    """Uniform, with the variance of HeNormal."""

    def _draw(self, shape: Shape) -> Array:
        return _uniform_with_deviation(self._deviation(shape), shape)


class Orthogonal(_Random):
    """Orthonormal rows, or columns if those are fewer, times `gain`. Later axes count as columns."""

    def __init__(self, gain: float = 1.0) -> None:
        self.gain = number("gain", gain)

    def _draw(self, shape: Shape) -> Array:
        rows, columns = shape[0], fans(shape)[0]
        q, r = np.linalg.qr(np.random.normal(size=(max(rows, columns), min(rows, columns))))
        q *= np.sign(np.diag(r))  # QR favours some signs, and this makes every matrix equally likely
        return np.reshape(self.gain * (q if rows >= columns else q.T), shape)


class VarianceScaling(_Random):
    """Has the variance `scale / n`, where `mode` says if n counts the inputs, the outputs or their mean."""

    _DEVIATION_WITHIN_TWO = 0.8796256610342398  # of a standard normal that is cut off at -2 and 2

    def __init__(
        self, scale: float = 1.0, mode: str = "fan_in", distribution: str = "truncated_normal"
    ) -> None:
        self.scale = number("scale", scale, math.ulp(0))
        self.mode = one_of("mode", mode, ("fan_in", "fan_out", "fan_avg"))
        self.distribution = one_of(
            "distribution", distribution, ("uniform", "truncated_normal", "untruncated_normal")
        )

    def _draw(self, shape: Shape) -> Array:
        inputs, outputs = fans(shape)
        fan = {"fan_in": inputs, "fan_out": outputs, "fan_avg": (inputs + outputs) / 2}[self.mode]
        deviation = math.sqrt(self.scale / max(fan, 1))
        if self.distribution == "uniform":
            return _uniform_with_deviation(deviation, shape)
        if self.distribution == "untruncated_normal":
            return np.random.normal(0, deviation, shape)
        return TruncatedNormal(1.0)._draw(shape) * deviation / self._DEVIATION_WITHIN_TWO


class Sparse(_Random):
    """A normal matrix, in each of whose columns a share `sparsity` of the elements are zero."""

    def __init__(self, sparsity: float, sigma: float = 0.01) -> None:
        self.sparsity, self.sigma = number("sparsity", sparsity, 0, 1), number("sigma", sigma, 0)

    def _draw(self, shape: Shape) -> Array:
        if len(shape) != 2:
            raise ValueError(f"Sparse fills a matrix, not an array of shape {shape}")
        ranks = np.random.random(shape).argsort(axis=0)
        return np.where(
            ranks < math.ceil(self.sparsity * shape[0]), 0, np.random.normal(0, self.sigma, shape)
        )


class Dirac(Initializer):
    """The weight of a convolution that passes each group's input channels on as they are."""

    def __init__(self, groups: int = 1) -> None:
        self.groups = count("groups", groups)

    def _initialize(self, arr: Array) -> None:
        if not 3 <= arr.ndim <= 5 or len(arr) % self.groups:
            raise ValueError(
                f"Dirac fills a weight with 3 to 5 axes whose first `groups`, {self.groups}, divides, "
                f"not one of shape {arr.shape}"
            )
        identity = np.eye(len(arr) // self.groups, arr.shape[1])
        arr[...] = 0
        arr[:, :, *(size // 2 for size in arr.shape[2:])] = np.tile(identity, (self.groups, 1))


_BY_NAME: dict[str, Callable[[], Initializer]] = {
    "zeros": Zero, "zero": Zero, "ones": One, "one": One, "identity": Identity, "uniform": Uniform,
    "normal": Normal, "truncatednormal": TruncatedNormal, "orthogonal": Orthogonal,
    "xavieruniform": XavierUniform, "xaviernormal": XavierNormal,
    "heuniform": HeUniform, "henormal": HeNormal, "dirac": Dirac, "variancescaling": VarianceScaling,
}  # fmt: skip


def _key(name: str) -> str:
    return name.lower().replace("_", "")


def register(*aliases: str) -> Callable[[type[Initializer]], type[Initializer]]:
    """A decorator for an Initializer's class, after which its name and the aliases stand for it."""

    def add(cls: type[Initializer]) -> type[Initializer]:
        _BY_NAME.update(dict.fromkeys(map(_key, (cls.__name__, *aliases)), cls))
        return cls

    return add


def initializer(init: Init, shape: Sizes | None = None, dtype: dtypes.DType = dtypes.float32) -> Tensor:
    """A Tensor from an Initializer, its name (such as "he_uniform"), a number, or the values themselves."""
    if shape is not None:
        sizes = shape if isinstance(shape, tuple | list) else (shape,)
        shape = tuple(count("shape", size, 0) for size in sizes)
    if isinstance(init, Tensor | np.ndarray):
        if shape not in (None, init.shape):
            raise ValueError(f"the first values have shape {init.shape}, where shape {shape} is needed")
        return Tensor(init, dtype)
    if isinstance(init, str):
        init = _BY_NAME[one_of("init", _key(init), _BY_NAME)]()
    elif isinstance(init, int | float | complex | np.number):
        init = Constant(init)
    if not isinstance(init, Initializer):
        raise TypeError(f"`init` must be an Initializer, its name, a number or a Tensor, not {init!r}")
    if shape is None:
        raise ValueError("`initializer` needs a `shape`, unless `init` is a Tensor")
    return Tensor(shape=shape, dtype=dtype, init=init)


def new_parameter(
    name: str, init: Init, shape: Shape, dtype: dtypes.DType, requires_grad: bool = True
) -> Parameter:
    """A layer's Parameter. An error says which one it is about."""
    if recording.current() is not None:
        raise ParameterInGraphError
    try:
        return Parameter(initializer(init, shape, dtype), name, requires_grad)
    except ValueError as error:
        raise ValueError(f"cannot make the Parameter `{name}`: {error}") from None


def or_uniform(init: Init | None, fan_in: int) -> Init:
    """`init` or, for None, what most layers start from: uniform within 1 / sqrt(fan_in) of zero."""
    return Uniform(fan_in**-0.5) if init is None else init


__all__ = [
    "Constant", "Dirac", "HeNormal", "HeUniform", "Identity", "Initializer", "Normal", "One", "Orthogonal",
    "Sparse", "TruncatedNormal", "Uniform", "VarianceScaling", "XavierNormal", "XavierUniform", "Zero",
    "initializer",
]  # fmt: skip
