"""The native tier's elementary functions, against the same functions in a higher precision."""

import ctypes
import functools
import math
from decimal import Decimal, localcontext
from itertools import accumulate

import llvmlite.binding as llvm
import numpy as np
import pytest

from msnb.backends.llvm.registers.emitter import Emitter, type_text
from msnb.backends.llvm.registers.maths import FUNCTIONS
from msnb.primitives import elementwise

with localcontext(prec=70):
    # pi / 2 = 1 + 1/3 + (1 * 2)/(3 * 5) + ...
    ROOT_PI = sum(
        accumulate(range(1, 240), lambda term, k: term * k / (2 * k + 1), initial=Decimal(2))
    ).sqrt()


def erf_series(x):
    term, total, k = x, x, 0
    while abs(term) > abs(total) * Decimal("1e-45"):
        k += 1
        term *= -x * x / k
        total += term / (2 * k + 1)
    return 2 * total / ROOT_PI


def decimal_erf(x):
    if not 0 < abs(x) < 7:
        return math.erf(x)
    with localcontext(prec=70):
        return np.longdouble(str(erf_series(Decimal(float(x)))))


def decimal_erfc(x):
    """Far out, by the asymptotic series, whose least term is about exp(-x**2)."""
    if not -7 < x < 30:
        return math.erfc(x)
    with localcontext(prec=70):
        x = Decimal(float(x))
        if x < 7:
            return np.longdouble(str(1 - erf_series(x)))
        terms = accumulate(range(1, 45), lambda term, k: term * (1 - 2 * k) / (2 * x * x), initial=Decimal(1))
        return np.longdouble(str(sum(terms) * (-x * x).exp() / (x * ROOT_PI)))


def each(function):
    return lambda x: np.array([function(value) for value in x], x.dtype)


OURS = {
    "exp": np.exp,
    "expm1": np.expm1,
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "erf": lambda x: each(math.erf if x.dtype == np.float64 else decimal_erf)(x),
    "erfc": lambda x: each(math.erfc if x.dtype == np.float64 else decimal_erfc)(x),
    "log": np.log,
    "log1p": np.log1p,
    "sin": np.sin,
    "cos": np.cos,
    "pow": np.power,
}
BINARY = ("pow", "logaddexp", "atan2", "hypot")

both_dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])
fused_or_not = pytest.mark.parametrize("fused", [True, False], ids=["host", "no_fma"])


@functools.cache
def compiled(name, dtype, lanes, fused):
    """A function of arrays that runs `FUNCTIONS[name]` on `lanes` elements at a time."""
    dtype, arity, step = np.dtype(dtype), 2 if name in BINARY else 1, max(lanes, 1)
    code = Emitter()

    def address(pointer):
        return code.emit(np.int64, 0, f"getelementptr {type_text(dtype, 0)}, ptr {pointer}, i64 %i").name

    code.start("loop")
    loads = [f"load {type_text(dtype, lanes)}, ptr {address(f'%x{k}')}, align 1" for k in range(arity)]
    result = FUNCTIONS[name](*(code.emit(dtype, lanes, load) for load in loads))
    code.write(f"store {result}, ptr {address('%out')}, align 1")
    code.lines.insert(1, f"%i = phi i64 [0, %entry], [%next, %{code.block}]")
    module = llvm.parse_assembly(
        "\n".join(
            [
                f"define void @run(i64 %size, ptr %out, {', '.join(f'ptr %x{k}' for k in range(arity))}) {{",
                "entry: br label %loop",
                *code.lines,
                f"%next = add i64 %i, {step}",
                "%more = icmp slt i64 %next, %size",
                "br i1 %more, label %loop, label %done",
                "done: ret void }",
                *code.declarations,
            ]
        )
    )
    module.verify()
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # With no features asked for, x86-64 means SSE2, which has no FMA.
    host = {"cpu": llvm.get_host_cpu_name(), "features": llvm.get_host_cpu_features().flatten()}
    machine = llvm.Target.from_default_triple().create_target_machine(opt=1, **(host if fused else {}))
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * (1 + arity))

    def run(*args):
        size = len(args[0])
        padded = [np.pad(np.asarray(arg, dtype), (0, -size % step)) for arg in args]
        out = np.empty_like(padded[0])
        signature(engine.get_function_address("run"))(size, *(a.ctypes.data for a in [out, *padded]))
        return out[:size]

    return run


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def widen(x):
    if x.dtype == np.float64 and np.finfo(np.longdouble).nmant <= 52:
        pytest.skip("this platform has no float wider than float64")
    return x.astype(np.float64 if x.dtype == np.float32 else np.longdouble)


