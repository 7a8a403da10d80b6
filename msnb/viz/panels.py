"""What the debugger's and the profiler's panels are sent. They are drawn by extension/static/panel-*.js."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from msnb.backends.nan_check import SHOWN_WHOLE, InArm, InPass, describe, name_of, numbers_in
from msnb.ir.graph import Value
from msnb.ir.types import STACK
from msnb.tools.debugger import Recording, Step
from msnb.tools.profiler import LINES_SHOWN, Profile, duration_text, size_text
from msnb.viz.explorer import Explorer

VERSION = 1  # of the data that a saved notebook keeps
HEAT_ROWS, HEAT_COLUMNS = 16, 32
PARAMETERS_SHOWN = 40
_LEVELS = np.array(list("abcdefghijklmnopq"))  # from the most negative, through zero at "i"
_PALE, _HOT = np.array([255, 247, 236]), np.array([255, 178, 120])


def heat_map(array: Any) -> dict[str, Any]:
    """A letter for each block of elements: its value of largest size, or N for NaN and I for infinity."""
    grid = np.asarray(array, np.float64).reshape(-1, array.shape[-1])
    high = low = grid
    for axis, most in enumerate((HEAT_ROWS, HEAT_COLUMNS)):
        starts = np.unique(np.linspace(0, grid.shape[axis], most, endpoint=False).astype(int))
        high, low = np.maximum.reduceat(high, starts, axis), np.minimum.reduceat(low, starts, axis)
    blocks = np.where(high >= -low, high, low)
    finite = np.where(np.isfinite(blocks), blocks, 0)
    largest = float(np.abs(finite).max())
    letters = _LEVELS[np.rint(8 + 8 * (finite / (largest or 1))).astype(int)]
    letters[np.isnan(blocks)], letters[np.isinf(blocks)] = "N", "I"
    return {"rows": ["".join(row) for row in letters], "largest": f"{largest:.3g}"}


def _value(value: Value, data: Any) -> dict[str, Any]:
    array = numbers_in(data)
    return {
        "name": name_of(value),
        "type": str(value.type),
        "text": describe(data),
        "bad": array is not None and not np.isfinite(array).all(),
        "heat": heat_map(array) if array is not None and array.size > SHOWN_WHOLE else None,
    }


def _title(step: Step) -> str:
    match step.entered:
        case InArm(name=name):
            return f"if: takes the {name} branch"
        case InPass(iteration=iteration):
            return f"loop: iteration {iteration} begins"
    return step.node.op


def step_data(recording: Recording, index: int) -> dict[str, Any]:
    step = recording.steps[index]
    skipped = [place.node.regions[1 - place.arm] for place in step.inside if isinstance(place, InArm)]
    parameters = [*zip(recording.parameter_values, step.parameters)]
    return {
        "index": index,
        "uid": step.node.uid,
        "title": _title(step),
        "backward": step.node.forward is not None,
        "where": str(step.node.source),
        "inside": [*map(str, step.inside[-4:])],
        "skipped": [node.uid for region in skipped for node in region.walk()],
        "inputs": [_value(*pair) for pair in step.inputs if pair[0].type is not STACK],
        "outputs": [_value(*pair) for pair in step.outputs if pair[0].type is not STACK],
        "parameters": [_value(*pair) for pair in parameters[:PARAMETERS_SHOWN]],
        "moreParameters": len(parameters[PARAMETERS_SHOWN:]),
    }


def _answer(recording: Recording, request: dict[str, Any]) -> dict[str, Any]:
    index = min(max(int(request["index"]), 0), len(recording.steps) - 1)
    if "by" in request:
        index = recording.move(index, request["by"], request["direction"])
    return step_data(recording, index)


def debugger_bundle(recording: Recording) -> dict[str, Any]:
    nan, steps = recording.nan, recording.steps
    opening = (
        recording.nan_step if recording.nan_step is not None else len(steps) - 1 if recording.error else 0
    )
    data = {
        "version": VERSION,
        "count": len(steps),
        "hasLoops": any(isinstance(step.entered, InPass) for step in steps),
        "nan": nan and {"index": opening, "headline": nan.headline, "excerpt": nan.source.excerpt()},
        "notices": recording.notices,
        "step": step_data(recording, opening) if steps else None,
    }
    explorer = Explorer(
        recording.compilation,
        notes={nan.node.uid: f"first {nan.what}"} if nan else None,
        colours={nan.node.uid: "#ffc2bd"} if nan else None,
        panel=("debug", data),
        handlers={"step": functools.partial(_answer, recording)},
    )
    return {**explorer.mimebundle(), "text/plain": repr(recording)}


def _colour(share: float) -> str:
    return "#" + bytes(np.rint(_PALE + share * (_HOT - _PALE)).astype(np.uint8)).hex()


def profile_bundle(profile: Profile) -> dict[str, Any]:
    costs, lines = profile.nodes, profile.lines
    most, total = max(map(profile.weight, costs.values()), default=0), sum(map(profile.weight, lines))
    rows = [
        {
            "uid": cost.node.uid,
            "where": str(cost.node.source),
            "text": cost.node.source.line_text.strip(),
            "time": duration_text(cost.seconds),
            "memory": size_text(cost.bytes),
            "runs": f"{cost.runs:,}",
            "share": profile.weight(cost) / (total or 1),
        }
        for cost in lines[:LINES_SHOWN]
    ]
    measure = "time" if profile.measure == "seconds" else "memory"
    explorer = Explorer(
        profile.compilation,
        colours={uid: _colour(profile.weight(cost) / (most or 1)) for uid, cost in costs.items()},
        notes={uid: f"{duration_text(cost.seconds)}, {size_text(cost.bytes)}" for uid, cost in costs.items()},
        panel=("profile", {"version": VERSION, "measure": measure, "lines": rows}),
    )
    return {**explorer.mimebundle(), "text/plain": repr(profile)}
