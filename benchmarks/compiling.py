"""How compile time, recursion and the gradient's memory grow. Run it on an idle machine."""

import functools
import linecache
import time
import tracemalloc
import types

import msnb as ms
from msnb import Tensor, ops


def function_from(lines):
    name, text = (
        f"<{len(lines)} lines of {lines[0].strip()}>",
        ["def f(x):\n", *(f"    {line}\n" for line in lines)],
    )
    linecache.cache[name] = 0, None, text, name
    namespace = {"__name__": "generated", "ops": ops}
    exec(compile("".join(text), name, "exec"), namespace)
    return namespace["f"]


def seconds(action):
    start = time.process_time()
    action()
    return time.process_time() - start


def compile_time(lines):
    copies = [function_from(lines) for _ in range(3)]
    return min(seconds(functools.partial(ms.explain, each, Tensor(0.5))) for each in copies)


def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)


def depth(n):
    return n if n == 0 else 1 + depth(n - 1)


def settle(x, steps):
    while steps > 0:
        x, steps = ops.sin(x), steps - 1
    return x


def appending(x):
    xs = []
    for _ in range(2_000):
        x = ops.sin(x) + 0.1
        xs.append(x)
    return ops.stack(xs)


def filling(x):
    xs = ops.zeros((2_000, 3))
    for i in range(2_000):
        x = ops.sin(x) + 0.1
        xs[i] = x
    return xs


def trajectory(x, steps):
    xs = [x]
    while len(xs) < steps:
        xs.append(ops.sin(xs[-1]) + 0.1)
    return ops.stack(xs)


def first_call(make, *args):
    """Each time on a copy of the function, which has no graph yet."""

    def once(function):
        fresh = types.FunctionType(function.__code__, function.__globals__)
        return seconds(lambda: ms.jit(make(fresh))(*args))

    return lambda function: min(once(function) for _ in range(5))


def lists():
    x = ops.ones(3)
    for name, make in [("first call", ms.jit), ("gradient's first call", ms.grad)]:
        append, fill = map(first_call(make, x), (appending, filling))
        print(f"{name} of a 2,000-step for: {append:.3f} s with append, {fill:.3f} s filling a tensor")
    slope = ms.jit(ms.grad(trajectory))
    slope(x, Tensor(1))
    for steps in (5_000, 50_000):
        run = functools.partial(slope, x, Tensor(steps))
        time_, peak = seconds(run) / steps, peak_bytes(run) / steps
        print(
            f"gradient of a {steps:,}-step while that appends: {time_ * 1e6:.0f} us, {peak:.0f} bytes a step"
        )


def peak_bytes(action):
    tracemalloc.start()
    action()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main():
    long_for = ["for i in range(10_000):", "    x = ops.sin(x) + i", "return x"]
    print(f"compile a 10,000-step for: {compile_time(long_for):.3f} s")
    families = {
        "nodes in a line": (["x = ops.sin(x)"], (1_000, 3_000, 10_000)),
        "ifs in a row": (["if x > 0.3:", "    x = x * 0.5"], (100, 300, 1_000)),
        "early returns in a row": (["x = x + 1", "if x > 900:", "    return x"], (100, 300, 1_000)),
    }
    for name, (lines, counts) in families.items():
        for count in counts:
            taken = compile_time([*lines * count, "return x"])
            print(f"compile {count:,} {name}: {taken:.3f} s, {taken / count * 1e6:.0f} us each")
    for name, function, n in [("fib(20)", fib, 20), ("recursion 5,000 deep", depth, 5_000)]:
        compiled = ms.jit(function)
        first, _, _, hot = (seconds(lambda: compiled(Tensor(n))) for _ in range(4))  # noqa: B023
        print(f"{name} = {compiled(Tensor(n))}: first call {first:.3f} s, once hot {hot:.3f} s")
    slope = ms.grad(ms.jit(settle, jit_level="O1"))
    slope(Tensor(0.5), Tensor(1))
    for steps in (10_000, 100_000):
        peak = peak_bytes(lambda: slope(Tensor(0.5), Tensor(steps)))  # noqa: B023
        print(f"gradient of a {steps:,}-step while: {peak / 1e6:.1f} MB, {peak / steps:.0f} bytes a step")
    lists()


if __name__ == "__main__":
    main()
