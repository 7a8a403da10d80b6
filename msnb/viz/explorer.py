"""The explorer's side in Python: the payload that a notebook saves, and answers to what the page asks.

docs/explorer.md describes the payload. The page's side is extension/static/explorer.js.
"""

from __future__ import annotations

import functools
import json
import re
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from msnb.backends import llvm
from msnb.backends.python.codegen import generate
from msnb.compiler.compilation import Compilation
from msnb.compiler.notebook_cell import tensor_results
from msnb.compiler.pipeline import Step
from msnb.frontend.paths.templates import Slot
from msnb.ir.graph import Graph, Node
from msnb.ir.printer import to_lines
from msnb.primitives import Parameter
from msnb.sharding.plan import Strategy
from msnb.viz import export, hosts, scenes, sharding
from msnb.viz.history import History
from msnb.viz.kernels import generated_code
from msnb.viz.pictures import folding
from msnb.viz.pictures.diagram import Diagram
from msnb.viz.pictures.diffs import Changes, Line
from msnb.viz.pictures.dot import names_in, write_dot
from msnb.viz.pictures.drawing import PICTURES, draw
from msnb.viz.pictures.layout import LayoutError, lay_out
from msnb.viz.pictures.ordering import explain_ordering
from msnb.viz.scenes import scene_key
from msnb.viz.trials import Trial, TrialError, copies_of, without_monad

MIME_TYPE = "application/vnd.msnb.explorer+json"
PAYLOAD_VERSION = 1
VIEWS = (*PICTURES, "shard", "code", "text")

FOR_THE_MACHINE = ("shard", "fuse")
"""The last stages, which no longer look like the user's program. The explorer opens before them."""

SAVED_BYTES = 150_000
"""Views other than the first are saved in the notebook while its output stays under this size."""

SAVED_PICTURE_NODES, SAVED_TEXT_NODES = 40, 1000
"""... and only of graphs up to these sizes, so that they do not delay the first."""

TEXT_LINES = 200
"""How much of the graph's text goes to front ends that show only text."""

Json = dict[str, Any]


