"""Passes that users write."""

import functools
import types

import numpy as np
import pytest

import msnb as ms
from msnb import Parameter, Tensor, ops
from msnb.exercises import count_ops
from msnb.rewrite import Constant, Term, add_pass, added_passes, remove_pass

X = Tensor([1.0, 2.0])
FACTOR = 2.0


@pytest.fixture(autouse=True)
def no_pass_is_left():
    yield
    for name in added_passes():
        remove_pass(name)


def log_of_exp(term):
    """log(exp(x)) is x.

    Unless exp overflows."""
    match term:
        case Term("log", [Term("exp", [x])]):
            return x


def ops_of(function, *args):
    return dict(count_ops(ms.explain(function, *args).graph))


def test_a_pass_is_a_stage_and_reaches_into_regions_and_recursion():
    def climb(x):
        return x if x.sum() > 50 else climb(ops.log(ops.exp(x)) * 2)

    def f(x):
        while x.sum() < 10:
            x = ops.log(ops.log(ops.exp(ops.exp(x)))) + 1
        return climb(x)

    add_pass(log_of_exp)
    compilation = ms.explain(f, X)
    names = [*compilation.stages]
    assert names[names.index("cse") + 1 :][:2] == ["log_of_exp", "dce"]
    assert [step.summary for step in compilation.steps if step.name == "log_of_exp"] == ["log(exp(x)) is x."]
    assert not {"log", "exp"} & {*count_ops(compilation.stages["dce"])}
    assert [ms.jit(f)(X).tolist() for _ in range(4)] == [[40, 48]] * 4


def test_new_nodes_keep_the_place_and_name_of_the_old_and_are_folded():
    @add_pass
    def reciprocal(term):
        match term:
            case Term("div", [x, Constant() as divisor]):
                return x * (1 / divisor)

    def f(x):
        quarter = x / 4
        return quarter

    stages = ms.explain(f, X).stages
    [old, _], [new, _] = stages["cse"].nodes(), stages["reciprocal"].nodes()
    assert (new.op, new.inputs[1].data, new.outputs[0].name) == ("mul", 0.25, "quarter")
    assert (new.source.text, new.origin) == ("x / 4", (old.uid,))


def test_what_a_rule_sees():
    seen, p, row = {}, Parameter(Tensor(2.0), "p"), Tensor([3.0, 4.0])
    add_pass(before="fold")(look := lambda_named("look", lambda term: seen.__setitem__(term.op, term)))
    ms.explain(lambda x: ((x * p + 1) - row).reshape(2, 1).sum(0), X)
    assert look.__name__ in added_passes() and {*seen} == {"mul", "add", "sub", "reshape", "sum"}
    assert [(each.op, each.inputs) for each in seen["mul"].inputs] == [("input", []), ("Load", [])]
    assert repr(seen["add"]) == "add(mul(x, Load(p)), 1)" and isinstance(seen["add"].inputs[1], Constant)
    assert (seen["sub"].inputs[1].op, isinstance(seen["sub"].inputs[1], Constant)) == ("constant", False)
    assert seen["reshape"].inputs[1:] == [2, 1]
    assert (seen["sum"].attrs["axes"], seen["sum"].shape) == ((0,), (1,))


def lambda_named(name, function):
    function.__name__ = name
    return function


@pytest.mark.parametrize("before, is_seen", [("cse", False), ("dce", True)])
def test_the_place_in_the_pipeline_decides_which_terms_are_the_same(before, is_seen):
    @add_pass(before=before)
    def doubling(term):
        match term:
            case Term("add", [a, b]) if a is b:
                return a * 2

    assert ("add" not in ops_of(lambda x: ops.sin(x) + ops.sin(x), X)) == is_seen


def test_a_rule_that_would_never_stop_is_applied_once():
    @add_pass
    def shift(term):
        return term + 1

    assert ms.jit(lambda x: x * 3)(X).tolist() == [4, 7]


def test_adding_replacing_and_removing_recompile():
    f = ms.jit(lambda x: -x)
    results = [f(X).tolist()]
    for factor in (2, 3):

        @add_pass
        def wrong(term, factor=factor):
            return term.inputs[0] * factor

        results += [f(X).tolist(), f(X).tolist()]
    assert added_passes() == ["wrong"]
    remove_pass(wrong)
    remove_pass(wrong)  # as when a cell is run again
    assert [*results, f(X).tolist()] == [[-1, -2], [2, 4], [2, 4], [3, 6], [3, 6], [-1, -2]]
    assert [*ms.cache_info(f).reasons][1:] == ["the pass `wrong` was added", "the pass `wrong` was replaced"]


def test_a_hot_function_notices_a_new_pass():
    f = ms.jit(lambda x: ops.log(ops.exp(x)))
    large = Tensor([200.0])
    assert [f(large).tolist() for _ in range(20)] == [[np.inf]] * 20
    add_pass(log_of_exp)
    assert f(large).tolist() == [200]


class Settings:
    factor = 2.0

    def get(self):
        return self.factor


