"""NumPy's functions on Tensors, against NumPy itself and against finite differences."""

import cmath  # noqa: F401
import io
import math  # noqa: F401
import operator
import re
import warnings

import numpy as np
import pytest
import scipy.fft
import scipy.integrate
import scipy.linalg as la  # noqa: F401, as the tables use it
import scipy.special
from autograd import numpy as autograd_numpy
from autograd.core import primitive_vjps
from scipy import signal, special, stats  # noqa: F401
from scipy.spatial import distance  # noqa: F401

import msnb as ms
from msnb import Parameter, Tensor, ops
from msnb.core import trees
from msnb.numpy.interop import protocol  # noqa: F401, which fills the tables
from msnb.numpy.interop.operands import FUNCTIONS
from msnb.numpy.interop.ufuncs import SCIPY_SPECIAL, TAKE_AN_ORDER, UFUNCS
from msnb.ops.scientific.complex_numbers import Component

random = np.random.default_rng(0)
M, V = random.uniform(0.2, 0.9, (3, 3)) + np.diag([2, 3, 4]), np.array([0.7, 0.3, 0.55])
K = np.array([2, 0, 1])

# Each is an expression of a matrix `m` and a vector `v`.
CALLS = """
np.sum(m); np.sum(m, 0); np.sum(a=m, axis=(0, 1), keepdims=True); np.sum(m, 1, float)
np.sum(m, where=m > 1, initial=2); np.prod(m, 1); np.max(m); np.min(m, 1); np.amax(m, axis=0, keepdims=True)
np.amin(m, initial=0, where=m > 1); np.ptp(m, 0); np.mean(m); np.mean(m, 1, where=m > -1)
np.var(m, 0, ddof=1); np.std(m); np.std(m, axis=1, correction=1); np.var(m, where=m > -1); np.nansum(m)
np.nanprod(v); np.nanmean(m, 0); np.nanvar(m); np.nanstd(m, 1); np.nanmax(m, 0); np.nanmin(m)
np.polyadd(v, K[:2]); np.polysub(v[:2], K); np.nancumsum(m, 1); np.nanmedian(m, 0)
np.nanquantile(m, [0.2, 1])
np.nanpercentile(m, 30, 1); np.choose(K, m); np.unwrap(m * 3); np.pad(v, 1, "mean"); np.linalg.cond(m, 1)
np.take(v, [-1, 5], mode="clip"); np.gradient(m, K * 2, axis=0, edge_order=2); np.cov(m, aweights=K + 1)
np.all(m > 1, 0); np.any(m, where=m > 1); np.argmax(m); np.argmin(m, 1); np.count_nonzero(m, 0)
np.argwhere(m > 1); np.average(m); np.average(m, 0, K + 1.0); np.median(m); np.median(m, 0)
np.median(m, (0, 1)); np.quantile(m, 0.3, 1, keepdims=True); np.percentile(m, [10, 75]); np.cumsum(m)
np.cumprod(m, 1); np.trace(m, 1); np.trapezoid(m, axis=0); np.trapezoid(v, K); np.cov(m); np.cov(v, K)
np.corrcoef(m, rowvar=False); np.diff(m, axis=0); np.diff(v, prepend=0); np.convolve(v, K[:2], "same")
np.where(m > 1, m, 0); np.where(m > 1, 1.5, v); np.where(m > 1); np.select([m > 3, m > 1], [m, 2 * m])
np.interp(v, [0, 0.5, 0.6], m[0]); np.clip(m, 0.5, 3); np.clip(m, None, v + 0); np.clip(m, min=1)
np.round(m, 1); np.around(v); np.fix(m); np.sinc(v); np.nan_to_num(m); np.isclose(m, v); np.isposinf(m)
np.isneginf(m); np.real(m); np.imag(m); np.astype(m, float); np.copy(m); np.dot(v, v); np.dot(m, K)
np.dot(2.5, v); np.inner(m, v); np.outer(v, K); np.vdot(m, m); np.kron(v, m); np.tensordot(m, m, 1)
np.einsum("ij,j->i", m, v); np.einsum("ii", m, optimize=True); np.cross(m, v); np.polyval(v, m)
np.angle(np.add(v, 1j)); np.angle(np.add(v, -1j), deg=True); np.iscomplex(v * 1j); np.isreal(v);
np.fft.fft(m).imag; np.fft.ifft(m, 4, 0).real; np.abs(np.fft.rfft(v, norm="ortho")); np.fft.irfft(m, 5)
np.fft.hfft(v); np.fft.ihfft(v).imag; np.fft.fft2(m).imag; np.fft.ifft2(m, (2, 4)).imag
np.fft.rfft2(m).real; np.fft.irfft2(m); np.fft.fftn(m, axes=[0]).imag; np.fft.ifftn(m).real
np.fft.rfftn(m).imag; np.fft.irfftn(m, (3, 3), (0, 1)); np.fft.fftshift(m); np.fft.ifftshift(m, 1)
np.iscomplexobj(v); np.real_if_close(v); np.real(np.conj(np.add(v, 1j)) ** 2)
np.abs(np.linalg.eig(m).eigenvectors); np.real(np.linalg.eigvals(m)); np.linalg.qr(m[:, :2], "complete")
np.linalg.svd(m[:2]); np.linalg.svd(m[:, 1:]).U; np.linalg.qr(m, "r")
np.linalg.multi_dot([m, m, v]); np.linalg.norm(v); np.linalg.norm(m, 1)
np.linalg.norm(m, axis=1, keepdims=True); np.linalg.vector_norm(m, ord=3); np.linalg.matrix_norm(m)
np.linalg.inv(m); np.linalg.det(m); np.linalg.slogdet(m).logabsdet; np.linalg.solve(m, v)
np.linalg.solve(m, m.T); np.linalg.pinv(m); np.linalg.cholesky(np.matmul(m, m.T))
np.linalg.matrix_power(m, -2); np.linalg.svd(m).S; np.linalg.svdvals(m); np.linalg.qr(m).R
np.linalg.matmul(m, v); np.linalg.vecdot(m, v); np.linalg.outer(v, v); np.linalg.tensordot(m, m)
np.linalg.cross(v, K); np.linalg.matrix_transpose(m); np.matrix_transpose(m); np.transpose(m)
np.transpose(m, axes=(1, 0)); np.swapaxes(m, 0, 1); np.moveaxis(m, 0, -1); np.reshape(m, -1)
np.reshape(m, shape=(9, 1), order="F"); np.ravel(m.T); np.squeeze(m[:1]); np.expand_dims(v, (0, 2))
np.atleast_1d(v[0]); np.atleast_2d(v, m); np.atleast_3d(m); np.flip(m); np.fliplr(m); np.flipud(m)
np.rot90(m, 3); np.roll(m, 1, (0, 1)); np.roll(m, 2); np.split(m, 3); np.array_split(v, 2); np.split(v, [1])
np.hsplit(m, [2]); np.vsplit(m, 3); np.dsplit(m[None], 3); np.unstack(m, axis=1); np.concatenate([v, K])
np.concatenate((m, m), axis=None); np.stack([v, [1, 2, 3]], 1); np.vstack([m, v]); np.hstack([v, 1.5])
np.dstack([m, m]); np.column_stack([v, K]); np.append(v, 2.5); np.tile(v, reps=(2, 1)); np.repeat(m, 2)
np.repeat(m, K, axis=1); np.pad(v, (1, 2), "edge"); np.pad(m, 1); np.broadcast_to(v, (2, 3))
np.broadcast_arrays(m, v); np.take(m, K, 1); np.take_along_axis(m, K[:, None], 1)
np.compress([1, 0, 1], m, 0); np.delete(m, 1, 0); np.diag(v); np.diag(m, k=1); np.diagonal(m)
np.diagflat(v, 1); np.tril(m, k=-1); np.triu(m); np.meshgrid(v, K); np.sort(m, 0); np.sort(m, axis=None)
np.argsort(m, kind="stable"); np.searchsorted([0.1, 0.6], v); np.nonzero(m > 1); np.flatnonzero(m > 1)
np.unique(np.argmax(m, 0), return_counts=True); np.bincount(np.argmax(m, 0), v); np.bincount(np.argmax(m, 0))
np.zeros_like(m); np.ones_like(m, float); np.full_like(m, v[0]); 0 * np.isnan(np.empty_like(v))
np.linspace(v, m[0], 4); np.logspace(v[0], 1, 3); np.shape(m); np.ndim(m); np.size(m); np.allclose(m, m)
np.array_equal(m, v); np.result_type(m, 1.0); np.iscomplexobj(m); np.isrealobj(m); np.add.reduce(m)
np.multiply.reduce(m, 1); np.maximum.reduce(m, None); np.logical_or.reduce(m > 3); np.subtract.reduce(m, 1)
np.add.accumulate(m); np.minimum.accumulate(v); np.hypot.accumulate(v); np.multiply.outer(v, m)
np.add(m, v, dtype=float); np.add(m, 1, out=np.copy(m), where=m > 1)
np.sum(m, 0, out=np.zeros_like(np.sum(m, 1))); np.multiply(v, [1.5, 2, 3]); np.subtract(v, np.float64(2))
written(np.copyto, m, v); written(np.fill_diagonal, m, v); written(np.put, m, [0, 4], v[:2])
written(np.add.at, m, [0, 0], v)
np.linalg.eigh(m).eigenvalues; np.abs(np.linalg.eigh(m, "U")[1]); np.linalg.eigvalsh(m); np.linalg.cond(m)
np.linalg.cholesky(m + 1, upper=True); np.linalg.trace(m); np.linalg.diagonal(m, offset=1)
np.linalg.lstsq(m[:, :2], v); np.linalg.lstsq(m[:2], m[1:]); np.polyfit(v, m, 1); np.polyfit(K, v, 2)
np.vander(v); np.vander(v, 4, True); np.gradient(v, 0.5); np.gradient(m); np.gradient(m, 2, axis=1)
np.ediff1d(m); np.correlate(v, v[:2]); np.correlate(v[:2], v, "full"); np.correlate(v, v[:2], "same")
np.insert(v, 1, 2); np.insert(m, [0, 2], v[:, None], 1); np.block([[m, v[:, None]], [v, 1]]); np.block([v, 2])
m[np.diag_indices_from(m)]; m[np.tril_indices_from(m)]; m[np.triu_indices_from(m, 1)]
m[np.unravel_index(np.argmax(m), m.shape)]; np.rollaxis(m[None], 2); np.rollaxis(m[None], 0, -1)
np.partition(m, 1)[:, 1]; np.argpartition(v, 0)[0]; np.resize(v, (2, 4)); np.extract(m > 1, m); np.unique(m)
np.lib.stride_tricks.sliding_window_view(m, 2, 1); np.union1d(v, K); np.isin(m, m[0])
np.digitize(v, m[0, ::-2])
m[np.ix_(v > 0.5, K)]; np.histogram(m, 2); np.histogram(m, [0, 1, 50], weights=m * m); np.i0(v)
np.histogram(m, 3, (0, 9), density=True); np.cumulative_sum(m, axis=1, include_initial=True)
np.cumulative_prod(v); np.nancumprod(m, 0); np.average(m, 1, returned=True); np.geomspace(v, m[0], 4)
np.linspace(v[0], 2, 4, retstep=True); np.interp(m, v, m[0], period=1.25); np.einsum(m, [0, 1], v, [1], [0])
np.einsum(m, [..., 1], v, [1]); np.linalg.matrix_rank(m); np.linalg.tensorsolve(m[:, None], v)
np.linalg.tensorinv(m[None], 2); np.polyder(v); np.polyint(v, 2, k=[1, 2]); np.polymul(v, v[:2]); np.poly(v)
np.polyfit(K, v, 1, w=v, cov=True); np.polyfit(K, v, 1, 1e-6, True)[:4]
np.linalg.pinv(m, hermitian=True); np.linalg.svd(m, hermitian=True).S; np.zeros_like(m, order="F")
np.apply_along_axis(np.diag, 0, m); np.apply_over_axes(np.sum, m, [0, -1])
np.apply_along_axis(lambda row, first: first.pop() if first else row[0], 0, m * 3, [1])
np.piecewise(m, [m < 1], [np.square, 2]); written(np.putmask, m, m > 1, v); written(np.place, m, m < 1, v[:2])
written(np.put_along_axis, m, K[:, None], v[:, None], 1); written(np.fill_diagonal, m, v[:2])
np.imag(np.vdot(np.fft.fft(v), np.cumsum(v, dtype=float)))
np.sort(np.real(np.roots(np.multiply(v, [1, 9, 1]))))
"""

