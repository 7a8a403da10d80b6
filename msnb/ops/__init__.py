"""MindSpore's operations, as functions and as classes."""

# ruff: noqa: F401, F403
from msnb.compiler.grad import grad, value_and_grad
from msnb.ops import composite, operations
from msnb.ops.arrays import (
    concat,
    expand_dims,
    gather,
    matmul,
    ones,
    ones_like,
    reshape,
    stack,
    transpose,
    zeros,
    zeros_like,
)
from msnb.ops.composite import *
from msnb.ops.operations import *
from msnb.ops.pointwise import (
    abs,
    add,
    addn,
    cast,
    ceil,
    cos,
    div,
    equal,
    exp,
    floor,
    floor_divide,
    greater,
    greater_equal,
    less,
    less_equal,
    log,
    logical_and,
    logical_not,
    logical_or,
    maximum,
    minimum,
    mul,
    neg,
    not_equal,
    pow,
    relu,
    remainder,
    sigmoid,
    sign,
    sin,
    sqrt,
    square,
    sub,
    tanh,
    where,
)
from msnb.ops.primitive import Primitive
from msnb.ops.reductions import all, amax, amin, any, argmax, argmin, log_softmax, mean, prod, softmax, sum
from msnb.ops.updates import assign, assign_add, assign_sub, depend, stop_gradient