def ulps(got, exact, scale=None):
    """Each error in units in the last place. A wrong NaN, infinity or sign is infinitely wrong."""
    info, rounded = np.finfo(got.dtype), exact.astype(got.dtype)
    size = np.maximum(abs(exact if scale is None else scale), info.tiny)
    errors = abs(got - exact) / np.ldexp(np.ones_like(exact), np.frexp(size)[1] - 1 - info.nmant)
    errors = np.where(np.isfinite(rounded) & (exact != 0), errors, np.where(got == rounded, 0, np.inf))
    errors[np.isnan(got) | (np.signbit(got) != np.signbit(exact))] = np.inf
    errors[np.isnan(got) & np.isnan(exact)] = 0
    return errors


def assert_close(got, exact, args, scale=None):
    errors = ulps(got, exact, scale)
    worst = errors.argmax()
    assert errors[worst] <= 4, f"{got[worst]!r} is not {exact[worst]!r}, at {[x[worst] for x in args]}"


def with_neighbours(x, reach):
    """`x` and `-x`, and the `reach` floats on either side of each."""
    bits = abs(x).view(f"i{x.itemsize}")
    near = (bits[:, None] + np.arange(-reach, reach + 1, dtype=bits.dtype)).ravel().view(x.dtype)
    return np.concatenate([near, -near])


def edges(dtype):
    info = np.finfo(dtype)
    limits = [
        info.smallest_subnormal,
        info.tiny,
        2 * info.tiny,
        info.eps,
        1 / info.eps,
        2 / info.eps,
        info.max,
    ]
    return np.array([0, 0.5, 1, 2, 3, 4, 6, np.sqrt(0.5), np.inf, np.nan, *limits], dtype)


