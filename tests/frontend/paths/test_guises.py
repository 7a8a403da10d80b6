"""A variable that is a Tensor on one path, and a Parameter or a NumPy array on another. Python decides."""

import numpy as np
import pytest

import msnb as ms
from msnb import Tensor


def chosen(p, x, n):
    return p if n > 0 else x


def after_a_loop(p, x, n):
    while n < 1:
        p, n = p * x, n + 1
    return p


def chosen_twice(p, x, n):
    return chosen(p, x, n) if n < 2 else x * 2


@pytest.mark.parametrize("meet", [chosen, after_a_loop, chosen_twice])
@pytest.mark.parametrize("n", [-1, 1, 2])
def test_an_augmented_assignment_writes_the_parameter_only_on_its_path(meet, n):
    def outcome(mode):
        p, x = ms.Parameter([1.0, 2.0]), Tensor([3.0, 5.0])

        def update(x, n):
            q = meet(p, x, n)
            q += x
            q *= 2
            return (q * x).sum()

        value, slope = mode(ms.value_and_grad(update))(x, Tensor(n))
        return [each.tolist() for each in (value, slope, p, x)]

    assert outcome(ms.jit) == outcome(lambda f: f)


def test_a_clone_is_updated_in_place_as_a_parameter_is():
    p = ms.Parameter(1.0)

    def update(x):
        clone = other_name = p.clone()
        clone += x
        return other_name * x

    for run in ms.value_and_grad(update), ms.jit(ms.value_and_grad(update)):
        assert [each.item() for each in run(Tensor(2.0))] == [6, 3]  # the write cuts the gradient


@pytest.mark.parametrize(
    "use",
    [
        lambda b: b.mean(),
        lambda b: b.max(0),
        lambda b: (2 * b - 1).T[:, 1:].mean(),
        lambda b: np.abs(b).max(0),
        lambda b: [row.mean() for row in b],
        lambda b: b.sort(),
        lambda b: b[0].repeat(2),
        lambda b: b.transpose(0, 1),
        lambda b: isinstance(b, np.ndarray),
        lambda b: type(b) is Tensor,
        lambda b: hasattr(b, "asnumpy"),
    ],
)
@pytest.mark.parametrize("meet", [chosen, after_a_loop, chosen_twice])
def test_a_use_that_would_differ_for_an_array_is_refused(use, meet):
    a = np.array([[2, 1], [4, 4]])
    with pytest.raises(ms.CompileError, match="a NumPy array on one path and a Tensor on another"):
        ms.jit(lambda a, x, n: use(meet(a, x, n)))(a, Tensor(a), Tensor(1))


@pytest.mark.parametrize("passes", [0, 3])
def test_other_uses_of_what_may_be_an_array_give_what_python_does(passes):
    def walk(step, passes):
        x = np.array([1.0, 2.0])
        while passes > 0:
            x, passes = x + np.sin(x[::-1]) * x.sum() * step, passes - 1
        x += 1
        return x.mean() + x.argmax() + abs(-x)[0] + (x * step).max(0)[0] + x.shape[0]

    args = Tensor([0.1, 0.2], ms.float64), Tensor(passes)
    np.testing.assert_allclose(ms.jit(walk)(*args), walk(*args), 1e-12)


def test_an_array_that_an_augmented_assignment_may_have_changed_is_refused():
    def update(a, x, n):
        b = chosen(a, x, n)
        b += 1
        return a

    with pytest.raises(ms.CompileError, match="changed on only some paths"):
        ms.jit(update)(np.ones(2), Tensor(np.ones(2)), Tensor(1))


def test_an_array_can_start_a_loop_of_tensors():
    def f(x):
        h = np.zeros(2, "f4")
        while h.sum() < 5:
            h = h + x
        h /= 2
        return h.max(), h.mean()

    assert [each.item() for each in ms.jit(f)(Tensor([1.0, 2.0]))] == [2, 1.5]


def chosen_among_parameters(p, x, n):
    return chosen(p if n < 2 else OTHER, x, n)


def after_a_recursion(p, x, n):
    return p if n > 0 else after_a_recursion(p * x, x, n + 1)


def in_a_dict(p, x, n):
    state = {"h": p}
    if n < 1:
        state["h"] = x * 3
    return state["h"]


