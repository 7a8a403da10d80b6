"""`mindspore.scipy`, against SciPy."""

import numpy as np
from ops.records.kit import case, i, m, record, t, v, w, x, z, zm
from ops.records.scientific import scipys

definite, hermitian = m @ m.T / 9, (zm @ zm.conj().T / 9).astype("c8")
tall, pivots = np.ascontiguousarray(x.T), np.array([2, 2, 2], "i4")


def orthonormal(name, usual_axes):
    def transform(x, type=2, lengths=None, axes=usual_axes, norm="ortho"):
        return scipys(name)(x, type, lengths, axes, norm)

    return transform


for _name in "dct", "idct":
    _others = [case(x, each, 4, 0, norm) for each, norm in zip((1, 2, 3, 4), ("backward", "forward") * 2)]
    record(f"scipy_fft.{_name}", case(x), case(z), *_others, like=orthonormal(_name, -1))
    record(f"scipy_fft.{_name}n", case(t), case(t, 2, (2, 4), (1, 0)), like=orthonormal(f"{_name}n", None))


def linalg(name, *cases, like=None):
    record(f"scipy_linalg.{name}", *cases, like=like or scipys(name, "linalg"))


def cho_factor(a, lower=False):
    """What SciPy leaves in the other triangle depends on its version."""
    return scipys("cholesky", "linalg")(a, lower) + (np.triu(a, 1) if lower else np.tril(a, -1)), lower


def sizes(eigh, *args, **kwargs):
    """The sign of an eigenvector is free."""
    return [abs(each) for each in eigh(*args, **kwargs)]


def eigh(a, b=None, eigvals=None, **options):
    found = scipys("eigh", "linalg")(a, b, subset_by_index=eigvals, **options)
    return found if options.get("eigvals_only") else [abs(each) for each in found]


def lstsq(a, b, driver="gelsy"):
    solution, errors, rank, values = np.linalg.lstsq(a, b)
    return (solution, errors, rank, values) if driver == "gelsd" else (solution, errors[:0], rank, values[:0])


linalg("block_diag", case(x, v, i))
linalg("inv", case(m), case(zm))
linalg("det", case(m), case(zm))
linalg("solve_triangular", case(m, v), case(zm, tall, "C", True), case(m, tall, 1, False, True))
linalg("cholesky", case(definite), case(hermitian, True))
linalg("cho_factor", case(definite), case(hermitian, True), like=cho_factor)
linalg("cho_solve", case((m, False), v), case((zm, True), tall))
linalg("lu_factor", case(m[::-1].copy()), case(zm))
linalg("lu", case(tall), case(z), case(m[::-1].copy(), True))
linalg("lu_solve", case((m, pivots), v).known_sizes(), case((zm, pivots), tall, 2).known_sizes())
linalg(
    "eigh",
    case(m, eigvals_only=True, eigvals=(1, 2)),
    case(zm, lower=False).through(sizes),
    *(case(m, hermitian, type=each).through(sizes) for each in (1, 2, 3)),
    like=eigh,
)
linalg("lstsq", case(tall, v), case(tall, zm, driver="gelsd").known_sizes(), like=lstsq)


def bowl(point, centre):
    return ((point - centre) ** 2 * (point * 0 + 1).cumsum(0)).sum()


def lowest(minimize, centre, method):
    return minimize(bowl, centre * 0, (centre,), method).x


def line_step(line_search, start):
    """From 1 along -4, the bottom of a parabola is a quarter of the way."""
    return line_search(lambda point: (point**2).sum(), start, -4 * start).a_k


record(
    "scipy_optimize.minimize",
    *(case(w, method).through(lowest).rough() for method in ("BFGS", "LBFGS")),
    like=lambda centre, method: centre,
)
record("scipy_optimize.line_search", case(v).through(line_step).rough(), like=lambda start: 0.25)


def assignment(costs, maximize, limit=None):
    found = scipys("linear_sum_assignment", "optimize")(costs[:, :limit], maximize)
    return [np.pad(each, (0, min(costs.shape) - len(each)), constant_values=-1) for each in found]


record("scipy_optimize.linear_sum_assignment", case(x, False), case(m, True, 2), like=assignment)