def global_factor():
    return FACTOR


@pytest.mark.parametrize("way", ["global", "closure", "list", "attribute", "class", "partial"])
def test_a_change_to_what_a_rule_reads_recompiles(way, monkeypatch):
    factor, factors, box = 2.0, [2.0], types.SimpleNamespace(factor=2.0)
    read = {
        "global": global_factor,
        "closure": lambda: factor,
        "list": lambda: factors[0],
        "attribute": lambda: box.factor,
        "class": Settings().get,
        "partial": functools.partial(sum, factors),
    }[way]

    @add_pass
    def scale(term):
        return term * read()

    f = ms.jit(lambda x: -x)
    assert f(X).tolist() == f(X).tolist() == [-2, -4] and ms.cache_info(f).compilations == 1
    monkeypatch.setitem(globals(), "FACTOR", 5.0)
    monkeypatch.setattr(Settings, "factor", 5.0)
    factor = factors[0] = box.factor = 5.0
    assert f(X).tolist() == [-5, -10]


def test_the_check_names_a_wrong_pass_and_what_it_rewrote():
    @add_pass
    def root_of_square(term):
        match term:
            case Term("sqrt", [Term("mul", [a, b])]) if a is b:
                return a

    def f(x):
        return ops.sqrt(x**2).sum()

    assert ms.graph_check(f, X).ok
    report = ms.graph_check(f, -X)
    assert {finding.culprit for finding in report.findings} - {None} == {"root_of_square"}
    assert "is -3" in repr(report) and "It rewrote this `sqrt`" in repr(report)


P = Parameter(Tensor([1.0, 1.0]), "p")


@pytest.mark.parametrize(
    "answer, error, message",
    [
        (lambda term: 0, TypeError, "returned int"),
        (lambda term: P, TypeError, "returned Parameter"),
        (lambda term: term.sum(), TypeError, r"keep the type float32\[2\], and this one is float32\[\]"),
        (lambda term: term * P, TypeError, "side effect"),
        (lambda term: term if term.inputs[0] == 1 else None, ValueError, "Constant"),
        (lambda term: term.inputs[5], IndexError, "out of range"),
    ],
)
def test_a_rule_that_fails_is_named_with_the_users_line(answer, error, message):
    add_pass(lambda_named("faulty", answer))
    with pytest.raises(error, match=message) as caught:
        ms.jit(lambda x: ops.sin(x))(Tensor([1.0, 2.0]))
    notes = "\n".join(caught.value.__notes__)
    assert "ops.sin(x)" in notes and "remove_pass('faulty')" in notes


def builds_a_pattern(term):
    return Term("exp", [term + term])


def builds_a_constant(term):
    return term * Constant(1)


def has_a_bare_number(term):
    match term:
        case Term("add", [a, 1]):
            return a


def asks_for_a_value(term):
    return term if term.sum() > 0 else None


@pytest.mark.parametrize("x", [Tensor(1.0), X])
@pytest.mark.parametrize(
    "rule, hint, line",
    [
        (builds_a_pattern, "ops.exp(a + b)", 'return Term("exp"'),
        (builds_a_constant, "`Constant(...)` is a pattern", "return term * Constant(1)"),
        (has_a_bare_number, "`Constant(1)` rather than `1`", 'case Term("add", [a, 1])'),
        (asks_for_a_value, "no numbers", "term.sum() > 0"),
    ],
)
def test_a_mix_up_of_patterns_and_values_gets_a_hint_and_the_rules_line(rule, hint, line, x):
    add_pass(rule)
    with pytest.raises((TypeError, ValueError)) as caught:
        ms.jit(lambda x: x + 1)(x)
    assert hint in str(caught.value) and line in caught.value.__notes__[0]


def test_a_term_from_another_branch_is_refused():
    terms = []

    @add_pass
    def hoarder(term):
        if term.op in ("sin", "cos"):
            terms.append(term)
            return terms[0]

    ms.set_context(verify_passes=False)
    with pytest.raises(ValueError, match="`hoarder` has broken the graph"):
        ms.explain(lambda x: ops.sin(x) if x.sum() > 0 else ops.cos(x), X)


def test_passes_see_the_backward_nodes_and_leave_eager_mode_alone():
    @add_pass
    def no_cos(term):
        return ops.zeros_like(term) if term.op == "cos" else None

    slope = ms.grad(lambda x: ops.sin(x).sum())
    assert ms.jit(slope)(X).tolist() == [0, 0]
    assert np.allclose(slope(X), np.cos([1, 2]))


@pytest.mark.parametrize(
    "action, error",
    [
        (lambda: add_pass(log_of_exp, before="effects"), ValueError),
        (lambda: add_pass(lambda term: None), TypeError),
        (lambda: add_pass("dce"), TypeError),
        (lambda: add_pass(lambda_named("cse", lambda term: None)), ValueError),
        (lambda: remove_pass("dce"), ValueError),
    ],
)
def test_refusals(action, error):
    with pytest.raises(error):
        action()
    assert not added_passes()
