"""The payload of an exported page, which has no kernel to ask: all that it can show is worked out now."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from msnb.sharding.plan import Plan
from msnb.viz import sharding
from msnb.viz.browser import Browser
from msnb.viz.payloads import pack, payload_of
from msnb.viz.scenes import Json, scene_key
from msnb.viz.trials import TrialError

PLAN_PAGES = 50
OTHER_PLANS, SMALL_GRAPH = 60, 100
"""For a graph of up to so many nodes, the dropdowns work too, for one change at a time."""


EXPORTED_BYTES, EXPORTED_NODES = 5_000_000, 60_000
"""Beyond the view that it opens on, a page has as many as fit in this size and draw no more nodes."""


def whole_payload(browser: Browser, opening: Json | None = None) -> Json:
    """`opening` is where the reader was: a request for a scene, with the boxes that were open."""
    views = {view: browser.usual_stage(view) for view in browser.views}
    of_plan = _plan_requests(browser.plan, views["shard"]) if browser.plan else []
    requests = [*map(browser.request_for, views), *_stage_requests(browser, views), *of_plan]
    payload = payload_of(browser, requests, EXPORTED_BYTES, EXPORTED_NODES)
    if opening:
        payload["scenes"][scene_key(opening)] = pack(browser.scene(opening))
        payload["opening"] = opening
    if browser.listing:
        payload["code"] = browser.code
    if payload["memory"] is True:
        payload["memory"] = False
        with contextlib.suppress(TrialError):
            payload["memory"] = browser.answer({"op": "memory"})
    if browser.inputs is not None and "effects" in payload["views"]:
        with contextlib.suppress(TrialError):
            payload["without_monad"] = browser.answer({"op": "without_monad"})
    return payload


def _stage_requests(browser: Browser, views: dict[str, int]) -> Iterator[Json]:
    """The likeliest first: each stage in the view that the page opens on, as the timeline shows it."""
    for view in sorted(
        set(views) - {"code", "formula", "shard"}, key=lambda view: (view != browser.view, view)
    ):
        for changes in True, False:
            for stage, step in enumerate(browser.steps):
                if not changes or (step.changed and step.before):
                    yield {"stage": stage, "view": view, "changes": changes}
        if view in ("ir", "grad"):
            yield browser.request_for(view) | {"everything": True}


def _plan_requests(plan: Plan, stage: int) -> list[Json]:
    pages = [
        {"stage": stage, "view": "shard", "changes": False, "collectives": only, "page": page}
        for only in (False, True)
        for page in range(min(sharding.page_count(plan, only), PLAN_PAGES))
    ]
    changes = sharding.single_changes(plan)[:OTHER_PLANS] if len(plan.whole.nodes()) <= SMALL_GRAPH else []
    return pages + [page | {"strategies": [change]} for change in changes for page in pages]
