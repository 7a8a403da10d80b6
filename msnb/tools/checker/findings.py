"""What the checker reports."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from msnb.backends.stages import Step
from msnb.compiler.own_passes import GENERATED_CODE
from msnb.compiler.pipeline import OwnPass
from msnb.tools.cuts import Cut

REWRITES_SHOWN = 3


@dataclass(frozen=True)
class Finding:
    title: str
    ok: bool | None  # None: it could not be checked
    detail: str = ""
    culprit: str | None = None  # the pass, or the operation whose rule is wrong, or what cuts a gradient

    @property
    def mark(self) -> str:
        return {True: "ok", False: "FAILED", None: "skipped"}[self.ok]

    def __str__(self) -> str:
        return "\n".join(
            [f"{self.mark:8}{self.title}", *(f"{'':8}{line}" for line in self.detail.splitlines())]
        )


class CutFinding(Finding):
    @property
    def mark(self) -> str:
        return "CUT"


@dataclass(frozen=True, repr=False)
class Report:
    findings: list[Finding]
    cuts: Sequence[Finding] = ()

    @property
    def ok(self) -> bool:
        return all(finding.ok is not False for finding in (*self.findings, *self.cuts))

    def __repr__(self) -> str:
        return "\n".join(map(str, (*self.findings, *self.cuts)))


def blaming(title: str, step: Step | None, difference: str) -> Finding:
    """With no step, the generated code is to blame. A user's pass rewrites few nodes, so they are shown."""
    name = step.name if step else GENERATED_CODE
    lines = [f"After the `{name}` stage, {difference}."]
    if step and step.before and isinstance(step.stage, OwnPass):
        kept = {node.uid for node in step.graph.nodes()}
        gone = [*{node.source: node for node in step.before.nodes() if node.uid not in kept}.values()]
        lines += [f"It rewrote this `{node.op}`:\n{node.source.excerpt()}" for node in gone[:REWRITES_SHOWN]]
        lines += [f"... and {len(gone) - REWRITES_SHOWN} more."] * (len(gone) > REWRITES_SHOWN)
    return Finding(title, False, "\n".join(lines), name)


def reporting(cut: Cut) -> Finding:
    """It fails the check if the gradient lacks a part that the user may not have meant to leave out."""
    title = f"`{cut.name}` cuts the gradient at line {cut.node.source.line}"
    if not cut.feeds_a_result:
        meaning = "No float result is computed from its value."
    elif cut.is_asked_for:
        meaning = "The gradient treats its value as a constant, as asked."
    else:
        meaning = (
            "The result is computed from its value, which the gradient treats as a constant.\n"
            "Stay in tensors, or say that this is meant, with `ops.stop_gradient` before it."
        )
    ok = False if cut.feeds_a_result and not cut.is_asked_for else None
    return CutFinding(title, ok, f"{cut.node.source.excerpt()}\n{meaning}", cut.name)
