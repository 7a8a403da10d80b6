"""A Compilation: every stage from the user's Python to the graph that runs."""

from __future__ import annotations

import copy
import dataclasses
import functools
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from msnb.backends import llvm
from msnb.backends.evaluator import Evaluator
from msnb.backends.executable import Executable
from msnb.backends.nan_check import NanCheckingEvaluator
from msnb.backends.python.codegen import generate
from msnb.compiler.own_passes import guard_passes
from msnb.compiler.pipeline import FUSE, PARSE_SUMMARY, PIPELINE, Pass, Step, run_passes
from msnb.compiler.sharding import SHARD_SUMMARY, plan_of, run_plan
from msnb.context import settings
from msnb.core import tape
from msnb.frontend.program import Program, deep_stack
from msnb.ir.display import display
from msnb.ir.graph import Graph

if TYPE_CHECKING:
    from msnb.sharding.plan import Plan


class Compilation:
    """What `msnb.explain` returns, and what `%%graph_mode --name c` binds."""

    plan: Plan | None  # how the graph is split over devices; None if it is not

    def __init__(self, program: Program, passes: Sequence[Pass] = PIPELINE) -> None:
        self.program = program
        with deep_stack():
            parse = Step("parse", program.graph, None, PARSE_SUMMARY)
            self._whole_steps = _with_distinct_names(
                [parse, *program.side_stages, *run_passes(program.graph, passes)]
            )
            guard_passes(program.guards)
            self._finish(plan_of(self._whole_steps, program.guards))
        if settings.save_graphs:
            self.save(settings.save_graphs_path)

    def _finish(self, plan: Plan | None) -> None:
        """Add the stages that depend on the plan."""
        self.plan, self.steps = plan, list(self._whole_steps)
        if plan is not None:
            self.steps.append(Step("shard", plan.graph, plan.whole, SHARD_SUMMARY))
        self.steps += run_passes(self.graph, [FUSE])
        self._executable = Executable(self.graph)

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
        """The graph after each pass, in order. There is an "effects" stage only if there are effects."""
        return {step.name: step.graph for step in self.steps if step.changed or step.name != "effects"}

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
        return str(generate(self.graph, llvm.named_calls(self.graph)))

    def native_code(self, assembly: bool = False) -> str:
        """The LLVM IR of those calls or, with `assembly`, the instructions that it becomes here."""
        return llvm.listing(self.graph, assembly)

    def run(self, inputs: Sequence[Any], jit_level: str | None = None) -> Sequence[Any]:
        """The graph's results for the data of its inputs."""
        args = [*inputs, *self.program.parameters]
        if settings.check_nan and not tape.open_tapes():
            earlier = [step.graph for step in self._whole_steps[:-1]]
            return NanCheckingEvaluator(self.whole_graph, earlier).run(args)
        if not tape.open_tapes():
            if self.plan is not None:
                return run_plan(self.plan, args, jit_level or settings.jit_level)
            return self._executable.run(args, jit_level or settings.jit_level)
        # Optimizing drops `stop_gradient` and users' rules, which the tape still has to see.
        return Evaluator(next(step.graph for step in self.steps if step.name == "effects")).run(args)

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
            view = step.name if step.name in ("effects", "grad") else "ir"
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
        is_repeat = counts[step.name] > 1
        named.append(
            dataclasses.replace(step, name=f"{step.name} {counts[step.name]}") if is_repeat else step
        )
    return named