class Explorer:
    """A Compilation, opened on one view of one stage. Display it in a notebook, or export it.

    `inputs` is the data for `Compilation.run`. With it the page can show values and "Without the monad",
    computed when asked for, from the Parameters as they are now.
    `colours` and `notes` give nodes, by uid, a fill such as "#ffd8a8" and one more line of text.
    `panel` is the name of a module extension/static/panel-NAME.js, and the data that it is mounted with;
    `handlers` answer that panel's requests.
    """

    def __init__(
        self,
        compilation: Compilation | Sequence[Step],
        view: str = "ir",
        *,
        stage: str | None = None,
        changes: bool = False,
        inputs: Sequence[Any] | None = None,
        colours: Mapping[int, str] | None = None,
        notes: Mapping[int, str] | None = None,
        panel: tuple[str, Any] | None = None,
        handlers: Mapping[str, Callable[[Json], Any]] | None = None,
    ) -> None:
        is_whole = isinstance(compilation, Compilation)
        self.steps = list(compilation.steps if isinstance(compilation, Compilation) else compilation)
        names = [step.name for step in self.steps]
        if view not in VIEWS:
            raise ValueError(f"there is no view called {view!r}. Choose from {', '.join(VIEWS)}")
        if stage is not None and stage not in names:
            raise ValueError(f"there is no stage called {stage!r}. Choose from {', '.join(names)}")
        if view == "code" and (not is_whole or changes or stage not in (None, names[-1])):
            raise ValueError("code is generated only from the last stage of a compilation")
        self._sharded = compilation if isinstance(compilation, Compilation) and compilation.plan else None
        self.plan = self._sharded.plan if self._sharded else None
        if view == "shard" and self.plan is None:
            raise ValueError("this graph is not sharded. Give `set_auto_parallel_context` a `parallel_mode`")
        if view == "shard" and (changes or stage not in (None, "shard")):
            raise ValueError("the plan is shown only at the stage 'shard'")
        for colour in (colours or {}).values():
            if not re.fullmatch(r"#[0-9a-fA-F]{6}", colour):
                raise ValueError(f"a colour is written like '#ffd8a8', not {colour!r}")
        self.id = uuid.uuid4().hex
        self.views = [each for each in VIEWS if {"code": is_whole, "shard": self.plan}.get(each, True)]
        self.view = view
        self.stage = names.index(stage) if stage is not None else self._usual_stage(view)
        if changes and self.steps[self.stage].before is None:
            raise ValueError(f"the stage {names[self.stage]!r} has no earlier one to be compared with")
        self.changes = changes
        self.written_back = _written_back(compilation) if isinstance(compilation, Compilation) else {}
        self.colours, self.notes, self.panel = colours, notes, panel
        self.inputs, self.parameters = inputs, list[Parameter]()
        if isinstance(compilation, Compilation) and inputs is not None:
            self.parameters = copies_of(compilation.program.parameters)
        self._handlers: dict[str, Callable[[Json], Any]] = {
            **(handlers or {}),
            "scene": self.scene,
            "code": lambda request: self._with_strategies(request).code.get(request["uid"]),
            "strategies": self._answer_strategies,
            "values": self._answer_values,
            "without_monad": self._answer_without_monad,
        }
        # Clicking about one picture asks for the same things again and again.
        self._diagram = functools.lru_cache(2)(self._draw)
        self._trial = functools.lru_cache(1)(self._run)
        self._replanned = functools.lru_cache(2)(self._replan)
        self._original = self.plan

    @property
    def name(self) -> str:
        return self.steps[-1].graph.name

    @functools.cached_property
    def history(self) -> History:
        return History(self.steps)

    @functools.cached_property
    def code(self) -> dict[int, dict[str, str]]:
        return generated_code(self.steps[-1].graph)

    def _usual_stage(self, view: str) -> int:
        """The user's program, optimized. For the gradient, the last stage that drops no forward node."""
        names = [step.name for step in self.steps]
        if view in ("code", "shard"):
            return names.index(view) if view == "shard" else len(names) - 1
        last = max(index for index, name in enumerate(names) if name not in FOR_THE_MACHINE or not index)
        whole = (index for index in range(last, -1, -1) if not self.steps[index].is_callee)
        if view != "grad":
            return last
        return next((index for index in whole if self._has_forward_pass(self.steps[index].graph)), last)

    def _has_forward_pass(self, graph: Graph) -> bool:
        nodes = graph.nodes()
        present = {uid for node in nodes for uid in (node.uid, *node.origin)}
        wanted = {node.forward for node in nodes if node.forward is not None}
        first = self.history.first if wanted - present else {}
        # Reads are merged and exits are inlined away: neither leaves a gap in the picture.
        return all(uid not in first or first[uid][1].op in ("Load", "return") for uid in wanted - present)

    # Scenes

    def _changes(self, stage: int) -> Changes:
        step = self.steps[stage]
        return Changes(step.before or step.graph, step.graph)

    def _draw(self, stage: int, view: str, changes: bool) -> tuple[Diagram, str]:
        compared = self._changes(stage) if changes else None
        step = self.steps[stage]
        names = {} if step.is_callee else self.written_back
        diagram = compared.diagram(view) if compared else draw(step.graph, view, names)
        explain_ordering(diagram)
        folding.divide_long_groups(diagram)
        return diagram, compared.summary() if compared else ""

    def _lines(self, stage: int, view: str, changes: bool) -> Iterator[Line]:
        if changes and view == "text":
            return self._changes(stage).lines()
        graph = self.steps[stage].graph
        lines = (
            generate(graph, llvm.named_calls(graph)).lines if view == "code" else to_lines(graph, brief=True)
        )
        return ((" ", text, node) for text, node in lines)

    def _folded(self, request: Json) -> tuple[Diagram, Json]:
        """The diagram as the request has it folded, and with the node that it looks for in sight."""
        diagram, summary = self._diagram(request["stage"], request["view"], request["changes"])
        folded = set(request["folded"]) if "folded" in request else folding.first_folds(diagram)
        scene: Json = {"summary": summary}
        if "search" in request or "reveal" in request:
            words = request.get("search", "").casefold()
            found = [
                box
                for box in diagram.root.boxes()
                if (
                    words
                    and words in f"{box.title}\n{box.detail}\n{box.node and box.node.scope or ''}".casefold()
                )
                or (box.node and box.node.uid == request.get("reveal"))
            ]
            target = found[request.get("skip", 0) % len(found)] if found else None
            folded -= folding.keys_around(diagram, [target] if target else [])
            scene["matches"] = len(found)
        else:
            target = None
        shown = folding.fold(diagram, folded)
        if target:
            scene["found"] = names_in(shown)[target]
        return shown, scene | {"folded": sorted(folded)}

    def scene(self, request: Json) -> Json:
        """`request` has "stage" (an index), "view" and "changes", and may have "folded".

        For a sharded graph it may have "page", "collectives", and "strategies" as [uid, strategy] pairs.
        """
        stage, view, changes = request["stage"], request["view"], request["changes"]
        if request.get("strategies"):
            return self._with_strategies(request).scene(request | {"strategies": []})
        if view == "shard":
            assert self.plan and self._original
            page = sharding.PlanPage(self.plan, self._original, self.history)
            return page.scene(request.get("page", 0), request.get("collectives", False))
        if view not in PICTURES:
            summary = self._changes(stage).summary() if changes else ""
            return scenes.text_scene(self._lines(stage, view, changes), self.history) | {"summary": summary}
        diagram, scene = self._folded(request)
        dot = write_dot(diagram, self.colours, self.notes)
        if request.get("dot"):
            scene["dot"] = dot
        if request.get("dot") != "only":
            try:
                scene["svg"] = lay_out(dot)
            except LayoutError as error:
                return {"error": str(error)}
        return scene | scenes.facts_of_picture(diagram, self.history)

    # Requests from the page

    def answer(self, request: Json) -> Any:
        return self._handlers[request["op"]](request)

    def _with_strategies(self, request: Json) -> Explorer:
        changes = tuple((uid, sharding.as_strategy(each)) for uid, each in request.get("strategies", ()))
        return self._replanned(changes) if changes else self

    def _replan(self, changes: tuple[tuple[int, Strategy | None], ...]) -> Explorer:
        assert self._sharded and self.plan
        changed = Explorer(self._sharded.with_plan(self.plan.replan(dict(changes))))
        changed._original = self.plan
        return changed

    def _answer_strategies(self, request: Json) -> list[Strategy]:
        plan = self._with_strategies(request).plan
        assert plan
        return sharding.operator_of(plan, request["operator"]).alternatives()

    def _run(self, stage: int) -> Trial:
        if self.inputs is None:
            raise TrialError("This graph was only compiled. Run it with %%graph_mode to see values.")
        if self.steps[stage].is_callee:
            raise TrialError("This stage is one function of the program. Choose a later stage to see values.")
        if self.plan and stage >= self._usual_stage("shard"):
            raise TrialError("Each device has its own values here. An earlier stage has the whole ones.")
        graph = self.steps[stage].graph
        return Trial(graph).on(self.inputs, self.parameters)

    def _answer_values(self, request: Json) -> list[str]:
        trial = self._trial(request["stage"])
        known = {value.id: value for node in trial.graph.nodes() for value in _values_of(node)}
        known |= {value.id: value for graph in trial.graph.graphs() for value in graph.params}
        return [text for id_ in request["values"] if id_ in known and (text := trial.describe(known[id_]))]

    def _answer_without_monad(self, request: Json) -> Json:
        before = next((step.before for step in self.steps if step.name == "effects"), None)
        if self.inputs is None or before is None:
            raise TrialError("This graph was only compiled. Run it with %%graph_mode to try other orders.")
        return without_monad(before, self.inputs, self.parameters)

    # What is saved and exported

    def _request(self, view: str | None = None) -> Json:
        """For a tab, or for what the explorer opens on."""
        if view is None:
            return {"stage": self.stage, "view": self.view, "changes": self.changes}
        is_diff = "code" not in self.views
        return {"stage": self._usual_stage(view), "view": view, "changes": is_diff}

    def payload(self, requests: Sequence[Json], room: float = float("inf")) -> Json:
        """With the scene that it opens on, and as many of `requests` as there is room for."""
        nodes = self.steps[-1].graph.nodes()
        has = {
            "effects": any(node.op == "UpdateState" for node in nodes),
            "grad": any(node.forward is not None for node in nodes) or self.view == "grad",
        }
        views = [view for view in self.views if has.get(view, True) or view == self.view]
        payload: Json = {
            "version": PAYLOAD_VERSION,
            "id": self.id,
            "name": self.name,
            "steps": [
                {
                    "name": step.name,
                    "summary": step.summary,
                    "changed": step.changed,
                    "first": not step.before,
                    "machine": step.name in FOR_THE_MACHINE,
                }
                for step in self.steps
            ],
            "views": {view: self._usual_stage(view) for view in views},
            "opening": self._request(),
            "sources": self.history.sources(),
            "has_inputs": self.inputs is not None,
            "panel": self.panel and {"name": self.panel[0], "data": self.panel[1]},
            "scenes": {},
        }
        room -= len(json.dumps(payload["sources"]))
        for request in [self._request(), *requests]:
            key = scene_key(request)
            if (
                key not in payload["scenes"]
                and request["view"] in views
                and (room > 0 or not payload["scenes"])
            ):
                # As one string, since a notebook gives each element of a list a line of its own.
                text = json.dumps(self.scene(request), separators=(",", ":"), ensure_ascii=False)
                room -= len(json.dumps(text)) * (1 if payload["scenes"] else 1.5)
                if room > 0 or not payload["scenes"]:
                    payload["scenes"][key] = text
        return payload

    def _saved_payload(self) -> Json:
        size = len(self.steps[self._usual_stage("ir")].graph.nodes())
        plan = [self._request("shard") | {"collectives": only} for only in (False, True)] if self.plan else []
        largest = {view: SAVED_PICTURE_NODES if view in PICTURES else SAVED_TEXT_NODES for view in self.views}
        requests = plan + [self._request(view) for view in self.views if size <= largest[view]]
        if self.plan and size <= SAVED_PICTURE_NODES:
            requests.append(self._device_graph())
        return self.payload(requests, SAVED_BYTES)

    def _device_graph(self) -> Json:
        return self._request("shard") | {"view": "ir"}

    def _still(self) -> Json:
        """What stands for the opening view as a picture. For a plan, it is the graph of one device."""
        return self._device_graph() if self.view == "shard" else self._request()

    def mimebundle(self) -> Json:
        """One output: the explorer, and a picture and a text for front ends that lack it."""
        hosts.keep(self)
        payload = self._saved_payload()
        bundle: Json = {MIME_TYPE: payload, "text/plain": self._plain_text()}
        key = scene_key(self._still())
        scene = json.loads(payload["scenes"][key]) if key in payload["scenes"] else self.scene(self._still())
        if "svg" in scene:  # the page finds it there, so it is stored once
            bundle["image/svg+xml"] = scene.pop("svg")
            payload["scenes"][key] = json.dumps(scene, separators=(",", ":"), ensure_ascii=False)
        elif "error" in scene:
            bundle["text/plain"] = f"{scene['error']}\n{bundle['text/plain']}"
        return bundle

    def _plain_text(self) -> str:
        if self.view == "shard":
            lines: list[Line] = [(" ", text, None) for text in str(self.plan).splitlines()]
        else:
            lines = list(self._lines(self.stage, "code" if self.view == "code" else "text", self.changes))
        shown = [sign + text if self.changes else text for sign, text, _ in lines[:TEXT_LINES]]
        more = [f"... and {len(lines) - TEXT_LINES:,} more lines"] if len(lines) > TEXT_LINES else []
        return "\n".join(shown + more)

    def to_dot(self) -> str:
        """The picture that the explorer opens on, in Graphviz's language."""
        if self._still()["view"] not in PICTURES:
            raise ValueError(f"the view {self.view!r} is text, not a picture")
        return write_dot(self._folded(self._still())[0], self.colours, self.notes)

    def to_svg(self) -> str:
        return lay_out(self.to_dot())

    def to_html(self) -> str:
        """One page that needs no kernel and no network, with every view of every stage and its diff."""
        return hosts.page(export.whole_payload(self))

    def widget(self) -> Any:
        """The explorer as an anywidget, for front ends other than JupyterLab."""
        hosts.keep(self)
        return hosts.widget(self._saved_payload())

    def _repr_mimebundle_(self, **_: Any) -> Json:
        return self.mimebundle()

    def __repr__(self) -> str:
        return f"<Explorer of {self.name}: {self.view} at {self.steps[self.stage].name}>"


