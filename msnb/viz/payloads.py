"""What a page is given at first, and so what a notebook saves. docs/explorer.md describes the format."""

from __future__ import annotations

import json
from collections.abc import Sequence

from msnb.backends.nodes import extends_chain
from msnb.viz.browser import Browser, Json
from msnb.viz.pictures.diffs import Line
from msnb.viz.pictures.drawing import PICTURES
from msnb.viz.scenes import scene_key

MIME_TYPE = "application/vnd.msnb.explorer+json"
PAYLOAD_VERSION = 1

SAVED_BYTES = 150_000
"""Views other than the first are saved in the notebook while its output stays under this size."""

SAVED_PICTURE_NODES, SAVED_TEXT_NODES = 40, 1000
"""... and only of graphs up to these sizes, so that they do not delay the first."""

TEXT_LINES = 200
"""How much of the graph's text goes to front ends that show only text."""


def _packed(scene: Json) -> str:
    """As one string, since a notebook gives each element of a list a line of its own."""
    return json.dumps(scene, separators=(",", ":"), ensure_ascii=False)


def _tabs(browser: Browser) -> list[str]:
    """The views that have something to show."""
    nodes = browser.steps[-1].graph.nodes()
    has_gradient = bool(browser.cuts) or any(node.forward is not None for node in nodes)
    has = {"effects": any(map(extends_chain, nodes)), "grad": has_gradient}
    return [view for view in browser.views if has.get(view, True) or view == browser.view]


def payload_of(browser: Browser, requests: Sequence[Json], room: float = float("inf")) -> Json:
    """With the scene that it opens on, and as many of `requests` as there is room for."""
    views, sources = _tabs(browser), browser.history.sources()
    room -= len(json.dumps(sources))
    scenes: dict[str, str] = {}
    for request in [browser.request_for(), *requests]:
        key = scene_key(request)
        if key not in scenes and request["view"] in views and (room > 0 or not scenes):
            text = _packed(browser.scene(request))
            room -= len(json.dumps(text)) * (1 if scenes else 1.5)
            if room > 0 or not scenes:
                scenes[key] = text
    return {
        "version": PAYLOAD_VERSION,
        "id": browser.id,
        "name": browser.name,
        "steps": [
            {
                "name": step.name,
                "summary": step.summary,
                "changed": step.changed,
                "first": not step.before,
                "machine": step.is_for_the_machine,
            }
            for step in browser.steps
        ],
        "views": {view: browser.usual_stage(view) for view in views},
        "opening": browser.request_for(),
        "sources": sources,
        "has_inputs": browser.inputs is not None,
        "panel": browser.panel and {"name": browser.panel[0], "data": browser.panel[1]},
        "scenes": scenes,
    }


def saved_payload(browser: Browser) -> Json:
    size = len(browser.steps[browser.usual_stage("ir")].graph.nodes())
    requests = [
        browser.request_for(view)
        for view in browser.views
        if size <= (SAVED_PICTURE_NODES if view in PICTURES else SAVED_TEXT_NODES)
    ]
    if browser.plan:
        plan = [browser.request_for("shard") | {"collectives": only} for only in (False, True)]
        requests = [*plan, *requests, *[_device_graph(browser)] * (size <= SAVED_PICTURE_NODES)]
    return payload_of(browser, requests, SAVED_BYTES)


def _device_graph(browser: Browser) -> Json:
    return browser.request_for("shard") | {"view": "ir"}


def still_of(browser: Browser) -> Json:
    """The request for what stands for the opening view as a picture. For a plan, it is one device's graph."""
    return _device_graph(browser) if browser.view == "shard" else browser.request_for()


def bundle_of(browser: Browser) -> Json:
    payload, still = saved_payload(browser), still_of(browser)
    bundle: Json = {MIME_TYPE: payload, "text/plain": _plain_text(browser)}
    key = scene_key(still)
    scene = json.loads(payload["scenes"][key]) if key in payload["scenes"] else browser.scene(still)
    if "svg" in scene:  # the page finds it there, so it is stored once
        bundle["image/svg+xml"] = scene.pop("svg")
        payload["scenes"][key] = _packed(scene)
    elif "error" in scene:
        bundle["text/plain"] = f"{scene['error']}\n{bundle['text/plain']}"
    return bundle


def _plain_text(browser: Browser) -> str:
    if browser.view == "shard":
        lines: list[Line] = [(" ", text, None) for text in str(browser.plan).splitlines()]
    else:
        view = "code" if browser.view == "code" else "text"
        lines = list(browser.lines(browser.stage, view, browser.changes))
    shown = [sign + text if browser.changes else text for sign, text, _ in lines[:TEXT_LINES]]
    more = [f"... and {len(lines) - TEXT_LINES:,} more lines"] if len(lines) > TEXT_LINES else []
    return "\n".join(shown + more)
