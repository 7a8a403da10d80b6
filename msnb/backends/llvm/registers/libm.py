"""Calls to the C library's mathematics, one lane at a time, for what is too rare to deserve vector code."""

from __future__ import annotations

import numpy as np

from msnb.backends.llvm.registers.emitter import Emitter, Var, type_text
from msnb.backends.llvm.registers.flow import any_lane, when


def call(name: str, *args: Var) -> Var:
    """The C function `name`, such as "atan2", of each lane of `args`."""
    x = args[0]
    if x.lanes:
        function = _define_loop(name, x, len(args))
    else:
        function = f"@{name}f" if x.dtype == np.float32 else f"@{name}"
        x.code.declarations.add(f"declare {x.type} {function}({', '.join(arg.type for arg in args)})")
    return x.code.emit(x.dtype, x.lanes, f"call {x.type} {function}({', '.join(map(str, args))})")


def _define_loop(name: str, like: Var, arity: int) -> str:
    """Add a function that loops over the lanes to the module, so that each use costs one instruction."""
    dtype, lanes = like.dtype, like.lanes
    code = Emitter(like.code.declarations)
    parameters = [Var(code, dtype, lanes, f"%x{index}") for index in range(arity)]
    code.start("entry")
    # Only memory can be indexed by a variable. The results replace the first argument there.
    for x in parameters:
        code.write(f"{x.name}.all = alloca {x.type}")
        code.write(f"store {x}, ptr {x.name}.all")
    code.write("br label %loop")
    code.start("loop")
    lane, element = code.emit(np.int64, 0, "phi i64 [0, %entry], [%next, %loop]"), type_text(dtype, 0)
    for x in parameters:
        code.write(f"{x.name}.one = getelementptr {element}, ptr {x.name}.all, {lane}")
    value = call(name, *(code.emit(dtype, 0, f"load {element}, ptr {x.name}.one") for x in parameters))
    code.write(f"store {value}, ptr %x0.one")
    code.write(f"%next = add {lane}, 1")
    code.write(f"br {lane < lanes - 1}, label %loop, label %done")
    code.start("done")
    code.write(f"ret {code.emit(dtype, lanes, f'load {like.type}, ptr %x0.all')}")
    function = f"@lanes.{name}.{lanes}x{dtype}"
    head = f"define internal {like.type} {function}({', '.join(map(str, parameters))}) nounwind {{"
    code.declarations.add("\n".join([head, *code.lines, "}"]))
    return function


def where(is_hard: Var, name: str, x: Var, easy: Var) -> Var:
    """`name(x)` in the lanes that are hard, and `easy` in the others. With no hard lane, nothing is called.

    This ends the current block and starts another.
    """
    # A call may overwrite every vector register. As it is rare, LLVM saves them only on the way to it.
    [result] = when(
        x.code, any_lane(is_hard), lambda: [is_hard.select(call(name, x), easy)], [easy], is_rare=True
    )
    return result