# NumPy and SciPy offer these to no tensor. msnb sees them coming, in compiled code and under a transform.
UNOFFERED = """
np.array([[v[0], 0], [1, v[1]]]); np.array(v, ndmin=2); np.asarray([v, K], dtype=float); np.float64(v[0])
np.full((2, 3), v); np.full(2, fill_value=v[0]); np.arange(v[0], 2, v[1]); np.diag([v[0], 1]); np.r_[v, 1]
np.c_[v, m]; np.dot(M, [v[0], 1, 2]); M @ [v[0], 1, 2]; M.dot(v); V + [v[0], 1, 2]; np.add(V, [v[0], 1, 2])
np.concatenate(([v[0]], V)); np.trapezoid(V, dx=v[0]); np.pad(V, 1, constant_values=v[0]); V[np.argmax(v)]
np.interp(-1, V.cumsum(), V, left=v[0]); np.fromiter((x * x for x in v), float); np.poly1d(v).deriv()(m)
np.poly1d([1, 2])(v); np.vectorize(lambda x, y: (x, y * x) if x > 1 else (y, x))(m, y=v)
np.array([x * i for (i, j), x in np.ndenumerate(m)]); np.array(m.tolist()) * v.item(1); m.flat[::4].copy()
np.polynomial.polynomial.polyval(m, v); np.polynomial.polynomial.polyfit(K, v, 1); np.array(sorted(v))
np.polynomial.chebyshev.chebval(m, v); np.polynomial.legendre.legval(m, v)
np.polynomial.hermite.hermval(m, v)
np.polynomial.hermite_e.hermeval(m, v); np.polynomial.laguerre.lagval(m, v)
np.array(sorted(m, key=lambda row: row[2], reverse=True)); np.real([cmath.log(v[0]), cmath.rect(*v[:2])])
np.array(cmath.polar(complex(v[0], v[1]))); np.array([math.fsum(v), math.dist(v, K)])
seeded().normal(v, m); seeded().uniform(v, 2, (2, 3)); seeded().lognormal(sigma=v[:1])
seeded().exponential(v)
seeded().permutation(m); written(lambda a: seeded().shuffle(a), m)
np.random.RandomState(0).normal(1, v[0], size=4)
la.solve(m, v); la.solve(m, m.T, assume_a="pos", lower=True); la.solve(m, v, transposed=True); la.inv(m)
la.det(m); la.norm(m, 1, 0); la.solve_triangular(m, v, "T", True, True); la.solve_triangular(m, m)
la.cholesky(m)
la.cho_solve(la.cho_factor(m), v); la.cho_solve(la.cho_factor(m, True, check_finite=False), m)
la.lu_factor(m[::-1]); la.lu(m[K]); la.lu(m[::-1, :2], True); la.lu_solve(la.lu_factor(m[K]), v)
la.lu_solve(la.lu_factor(m[K]), m, 1); la.solve_banded((1, 1), m, v); la.solve_banded((0, 1), m[:2], m)
la.solve_sylvester(m, m[:2, :2], m[:, 1:]); la.solve_continuous_lyapunov(m, m.T); la.pinv(m[:2])
la.solve_discrete_lyapunov(m / 9, m); la.lstsq(m[:, :2], v); la.eigvalsh(m, m + 1); la.svdvals(m)
np.abs(la.eigh(m, m.T + 1, lower=False, subset_by_index=[0, 1])[1]); la.eigvalsh_tridiagonal(v, v[1:])
la.eigh_tridiagonal(v, v[1:])[0]; la.qr(m, mode="economic"); la.svd(m)[1]; la.toeplitz(v)
la.toeplitz(v, m[0])
la.circulant(v); la.hankel(v, m[0]); la.block_diag(m, v, 2); scipy.fft.rfft(m, axis=0).imag; la.expm(m)
np.sort(la.eigvals(m).real); la.sqrtm(m); la.logm(m); np.sort(la.eig(m)[0].real)
scipy.integrate.trapezoid(m, v); scipy.integrate.cumulative_trapezoid(m, v, axis=0, initial=0)
scipy.integrate.simpson(m.ravel(), dx=v[0]); scipy.integrate.simpson(m.ravel()[1:], x=m.cumsum()[1:])
special.logsumexp(m); special.logsumexp(m, 1, v, keepdims=True); special.softmax(m); special.softmax(m, 0)
special.log_softmax(m, axis=1); special.softplus(m); special.polygamma(2, m); special.multigammaln(m + 1, 2)
special.zeta(m + 1, v); special.jv(2, m); special.yn(-1, m); special.yv(3, m); special.iv(2, m)
special.ive(2, m); special.kv(2, m); special.kn(2, m); special.kve(3, m); special.rgamma(m - 3)
special.erfcx(m * 3)
special.log_ndtr(20 - m * 15); special.gamma(-m); special.binom(v, m); special.exprel(m - 0.3)
stats.norm.pdf(m, v, 2); stats.norm.logpdf(m, scale=v); stats.norm.cdf(m, loc=v); stats.norm.sf(m)
stats.norm.logcdf(-m); stats.norm.logsf(m); stats.norm.ppf(v, m); stats.multivariate_normal.pdf(v, K, m @ m.T)
stats.multivariate_normal.logpdf(m, mean=v, cov=v)
stats.laplace.pdf(m, 1, v); stats.cauchy.logpdf(m, v); stats.expon.pdf(m - 1, scale=v); stats.t.logpdf(m, v)
stats.gamma.pdf(m - 1, a=v, scale=2); stats.chi2.logpdf(m, v); stats.lognorm.pdf(m, v, 1, 2)
stats.beta.pdf(m, v, 2); stats.poisson.pmf(K - 1, m); stats.binom.logpmf(K, 4, v)
signal.convolve(v, m.ravel())
signal.convolve2d(m, m[:2, :2], "same", "wrap"); signal.fftconvolve(m[:2], m, "valid")
signal.correlate(v[:2], m[0], "same"); distance.cdist(m, m); distance.cdist(m, [v], "cityblock")
distance.squareform(distance.pdist(m, "sqeuclidean")); np.polynomial.Polynomial(v).integ(2).deriv()(m)
np.polynomial.Chebyshev(V, [0, 3])(m); np.polynomial.Laguerre(V)(m); np.zeros(np.argmax(m[1]) + 1) + v[0]
np.ones((np.argmax(m[2]), 3), "f8") * v; np.empty(np.argmax(m[0])) * v[0]
"""
CALLS, UNOFFERED = (
    [each.strip() for line in table.strip().splitlines() for each in line.split(";")]
    for table in (CALLS, UNOFFERED)
)


