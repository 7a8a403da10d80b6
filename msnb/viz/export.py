"""The payload of an exported page, which has no kernel to ask: all that it can show is worked out now."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from msnb.ir.errors import CompileError
from msnb.sharding.plan import Plan
from msnb.viz import sharding
from msnb.viz.scenes import scene_key
from msnb.viz.trials import TrialError

if TYPE_CHECKING:
    from msnb.viz.explorer import Explorer

PLAN_PAGES = 50
OTHER_PLANS, SMALL_GRAPH = 60, 100
"""For a graph of up to so many nodes, the dropdowns work too, for one change at a time."""

Json = dict[str, Any]


def whole_payload(explorer: Explorer) -> Json:
    payload = explorer.payload([])
    views = payload["views"]
    of_plan = _plan_requests(explorer.plan, views["shard"]) if explorer.plan else []
    for request in (*_stage_requests(explorer, views), *of_plan):
        try:
            scene = explorer.scene(request)
        except CompileError as error:  # such as a strategy that breaks the memory limit
            scene = {"error": str(error)}
        payload["scenes"][scene_key(request)] = json.dumps(scene, separators=(",", ":"))
    if explorer.steps[-1].name == "fuse":
        payload["code"] = explorer.code
    if explorer.inputs is not None and "effects" in views:
        with contextlib.suppress(TrialError):
            payload["without_monad"] = explorer.answer({"op": "without_monad"})
    return payload


def _stage_requests(explorer: Explorer, views: dict[str, int]) -> Iterator[Json]:
    for stage, step in enumerate(explorer.steps):
        for view in views:
            for changes in [False, True] if step.changed and step.before else [False]:
                if view not in ("code", "shard") or (stage == views[view] and not changes):
                    yield {"stage": stage, "view": view, "changes": changes, "dot": True}


def _plan_requests(plan: Plan, stage: int) -> list[Json]:
    pages = [
        {"stage": stage, "view": "shard", "changes": False, "collectives": only, "page": page}
        for only in (False, True)
        for page in range(min(sharding.page_count(plan, only), PLAN_PAGES))
    ]
    changes = sharding.single_changes(plan)[:OTHER_PLANS] if len(plan.whole.nodes()) <= SMALL_GRAPH else []
    return pages + [page | {"strategies": [change]} for change in changes for page in pages]
