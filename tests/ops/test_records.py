"""The standard checks, which each record gives to every spelling of its name."""

import functools
import inspect
import json
from pathlib import Path

import numpy as np
import pytest
from ops import spellings
from ops.records import kit
from ops.records.kit import RECORDS, leaves
from ops.spellings import arguments_of, run, tensors_of, ways_to_call

import msnb as ms
from msnb import Parameter, Tensor
from msnb.core import trees
from msnb.numpy.overrides import OVERRIDES, overriding

CASES = [(record, case) for record in RECORDS.values() for case in record.cases]


def over(cases):
    ids = [f"{record.name}-{record.cases.index(case)}" for record, case in cases]
    return pytest.mark.parametrize("record, case", cases, ids=ids)


@pytest.fixture(autouse=True)
def without_the_verifier():
    ms.set_context(verify_passes=False)  # the passes have tests of their own, and these are many


def seeded(function, *args):
    ms.set_seed(0)
    return function(*args)


def assert_matches(results, expected, in_dtype=True, what=""):
    actual = kit.described(results)
    assert [each[not in_dtype : 2] for each in actual] == [each[not in_dtype : 2] for each in expected], what
    for (dtype, _, ours), (_, _, theirs) in zip(actual, expected):
        np.testing.assert_allclose(
            ours, theirs, rtol=2e-3 if dtype == "float16" else 1e-4, atol=2e-5, err_msg=what
        )


# Every name has a record and help


def test_every_public_name_has_one_record():
    covered = [name for record in RECORDS.values() for name in spellings.names_of(record)]
    assert sorted(name for name in covered if ".__" not in name) == sorted(spellings.public_names())


def test_every_public_name_has_help_and_a_signature():
    things = {name: spellings.find(name) for name in spellings.public_names()}
    things = {name: each for name, each in things.items() if callable(each) or isinstance(each, property)}

    def has_help(name):
        spelling = spellings.spelling_of(name)
        return (spelling.declaration.definition if spelling else things[name]).__doc__

    def says_nothing(thing):
        kinds = [each.kind for each in inspect.signature(thing).parameters.values() if each.name != "self"]
        return kinds == [inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD]

    assert [name for name in things if not has_help(name)] == []
    assert [name for name, each in things.items() if callable(each) and says_nothing(each)] == []


def test_constants():
    constants = [record for record in RECORDS.values() if not record.cases]
    np.testing.assert_equal(
        {each.name: getattr(found := spellings.find(each.name), "dtype", found) for each in constants},
        {each.name: each.value for each in constants},
    )


# Values, and what results share


@functools.cache
def recorded(peer):
    return json.loads((Path(__file__).parent / f"{peer}.json").read_text())


def from_numpy(function, case):
    args, kwargs = kit.arguments(case, [np.array(each) for each in kit.arrays_of(case)])
    with np.errstate(all="ignore"):
        return kit.described(function(*args, **kwargs))


def answer_for(record, case):
    peer = record.peer_of(case)
    if peer in (None, kit.NUMPY):
        return {
            "value": from_numpy(
                getattr(np, record.name_of(case).split(".")[1]) if peer else record.like, case
            )
        }
    assert record.call_text(case) in recorded(peer), "give it a `like`, or run scripts/compare_ops.py"
    return recorded(peer)[record.call_text(case)]


def check_value(record, case, result, tensors, what):
    answer = kit.answer_in(case, result, tensors)
    if record.holds:
        assert record.holds(*(each.asnumpy() if isinstance(each, Tensor) else each for each in answer)), what
    else:
        in_dtype = record.peer_of(case) in (kit.MINDSPORE, kit.TORCH)
        assert_matches(answer, answer_for(record, case)["value"], in_dtype, what)


def contents(tensors):
    return [each.asnumpy() for each in tensors]


def overwrite(tensor):
    """Change every element."""
    tensor.copy_(tensor == 0)