def seeded():
    return np.random.default_rng(1)


def written(write, target, *args):
    write(target := np.copy(target), *args)
    return target


def function_of(text, tmp_path):
    """Compiling needs the source in a file."""
    path, names = tmp_path / "case.py", dict(globals())
    path.write_text(f"def f(m, v):\n    return {text}\n")
    exec(compile(path.read_text(), path, "exec"), names)
    return names["f"]


def assert_same(ours, theirs, as_tensors=True):
    for mine, expected in zip(trees.leaves(ours), trees.leaves(theirs), strict=True):
        if not isinstance(expected, np.ndarray | np.generic):
            assert (type(mine), mine) == (type(expected), expected)
            continue
        assert type(mine) in ((Tensor, Component) if as_tensors else (type(expected),))
        mine = np.asarray(mine)
        assert (mine.dtype, mine.shape) == (expected.dtype, expected.shape)
        tolerance = {2: 4e-3, 4: 2e-5}.get(mine.itemsize, 1e-9)
        np.testing.assert_allclose(mine * 1.0, expected * 1.0, tolerance, tolerance / 10)


def total(result):
    """A sum in which no two elements have the same weight."""
    leaves = [each for each in trees.leaves(result) if isinstance(each, Tensor | np.ndarray | np.generic)]
    return sum([(np.ravel(each) * np.cos(np.arange(each.size))).sum() for each in leaves])


