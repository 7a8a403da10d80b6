"""Each pass, as text before and after."""

import re

import numpy as np
import pytest
from backends.graphs import ShuffledEvaluator

import msnb as ms
from msnb import Parameter, Tensor, ops
from msnb.ir import parse, verify
from msnb.passes.lower.effects import order_effects
from msnb.passes.lower.exits import lower_exits
from msnb.passes.lower.inline import inline_calls
from msnb.passes.optimize.cse import merge_common_subexpressions
from msnb.passes.optimize.dce import remove_dead_code
from msnb.passes.optimize.fold import fold_constants
from msnb.passes.optimize.loads import merge_loads
from msnb.passes.optimize.simplify import simplify

HEAD = "graph g(%x: F, %c: bool[], %p: ref<F>, %q: ref<F>) -> (F)"


def graph(body, head=HEAD, others=""):
    return parse(f"{head} {{ {body} }} {others}".replace("F", "float32[]").replace(";", "\n"))


def shape_of(graph):
    """The text, with values numbered in order so that their names do not matter."""
    numbers = {}
    text = re.sub(r"  # line \d+", "", str(graph))
    return re.sub(r"%[\w.]+", lambda name: f"%{numbers.setdefault(name[0], len(numbers))}", text)


def check(run, before, after):
    original = str(before)
    result = run(before)
    verify(result)
    assert shape_of(result) == shape_of(after)
    assert str(before) == original


def test_an_early_return_takes_the_rest_into_the_other_arm():
    check(
        lower_exits,
        graph("if(%c) then { return %x } else { yield }; %y: F = neg(%x); return %y"),
        graph("%r: F = if(%c) then { yield %x } else { %y: F = neg(%x); yield %y }; return %r"),
    )


def test_a_break_becomes_a_flag():
    check(
        lower_exits,
        graph("""%r: F = loop ^1(%x) test(%a: F) { yield bool(True), %a } body(%b: F) {
                   if(%c) then { break ^1 %b } else { yield }
                   %n: F = neg(%b); continue ^1 %n }; return %r"""),
        graph("""%r: F, %go: bool[] = loop ^1(%x, bool(True)) test(%a: F, %g: bool[]) { yield %g, %a, %g }
                 body(%b: F, %h: bool[]) { %on: bool[] = logical_not(%c)
                   %v: F = if(%c) then { yield %b } else { %n: F = neg(%b); yield %n }; continue ^1 %v, %on }
                 return %r"""),
    )


def test_calls_are_inlined():
    callee = "graph f(%a: F) -> (F) { %b: F = neg(%a); return %b }"
    check(
        inline_calls,
        graph('%y: F = call(%x) graph="f"; %z: F = call(%y) graph="f"; return %z', others=callee),
        graph("%y: F = neg(%x); %z: F = neg(%y); return %z"),
    )


def test_reads_share_a_token_and_a_write_waits_for_them():
    check(
        order_effects,
        graph(
            """%a: F = Load(%p); %b: F = Load(%q); %w: F = Assign(%p, %b)
               %o: object = print(%a) text="{}"; return %a"""
        ),
        graph(
            """%a: F = Load(%p, %u); %b: F = Load(%q, %u); %u1: U = UpdateState(%u, %a, %b)
               %w: F = Assign(%p, %b, %u1); %u2: U = UpdateState(%u1, %w)
               %o: object = print(%a, %io) text="{}"; %io1: IO = UpdateState(%io, %o)
               %r: F = Depend(%a, %u2, %io1); return %r""",
            HEAD.replace(") ->", ", %u: U, %io: IO) ->"),
        ),
    )


def test_folding_takes_the_branch_that_constants_decide():
    check(
        fold_constants,
        graph("""%k: F = add(float32(1), float32(2)); %t: bool[] = less(%k, float32(5))
                 %r: F = if(%t) then { %y: F = mul(%x, %k); yield %y } else { yield %x }; return %r"""),
        graph("%y: F = mul(%x, float32(3)); return %y"),
    )