def check_sharing(record, case, result, tensors, what):
    results = [each for each in leaves(result) if isinstance(each, Tensor)]
    for tensor, array in zip(tensors, kit.arrays_of(case)):
        if not isinstance(array, kit.State):
            np.testing.assert_array_equal(tensor.asnumpy(), array, err_msg=f"{what} wrote an input")
    if record.shares == "storage":
        overwrite(result)
        whole = tensors[0].asnumpy(), kit.arrays_of(case)[0]
        now, before = (record.like(each) for each in whole) if tensors[0].is_complex() else whole
        np.testing.assert_array_equal(now, before == 0, err_msg=what)
    elif record.shares is None:
        assert not any(isinstance(each, Parameter) for each in results), what
        everything = tensors + results
        for at, written in enumerate(everything):
            others = everything[:at] + everything[at + 1 :]
            before = contents(others)
            overwrite(written)
            np.testing.assert_equal(contents(others), before, err_msg=f"{what} gave an alias")


def fits_in_place(record, case, ways):
    if ways[0].is_in_place:
        return True
    tensors = tensors_of(case)
    result = run(ways[0], case, tensors)
    return (result.shape, result.dtype) == (tensors[0].shape, tensors[0].dtype)


def usable_ways(record, case):
    ways = ways_to_call(record, case)
    return [way for way in ways if not way.is_in_place or fits_in_place(record, case, ways)]


@pytest.mark.parametrize("name", [name for name, record in RECORDS.items() if record.cases])
def test_every_spelling_gives_the_right_value_and_shares_only_what_it_should(name):
    record, called = RECORDS[name], set()
    for case in record.cases:
        for way in usable_ways(record, case):
            tensors, what = tensors_of(case), f"{way.name}, in {record.call_text(case)},"
            result = seeded(run, way, case, tensors)
            check_value(record, case, result, tensors, what)
            if way.is_in_place:
                assert result is tensors[0], what
            else:
                check_sharing(record, case, result, tensors, what)
            called.add(way.name)
    assert called == set(spellings.names_of(record)), "no case fits these spellings"


@pytest.mark.parametrize("theirs", OVERRIDES, ids=lambda function: function.__name__)
def test_an_override_gives_what_numpy_does(theirs):
    first = overriding()[theirs].declaration.spellings[0]
    compared = 0
    for case in RECORDS[f"{first.namespace}.{first.name}"].cases:
        args, kwargs = arguments_of(case, tensors_of(case))
        try:
            expected, result = from_numpy(theirs, case), OVERRIDES[theirs](*args, **kwargs)
        except (TypeError, ValueError):  # one of the two does not take these arguments, and says so
            continue
        assert [each[1] for each in kit.described(result)] == [each[1] for each in expected]
        if theirs is not np.empty_like:  # whose values are whatever was in memory
            assert_matches(result, expected, in_dtype=False)
        compared += 1
    assert compared


# Compiled code


def function_of(case, ways):
    """A function of the case's tensors, which gives the result of each way to call it."""
    given = arguments_of(case, tensors_of(case))
    _, refill = trees.select(given, lambda leaf: isinstance(leaf, Tensor))
    calls = [(way.call, way.is_in_place) for way in ways]

    def function(*tensors):
        results = []
        for call, is_in_place in calls:
            args, kwargs = refill((tensors[0].copy(), *tensors[1:]) if is_in_place else tensors)
            results.append(call(*args, **kwargs))
        return results

    return function


def comparable(results, tensors):
    return [
        each if isinstance(each, Tensor | float | np.ndarray | int) else hash(each)
        for each in leaves((results, tensors))
    ]


def gradient_of(function, case, tensors):
    positions = kit.variable_positions(case)
    first = leaves(function(*tensors))[0]
    weights = Tensor(kit.weights_for(first.shape), first.dtype)

    def loss(*given):
        result = function(*given)[0]
        return ((result[0] if isinstance(result, tuple | list) else result) * weights).sum()

    return leaves(ms.grad(loss, positions)(*tensors))