def slopes(f, *arrays):
    def along(index, direction):
        moved = (
            [*arrays[:index], arrays[index] + step * direction, *arrays[index + 1 :]]
            for step in (1e-6, -1e-6)
        )
        return np.subtract(*(total(f(*each)) for each in moved)) / 2e-6

    directions = (np.eye(each.size).reshape(-1, *each.shape) for each in arrays)
    return [np.reshape([along(i, d) for d in ds], arrays[i].shape) for i, ds in enumerate(directions)]


def assert_has_numpys_slopes(f, *arrays, make=Tensor):
    gradient = ms.grad(lambda m, v: total(f(m, v)), (0, 1))
    for run in gradient, ms.jit(gradient):
        for ours, expected in zip(run(*map(make, arrays)), slopes(f, *arrays)):
            np.testing.assert_allclose(ours, expected, 1e-5, 1e-6)


@pytest.fixture(autouse=True)
def quickly():
    ms.set_context(verify_passes=False)


@pytest.mark.parametrize("text", CALLS)
def test_a_function_has_numpys_meaning_and_its_gradient(text, tmp_path):
    f = function_of(text, tmp_path)
    for m, v in (M, V), (M.astype("f4"), V.astype("f4")), ((M * 10).astype("i2"), (V * 10).astype("i2")):
        assert_same(f(Tensor(m), Tensor(v)), f(m, v))
    assert_same(ms.jit(f)(M, V), f(M, V), as_tensors=False)
    assert_has_numpys_slopes(f, M, V)


