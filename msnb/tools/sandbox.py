"""Lets a tool run a call and leave no trace in settings, Parameters, random generators or other objects."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from msnb.context import PYNATIVE_MODE, set_context, settings
from msnb.core import storage
from msnb.core.parameter import Parameter, array_of, store
from msnb.frontend.program import Program


@contextlib.contextmanager
def eagerly() -> Iterator[None]:
    mode = settings.mode
    set_context(mode=PYNATIVE_MODE)
    try:
        yield
    finally:
        if settings.mode == PYNATIVE_MODE:  # otherwise the code chose a mode of its own
            set_context(mode=mode)


def copies_of(parameters: Sequence[Parameter]) -> list[Parameter]:
    return [Parameter(each, each.name, each.requires_grad) for each in parameters]


@contextlib.contextmanager
def leaving_no_trace(program: Program, arguments: Sequence[Any] = ()) -> Iterator[None]:
    """The guards know all that the program reads, and `writes` all that it changes."""
    with contextlib.ExitStack() as undo:
        for parameter in program.parameters:
            undo.callback(store, parameter, array_of(parameter))
        for place, position, _ in program.writes:
            if position is None or arguments:
                place = place if position is None else type(place)(arguments[position], place.name)
                undo.callback(place.set, place.get())
                if (whole := storage.picked_from(place.owner)) is not None:  # which a write to it reaches
                    undo.callback(storage.restore, whole, storage.snapshot(whole))
        undo.callback(np.random.set_state, np.random.get_state())
        undo.callback(random.setstate, random.getstate())
        for thing in (each for guard in program.guards.all for each in (guard.subject(), guard.expected())):
            if isinstance(thing, np.random.Generator):
                undo.callback(setattr, thing.bit_generator, "state", thing.bit_generator.state)
            elif isinstance(thing, np.random.RandomState):
                undo.callback(thing.set_state, thing.get_state())
            elif type(thing) is random.Random:
                undo.callback(thing.setstate, thing.getstate())
        yield
