"""The everyday part of `mindspore.mint`: PyTorch's names and arguments, for the operations of `msnb.ops`."""

# ruff: noqa: F403, F405
from typing import Any

from msnb import ops
from msnb.mint import functions, nn
from msnb.mint.functions import *
from msnb.ops.methods import missing_name, respelled

# These differ from their namesakes in `ops` at most in saying `dim` for `axis` and `keepdim` for `keep_dims`.
_AS_IN_OPS = """
abs acos acosh add addbmm addcdiv addcmul addmm addmv all amax amin any arange arccos arccosh arcsin arcsinh
arctan arctan2 arctanh argmax asin asinh atan atan2 atanh baddbmm bitwise_and bitwise_or bitwise_xor bmm
broadcast_to cat cdist ceil chunk clamp clip concat cos cosh cross cummax diff div divide dstack einsum eq
erf erfc exp exp2 expm1 eye flip float_power floor floor_divide fmod frac full full_like ge greater
greater_equal gt hstack index_select inverse isclose isfinite isinf isnan isneginf le lerp less less_equal
linspace log log10 log1p log2 logaddexp logaddexp2 logical_and logical_not logical_or logical_xor logsumexp
lt masked_select matmul maximum mean minimum mm mul mv nan_to_num nansum narrow ne neg negative nonzero
not_equal ones ones_like outer permute pow prod ravel reciprocal remainder repeat_interleave reshape roll
round rsqrt scatter searchsorted sigmoid sign sin sinc sinh softmax split sqrt square squeeze stack sub sum
swapaxes t take tan tanh tile trace tril triu trunc unbind unique_consecutive unsqueeze where xlogy zeros
zeros_like
""".split()

globals().update({name: respelled(getattr(ops, name)) for name in _AS_IN_OPS})
__all__ = ["nn", *_AS_IN_OPS, *functions.__all__]


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name, __all__)