@pytest.mark.parametrize("text", UNOFFERED)
def test_a_call_that_is_not_offered_has_its_meaning_and_its_gradient(text, tmp_path):
    f = function_of(text, tmp_path)
    with_results = ms.grad(lambda m, v: (m.sum(), f(m, v)), (0, 1), has_aux=True)
    for run in with_results, ms.jit(with_results):
        for mine, expected in zip(trees.leaves(run(M, V)[1]), trees.leaves(f(M, V)), strict=True):
            np.testing.assert_allclose(mine, expected, 1e-9, 1e-12, strict=True)
    assert_has_numpys_slopes(f, M, V, make=np.copy)


def test_all_that_autograd_differentiates_is_in_the_tables():
    """Its primitives, and the functions that it builds from those."""
    primitives = [each.fun for each in primitive_vjps if hasattr(each, "fun")]
    theirs = {each for each in primitives if getattr(each, "__module__", "").startswith("numpy")}
    built = vars(autograd_numpy.numpy_wrapper).items()
    names = [name for name, each in built if getattr(each, "__module__", "").endswith("numpy_wrapper")]
    theirs |= {vars(np)[name] for name in {*names} & {*np.__all__} - {"row_stack"}} - {
        np.r_,
        np.c_,
    }
    theirs = {each for each in theirs if not isinstance(each, type)}
    paths = re.findall(r"\bnp\.([\w.]+)[(,]", " ".join(CALLS + UNOFFERED))
    tested = {*UFUNCS, *(operator.attrgetter(path)(np) for path in paths)}
    assert len(theirs) > 130 and theirs - tested == set()