class Diff(Explorer):
    """What `msnb.diff` returns. `added`, `removed` and `replaced` are lists of nodes; `str` is the text."""

    def __init__(self, before: Graph, after: Graph, view: str = "ir") -> None:
        steps = [
            Step("before", before, None, "The first graph."),
            Step("after", after, before, "The second graph."),
        ]
        super().__init__(steps, view, stage="after", changes=True)
        self._compared = Changes(before, after)
        self.added, self.removed = self._compared.added, self._compared.removed
        self.replaced = self._compared.replaced

    def _changes(self, stage: int) -> Changes:
        return self._compared

    def _usual_stage(self, view: str) -> int:
        return 1

    def __str__(self) -> str:
        return "".join(f"{sign}{text}\n" for sign, text, _ in self._compared.lines())

    def __repr__(self) -> str:
        return f"<Diff: {self._compared.summary()}>"


def _written_back(compilation: Compilation) -> dict[int, str]:
    """The results of the graph that only set a variable, such as those that a cell gives to the notebook."""
    program = compilation.program
    returned = tensor_results(program) if program.writes else []
    return {
        template.index: str(place.name)
        for place, _, template in program.writes
        if isinstance(template, Slot) and template.index not in returned
    }


def _values_of(node: Node) -> list[Any]:
    return [*node.outputs, *(value for region in node.regions for value in region.params)]
