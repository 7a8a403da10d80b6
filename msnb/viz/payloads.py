"""What a page is given at first, and so what a notebook saves. docs/explorer.md describes the format."""

from __future__ import annotations

import base64
import json
import math
import zlib
from collections.abc import Iterable

from msnb.backends.nodes import extends_chain
from msnb.frontend.program import deep_stack
from msnb.ir.errors import CompileError
from msnb.viz.browser import Browser
from msnb.viz.pictures.composing import PICTURES
from msnb.viz.pictures.diffs import Line
from msnb.viz.pictures.layout import LayoutError, lay_out
from msnb.viz.pictures.mirror import has_only_tangents
from msnb.viz.scenes import Json, scene_key

MIME_TYPE = "application/vnd.msnb.explorer+json"
PAYLOAD_VERSION = 2

SAVED_BYTES, SAVED_NODES = 150_000, 2500
"""Other tabs are saved while an output is under this size and has drawn no more nodes, which takes time."""

FORMULA_NODES = 300
"""A larger program's formulas are written only when they are asked for. So is any closed form."""

LARGEST_SCENE = 2_000_000
"""Bytes. A view that takes more is not saved: the page asks the kernel for it."""

TEXT_LINES = 200
"""How much of the graph's text goes to front ends that show only text."""

STILL_CAPTION = "A still picture. To explore it, use JupyterLab or Notebook 7, or show its .widget()"


def pack(scene: Json) -> str:
    """Layers repeat, so a scene deflates to about a tenth."""
    return base64.b64encode(zlib.compress(json.dumps(scene, separators=(",", ":")).encode())).decode()


def _tabs(browser: Browser) -> list[str]:
    """The views that have something to show."""
    nodes = browser.steps[-1].graph.nodes()
    has = {
        "effects": any(map(extends_chain, nodes)),
        "grad": browser.has_derivatives or bool(browser.cuts),
    }
    return [view for view in browser.views if has.get(view, True) or view == browser.view]


def _scenes(browser: Browser, requests: Iterable[Json], room: float, nodes: float) -> dict[str, str]:
    """The first, then those that there is room for. One that is like an earlier one is "=" and its key."""
    scenes: dict[str, str] = {}
    firsts: dict[object, str] = {}
    for request in requests:
        key, step = scene_key(request), browser.steps[request["stage"]]
        looks = step.graph.body, step.is_for_the_machine, request["changes"] and step, key.partition(" ")[2]
        if key in scenes or looks in firsts:
            scenes.setdefault(key, f"={firsts.get(looks)}")
            continue
        is_drawn = request["view"] not in ("shard", "formula")
        size = len(step.graph.nodes()) * (1 + request["changes"]) * is_drawn
        if scenes and (room <= 0 or size > nodes):
            continue
        try:
            packed = pack(browser.scene(request))
        except CompileError as error:  # such as a strategy that breaks the memory limit
            packed = pack({"error": str(error)})
        room, nodes = room - len(packed), nodes - size
        if room > 0 or not scenes:
            scenes[key], firsts[looks] = packed, key
    return scenes


def payload_of(
    browser: Browser, requests: Iterable[Json], room: float = math.inf, nodes: float = math.inf
) -> Json:
    """With the scene that it opens on, and as many of `requests` as fit in `room` bytes and `nodes`."""
    views, sources = _tabs(browser), browser.history.sources()
    wanted = (each for each in (browser.request_for(), *requests) if each["view"] in views)
    scenes = _scenes(browser, wanted, room - len(json.dumps(sources)), nodes)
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
        "tangents": has_only_tangents(browser.steps[-1].graph),
        "opening": browser.request_for(),
        "sources": sources,
        "lack": browser.lack if browser.inputs is None else None,
        "memory": browser.memory or browser.listing is not None and browser.inputs is not None,
        "panel": browser.panel and {"name": browser.panel[0], "data": browser.panel[1]},
        "scenes": scenes,
    }


def saved_payload(browser: Browser) -> Json:
    requests = [browser.request_for(view) for view in browser.views if view != "formula"]
    if "formula" in browser.views and len(browser.steps[0].graph.nodes()) <= FORMULA_NODES:
        requests.append(browser.request_for("formula") | {"brief": True})
    if browser.plan:
        plan = [browser.request_for("shard") | {"collectives": only} for only in (False, True)]
        requests = [*plan, *requests, _device_graph(browser)]
    payload = payload_of(browser, requests, SAVED_BYTES, SAVED_NODES)
    return payload | {"scenes": {key: s for key, s in payload["scenes"].items() if len(s) <= LARGEST_SCENE}}


def _device_graph(browser: Browser) -> Json:
    return browser.request_for("shard") | {"view": "ir"}


def still_of(browser: Browser) -> Json:
    """The request for what stands for the opening view as a picture. For a plan, it is one device's graph."""
    if browser.view == "formula":
        return browser.request_for("grad" if browser.has_derivatives else "ir")
    return _device_graph(browser) if browser.view == "shard" else browser.request_for()


@deep_stack()
def bundle_of(browser: Browser) -> Json:
    bundle: Json = {"text/plain": _plain_text(browser)}
    if (still := still_of(browser))["view"] in PICTURES:
        try:
            bundle["image/svg+xml"] = lay_out(browser.dot(still, STILL_CAPTION))
        except LayoutError as error:
            bundle["text/plain"] = f"{error}\n{bundle['text/plain']}"
    return bundle | {MIME_TYPE: saved_payload(browser)}


def _plain_text(browser: Browser) -> str:
    if browser.view == "shard":
        lines: list[Line] = [(" ", text, None) for text in str(browser.plan).splitlines()]
    else:
        view = "code" if browser.view == "code" else "text"
        lines = list(browser.lines(browser.stage, view, browser.changes))
    shown = [sign + text if browser.changes else text for sign, text, _ in lines[:TEXT_LINES]]
    more = [f"... and {len(lines) - TEXT_LINES:,} more lines"] if len(lines) > TEXT_LINES else []
    return "\n".join(shown + more)