def test_every_function_is_in_the_table():
    text = " ".join(CALLS + UNOFFERED)
    paths = {f"{each.__module__}.{each.__name__}".replace("numpy", "np") for each in FUNCTIONS}
    paths = {path.replace("polynomial.polynomial.P", "polynomial.P") for path in paths}
    assert {path for path in paths if f"{path}(" not in text and f"{path}," not in text} == set()


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_a_ufunc_has_numpys_dtypes(ufunc):
    first, second = np.array([[3, 0], [1, 2]]), np.array([[2, 1], [0, 3]])
    others = [second.astype(each) for each in ("?", "u1", "i4", "f4")] + [2, 1.5, True]
    compared = 0
    for a in (first.astype(each) for each in ("?", "i1", "u4", "f2", "f8")):
        for args in [(a,)] if ufunc.nin == 1 else [(a, other) for other in others]:
            try:
                with warnings.catch_warnings(action="ignore"):
                    expected = ufunc(*args)
            except (TypeError, ValueError):
                continue
            is_defined = ufunc is not np.reciprocal or a.dtype.kind == "f"  # 1 / 0 as an integer is not
            if is_defined and (ufunc.signature is None or a.dtype != bool):
                assert_same(ufunc(Tensor(a), *args[1:]), expected)
                compared += 1
    assert compared


@pytest.mark.parametrize("ufunc", [each for each in UFUNCS if "d" * each.nin in str(each.types)], ids=str)
def test_a_ufunc_has_its_gradient(ufunc):
    m = M / 5 + (ufunc is np.arccosh)
    assert_has_numpys_slopes(lambda m, v: ufunc(*(m, v if ufunc is not np.vecmat else m)[: ufunc.nin]), m, V)