def through_an_early_return(p, x, n):
    for _ in range(2 - n):
        if n < 0:
            return x * 3
    return p


OTHER = ms.Parameter([7.0, 9.0])
MEETINGS = [chosen, after_a_loop, chosen_twice, in_a_dict, through_an_early_return, after_a_recursion]


def assigned(p, q, n):
    before = q * q
    ms.ops.assign(p, p * 10)
    return before + q


def indexed(p, q, n):
    first = q[:1]
    p[0] = 4.0
    return q * first


def in_a_branch(p, q, n):
    if n < 2:
        p += q
    return q * q


def in_a_loop(p, q, n):
    total = q * 0
    for _ in range(n + 2):
        total = total + q * p
        p += 1
    return total + q


def in_a_recursion(p, q, n):
    def count_down(n):
        p.add_(1)
        return p * 1 if n < 1 else count_down(n - 1)

    return count_down(n) * q


def by_an_optimizer(p, q, n):
    ms.ops.ApplyGradientDescent()(p, 0.5, q * 1)
    return q * q


@pytest.mark.parametrize("meet", MEETINGS)
@pytest.mark.parametrize("write", [assigned, indexed, in_a_branch, in_a_loop, by_an_optimizer])
def test_a_later_write_to_the_parameter_is_seen_on_its_path(meet, write):
    def outcomes(mode):
        p, x = ms.Parameter([1.0, 2.0]), Tensor([0.5, 0.25])
        run = mode(ms.value_and_grad(lambda x, n: (write(p, meet(p, x, n), n) * x).sum(), 0, [p]))
        results = (run(x, Tensor(n)) for n in (-1, 1, 2))
        return [[value, *by_x, *by_p, *p.copy()] for value, (by_x, (by_p,)) in results]

    np.testing.assert_allclose(outcomes(ms.jit), outcomes(lambda f: f), 1e-6)


@pytest.mark.parametrize("meet", MEETINGS)
@pytest.mark.parametrize("n", [-1, 1])
def test_a_result_that_is_the_parameter_on_this_run_stays_tied_to_it(meet, n):
    def outcome(mode):
        p, x = ms.Parameter([1.0, 2.0]), Tensor([3.0, 5.0])
        q = mode(lambda x, n: meet(p, x, n))(x, Tensor(n))
        p += 10
        seen = q.tolist()
        q[0] = 0
        q += 1
        return isinstance(q, ms.Parameter), seen, q.tolist(), p.tolist(), x.tolist()

    assert outcome(ms.jit) == outcome(lambda f: f)


@pytest.mark.parametrize(("meet", "write"), [(chosen_among_parameters, assigned), (chosen, in_a_recursion)])
def test_a_write_that_no_flag_can_follow_is_refused(meet, write):
    p = ms.Parameter([1.0, 2.0])
    with pytest.raises(ms.CompileError, match="on only some paths"):
        ms.jit(lambda x, n: write(p, meet(p, x, n), n))(Tensor([3.0, 5.0]), Tensor(1))


def test_a_result_that_no_flag_can_tie_to_its_parameter_says_so(recwarn):
    p = ms.Parameter([1.0, 2.0], "p")
    choose = ms.jit(lambda x, n: chosen_among_parameters(p, x, n))
    assert choose(Tensor([3.0, 5.0]), Tensor(0)).tolist() == [3, 5] and not recwarn
    with pytest.warns(RuntimeWarning, match="eager code may give the Parameter `p`") as caught:
        assert choose(Tensor([3.0, 5.0]), Tensor(1)).tolist() == [1, 2]
    assert caught[0].filename == __file__


def matches(q):
    match q:
        case ms.Parameter():
            return 1
    return 0


@pytest.mark.parametrize(
    "ask",
    [
        lambda q: isinstance(q, ms.Parameter),
        lambda q: type(q) is Tensor,
        lambda q: q.__class__ is Tensor,
        lambda q: hasattr(q, "name"),
        lambda q: getattr(q, "name", None) is None,
        matches,
    ],
)
def test_a_question_that_a_parameter_would_answer_otherwise_is_refused(ask):
    p = ms.Parameter([1.0, 2.0])
    with pytest.raises(ms.CompileError, match="a Parameter on one path and a Tensor on another"):
        ms.jit(lambda x, n: x * ask(chosen(p, x, n)))(Tensor([3.0, 5.0]), Tensor(1))


