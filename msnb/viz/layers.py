"""What the table of layers is sent. It is drawn by extension/static/panel-layers.js."""

from __future__ import annotations

import math
from collections.abc import Sequence

from msnb.tools.layer_rows import COLUMNS, Column, Layer
from msnb.tools.layer_tree import LayerCall
from msnb.tools.layers import Layers
from msnb.viz.explorer import Explorer
from msnb.viz.scenes import Json

_TELLING = {"dead": "dead", "saturated": "saturated", "not finite": "std"}
"""The column that shows a finding best. For the others, it is the gradient's."""


def _shares(column: Column, rows: Sequence[Layer]) -> list[float | None]:
    """How deep each row's colour is, from 0 to 1. A container's total is no measure for single layers."""
    values = [getattr(row, column.attribute) if column.text(row) else None for row in rows]
    if column.is_share:
        return values
    scale = (lambda value: math.log(value) if value else -math.inf) if column.spans_decades else abs
    scaled = [None if value is None else scale(value) for value in values]
    known = [(each, row) for each, row in zip(scaled, rows) if each is not None and math.isfinite(each)]
    high = max([each for each, row in known if row.is_leaf] or [each for each, _ in known], default=1)
    # Over less than a factor of 100, full depth would make much of nothing.
    low = min([high - math.log(100), *(each for each, _ in known)]) if column.spans_decades else 0

    def share(value: float) -> float:
        return 1 if math.isnan(value) else round(min(max((value - low) / (high - low or 1), 0), 1), 3)

    return [None if each is None else share(each) for each in scaled]


def _order(value: float | None) -> float | None:
    """JSON has no NaN or infinity. They sort first, since they are what the reader is after."""
    return value if value is None or math.isfinite(value) else 1e308


def layers_bundle(layers: Layers) -> Json:
    rows, calls = layers.rows, layers.tree.layers
    columns = [column for column in COLUMNS if any(map(column.text, rows))]
    names, shares = [column.attribute for column in columns], [_shares(column, rows) for column in columns]
    numbers = {call: index for index, call in enumerate(calls)}
    # A pass may put new nodes in the place of a layer's, in any stage that the picture can show.
    owners = {
        node.uid: layers.tree.around(node.scope)
        for graph in layers.compilation.stages.values()
        for node in graph.nodes()
    }
    uids: dict[LayerCall | None, list[int]] = {}
    for uid, owner in owners.items():
        uids.setdefault(owner, []).append(uid)
    table = [
        {
            "name": row.name,
            "path": row.path,
            "className": row.class_name,
            "shape": row.shapes_text,
            "parent": numbers[call.parent] if call.parent else None,
            "call": row.call.uid,
            "uids": uids.get(call, []),
            "cells": [
                [column.text(row), _order(getattr(row, column.attribute)), share[index]]
                for column, share in zip(columns, shares)
            ],
        }
        for index, (row, call) in enumerate(zip(rows, calls))
    ]
    paths = [row.path for row in rows]
    findings = [
        {
            "text": each.text,
            "row": paths.index(each.layer),
            "column": _TELLING.get(each.kind, "gradient_norm"),
        }
        for each in layers.findings
    ]
    wanted = [*(each["column"] for each in findings), "gradient_norm", "flops", *names]
    data = {
        "summary": layers.summary,
        "findings": findings,
        "remarks": [*([] if findings else layers.sentences), *layers.notices],
        "columns": [
            {"name": each.attribute, "heading": each.heading, "meaning": each.meaning} for each in columns
        ],
        "colour": next((name for name in wanted if name in names), None),
        "rows": table,
    }
    view = "grad" if layers.has_gradient else "ir"
    explorer = Explorer(layers.compilation, view, panel=("layers", data), memory=layers.memory)
    return {**explorer.mimebundle(), "text/plain": repr(layers)}