@pytest.mark.parametrize("name", sorted(SCIPY_SPECIAL.keys() - TAKE_AN_ORDER))
def test_a_special_function_of_scipys_has_its_gradient(name):
    ufunc = getattr(scipy.special, name)
    assert_same(ufunc(*(Tensor(M / 5), V, 0.4)[: ufunc.nin]), ufunc(*(M / 5, V, 0.4)[: ufunc.nin]))
    assert_has_numpys_slopes(lambda m, v: ufunc(*(m, v, 0.4)[: ufunc.nin]), M / 5, V)


@pytest.mark.parametrize(
    "f",
    [
        lambda v: np.interp([-1, 0, 2, 3], [0, 1, 2], v), lambda v: np.convolve(K + 1.0, v[1:]),
        lambda v: np.quantile(v, 0.3), lambda v: np.heaviside(v, 0.5),
    ],
)  # fmt: skip
@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("odd", [np.nan, -np.inf])
def test_a_nan_or_an_infinity_spreads_no_further_than_in_numpy(f, odd):
    v = np.array([1, odd, 2])
    assert_same(f(Tensor(v)), f(v))


def test_an_operator_is_the_same_from_either_side():
    x = Tensor([1.0, 2.0])
    for other in np.sqrt(2), np.arange(2):
        assert (other * x).dtype is (x * other).dtype is (other - x).dtype is ms.float32
    assert (np.ones(2) < x).tolist() == [False, True]


def test_what_is_a_view_in_numpy_is_one_here():
    def f(m):
        np.reshape(m, -1)[0] = 7
        np.split(m, 3)[1][0, 1] = 8
        np.ravel(np.transpose(m))[1] = 9  # a copy
        return m

    assert f(Tensor(M)).tolist() == ms.jit(f)(Tensor(M)).tolist() == f(M.copy()).tolist()


@pytest.mark.parametrize(
    "f",
    [
        lambda v: np.unwrap(v, period=4), lambda v: np.polydiv(v, [1, 2])[0], lambda v: np.spacing(v),
        lambda v: np.sort_complex(v).real, lambda v: np.sum(v, axis=()),
        lambda v: np.histogram_bin_edges(v, 2), lambda v: np.add.reduceat(v, [0, 1]),
    ],
)  # fmt: skip
@pytest.mark.parametrize("wrap", [lambda f: f, ms.jit], ids=["eager", "compiled"])
def test_what_msnb_lacks_works_unless_it_is_differentiated(f, wrap):
    np.testing.assert_array_equal(wrap(f)(Tensor(V)), f(V))
    gradient = wrap(ms.grad(lambda x, v: (x * Tensor(f(v)).sum()).sum(), (0, 1)))
    with pytest.raises(TypeError, match="gradient"):
        gradient(Tensor(V), Tensor(V))
    only_x = wrap(ms.grad(lambda x, v: (x * Tensor(f(v)).sum()).sum()))
    np.testing.assert_allclose(only_x(Tensor(V), Tensor(V)), np.full(3, f(V).sum()))


def test_a_long_convolution_is_left_to_numpy():
    result = np.convolve(Tensor(np.ones(4_000)), np.ones(4_000))
    assert isinstance(result, np.ndarray) and result.max() == 4_000


def test_a_write_by_numpy_reaches_the_tensor():
    for x in Tensor([1.0, 2.0]), Parameter([1.0, 2.0]):
        np.multiply.at(x, [1], 2.5)
        assert np.negative(x, out=x) is x and x.tolist() == [-1, -5]


def test_an_error_is_numpys():
    with pytest.raises(np.exceptions.AxisError):
        np.sum(Tensor(V), axis=3)
    with pytest.raises(TypeError, match="Cannot cast"):
        np.add(Tensor([1]), 0.5, out=Tensor([1]))


def test_numpy_can_still_look_at_a_tensor():
    x, file = Tensor(V), io.BytesIO()
    np.testing.assert_allclose(x, V)
    np.testing.assert_array_equal(x, x)
    with pytest.raises(AssertionError):
        np.testing.assert_allclose(x, V + 1)
    np.save(file, x)
    assert np.load(io.BytesIO(file.getvalue())).tolist() == V.tolist()
    assert np.allclose(x, V) is np.array_equal(V, x) is True and np.array2string(x) == np.array2string(V)
    assert np.dot(np.ma.array(V, mask=[1, 0, 0]), x) == np.dot(np.ma.array(V, mask=[1, 0, 0]), V)