@pytest.mark.parametrize("n", [0, 1])
@pytest.mark.parametrize("other", [ms.Parameter([1.0, 2.0]), 0])
def test_other_questions_about_the_class_get_pythons_answer(other, n):
    def ask(x, n):
        q = chosen(other, x, n)
        return isinstance(q, Tensor), hasattr(q, "shape"), getattr(q, "ndim", 7), getattr(q, "none", 3)

    assert ms.jit(ask)(Tensor([3.0, 5.0]), Tensor(n)) == ask(Tensor([3.0, 5.0]), Tensor(n))


@pytest.mark.parametrize("meet", [chosen, after_a_loop, chosen_twice])
@pytest.mark.parametrize("other", [ms.Parameter([1.0, 2.0]), np.array([1.0, 2.0], np.float32)])
def test_whether_it_is_what_it_was_on_one_path_is_refused(other, meet):
    with pytest.raises(ms.CompileError, match="whether these are one object"):
        ms.jit(lambda x, n: meet(other, x, n) is other)(Tensor([3.0, 5.0]), Tensor(1))


def test_it_is_never_another_parameter():
    p, another = ms.Parameter([1.0, 2.0]), ms.Parameter([1.0, 2.0])
    assert ms.jit(lambda x, n: chosen(p, x, n) is another)(Tensor([3.0, 5.0]), Tensor(1)) is False


def increased(q):
    q += 1
    return q.sum()


@pytest.mark.parametrize(
    "derivative",
    [
        lambda p, q: ms.grad(lambda q: (q * p).sum())(q),
        lambda p, q: ms.grad(lambda q: q.sum(), 0, [p])(q),
        lambda p, q: ms.grad(lambda a, b: (a * b).sum(), (0, 1))(q, q),
        lambda p, q: ms.jvp(lambda q: q * p, q, ms.ops.ones(2)),
        lambda p, q: ms.vjp(lambda q: q * p, q)[0],
        lambda p, q: ms.grad(increased)(q),
    ],
)
def test_a_derivative_that_would_differ_for_a_parameter_is_refused(derivative):
    p = ms.Parameter([1.0, 2.0])
    with pytest.raises(ms.CompileError, match="a Parameter on one path"):
        ms.jit(lambda x, n: derivative(p, chosen(p, x, n)))(Tensor([3.0, 5.0]), Tensor(1))


@pytest.mark.parametrize("n", [0, 1])
def test_a_derivative_by_what_may_be_a_parameter_that_is_read_by_no_other_name(n):
    p, w = ms.Parameter([1.0, 2.0]), ms.Parameter([2.0, 3.0])
    slope = ms.jit(lambda x, n: ms.grad(lambda q: (q * q * w).sum())(chosen(p, x, n)))
    x = Tensor([3.0, 5.0])
    assert slope(x, Tensor(n)).tolist() == (2 * chosen(p, x, n) * w).tolist()


@pytest.mark.parametrize("n", [1, 2])
@pytest.mark.parametrize(
    "factor, last",
    [
        (np.float32(3), lambda z: z),
        (np.array([3.0, 1.0]), lambda z: z[0]),
        (np.complex128(3j), abs),
        (Tensor([3.0, 1.0]), lambda z: z.max(0)[0]),
    ],
)
def test_a_differentiated_float_meets_other_values_as_any_number_does(factor, last, n):
    def scaled(a, n):
        for _ in range(n):
            a = a * factor
        return last(a)

    value, slope = ms.jit(ms.value_and_grad(scaled))(2.0, Tensor(n))
    assert (float(value), float(slope)) == pytest.approx((2 * 3**n, 3**n))


@pytest.mark.parametrize("other", [ms.Parameter([1.0, 2.0]), Tensor([1.0, 2.0])])
def test_what_a_tensor_chose_has_no_id(other):
    with pytest.raises(ms.CompileError, match="no `id`"):
        ms.jit(lambda x, n: id(chosen(other, x, n)) == id(other))(Tensor([3.0, 5.0]), Tensor(1))
