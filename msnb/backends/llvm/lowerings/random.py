"""Random numbers: the same that NumPy's Philox generator gives for the key, so that no tier changes them.

Philox (Salmon and others, "Parallel random numbers: as easy as 1, 2, 3") scrambles a counter with the key, in
ten rounds, into a block of four 64-bit words. No block depends on another, so threads can share the work.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from msnb.backends.llvm.kernels.nests import arguments, block_range
from msnb.backends.llvm.lowerings.table import lowers
from msnb.backends.llvm.plans.steps import Plan
from msnb.backends.llvm.plans.views import View, new_view
from msnb.backends.llvm.registers.emitter import Var
from msnb.backends.llvm.registers.flow import Index, Vars, as_var, from_lanes, repeat
from msnb.backends.lowering import Form
from msnb.ir import dtypes
from msnb.primitives.random import KEY_STEPS, MULTIPLIERS, ROUNDS, takes_fixed_bits

BLOCKS_IN_A_TASK, CYCLES_FOR_A_BLOCK = 1024, 40


def _long_product(x: Var, number: int) -> tuple[Var, Var]:
    """The high and low words of a product of 128 bits."""
    wide = x.code.emit(x.dtype, 0, f"zext {x} to i128")
    product = x.code.emit(x.dtype, 0, f"mul i128 {wide.name}, {number}")
    shifted = x.code.emit(x.dtype, 0, f"lshr i128 {product.name}, 64")
    high, low = (x.code.emit(x.dtype, 0, f"trunc i128 {each.name} to i64") for each in (shifted, product))
    return high, low


def _block(counter: Var, keys: list[Vars]) -> Var:
    words = [counter, *[counter.like(0)] * 3]
    for key in keys:
        high_0, low_0 = _long_product(words[0], MULTIPLIERS[0])
        high_1, low_1 = _long_product(words[2], MULTIPLIERS[1])
        words = [high_1 ^ (words[1] ^ key[0]), low_1, high_0 ^ (words[3] ^ key[1]), low_0]
    return from_lanes(words)


def _numbers(words: Var, dtype: np.dtype[Any]) -> Var:
    """Each takes a word, or half of one if that has bits enough, and keeps the highest of those."""
    if dtype.itemsize < 8:
        words = words.code.emit(np.uint32, 8, f"bitcast {words} to <8 x i32>")
    width = 8 * words.dtype.itemsize
    if dtypes.is_integer(dtype):
        return (words >> dtypes.is_signed_integer(dtype)).bits(dtype)
    digits = dtypes.finfo(dtype).nmant + 1
    whole = (words >> width - digits).bits(f"int{width}")
    return (whole.to(f"float{width}") * 2.0**-digits).to(dtype)


@lowers("random", when=takes_fixed_bits, takes_halves=True)
def _random(plan: Plan, out: Form, key: View, *sizes: View, distribution: str, dtype: str) -> View:
    size, in_a_block = math.prod(out.shape), 4 if out.dtype.itemsize == 8 else 8
    blocks = -(-size // in_a_block)
    result, code = new_view(out.dtype, (blocks * in_a_block,)), plan.emitter()
    task, (given, numbers) = arguments(code, [key, result])
    keys: list[Vars] = [[given.moved(index, key.strides[0]).load().to(np.uint64) for index in (0, 1)]]
    while len(keys) < ROUNDS:
        keys.append([word + step for word, step in zip(keys[-1], KEY_STEPS)])

    def draw(index: Index, _: Vars) -> Vars:
        counter = as_var(code, index + 1).bits(np.uint64)
        numbers.moved(index, in_a_block).store(_numbers(_block(counter, keys), out.dtype))
        return ()

    share = min(blocks, BLOCKS_IN_A_TASK)
    repeat(code, *block_range(task, share, blocks), draw, ())
    plan.launch(code, [key], [result], tasks=-(-blocks // share), work=share * CYCLES_FOR_A_BLOCK)
    return result[:size].reshaped(*out.shape)
