"""Putting the user's own passes in the pipeline, and seeing to it that no compiled graph outlives them."""

from __future__ import annotations

import functools
import inspect
import types
from typing import Any

from msnb.backends.stages import Role
from msnb.backends.tiers import TIERS
from msnb.compiler.pipeline import GRAD, PARSE, PIPELINE, SHARD, OwnPass, added, passes_of
from msnb.frontend.guards.guards import Guard, Guards
from msnb.frontend.guards.reads import Reads
from msnb.ir.graph import Graph
from msnb.ir.verifier import verify
from msnb.passes.optimize.rewrite import UserRewrite, apply_rule

GENERATED_CODE = "code"
"""What the checker calls the last of all that it checks."""


def add_pass(rule: UserRewrite | None = None, /, *, before: str = "dce") -> Any:
    """Make a pass of a rule, and run it in every compilation from now on. Works as a decorator too.

    `rule(term)` is called for each node that computes a tensor, and returns a Tensor to use in its place, or
    None. The pass has the function's name, and replaces any earlier one of that name. `before` is the pass
    that it runs ahead of. The first line of the docstring is shown on the timeline.
    """
    # By then effects are ordered by edges, so a rule need not know about them.
    places = {each.name: each for each in passes_of(Role.OPTIMIZE)}
    if not isinstance(before, str) or before not in places:
        raise ValueError(f"`before` must be one of {', '.join(places)}, not {before!r}")
    if rule is None:
        return functools.partial(add_pass, before=before)
    if not isinstance(rule, types.FunctionType) or not rule.__name__.isidentifier():
        raise TypeError(f"a pass is made from a function that `def` has given a name, not from {rule!r}")
    if rule.__name__ in (
        GENERATED_CODE,
        *(each.name for each in (PARSE, GRAD, *PIPELINE, SHARD, *TIERS.passes)),
    ):
        raise ValueError(f"the compiler has a stage called `{rule.__name__}`. Give the rule another name")
    summary = (inspect.getdoc(rule) or "A pass of your own.").partition("\n")[0]
    new = OwnPass(rule.__name__, Role.OPTIMIZE, summary, functools.partial(_run, rule), places[before], rule)
    added.passes = tuple(({each.name: each for each in added.passes} | {new.name: new}).values())
    return rule


def remove_pass(rule: UserRewrite | str, /) -> None:
    """Take a pass out of the pipeline, by its name or its rule. A rule may be taken out twice."""
    name = getattr(rule, "__name__", rule)
    if name not in added_passes() and not isinstance(rule, types.FunctionType):
        raise ValueError(f"no pass called {name!r} has been added. There are: {added_passes()}")
    added.passes = tuple(each for each in added.passes if each.name != name)


def added_passes() -> list[str]:
    """The names of the passes that have been added, in the order in which they run."""
    return [each.name for place in PIPELINE for each in added.passes if each.before is place]


def _run(rule: UserRewrite, graph: Graph) -> Graph:
    rewritten = apply_rule(rule, graph)
    try:
        verify(rewritten, graph)
    except ValueError as error:
        headline = f"the pass `{rule.__name__}` has broken the graph"
        raise ValueError(f"{headline}. Does it use a term from an earlier call?\n{error}") from None
    return rewritten


# Nothing is stale


class _SamePasses(Guard):
    __slots__ = ()

    def reasons(self) -> list[str]:
        old, new = ({each.name: each for each in passes} for passes in (self.expected(), added.passes))
        fates = {**dict.fromkeys(old, "removed"), **{n: "replaced" if n in old else "added" for n in new}}
        changed = [name for name in fates if old.get(name) is not new.get(name)]
        reasons = [f"the pass `{name}` was {fates[name]}" for name in changed]
        return reasons or ["the passes were put in another order"]


def guard_passes(guards: Guards) -> None:
    """A graph is good only as long as the passes that made it, and all that they read, stay the same."""
    passes = added.passes
    guards.all.append(_SamePasses("the passes", getattr, lambda: added, "passes", lambda: passes))
    reads = Reads(guards)
    for each in passes:
        reads.follow(each.rule, each.name)
