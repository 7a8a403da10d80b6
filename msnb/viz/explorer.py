"""The explorer as users have it: a Browser, with the ways to show and export it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msnb.backends.stages import Role, Stage, Step
from msnb.ir.graph import Graph
from msnb.viz import export, hosts, payloads
from msnb.viz.browser import Browser
from msnb.viz.pictures.composing import PICTURES
from msnb.viz.pictures.diffs import Changes
from msnb.viz.pictures.layout import lay_out
from msnb.viz.scenes import Json


class Explorer(Browser):
    """A Compilation, opened on one view of one stage. Display it in a notebook, or export it.

    With no `view` it opens on the gradient if there is one, and else on the IR.
    `inputs` is the data for `Compilation.run`. With it the page can show values and "Without the monad",
    computed when asked for, from the Parameters as they are now.
    `colours` and `notes` give nodes, by uid, a fill such as "#ffd8a8" and one more line of text.
    `panel` is the name of a module extension/static/panel-NAME.js, and the data that it is mounted with;
    `handlers` answer that panel's requests. `memory` is for the Memory tab, if it has been measured already.
    """

    def payload(self, requests: Sequence[Json], room: float = float("inf")) -> Json:
        """What a page is given: the scene that it opens on, and as many of `requests` as fit in `room`."""
        return payloads.payload_of(self, requests, room)

    def mimebundle(self) -> Json:
        """One output: the explorer, and a picture and a text for front ends that lack it."""
        hosts.keep(self)
        bundle = payloads.bundle_of(self)
        if hosts.needs_a_widget():
            bundle |= hosts.widget_output(hosts.widget(bundle[payloads.MIME_TYPE]))
        return bundle

    def to_dot(self) -> str:
        """The picture that the explorer opens on, in Graphviz's language."""
        still = payloads.still_of(self)
        if still["view"] not in PICTURES:
            raise ValueError(f"the view {self.view!r} is text, not a picture")
        return self.dot(still)

    def to_svg(self) -> str:
        return lay_out(self.to_dot())

    def to_html(self) -> str:
        """One page that needs no kernel and no network, with every view of every stage and its diff."""
        return hosts.page(export.whole_payload(self))

    def answer(self, request: Json) -> Any:
        if request["op"] == "html":
            return hosts.page(export.whole_payload(self, request["opening"]))
        return super().answer(request)

    def widget(self) -> Any:
        """The explorer as an anywidget, for front ends other than JupyterLab."""
        hosts.keep(self)
        return hosts.widget(payloads.saved_payload(self))

    def _repr_mimebundle_(self, **_: Any) -> Json:
        return self.mimebundle()

    def __repr__(self) -> str:
        return f"<Explorer of {self.name}: {self.view} at {self.steps[self.stage].name}>"


class Diff(Explorer):
    """What `msnb.diff` returns. `added`, `removed` and `replaced` are lists of nodes; `str` is the text."""

    def __init__(self, before: Graph, after: Graph, view: str = "ir") -> None:
        steps = [
            Step(Stage("before", Role.SOURCE, "The first graph."), before),
            Step(Stage("after", Role.SOURCE, "The second graph."), after, before),
        ]
        super().__init__(steps, view, stage="after", changes=True)
        self.lack = "`msnb.diff` has only the two graphs, and no data. Show one under %%graph_mode"
        self._compared = Changes(before, after)
        self.added, self.removed = self._compared.added, self._compared.removed
        self.replaced = self._compared.replaced

    def _changes(self, stage: int) -> Changes:
        return self._compared

    def usual_stage(self, view: str) -> int:
        return 1

    def __str__(self) -> str:
        return "".join(f"{sign}{text}\n" for sign, text, _ in self._compared.lines())

    def __repr__(self) -> str:
        return f"<Diff: {self._compared.summary()}>"
