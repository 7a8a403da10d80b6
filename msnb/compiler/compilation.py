"""A Compilation: every stage from the user's Python to the graph that runs."""

from __future__ import annotations

import copy
import dataclasses
import functools
import itertools
import re
import weakref
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from msnb.backends.catalogue import BACKENDS
from msnb.backends.executable import Executable
from msnb.backends.interface import Code, Job
from msnb.backends.llvm import Listing
from msnb.backends.stages import Pass, Role, Step, run_passes
from msnb.backends.tiers import TIERS
from msnb.compiler.own_passes import guard_passes
from msnb.compiler.pipeline import DCE, PARSE, PIPELINE, SHARD, with_added
from msnb.compiler.sharding import plan_of
from msnb.context import XlaTarget, parallel, settings, xla_target
from msnb.core import modes
from msnb.frontend.paths import twins
from msnb.frontend.program import Program, deep_stack
from msnb.ir.display import display
from msnb.ir.errors import RunError
from msnb.ir.graph import Graph

if TYPE_CHECKING:
    from msnb.sharding.plan import Plan

_VIEWS = {Role.ORDER: "effects", Role.GRADIENT: "grad"}
"""The picture that shows best what a stage did, where that is not the plain one."""


class Compilation:
    """What `msnb.explain` returns, and what `%%graph_mode --name c` binds."""

    plan: Plan | None  # how the graph is split over devices; None if it is not

    def __init__(self, program: Program, passes: Sequence[Pass] = PIPELINE) -> None:
        self.program = program
        with deep_stack():
            later = run_passes(program.graph, with_added(passes))
            self._whole_steps = _with_distinct_names(
                [Step(PARSE, program.graph), *program.side_stages, *later]
            )
            guard_passes(program.guards)
            if program.twins:
                twins.review(program.twins, program.graph, self.whole_graph)
            with_dead_code = [step.before for step in later if step.stage is DCE and step.before]
            self._finish(plan_of(self.whole_graph, with_dead_code, program.guards))
        if settings.save_graphs:
            self.save(settings.save_graphs_path)

    def _finish(self, plan: Plan | None) -> None:
        """Add the stages that depend on the plan."""
        self.plan, self.steps = plan, list(self._whole_steps)
        if plan is not None:
            self.steps.append(Step(SHARD, plan.graph, plan.whole))
        self._executable = Executable(Job(self.graph, self._whole_steps, plan, weakref.ref(self)), BACKENDS)
        self._listings: dict[XlaTarget | None, Code] = {}
        if self._xla is None:  # XLA fuses for itself
            self.steps += self._executable.steps_for(TIERS)

    @property
    def _xla(self) -> XlaTarget | None:
        return xla_target() if self.plan is None else None

    @property
    def listing(self) -> Code:
        """The code of the back end that the context now chooses."""
        if (target := self._xla) in self._listings:
            return self._listings[target]
        if target is None:
            return self._listings.setdefault(target, Listing(self._executable.steps_for(TIERS)[-1].graph))
        from msnb.backends.xla.listing import XlaListing

        return self._listings.setdefault(target, XlaListing(self.whole_graph, target))

    def with_plan(self, plan: Plan) -> Self:
        """The same compilation under another plan for its graph, as `plan.with_strategy` gives."""
        if plan.whole is not self.whole_graph:
            raise ValueError("this plan was made for another compilation")
        other = copy.copy(self)
        vars(other).pop("stages", None)
        other._finish(plan)
        return other

    @property
    def name(self) -> str:
        return self.program.graph.name

    @functools.cached_property
    def stages(self) -> dict[str, Graph]:
        """The graph after each pass, in order. "decompose" and "effects" are there only if they had work."""
        return {step.name: step.graph for step in self.steps if step.changed or not step.stage.is_optional}

    @property
    def graph(self) -> Graph:
        """The last stage: the one that runs."""
        return self.steps[-1].graph

    @property
    def whole_graph(self) -> Graph:
        """The last stage before sharding and fusion: each node stands alone, and works on whole tensors."""
        return self._whole_steps[-1].graph

    @property
    def code(self) -> str:
        """The Python function that the graph becomes once it is hot, with its calls of native code."""
        return str(self.listing.python())

    def native_code(self, assembly: bool = False) -> str:
        """The LLVM IR of those calls or, with `assembly`, the instructions that it becomes here.

        Where graphs are compiled through XLA, it is their StableHLO, or the HLO that XLA makes of that.
        """
        return self.listing.native(assembly)

    def run(self, inputs: Sequence[Any], jit_level: str | None = None) -> Sequence[Any]:
        """The graph's results for the data of its inputs."""
        devices = None if self.plan is None else parallel.backend
        level, is_taped = jit_level or settings.jit_level, modes.top().tapes != ()
        conditions = level, settings.check_nan, is_taped, devices, xla_target()
        try:
            return self._executable[conditions]([*inputs, *self.program.parameters])
        except RunError as error:
            self.program.note_what_was_skipped(error)
            raise

    def save(self, folder: str | Path) -> list[Path]:
        """Write the text and the DOT of each stage that changed something. No earlier file is replaced."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        stem = _file_name(self.name)
        taken = {path.name.partition("-")[0] for path in Path(folder).iterdir()}
        stem = next(
            name for n in itertools.count(1) if (name := stem if n == 1 else f"{stem}.{n}") not in taken
        )
        written = []
        for index, step in enumerate(self.steps):
            view = _VIEWS.get(step.role, "ir")
            for suffix, text in (
                [("ir", str(step.graph)), ("dot", step.graph.to_dot(view))] if step.changed else []
            ):
                written.append(Path(folder, f"{stem}-{index:02}-{_file_name(step.name)}.{suffix}"))
                written[-1].write_text(text, encoding="utf-8")
        return written

    def widget(self) -> Any:
        """The explorer as an anywidget, for front ends other than JupyterLab."""
        return display().widget(self)

    def to_html(self) -> str:
        """The explorer, with every stage, as one self-contained page."""
        return display().to_html(self)

    def latex(self) -> str:
        """Its equations and the chain rule for them, as LaTeX source. A notebook displays it typeset."""
        return display().latex(self)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return display().mimebundle(self)

    def __repr__(self) -> str:
        return f"<Compilation of {self.name}: {', '.join(self.stages)}>"


def _file_name(name: str) -> str:
    return re.sub(r"\W+", "_", name).strip("_")[:80] or "graph"


def _with_distinct_names(steps: Sequence[Step]) -> list[Step]:
    """A second gradient's stage is "grad 2"."""
    counts, named = Counter[str](), []
    for step in steps:
        counts[step.name] += 1
        suffix = f"{step.suffix} {counts[step.name]}".strip()
        named.append(dataclasses.replace(step, suffix=suffix) if counts[step.name] > 1 else step)
    return named