def test_matplotlib_draws_tensors():
    axes = pytest.importorskip("matplotlib.figure").Figure().subplots()
    v, m = Tensor(V), Tensor(M)
    [line] = axes.plot(v, v * 2)
    axes.scatter(v, v, c=v), axes.imshow(m), axes.bar(v, v), axes.contour(m), axes.fill_between(v, v)
    assert axes.hist(v, 2)[0].tolist() == [1, 2] and line.get_xydata().tolist() == np.c_[V, 2 * V].tolist()
    axes.figure.savefig(io.BytesIO())


def summed_in_an_array(x):
    total = np.zeros(3)
    while total.sum() < 5:
        total += x * x
    return total.sum()


def added_for_the_caller(x):
    total = alias = np.zeros(3)
    total += x
    return (alias * x).sum()


@pytest.mark.parametrize("wrap", [lambda f: f, ms.jit], ids=["eager", "compiled"])
def test_adding_a_tensor_to_an_array_in_place(wrap):
    assert wrap(summed_in_an_array)(Tensor(V)) == pytest.approx(summed_in_an_array(V))
    np.testing.assert_allclose(wrap(ms.grad(summed_in_an_array))(Tensor(V)), 6 * 2 * V)


@pytest.mark.parametrize("wrap", [lambda f: f, ms.jit], ids=["eager", "compiled"])
def test_an_array_with_two_names_holds_a_gradient(wrap):
    np.testing.assert_allclose(wrap(ms.grad(added_for_the_caller))(Tensor(V)), 2 * V)


def test_an_array_is_written_in_place_by_a_tensor():
    assert added_for_the_caller(Tensor(V)).item() == pytest.approx(V @ V)
    outside = np.zeros(3)

    def f(x):
        alias = outside
        alias += x

    with pytest.raises(ms.CompileError, match="array from outside"):
        ms.jit(f)(Tensor(V))


def test_a_random_array_can_be_an_operand_in_compiled_code():
    generator = np.random.default_rng(1)
    slope = ms.jit(ms.grad(lambda x: np.dot(x, generator.normal(size=3))))(Tensor(V))
    np.testing.assert_allclose(slope, np.random.default_rng(1).normal(size=3))


def test_msnb_numpy_keeps_an_arrays_dtype_and_puts_steps_first():
    assert ms.numpy.asarray(V).dtype is ms.float64 and ms.numpy.asarray([0.5]).dtype is ms.float32
    np.testing.assert_allclose(ms.numpy.linspace(Tensor(V), Tensor(M[0]), 3), np.linspace(V, M[0], 3), 1e-6)


def test_tilde_is_logical_and_invert_is_not():
    x = Tensor([1, 0, 2], ms.int32)
    assert (~x).tolist() == ms.jit(lambda x: ~x)(x).tolist() == [False, True, False]
    assert np.invert(x).tolist() == ops.invert(x).tolist() == [-2, -1, -3]


@pytest.mark.parametrize(
    "name, a, b", [("betaln", 1e6, 1), ("binom", 1e5, 2), ("beta", 1e5, 2), ("rel_entr", 1e6, 1e6 + 1)]
)
def test_special_functions_of_float32_do_not_cancel(name, a, b):
    function = getattr(special, name)
    found = function(Tensor([a], ms.float32), Tensor([b], ms.float32))
    assert found.dtype == ms.float32
    np.testing.assert_allclose(found.asnumpy(), function(a, b), 1e-6)


def test_riemanns_zeta_below_one_is_not_nan():
    with pytest.raises(ValueError, match="only from 1 on"):
        ms.jit(lambda x: special.zeta(x))(Tensor([0.5]))


def test_a_flat_index_beyond_the_shape_is_an_error():
    for function in (unravel := lambda at: np.unravel_index(at, (2, 3))), ms.jit(unravel):
        assert [each.tolist() for each in function(Tensor([5]))] == [[1], [2]]
        with pytest.raises((ValueError, IndexError), match="7"):
            function(Tensor([7]))