def samples(dtype, count):
    """Floats of every size, with more where the functions bend, overflow and underflow."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    thresholds = np.log(np.array([info.max, info.tiny, info.smallest_subnormal], np.float64))
    parts = [
        with_neighbours(edges(dtype), 3),
        with_neighbours(np.append(thresholds, thresholds - math.log(2)).astype(dtype), 20),
        np.frombuffer(rng.bytes(count * info.bits // 8), dtype),
        rng.choice([-1, 1], count) * 2 ** rng.uniform(-60, 30, count),
        rng.uniform(-1, 1, count // 8) * info.tiny,
        *(rng.uniform(-reach, reach, count) for reach in (1.5, 7, 40, info.maxexp * 0.8)),
    ]
    return quietened(np.concatenate(parts, dtype=dtype))


def quietened(x):
    """Random bits include signalling NaNs, which no arithmetic gives, and on which C libraries disagree."""
    return np.where(np.isnan(x), np.nan, x)


def pairs(dtype, count):
    rng, info = np.random.default_rng(1), np.finfo(dtype)
    special = quietened(with_neighbours(edges(dtype), 1))
    x = samples(dtype, count)
    in_range = rng.uniform(-0.85, 0.72, x.size) * info.maxexp / np.log(abs(x))  # x**y takes every size
    xs = [np.repeat(special, special.size), x, abs(x), x, x]
    ys = [np.tile(special, special.size), rng.permutation(x), in_range, np.rint(in_range), x]
    return np.concatenate(xs, dtype=dtype), np.concatenate(ys, dtype=dtype)


def arguments(name, dtype, count):
    return pairs(dtype, count // 5) if name in BINARY else (samples(dtype, count),)


@functools.cache
def cases(name, dtype):
    args = arguments(name, dtype, 1000 if name in ("erf", "erfc") else 10000)
    return args, OURS[name](*map(widen, args))


@fused_or_not
@both_dtypes
@pytest.mark.parametrize("name", OURS)
def test_within_4_ulp_over_the_whole_range(name, dtype, fused):
    args, exact = cases(name, dtype)
    assert_close(compiled(name, dtype, 8, fused)(*args), exact, args)


@fused_or_not
@both_dtypes
def test_logaddexp_is_within_4_ulp_of_its_terms(dtype, fused):
    x, y = pairs(dtype, 2000)
    larger, rest = widen(np.maximum(x, y)), np.log1p(np.exp(-widen(np.where(x == y, 0, abs(x - y)))))
    got = compiled("logaddexp", dtype, 8, fused)(x, y)
    assert_close(abs(got), abs(larger + rest), [x, y], scale=abs(larger) + rest)
    np.testing.assert_allclose(got, np.logaddexp(x, y), rtol=1e-6, atol=1e-6)


@functools.cache
def nearest_to_right_angles(dtype):
    """The floats for which reducing the argument cancels the most digits."""
    if dtype == np.float32:
        return with_neighbours((np.arange(1, 10000) * (np.pi / 2)).astype(dtype), 1)
    turns = np.arange(1, 2**22 + 2**18) * (2 * np.arctan(np.longdouble(1)))
    x = turns.astype(dtype)
    return x[abs(turns - x) < 1e-18 * x]


@fused_or_not
@both_dtypes
@pytest.mark.parametrize("name", ["sin", "cos"])
def test_near_multiples_of_a_right_angle(name, dtype, fused):
    x = nearest_to_right_angles(dtype)
    assert_close(compiled(name, dtype, 8, fused)(x), OURS[name](widen(x)), [x])


@both_dtypes
@pytest.mark.parametrize("name", OURS)
def test_a_lane_depends_on_neither_its_neighbours_nor_their_number(name, dtype):
    args = arguments(name, dtype, 200)
    alone = compiled(name, dtype, 0, True)(*args)
    order = np.random.default_rng(2).permutation(alone.size)
    for lanes in (1, 2, 4, 8, 16) if name in ("exp", "log", "sin", "pow") else (8,):
        together = compiled(name, dtype, lanes, True)(*(x[order] for x in args))
        assert quietened(together).tobytes() == quietened(alone[order]).tobytes()


@fused_or_not
@both_dtypes
def test_values_that_everyone_knows_are_exact(dtype, fused):
    known = [("exp", 0, 1), ("cos", 0, 1), ("sin", np.pi / 2, 1), ("cos", np.pi, -1), ("sigmoid", 0, 0.5)]
    known += [("erfc", 0, 1), ("erfc", -np.inf, 2), ("expm1", -np.inf, -1)]
    known += [(name, x, 1) for name in ("tanh", "erf", "sigmoid") for x in (50, np.inf)]
    for name, x, expected in known:
        assert compiled(name, dtype, 8, fused)([x]) == [expected], name
    powers = compiled("pow", dtype, 8, fused)([2, -3, 10, 49, 4], [10, 3, 7, 0.5, -1])
    assert powers.tolist() == [1024, -27, 1e7, 7, 0.25]


@both_dtypes
@pytest.mark.parametrize("name", ["sin", "cos", "tanh", "erf", "sigmoid"])
def test_bounded_functions_never_pass_1(name, dtype):
    assert np.nanmax(abs(compiled(name, dtype, 8, True)(samples(dtype, 10000)))) <= 1


@both_dtypes
@pytest.mark.parametrize("name", sorted(FUNCTIONS.keys() - OURS.keys() - {"logaddexp"}))
def test_the_c_librarys_functions_agree_with_the_primitives(name, dtype):
    args = arguments(name, dtype, 200)
    expected = getattr(elementwise, name.upper()).kernel(*args)
    info = np.finfo(dtype)
    got = compiled(name, dtype, 4, True)(*args)
    np.testing.assert_allclose(got, expected, rtol=8 * info.eps, atol=4 * info.smallest_subnormal)
