"""What a declaration gives, whatever the operation. `test_records.py` checks each operation."""

import inspect
import pickle

import numpy as np
import pytest
from helpers import ops_of
from primitives.cases import cases_from_records

import msnb as ms
from msnb import Parameter, Tensor, mint, ops
from msnb.core import recording
from msnb.numpy.overrides import OVERRIDES
from msnb.ops.declaring import Gives, names, operation


@pytest.fixture
def declared(monkeypatch):
    """Declares a function in tables of its own, and gives the one that `ops` would have."""
    for namespace in names.SPELLINGS:
        monkeypatch.setitem(names.SPELLINGS, namespace, {})
    before = set(vars(Tensor))
    yield lambda function, **spellings: operation(**spellings)(function)
    for name in set(vars(Tensor)) - before:
        delattr(Tensor, name)


def test_one_declaration_gives_every_spelling(declared):
    def times_by(input, factor=2):
        """A multiple."""
        return input * factor

    declared(
        times_by, method=True, in_place=True, operator=True, settings=("factor",), mint=True, ufunc="scale"
    )
    x, made = Tensor([1.0]), {space: names.names_in(space) for space in ("ops", "mint", "numpy")}
    results = made["ops"]["times_by"](x), made["ops"]["TimesBy"](3)(x), made["mint"]["times_by"](x, 4)
    assert [each.item() for each in (*results, x.times_by(5), made["numpy"]["scale"](x, 6))] == [
        2,
        3,
        4,
        5,
        6,
    ]
    assert x.times_by_(7) is x and x.item() == 7
    assert all(each.__doc__.startswith("A multiple.") for found in made.values() for each in found.values())


def test_a_name_can_be_taken_once(declared):
    declared(lambda x: x, ops=False, mint="twice")
    with pytest.raises(ValueError, match="`mint.twice` is declared twice"):
        declared(lambda x: x, ops=False, mint="twice")
    with pytest.raises(ValueError, match="`Tensor.tolist` is declared twice"):
        declared(lambda x: x, ops=False, method="tolist")


def shown(function):
    return [(each.name, each.default) for each in inspect.signature(function).parameters.values()]


def test_signatures_are_real():
    required = inspect.Parameter.empty
    assert shown(ops.ReduceSum) == [("keep_dims", False), ("skip_mode", False)]
    assert shown(ops.ReduceSum()) == [("x", required), ("axis", ())]
    assert "ReduceSum(keep_dims, skip_mode)(x, axis=())" in ops.ReduceSum.__doc__
    assert shown(Tensor([1.0]).add_) == [("other", required), ("alpha", 1)]
    assert shown(ms.numpy.exp) == [("x", required), ("dtype", None)]
    assert "`dim` is also called" in mint.amax.__doc__
    assert shown(mint.amax)[:3] == [("input", required), ("dim", None), ("keepdim", False)]
    assert shown(ops.floor_div) == [("x", required), ("y", required)]


def test_a_renamed_parameter_is_taken_under_both_names():
    x = Tensor([[1.0, 4.0]])
    assert ops.sqrt(x=x).tolist() == ops.sqrt(input=x).tolist() == ms.numpy.sqrt(x=x).tolist() == [[1, 2]]
    assert ms.numpy.subtract(x2=1, x1=x).tolist() == [[0, 3]]
    assert ms.numpy.swapaxes(x[None], axis1=0, axis2=2).shape == (2, 1, 1)


def test_every_form_can_be_pickled():
    for each in (
        ops.exp,
        ops.absolute,
        mint.exp,
        mint.transpose,
        ms.numpy.exp,
        Tensor.exp_,
        Tensor.view,
        ops.Exp,
    ):
        assert pickle.loads(pickle.dumps(each)) is each


def test_the_words_for_an_argument():
    x = Tensor([[1.0, 2.0]])
    assert x.mean(dim=1, keepdim=True).tolist() == x.mean(axis=1, keepdims=True).tolist() == [[1.5]]
    for call in lambda: x.mean(dim=0, axis=1), lambda: x.max(0, axis=1), lambda: x.std(axis=0, dim=1):
        with pytest.raises(TypeError, match="two names"):
            call()


