"""Every public name has help, and each of the library has a record. ops, mint and numpy have their own."""

import enum
import importlib
import inspect

import numpy as np
import pytest
from library_records import BY_MODULE
from nn import peer_cases
from records import Record, Transform

import msnb as ms

OTHER_MODULES = "communication compat context exercises ir notebook rewrite viz".split()
MODULES = [ms, *BY_MODULE, *(importlib.import_module(f"msnb.{name}") for name in OTHER_MODULES)]

BORROWS_FROM = {ms.mint.nn: ms.nn, ms.mint.optim: ms.experimental.optim}  # and so shares its records

# These pass on any number of things, or settings that are not theirs to list.
VARIADIC = {"RNN", "Identity", "SequentialCell", "get_metric_fn", "ProgressBar", "Slice", "Initializer"}


def public(module):
    things = {name: getattr(module, name) for name in module.__all__}
    return {
        name: thing for name, thing in things.items() if inspect.isclass(thing) or inspect.isroutine(thing)
    }


def has_help(thing):
    """A class needs its own, and what `dataclass` writes in its place does not count."""
    return bool(thing.__doc__) and not thing.__doc__.startswith(f"{thing.__name__}(")


def each_module(modules):
    return pytest.mark.parametrize("module", modules, ids=lambda module: module.__name__)


@each_module(MODULES)
def test_every_name_has_help(module):
    lacking = {name for name, thing in public(module).items() if not has_help(thing)}
    assert lacking == set()


@each_module(BY_MODULE)
def test_every_method_has_help(module):
    lacking = [
        f"{name}.{member}"
        for name, cls in public(module).items()
        for member, thing in inspect.getmembers(cls)
        if member[0] != "_" and (inspect.isroutine(thing) or isinstance(thing, property))
        if not inspect.getdoc(thing) and not isinstance(cls, enum.EnumType)
    ]
    assert lacking == []


@each_module(BY_MODULE)
def test_signatures_name_their_arguments_and_types(module):
    vague = [
        f"{name}({each})"
        for name, thing in public(module).items()
        if name not in VARIADIC and not isinstance(thing, enum.EnumType)  # an Enum's signature is Python's
        for each in inspect.signature(thing).parameters.values()
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) or each.annotation in ("Any", each.empty)
    ]
    assert vague == []


@each_module(BY_MODULE)
def test_every_name_has_one_record(module):
    paths = (path.rpartition(".") for path in peer_cases.RECORDS)
    compared = [name for owner, _, name in paths if f"msnb.{owner or 'nn'}" == module.__name__]
    borrowed = public(BORROWS_FROM[module]).values() if module in BORROWS_FROM else ()
    assert sorted([*BY_MODULE[module], *compared]) == sorted(
        name for name, thing in public(module).items() if thing not in borrowed
    )


def test_a_class_is_a_kind_of_another_only_where_it_is_in_mindspore():
    """Scripts choose layers with `isinstance`, to initialize them or to run them in float16."""
    classes = {each for module in BY_MODULE for each in public(module).values() if inspect.isclass(each)}
    parents = {base.__name__ for cls in classes for base in cls.__mro__[1:] if base in classes}
    assert parents == {
        "Callback", "Cell", "Dataset", "Fbeta", "Initializer", "LearningRateSchedule", "LossBase",
        "LossScaleManager", "LossScaler", "Metric", "Optimizer", "TopKCategoricalAccuracy",
        "TrainOneStepCell", "AdamW", "LRScheduler",
        "Sampler", "SubsetSampler", "GeneratorDataset", "Distribution",
    }  # fmt: skip


def records_of(kind):
    found = [
        pytest.param(getattr(module, name), record, id=f"{module.__name__}.{name}")
        for module, records in BY_MODULE.items()
        for name, record in records.items()
        if isinstance(record, kind)
    ]
    return pytest.mark.parametrize(("thing", "record"), found)


def assert_same(found, expected, tolerance=1e-6):
    assert np.shape(found) == np.shape(expected)
    if np.issubdtype(np.asarray(expected).dtype, np.number):
        np.testing.assert_allclose(found, expected, rtol=tolerance)
    else:
        np.testing.assert_array_equal(found, expected)


@records_of(Record)
def test_gives_what_its_record_says(thing, record, mode, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ms.set_seed(0)
    assert_same(record.use(thing), record.expected, record.tolerance)


@records_of(Transform)
def test_a_transform_gives_a_new_array(thing, record):
    given = record.given.copy()
    result = thing(*record.settings)(given)
    assert_same(result, record.expected)
    assert np.array_equal(given, record.given) and not np.shares_memory(result, given)
