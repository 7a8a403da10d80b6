"""What the debugger's and the profiler's panels are sent. They are drawn by extension/static/panel-*.js."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from msnb.backends.describing import SHOWN_WHOLE, describe, name_of, numbers_in, operand_names
from msnb.backends.places import InArm, InPass
from msnb.backends.statistics import sizes_if_complex
from msnb.core.data import Array
from msnb.ir.graph import Value
from msnb.ir.types import STACK, ListType
from msnb.tools.debugger import Recording
from msnb.tools.profiler import LINES_SHOWN, Profile
from msnb.tools.steps import Step
from msnb.tools.wording import duration_text, size_text
from msnb.viz.explorer import Explorer
from msnb.viz.pictures.ties import is_a_tie
from msnb.viz.scenes import Json
from msnb.viz.trials import describe_list

VERSION = 1  # of the data that a saved notebook keeps
HEAT_ROWS, HEAT_COLUMNS = 16, 32
PARAMETERS_SHOWN = 12
_LEVELS = np.array(list("abcdefghijklmnopq"))  # from the most negative, through zero at "i"
_PALE, _HOT = np.array([255, 247, 236]), np.array([255, 178, 120])


def heat_map(array: Array) -> Json:
    """A letter for each block of elements: its value of largest size, or N for NaN and I for infinity."""
    array = sizes_if_complex(array)
    high = low = grid = array.reshape(-1, array.shape[-1])
    for axis, most in enumerate((HEAT_ROWS, HEAT_COLUMNS)):
        starts = np.unique(np.linspace(0, grid.shape[axis], most, endpoint=False).astype(int))
        high, low = np.maximum.reduceat(high, starts, axis), np.minimum.reduceat(low, starts, axis)
    high, low = high.astype(np.float64), low.astype(np.float64)
    blocks = np.where(high >= -low, high, low)
    finite = np.where(np.isfinite(blocks), blocks, 0)
    largest = float(np.abs(finite).max())
    letters = _LEVELS[np.rint(8 + 8 * (finite / (largest or 1))).astype(int)]
    letters[np.isnan(blocks)], letters[np.isinf(blocks)] = "N", "I"
    return {"rows": ["".join(row) for row in letters], "largest": f"{largest:.3g}"}


def _contents(data: Any) -> Json:
    array = numbers_in(data)
    return {
        "text": describe(data),
        "bad": array is not None and not np.isfinite(array).all(),
        "heat": heat_map(array) if array is not None and array.size > SHOWN_WHOLE else None,
    }


def _is_the_users(value: Value) -> bool:
    return value.type is not STACK and not is_a_tie(value)


def _title(step: Step) -> str:
    match step.entered:
        case InArm(name=name):
            return f"if: takes the {name} branch"
        case InPass(iteration=iteration):
            return f"loop: iteration {iteration} begins"
    return step.node.op


class _Debugger:
    def __init__(self, recording: Recording) -> None:
        self.recording, self.replay = recording, recording.replay
        self.at_start = functools.cache(lambda position: _contents(self.replay.arrays[position]))
        self.positions = {id(array): position for position, array in enumerate(self.replay.arrays)}

    def card(self, value: Value, data: Any, name: str | None = None) -> Json:
        """A weight may be large, and is shown at many steps."""
        contents = self.at_start(self.positions[id(data)]) if id(data) in self.positions else _contents(data)
        if isinstance(value.type, ListType):
            contents = contents | {"text": describe_list(data, describe)}
        return {"name": name or name_of(value), "type": str(value.type), **contents}

    def parameters_near(self, step: Step) -> list[tuple[Value, Any]]:
        """All of them if they are few. Otherwise those of the innermost layer that has any."""
        held = dict(zip(self.replay.refs, step.parameters))
        if len(held) <= PARAMETERS_SHOWN:
            return [*held.items()]
        own = [value for value in step.node.inputs if value in held]
        refs = next(filter(None, (layer.refs() for layer in reversed(step.layers))), [])
        return [(ref, held[ref]) for ref in dict.fromkeys([*own, *refs]) if ref in held][:PARAMETERS_SHOWN]

    def step_data(self, index: int) -> Json:
        step, tree = self.recording.steps[index], self.replay.tree
        skipped = [place.node.regions[1 - place.arm] for place in step.inside if isinstance(place, InArm)]
        names = {} if step.entered else dict(zip(step.node.operands, operand_names(step.node)))
        parameters = self.parameters_near(step)
        return {
            "index": index,
            "uid": step.node.uid,
            "title": _title(step),
            "backward": step.node.forward is not None,
            "where": tree.place_of(step.node),
            "layers": [layer.name for layer in step.layers],
            "inside": [*map(str, step.inside[-4:])],
            "skipped": [node.uid for region in skipped for node in region.walk()],
            "inputs": [self.card(v, data, names.get(v)) for v, data in step.inputs if _is_the_users(v)],
            "outputs": [self.card(*pair) for pair in step.outputs if _is_the_users(pair[0])],
            "parameters": [self.card(*pair) for pair in parameters],
            "moreParameters": len(self.replay.refs) - len(parameters),
        }

    def answer(self, request: Json) -> Json:
        index = min(max(int(request["index"]), 0), len(self.recording.steps) - 1)
        if "by" in request:
            index = self.recording.move(index, request["by"], request["direction"], request.get("depth"))
        return self.step_data(index)


def debugger_bundle(recording: Recording) -> Json:
    nan, steps, debugger = recording.nan, recording.steps, _Debugger(recording)
    opening = (
        recording.nan_step if recording.nan_step is not None else len(steps) - 1 if recording.error else 0
    )
    data = {
        "version": VERSION,
        "count": len(steps),
        "hasLoops": any(isinstance(place, InPass) for step in steps for place in step.inside),
        "hasLayers": any(layer.call.is_cell for layer in recording.replay.tree.layers),
        "nan": nan and {
            "index": opening,
            "headline": nan.headline,
            "excerpt": nan.source.excerpt(),
            "advice": nan.spoiled and nan.spoiled.advice,
        },
        "notices": recording.notices,
        "step": debugger.step_data(opening) if steps else None,
    }  # fmt: skip
    note = nan and (
        f"reads the {nan.what}" if nan.spoiled and nan.spoiled.what == "NaN" else f"first {nan.what}"
    )
    explorer = Explorer(
        recording.compilation,
        notes={nan.node.uid: note} if nan and note else None,
        colours={nan.node.uid: "#ffc2bd"} if nan else None,
        panel=("debug", data),
        handlers={"step": debugger.answer},
    )
    return {**explorer.mimebundle(), "text/plain": repr(recording)}


def _colour(share: float) -> str:
    return "#" + bytes(np.rint(_PALE + share * (_HOT - _PALE)).astype(np.uint8)).hex()


def profile_bundle(profile: Profile) -> Json:
    costs, lines = profile.nodes, profile.lines
    most, total = max(map(profile.weight, costs.values()), default=0), sum(map(profile.weight, lines))
    rows = [
        {
            "uid": cost.node.uid,
            "layer": cost.layer,
            "where": str(cost.source or ""),
            "text": cost.source.line_text.strip() if cost.source else "",
            "time": duration_text(cost.seconds),
            "memory": size_text(cost.bytes),
            "runs": f"{cost.runs:,}",
            "share": profile.weight(cost) / (total or 1),
        }
        for cost in lines[:LINES_SHOWN]
    ]
    measure = "time" if profile.measure == "seconds" else "memory"
    weights = {
        str(uid): round(profile.weight(cost), 7) for uid, cost in costs.items() if profile.weight(cost)
    }
    data = {
        "version": VERSION,
        "measure": measure,
        "lines": rows,
        "costs": weights,
        "peak": size_text(profile.memory.peak),
    }
    explorer = Explorer(
        profile.compilation,
        colours={uid: _colour(profile.weight(cost) / (most or 1)) for uid, cost in costs.items()},
        panel=("profile", data),
        memory=profile.memory,
    )
    return {**explorer.mimebundle(), "text/plain": repr(profile)}
