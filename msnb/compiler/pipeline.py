"""The passes, in the order in which they run. To add a stage, add its Pass to PIPELINE."""

from __future__ import annotations

import types
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from msnb.backends.stages import Pass, Role, Stage
from msnb.ir.graph import Graph
from msnb.passes.lower.decompose import decompose
from msnb.passes.lower.effects import order_effects
from msnb.passes.lower.exits import lower_exits
from msnb.passes.lower.inline import inline_calls
from msnb.passes.optimize.cse import merge_common_subexpressions
from msnb.passes.optimize.dce import remove_dead_code
from msnb.passes.optimize.fill import fill_tensors
from msnb.passes.optimize.fold import fold_constants
from msnb.passes.optimize.loads import merge_loads
from msnb.passes.optimize.simplify import simplify


@dataclass(frozen=True, eq=False)
class OwnPass(Pass):
    """One that the user made from a rule. See `own_passes.py`."""

    before: Pass
    rule: Callable[..., Any]


added = types.SimpleNamespace(passes=())

PARSE = Stage(
    "parse",
    Role.SOURCE,
    "Runs the Python that needs no tensor, and records the rest as nodes in program order.",
)
GRAD = Stage(
    "grad",
    Role.GRADIENT,
    "Adds the backward nodes: each forward node's rule, from the result back to the inputs.",
)
JVP = Stage(
    "jvp",
    Role.TANGENT,
    "Adds the tangents: each node's forward rule, right after the node, from the inputs on to the result.",
)
SHARD = Stage(
    "shard",
    Role.SHARD,
    "Gives each device a part of each tensor, and adds the collectives that move data between them.",
)
DCE = Pass(
    "dce", Role.OPTIMIZE, "Removes what neither a result nor a side effect depends on.", remove_dead_code
)

PIPELINE = [
    Pass(
        "exits",
        Role.LOWER,
        "Turns break, continue and return into flags, so every region runs to its end.",
        lower_exits,
    ),
    Pass(
        "inline",
        Role.LOWER,
        "Puts the body of each called graph in place of the call, unless it is recursive.",
        inline_calls,
    ),
    Pass(
        "decompose",
        Role.LOWER,
        "Spells out each composite, such as layer_norm, in the primitives that it is written in.",
        decompose,
        is_optional=True,
    ),
    Pass(
        "effects",
        Role.ORDER,
        "Threads the U and IO tokens through side effects, so edges carry their order.",
        order_effects,
        is_optional=True,
    ),
    Pass(
        "fold",
        Role.OPTIMIZE,
        "Computes what depends only on constants, and drops branches that cannot run.",
        fold_constants,
    ),
    Pass("simplify", Role.OPTIMIZE, "Applies small algebraic rewrites, such as x * 1 to x.", simplify),
    Pass(
        "loads", Role.OPTIMIZE, "Reuses a read of a Parameter that has not been written since.", merge_loads
    ),
    Pass(
        "cse",
        Role.OPTIMIZE,
        "Reuses the result of an earlier node that computes the same.",
        merge_common_subexpressions,
    ),
    Pass(
        "fill",
        Role.OPTIMIZE,
        "Fills a tensor in place of a small list of known length, so that its loop can run as native code.",
        fill_tensors,
        is_optional=True,
    ),
    DCE,
]
"""Those that lower come first, and a transform gets its graph from them. Sharding and the back end follow."""


def passes_of(role: Role) -> list[Pass]:
    return [each for each in PIPELINE if each.role is role]


def with_transform(stage: Stage, transform: Callable[[Graph], Graph]) -> list[Pass]:
    """The pipeline of a program that is transformed as a whole."""
    lowering = passes_of(Role.LOWER)
    return [*lowering, Pass(stage.name, stage.role, stage.summary, transform), *PIPELINE[len(lowering) :]]


def with_added(passes: Iterable[Pass]) -> Iterator[Pass]:
    """These, and the user's own in their places."""
    for each in passes:
        yield from (own for own in added.passes if own.before is each)
        yield each