@pytest.mark.parametrize("make", [Tensor, Parameter, lambda data: Tensor([data])[0]])
@pytest.mark.parametrize("body", [lambda x: x, lambda x: x[:1], lambda x: x[0], lambda x: x.T])
def test_a_result_is_a_tensor_of_its_own(declared, make, body):
    plain = declared(lambda x: body(x), ops=False, mint="plain")
    nested = declared(lambda xs: [(body(xs[0]),)], ops=False, mint="nested")

    def write(x):
        for result in plain(x), plain(x=x), nested([x])[0][0]:
            result.add_(1)
        return x * 1

    for function in write, ms.jit(write):
        x = make([1.0, 2.0])
        assert function(x).tolist() == x.tolist() == [1, 2]


def test_a_result_keeps_its_value_when_the_input_is_written(mode):
    @ms.jit if mode == ms.GRAPH_MODE else lambda function: function
    def parts(x):
        results = ops.flip(x, 0), ops.split(x, 1)[1], x.narrow(0, 0, 1), x.unbind()[0]
        x.zero_()
        return results

    for make in Tensor, Parameter:
        assert [each.tolist() for each in parts(make([1.0, 2.0]))] == [[2, 1], [2], [1], 1]


def test_parting_a_result_adds_no_node(declared):
    def body(x):
        return x[1:], x.T, x

    parted, shared = (
        declared(body, ops=False, mint=each.name, gives=each) for each in (Gives.OWN, Gives.VIEW)
    )

    def nodes(function, x):
        return ops_of(ms.explain(lambda x: [each.sum() for each in function(x)], x).steps[0].graph)

    for x in Tensor([1.0, 2.0]), Parameter([1.0, 2.0]):
        assert sorted(nodes(parted, x)) == sorted(nodes(shared, x))


@recording.branches_on_tensors
def smaller_one(x, y):
    return x if x < y else y


def test_the_front_ends_marks_hold(declared):
    @recording.guards_its_own_reads
    def ignoring(x, thing):
        return x

    assert declared(ignoring).__code__ in recording.GUARD_THEIR_OWN_READS
    assert ops.exp.__code__ not in recording.GUARD_THEIR_OWN_READS
    compiled = ms.jit(declared(smaller_one))
    assert [compiled(Tensor(a), Tensor(2.0)).item() for a in (1.0, 3.0)] == [1, 2]


def test_an_error_names_the_users_variables():
    for product in ops.matmul, mint.matmul, ops.MatMul(), Tensor.matmul:
        with pytest.raises(ms.CompileError, match=r"`left` float32\[2, 3\] and `right`"):
            ms.jit(lambda left, right: product(left, right))(ops.ones((2, 3)), ops.ones((2, 3)))  # noqa: B023


def test_only_a_tensor_is_written_in_place():
    for function in ops.relu, mint.nn.functional.dropout:
        with pytest.raises(TypeError, match="only a Tensor can be written in place"):
            function(np.ones(2), inplace=True)


def test_an_override_takes_its_options_in_numpys_order():
    x = Tensor([[3.0, np.nan], [1.0, 2.0]])
    assert OVERRIDES[np.mean](x[1], 0, np.float64).dtype is ms.float64
    for function, *args in (np.nan_to_num, True), (np.argsort, 0, "stable"), (np.add, x, x), (np.max, 0, x):
        with pytest.raises(TypeError, match="unexpected keyword"):
            OVERRIDES[function](x, *args)


def test_a_record_gives_cases_to_the_primitives_that_it_calls():
    found = cases_from_records({"acosh", "cumprod"})
    assert all((each.operands[0] > 1).all() and each.is_smooth for each in found["acosh"])
    assert {each.attrs["axis"] for each in found["cumprod"]} == {0, 1}
