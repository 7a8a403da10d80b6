"""The explorer's side in Python: the scenes of a compilation, and answers to what the page asks.

The page's side is extension/static/explorer.js.
"""

from __future__ import annotations

import functools
import re
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from msnb.backends.stages import Role, Step
from msnb.compiler.compilation import Compilation
from msnb.compiler.notebook_cell import CellCompilation, tensor_results
from msnb.core.parameter import array_of
from msnb.core.saved import memory_of
from msnb.frontend.paths.templates import Immutable, Mutable, Options, Slot, Template
from msnb.ir.graph import Graph, Node, Value
from msnb.ir.printer import to_lines
from msnb.ir.source import NOWHERE
from msnb.primitives import Parameter
from msnb.sharding.plan import Strategy
from msnb.tools.cuts import cuts_of_gradients
from msnb.tools.memory import Memory
from msnb.tools.sandbox import copies_of
from msnb.viz import scenes, sharding
from msnb.viz.history import History
from msnb.viz.kernels import generated_code
from msnb.viz.maths.page import Page
from msnb.viz.memory import memory_data, memory_on
from msnb.viz.pictures import folding
from msnb.viz.pictures.composing import PICTURES, draw
from msnb.viz.pictures.diagram import Box, Diagram
from msnb.viz.pictures.diffs import Changes, Line
from msnb.viz.pictures.dot import Paint, write_dot
from msnb.viz.pictures.drawing import Style
from msnb.viz.pictures.layout import LayoutError
from msnb.viz.scenes import Json
from msnb.viz.trials import Trial, TrialError, without_monad

VIEWS = (*PICTURES, "formula", "shard", "code", "text")


