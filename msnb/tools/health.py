"""What a table of layers shows, in sentences: where gradients vanish or explode, and which units are idle."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msnb.tools.layer_rows import Layer
from msnb.tools.wording import listed

FAR = 1000
"""A gradient has vanished, or exploded, once it is this many times smaller, or larger, than it began."""

MOSTLY_DEAD, MOSTLY_SATURATED = 0.75, 0.5
FEW_EXAMPLES = 8
"""With fewer, a healthy unit may well be silent on all of them."""


@dataclass(frozen=True)
class Finding:
    kind: str  # "not finite", "dead", "saturated", "no gradient", "vanishing" or "exploding"
    layer: str  # the path of the first layer that it is about
    text: str

    def __str__(self) -> str:
        return self.text


def findings_in(rows: Sequence[Layer]) -> list[Finding]:
    leaves = [row for row in rows if row.is_leaf]
    return [*_not_finite(rows), *_idle_units(rows), *_flow(leaves)]


def _not_finite(rows: Sequence[Layer]) -> Iterator[Finding]:
    bad = [row for row in rows if row.output and row.output.nans]
    if first := next((a for a, b in zip(bad, [*bad[1:], None]) if not b or not b.is_inside(a)), None):
        text = (
            f"`{first.path}` is the first layer whose output has a NaN. `%graph_debug` finds the operation."
        )
        yield Finding("not finite", first.path, text)
    elif bad := [row for row in rows if row.gradient and not row.gradient.is_finite]:
        text = (
            f"Going backwards, the gradient is first not finite at the output of `{bad[-1].path}`. "
            "`%graph_debug --grad` finds the operation."
        )
        yield Finding("not finite", bad[-1].path, text)


def _idle_units(rows: Sequence[Layer]) -> Iterator[Finding]:
    dead = [row for row in rows if (row.dead or 0) >= (1 if row.examples < FEW_EXAMPLES else MOSTLY_DEAD)]
    if dead:
        text = f"{dead[0].dead:.0%} of the units of `{dead[0].path}` are dead: they give 0 for every example."
        yield Finding("dead", dead[0].path, text + _likewise(dead[1:]))
    if flat := [row for row in rows if (row.saturated or 0) >= MOSTLY_SATURATED]:
        text = (
            f"{flat[0].saturated:.0%} of the outputs of `{flat[0].path}` are saturated, with almost no slope."
        )
        yield Finding("saturated", flat[0].path, text + _likewise(flat[1:]))


def _likewise(rows: Sequence[Layer]) -> str:
    return f" So are most of those of {listed([row.path for row in rows])}." if rows else ""


def _flow(leaves: Sequence[Layer]) -> Iterator[Finding]:
    """A side branch may get little in a healthy net. So all the layers before it must get little too."""
    if starved := [row.path for row in leaves if row.weight_gradient == 0]:
        yield Finding(
            "no gradient", starved[-1], f"No gradient reaches the Parameters of {listed(starved[::-1])}."
        )
    sizes = [(row, row.gradient.norm) for row in leaves if row.gradient and 0 < row.gradient.norm < math.inf]
    if not sizes:
        return
    (last, end), largest = sizes[-1], 0.0
    small = [row for row, norm in sizes if (largest := max(largest, norm)) * FAR < end]
    large = [row for row, norm in sizes if norm > FAR * end]
    for kind, verb, rows, size in (
        ("vanishing", "vanishes", small, "smaller"),
        ("exploding", "explodes", large, "larger"),
    ):
        if rows:
            text = (
                f"The gradient {verb}: its norm is {end:.2g} at `{last.path}`, over {FAR:,} times {size} "
                f"from `{rows[-1].path}` back, and {rows[0].gradient_norm:.2g} at `{rows[0].path}`."
            )
            yield Finding(kind, rows[-1].path, text)