def test_folding_leaves_a_failing_node_for_the_run():
    failing = graph("%k: int = scalar_floordiv(1, 0); return %x")
    check(fold_constants, failing, failing)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("%a: F = mul(float32(1), %x); %b: F = sub(%a, float32(0)); return %b", "return %x"),
        ("%a: F = neg(%x); %b: F = neg(%a); return %b", "%a: F = neg(%x); return %x"),
        ("%a: F = pow(%x, float32(2)); return %a", "%a: F = mul(%x, %x); return %a"),
        (
            "%r: F = if(%c) then { yield %x } else { yield %x }; return %r",
            "if(%c) then { yield } else { yield }; return %x",
        ),
        ("%a: F = mul(%x, float32(0)); %b: F = sub(%a, %a); %d: F = div(float32(1), %b); return %d", None),
        ("%a: float32[3] = mul(%x, float32[3](1)); return %x", None),
    ],
)
def test_simplification_keeps_every_result(before, after):
    check(simplify, graph(before), graph(after or before))


def test_choosing_between_true_and_false_is_the_condition():
    def ops_for(then, otherwise):
        choose = lambda x: ms.ops.where(x > 0, ms.Tensor(then), ms.Tensor(otherwise))  # noqa: E731
        return [node.op for node in ms.explain(choose, ms.Tensor([1.0, -1.0])).stages["dce"].body.nodes]

    assert ops_for(True, False) == ["greater"]
    assert ops_for(False, True) == ops_for(1, 0) == ["greater", "where"]


def test_cse_sees_into_regions_but_not_out_of_them():
    check(
        merge_common_subexpressions,
        graph("""%a: F = mul(%x, float32(0.0)); %m: F = mul(%x, float32(-0.0))
                 %r: F = if(%c) then { %b: F = mul(float32(0.0), %x); %s: F = sin(%b); yield %s }
                 else { yield %m }
                 %t: F = sin(%a); return %t"""),
        graph("""%a: F = mul(%x, float32(0.0)); %m: F = mul(%x, float32(-0.0))
                 %r: F = if(%c) then { %s: F = sin(%a); yield %s } else { yield %m }
                 %t: F = sin(%a); return %t"""),
    )


def test_loads_merge_across_a_write_to_another_parameter_only():
    check(
        merge_loads,
        graph("""%a: F = Load(%p); %b: F = Load(%q); %w: F = Assign(%q, %x)
                 %d: F = Load(%p); %e: F = Load(%q); %r: F = add(%d, %e); return %r"""),
        graph("""%a: F = Load(%p); %b: F = Load(%q); %w: F = Assign(%q, %x)
                 %e: F = Load(%q); %r: F = add(%a, %e); return %r"""),
    )


def test_dead_code_goes_with_its_loop_variables_and_effects_stay():
    check(
        remove_dead_code,
        graph("""%l: F = Load(%q); %w: F = Assign(%p, %x)
                 %r: F, %d: F = loop ^1(%x, %l) test(%a: F, %e: F) { yield %c, %a, %e }
                 body(%b: F, %f: F) { %n: F = neg(%b); %g: F = add(%f, %n); continue ^1 %n, %g }
                 return %r"""),
        graph("""%w: F = Assign(%p, %x); %r: F = loop ^1(%x) test(%a: F) { yield %c, %a }
                 body(%b: F) { %n: F = neg(%b); continue ^1 %n }; return %r"""),
    )


def test_shuffled_schedules_agree_after_auto_monad_and_not_before(capsys):
    p = Parameter(Tensor(1.0))

    def f(x):
        before = p * x
        print("first")
        ops.assign(p, x)
        print("second")
        return before + p * 100

    stages = ms.explain(f, Tensor(5.0)).stages

    def outcomes(stage):
        found = set()
        for seed in range(30):
            p.set_data(Tensor(1.0))
            [result] = ShuffledEvaluator(stages[stage], seed).run([np.array(5, np.float32), p])
            found.add((result.item(), capsys.readouterr().out))
        return found

    assert outcomes("effects") == outcomes("dce") == {(505, "first\nsecond\n")}
    assert len(outcomes("parse")) > 2


@pytest.mark.parametrize("start, passes", [(0, 100), (100, 0)])
def test_a_gradient_through_a_loop_needs_no_flag_if_the_loop_is_sure_to_run(start, passes):
    def f(x):
        scale, total, i = x.sqrt(), x * 0, ms.Tensor(start)
        while i < 100:
            total, i = total + scale, i + 1
        return total

    gradient = ms.jit(ms.grad(f))
    assert gradient(ms.Tensor(4.0)).item() == passes / 4
    if passes:
        assert "if" not in {node.op for node in ms.explain(gradient, ms.Tensor(4.0)).graph.nodes()}
    else:  # the square root has no slope at 0, but no gradient reaches it
        assert gradient(ms.Tensor(0.0)).item() == 0