@over(CASES)
def test_compiled_code_gives_what_eager_code_does(record, case):
    function = function_of(case, usable_ways(record, case))
    eager, compiled = tensors_of(case), tensors_of(case)
    expected = kit.described(comparable(seeded(function, *eager), eager))
    assert_matches(comparable(seeded(ms.jit(function, jit_level="O1"), *compiled), compiled), expected)


def is_plain_call(case):
    arrays = kit.arrays_of(case)
    return arrays and not case.use and not any(isinstance(each, kit.State) for each in arrays)


@over([(record, case) for record, case in CASES if is_plain_call(case) and not record.holds])
def test_unknown_sizes_and_the_peers_gradient(record, case):
    function, tensors = function_of(case, ways_to_call(record, case)[:1]), tensors_of(case)
    versions, answer = [function], answer_for(record, case)
    if case.takes_unknown_sizes:
        vague = [Tensor(shape=[None] * each.ndim, dtype=each.dtype) for each in tensors]
        versions.append(ms.jit(function, input_signature=vague))
    else:
        versions.append(ms.jit(function))
    check_value(record, case, versions[1](*tensors), tensors, "compiled")
    for version in versions if "gradient" in answer else ():
        assert_matches(gradient_of(version, case, tensors), answer["gradient"])


# Gradients and batches


def floats_in(results):
    found = [each for each in leaves(results) if isinstance(each, Tensor) and ms.dtype.is_inexact(each.dtype)]
    return [ms.ops.view_as_real(each) if each.is_complex() else each for each in found]


@over([(record, case) for record, case in CASES if case.is_smooth and kit.variable_positions(case)])
def test_the_gradient_agrees_with_finite_differences(record, case):
    function, tensors = function_of(case, ways_to_call(record, case)[:1]), tensors_of(case, np.float64)
    is_wide = all(each.dtype is ms.float64 for each in floats_in(function(*tensors)))
    h, tolerance = (1e-6, 1e-5) if is_wide else (2e-2, 5e-2)

    def loss(*given):
        results = floats_in(seeded(function, *given))
        return sum(
            ((each.double() * kit.weights_for(each.shape)).sum() for each in results), given[at].sum().real
        )

    for at in kit.variable_positions(case):
        step = np.random.default_rng(at).uniform(-1, 1, tensors[at].shape)
        step = step * np.exp(9j * step) if tensors[at].is_complex() else step
        after, before = (
            float(loss(*tensors[:at], tensors[at] + d * step, *tensors[at + 1 :])) for d in (h, -h)
        )
        slope = (ms.grad(loss, at)(*tensors).asnumpy().conj() * step).sum().real
        np.testing.assert_allclose(slope, (after - before) / (2 * h), rtol=tolerance, atol=tolerance)


def first_to_batch(record):
    """A record's first case whose first array holds floats, or else its first of all."""
    cases = [
        case for case in record.cases if case.can_be_batched and is_plain_call(case) and not record.holds
    ]
    return sorted(cases, key=lambda case: kit.arrays_of(case)[0].dtype.kind != "f")[:1]


@over([(record, case) for record in RECORDS.values() for case in first_to_batch(record)])
def test_vmap_gives_what_a_loop_does(record, case):
    function, (first, *rest) = function_of(case, ways_to_call(record, case)[:1]), tensors_of(case)
    batch = [
        first,
        first * 0.9 if ms.dtype.is_float(first.dtype) else first.ravel().flip(0).reshape_as(first),
    ]

    def one(item):
        return (
            [Tensor(each) for each in function(item, *rest)[0]]
            if has_several
            else Tensor(function(item, *rest)[0])
        )

    has_several = isinstance(function(first, *rest)[0], tuple | list)
    expected = [np.stack(contents(parts)) for parts in zip(*(leaves(one(item)) for item in batch))]
    assert_matches(ms.vmap(one)(ms.ops.stack(batch)), kit.described(expected))
