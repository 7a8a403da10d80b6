"""The payload of an exported page, which has no kernel to ask: all that it can show is worked out now."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator

from msnb.ir.errors import CompileError
from msnb.sharding.plan import Plan
from msnb.viz import sharding
from msnb.viz.browser import Browser, Json
from msnb.viz.payloads import payload_of
from msnb.viz.scenes import scene_key
from msnb.viz.trials import TrialError

PLAN_PAGES = 50
OTHER_PLANS, SMALL_GRAPH = 60, 100
"""For a graph of up to so many nodes, the dropdowns work too, for one change at a time."""


def whole_payload(browser: Browser) -> Json:
    payload = payload_of(browser, [])
    views = payload["views"]
    of_plan = _plan_requests(browser.plan, views["shard"]) if browser.plan else []
    for request in (*_stage_requests(browser, views), *of_plan):
        try:
            scene = browser.scene(request)
        except CompileError as error:  # such as a strategy that breaks the memory limit
            scene = {"error": str(error)}
        payload["scenes"][scene_key(request)] = json.dumps(scene, separators=(",", ":"))
    if browser.listing:
        payload["code"] = browser.code
    if browser.inputs is not None and "effects" in views:
        with contextlib.suppress(TrialError):
            payload["without_monad"] = browser.answer({"op": "without_monad"})
    return payload


def _stage_requests(browser: Browser, views: dict[str, int]) -> Iterator[Json]:
    for stage, step in enumerate(browser.steps):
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