class Browser:
    """`Explorer` is this with its outputs, and describes the arguments."""

    def __init__(
        self,
        compilation: Compilation | Sequence[Step],
        view: str | None = None,
        *,
        stage: str | None = None,
        changes: bool = False,
        inputs: Sequence[Any] | None = None,
        colours: Mapping[int, str] | None = None,
        notes: Mapping[int, str] | None = None,
        panel: tuple[str, Any] | None = None,
        handlers: Mapping[str, Callable[[Json], Any]] | None = None,
        memory: Memory | None = None,
    ) -> None:
        self.listing = compilation.listing if isinstance(compilation, Compilation) else None
        is_whole = self.listing is not None
        self.steps = list(compilation.steps if isinstance(compilation, Compilation) else compilation)
        self.set_up = compilation.set_up if isinstance(compilation, CellCompilation) else ()
        names = [step.name for step in self.steps]
        if view is None:
            is_plain = stage is None and not (changes or colours or notes or panel)
            view = "grad" if is_plain and self.has_derivatives else "ir"
        if view not in VIEWS:
            raise ValueError(f"there is no view called {view!r}. Choose from {', '.join(VIEWS)}")
        if stage is not None and stage not in names:
            raise ValueError(f"there is no stage called {stage!r}. Choose from {', '.join(names)}")
        if view == "code" and (not is_whole or changes or stage not in (None, names[-1])):
            raise ValueError("code is generated only from the last stage of a compilation")
        if view == "formula" and (not is_whole or changes or stage is not None):
            raise ValueError("formulas are written for a whole compilation, and not for one stage")
        self._compilation = compilation if isinstance(compilation, Compilation) else None
        self._sharded = compilation if isinstance(compilation, Compilation) and compilation.plan else None
        self.plan = self._sharded.plan if self._sharded else None
        if view == "shard" and self.plan is None:
            raise ValueError("this graph is not sharded. Give `set_auto_parallel_context` a `parallel_mode`")
        if view == "shard" and (changes or stage not in (None, names[self.usual_stage(view)])):
            raise ValueError(f"the plan is shown only at the stage {names[self.usual_stage(view)]!r}")
        for colour in (colours or {}).values():
            if not re.fullmatch(r"#[0-9a-fA-F]{6}", colour):
                raise ValueError(f"a colour is written like '#ffd8a8', not {colour!r}")
        self.id = uuid.uuid4().hex
        can_show = {"code": is_whole, "formula": is_whole, "shard": self.plan}
        self.views = [each for each in VIEWS if can_show.get(each, True)]
        self.view = view
        self.stage = names.index(stage) if stage is not None else self.usual_stage(view)
        if changes and self.steps[self.stage].before is None:
            raise ValueError(f"the stage {names[self.stage]!r} has no earlier one to be compared with")
        self.changes = changes
        self.written_back = _written_back(compilation) if isinstance(compilation, Compilation) else {}
        self.paint, self.panel = Paint(colours or {}, notes or {}), panel
        self.inputs, self.parameters = inputs, list[Parameter]()
        self.memory = memory and memory_data(memory)  # for its tab, which can also work it out from `inputs`
        self._called_at = compilation.program.called_at if isinstance(compilation, Compilation) else NOWHERE
        self.lack = "This graph was only compiled. Run it with %%graph_mode"  # why it may have no inputs
        self._handlers: dict[str, Callable[[Json], Any]] = {
            **(handlers or {}),
            "scene": self.scene,
            "code": lambda request: self._with_strategies(request).code.get(request["uid"]),
            "strategies": self._answer_strategies,
            "dot": self.dot,
            "rule": lambda request: self.history.rule(request["uid"]),
            "values": self._answer_values,
            "memory": self._answer_memory,
            "without_monad": self._answer_without_monad,
        }
        # Clicking about one picture asks for the same things again and again.
        self._diagram = functools.lru_cache(2)(self._draw)
        self._trial = functools.lru_cache(1)(self._run)
        self._replanned = functools.lru_cache(2)(self._replan)
        self._original, self._chosen = self.plan, dict[int, Strategy | None]()
        if isinstance(compilation, Compilation) and inputs is not None:
            self.follow(inputs, compilation.program.parameters)

    @property
    def has_derivatives(self) -> bool:
        return any(node.forward or node.tangent_of for node in self.steps[-1].graph.nodes())

    @property
    def name(self) -> str:
        return self.steps[-1].graph.name

    @functools.cached_property
    def history(self) -> History:
        return History(self.steps, self.set_up)

    @functools.cached_property
    def code(self) -> dict[int, dict[str, str]]:
        return generated_code(self.listing) if self.listing else {}

    @functools.cached_property
    def cuts(self) -> dict[int, str]:
        """By uid: what to call each node that cuts a gradient which this compilation takes."""
        return {cut.node.uid: cut.name for cut in cuts_of_gradients(self.steps)}

    def arrays(self) -> dict[int, int]:
        """The size of each array that it keeps in order to show values, by the identity of its memory."""
        return memory_of([*(self.inputs or ()), *map(array_of, self.parameters)])

    def follow(self, inputs: Sequence[Any], parameters: Sequence[Parameter]) -> None:
        """Show the values of the run that is about to start from these."""
        self.inputs, self.parameters = inputs, copies_of(parameters)
        self._trial.cache_clear()

    def forget_data(self) -> None:
        self.inputs, self.parameters = None, []
        self.lack = "The kernel has let go of this graph's data, to save memory. Run the cell again"
        self._trial.cache_clear()

    def usual_stage(self, view: str) -> int:
        """The program, optimized. For the gradient, the last stage with every forward node and cut."""
        if view == "code":
            return len(self.steps) - 1
        if view == "formula":
            return 0
        if view == "shard":
            return [step.role for step in self.steps].index(Role.SHARD)
        last = max(index for index, step in enumerate(self.steps) if not step.is_for_the_machine or not index)
        whole = (index for index in range(last, -1, -1) if not self.steps[index].is_callee)
        if view != "grad":
            return last
        return next((index for index in whole if self._has_forward_pass(self.steps[index].graph)), last)

    def _has_forward_pass(self, graph: Graph) -> bool:
        nodes = graph.nodes()
        present = {uid for node in nodes for uid in (node.uid, *node.origin)}
        wanted = {uid for node in nodes if (uid := node.forward or node.tangent_of)} | self.cuts.keys()
        first = self.history.first if wanted - present else {}
        # Reads are merged and exits are inlined away: neither leaves a gap in the picture.
        return all(uid not in first or first[uid][1].op in ("Load", "return") for uid in wanted - present)

    # Scenes

    def _changes(self, stage: int) -> Changes:
        step = self.steps[stage]
        return Changes(step.before or step.graph, step.graph)

    def _draw(self, stage: int, view: str, changes: bool, everything: bool) -> tuple[Diagram, str]:
        if changes:
            return self._changes(stage).diagram(view)
        step = self.steps[stage]
        is_about_nodes = bool(self.paint.colours or self.paint.notes or self.panel) or step.is_for_the_machine
        names = {} if step.is_callee else self.written_back
        return draw(step.graph, Style(view, everything, not is_about_nodes, names, self.cuts)), ""

    def diagram(self, request: Json) -> tuple[Diagram, set[Box], str]:
        """With the boxes that are open, and for a diff its summary."""
        flags = request["changes"], bool(request.get("everything"))
        diagram, summary = self._diagram(request["stage"], request["view"], *flags)
        if "open" not in request:
            return diagram, folding.first_open(diagram, request["view"]), summary
        boxes = diagram.boxes()
        return diagram, {boxes[index] for index in request["open"]}, summary

    def lines(self, stage: int, view: str, changes: bool) -> Iterator[Line]:
        if changes and view == "text":
            return self._changes(stage).lines()
        if view == "code" and self.listing:
            lines = self.listing.lines()
        else:
            lines = to_lines(self.steps[stage].graph, brief=True)
        return ((" ", text, node) for text, node in lines)

    def dot(self, request: Json, caption: str = "") -> str:
        diagram, opened, _ = self._with_strategies(request).diagram(request)
        return write_dot(diagram, opened, self.paint, caption)

    def scene(self, request: Json) -> Json:
        """`request` has "stage" (an index), "view" and "changes", and may have "everything".

        For a sharded graph it may have "page", "collectives", and "strategies" as [uid, strategy] pairs.
        Formulas that are "brief" have no closed form.
        """
        stage, view, changes = request["stage"], request["view"], request["changes"]
        if view == "formula":
            return self._formula(closes=not request.get("brief"))
        if request.get("strategies"):
            return self._with_strategies(request).scene(request | {"strategies": []})
        if view == "shard":
            assert self.plan and self._original
            page = sharding.PlanPage(self.plan, self._original, self.history, self._chosen)
            return page.scene(request.get("page", 0), request.get("collectives", False))
        if view not in PICTURES:
            summary = self._changes(stage).summary() if changes else ""
            return scenes.text_scene(self.lines(stage, view, changes), self.history) | {"summary": summary}
        diagram, opened, summary = self.diagram(request)
        try:
            return scenes.picture_scene(diagram, opened, self.paint, self.history) | {"summary": summary}
        except LayoutError as error:
            return {"error": str(error)}

    def _formula(self, closes: bool) -> Json:
        assert self._compilation
        try:
            return Page(self._compilation, closes).scene(self.history)
        except Exception as error:  # every cell saves this tab, and must not fail for its sake
            return {"formula": [], "problem": f"msnb could not write this graph's equations: {error!r}"}

    # Requests from the page

    def answer(self, request: Json) -> Any:
        return self._handlers[request["op"]](request)

    def _with_strategies(self, request: Json) -> Browser:
        changes = tuple((uid, sharding.as_strategy(each)) for uid, each in request.get("strategies", ()))
        return self._replanned(changes) if changes else self

    def _replan(self, changes: tuple[tuple[int, Strategy | None], ...]) -> Browser:
        assert self._sharded and self.plan
        changed = Browser(self._sharded.with_plan(self.plan.replan(dict(changes))))
        changed._original, changed._chosen = self.plan, dict(changes)
        return changed

    def _answer_strategies(self, request: Json) -> list[Strategy]:
        plan = self._with_strategies(request).plan
        assert plan
        return sharding.operator_of(plan, request["operator"]).alternatives()

    def _run(self, stage: int, is_before: bool) -> Trial:
        if self.inputs is None:
            raise TrialError(f"{self.lack} to see values.")
        if self.steps[stage].is_callee:
            raise TrialError("This stage is one function of the program. Choose a later stage to see values.")
        if self.plan and stage >= self.usual_stage("shard"):
            raise TrialError("Each device has its own values here. An earlier stage has the whole ones.")
        step = self.steps[stage]
        return Trial(step.before if is_before and step.before else step.graph).on(
            self.inputs, self.parameters
        )

    def _answer_values(self, request: Json) -> list[str]:
        trial = self._trial(request["stage"], bool(request.get("before")))
        known = {value.id: value for node in trial.graph.nodes() for value in _values_of(node)}
        known |= {value.id: value for graph in trial.graph.graphs() for value in graph.params}
        return [text for id_ in request["values"] if id_ in known and (text := trial.describe(known[id_]))]

    def _answer_memory(self, request: Json) -> Json:
        if self.inputs is None:
            raise TrialError(f"{self.lack} to see its memory.")
        return memory_data(memory_on(self.steps, self._called_at, self.inputs, self.parameters))

    def _answer_without_monad(self, request: Json) -> Json:
        before = next((step.before for step in self.steps if step.role is Role.ORDER), None)
        if self.inputs is None or before is None:
            raise TrialError(f"{self.lack} to try other orders.")
        return without_monad(before, self.inputs, self.parameters)

    def request_for(self, view: str | None = None) -> Json:
        """The request for a tab, or for what the explorer opens on."""
        if view is None:
            return {"stage": self.stage, "view": self.view, "changes": self.changes}
        is_diff = "code" not in self.views
        return {"stage": self.usual_stage(view), "view": view, "changes": is_diff}


def _written_back(compilation: Compilation) -> dict[int, str]:
    """The results of the graph that only set a variable, such as those that a cell gives to the notebook."""
    program = compilation.program
    returned = tensor_results(program) if program.writes or program.links or program.whole_parameters else []
    named = [(str(place.name), template) for place, _, template in program.writes]
    named += [("a view", template) for link in program.links for template in (link.holds, link.indices)]
    choices = (each.index for each in program.whole_parameters.values() if isinstance(each, Options))
    named += [("a Parameter", index) for index in choices]
    return {index: name for name, template in named for index in _slots_in(template) if index not in returned}


def _slots_in(template: Template | None) -> list[int]:
    """The results that a variable gets, alone or in tuples, lists and dicts."""
    if isinstance(template, Immutable):
        return [index for item in template.items for index in _slots_in(item)]
    if isinstance(template, Options):
        return [index for item in (template.index, *template.options) for index in _slots_in(item)]
    if isinstance(template, Mutable):
        return _slots_in(template.contents)
    return [template.index] if isinstance(template, Slot) else []


def _values_of(node: Node) -> list[Value]:
    return [*node.outputs, *(value for region in node.regions for value in region.params)]
