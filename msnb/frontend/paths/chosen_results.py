"""Results that share the caller's storage on some runs, as that of `x[0] if c else y[0]` does.

Such a program is compiled with Ties. Their flags are further results, which say what to make a view of.
"""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from msnb.core import storage, trees
from msnb.core.growing import Growing
from msnb.core.operands import value_in
from msnb.core.parameter import Parameter
from msnb.core.tensor import Tensor
from msnb.frontend.paths.join import Join
from msnb.frontend.paths.links import Link
from msnb.frontend.paths.templates import Keep, Options, Parts, Slot, Template
from msnb.frontend.paths.ties import Tie
from msnb.frontend.paths.twins import Twin
from msnb.ir.source import Span
from msnb.primitives.state import WHICH_PARAMETER


def prepare_for_the_caller(join: Join) -> None:
    """At the end of a whole call, note which results are the caller's own objects, or views of those."""
    if join.heap.makes_ties:
        _link_choices(join)
    else:
        join.trace.needs_ties = _has_a_choice(join)
    join.parameters = _parameters_returned(join)
    if join.heap.has_growing_lists:
        _require_own_results(join)
        _find_twins(join)


def _unlinked(join: Join) -> dict[int, Tensor]:
    linked = {link.slot for link in join.links}
    results = {slot: sources[0] for slot, sources in join.merged_tensors().items() if slot not in linked}
    return {slot: each for slot, each in results.items() if isinstance(each, Tensor)}


def _is_visible(join: Join, base: Tensor) -> bool:
    """Whether the caller has it, or is about to."""
    return join.is_callers(base) or isinstance(base, Parameter) or join.has_merged([base])


def _has_a_choice(join: Join) -> bool:
    """Whether a result is, on some path, a tensor or a part of one that the caller can see."""
    for result in _unlinked(join).values():
        _, *earlier = join.heap.sources_of([storage.base_of(result)])
        visible = (isinstance(each, Tensor) and _is_visible(join, each) for each in earlier)
        if not _is_chosen_parameter(result) and any(visible):
            return True
    return False


@dataclass
class Untracked:
    """A result that may share the caller's storage, where no flag can tell. A write to either is refused.

    A Parameter's writes cannot be, since any graph may make them. So a run on which it matters warns.
    """

    slot: int
    bases: list[Template]
    what: str
    source: Span
    warned: dict[str | tuple[str, type[Warning], int], int] = field(default_factory=dict)  # to say it once

    def attach(self, parts: Parts) -> None:
        result, found = parts.slots[self.slot], [each.build(parts) for each in self.bases]
        if type(result) is not Tensor or storage.is_view(result):
            return
        bases = [storage.base_of(each) for each in found if isinstance(each, Tensor)]
        for each in bases:
            if isinstance(each, Parameter) and storage.may_be_part_of(result, each):
                self._warn_of(each)
        if others := [each for each in bases if not isinstance(each, Parameter)]:
            message = (
                f"{self.what} of compiled code may share its storage with one of that code's inputs, "
                "so it is not known what this write should reach. Write to a `.copy()`"
            )
            storage.doubt(result, others, message)

    def _warn_of(self, parameter: Parameter) -> None:
        message = (
            f"{self.what} is a copy, where eager code may give the Parameter `{parameter.name}` or a view of "
            "it. A write to one will not reach the other. Return a `.copy()` to say that this is meant"
        )
        place = self.source.file.name, self.source.line
        warnings.warn_explicit(message, RuntimeWarning, *place, registry=self.warned)


def untracked_choices(join: Join) -> Iterator[Untracked]:
    for slot, [result] in join.merged_tensors().items():
        if not isinstance(result, Tensor) or isinstance(result, Parameter):
            continue
        tied = join.heap.tied_to(storage.base_of(result))
        earlier = [each for one in tied for each in join.heap.sources_of([one])[1:]]
        visible = [each for each in earlier if join.is_callers(each) and not _is_chosen_parameter(each)]
        if visible and (bases := join.exactly(*([each] for each in visible))):
            name = join.slots[slot][0].name
            yield Untracked(slot, bases, f"`{name}`" if name else "a result", join.paths[0].source)


def _is_chosen_parameter(thing: object) -> bool:
    """One that a tensor has chosen. It is a reference, and `_itself` says to which."""
    return isinstance(thing, Parameter) and value_in(thing) is not None


def _find_twins(join: Join) -> None:
    """For each growing list that the caller gets: the other tensors of the caller's that may be in it."""
    results = {slot: each for slot, [each] in join.merged_tensors().items() if isinstance(each, Tensor)}
    holders = Counter(map(value_in, join.heap.known_tensors()))

    def twin(template: Template, *things: object) -> Twin:
        sources = [each for each in join.heap.sources_of(things) if isinstance(each, Tensor)]
        computed, constants, may_be_a_copy = [], [], False
        for source in sources:
            if join.heap.made_from(source) or join.is_callers(source):
                continue
            value = value_in(source)
            if (data := storage.snapshot(source) if value is None else join.trace.data_of(value)) is not None:
                constants.append(data)
            elif value is not None:
                computed.append(value)
                may_be_a_copy |= holders[value] > 1 or storage.has_been_written(source)
        return Twin(template, computed, constants, any(map(join.is_callers, sources)), may_be_a_copy)

    for template in join.growing_lists():
        [grown] = template.sides
        known = {id(leaf) for leaf in trees.leaves(getattr(grown, "first", ()))}
        held = {id(each): each for each in join.heap.sources_of([grown]) if id(each) not in known}
        _refuse_parameters(join, held)
        for each in held.values():
            if join.is_callers(each) and not isinstance(each, Parameter) and type(each) is Tensor:
                template.twins += (twin(found, grown) for found in join.exactly([each]) or ())
        for each in results.values():
            if any(id(source) in held for source in join.heap.sources_of([each])):
                template.twins.append(twin(join.unify([each]), grown, each))


def _refuse_parameters(join: Join, held: dict[int, object]) -> None:
    """The caller would get their values, which later writes do not reach."""
    lists = (each for each in held.values() if isinstance(each, Growing))
    items = (item for each in lists for item in join.heap.made_from(each) if id(item) in held)
    if any(isinstance(item, Parameter) for item in items):
        headline = "a list whose length a tensor decides cannot be returned with a Parameter in it"
        raise join.trace.error(headline, "Append `p.value()`.")


def _require_own_results(join: Join) -> None:
    """The graph has only the values of an argument of any length, and so cannot hand its items back."""
    tensors = [each for [each] in join.merged_tensors().values() if isinstance(each, Tensor)]
    given = [*map(storage.base_of, tensors), *(template.sides[0] for template in join.growing_lists())]
    if any(isinstance(each, Growing) and id(each) in join.arguments for each in join.heap.sources_of(given)):
        raise join.trace.error("a result may be an item of a list that has `dynamic_len`")


def _link_choices(join: Join) -> None:
    """A base may be a result that is linked itself, so the older ones come first."""
    bases = {id(link): storage.base_of(join.merged_tensors()[link.slot][0]) for link in join.links}
    for slot, result in _unlinked(join).items():
        with join.trace.inside(join.paths[0].region):
            ties = list(_to_the_caller(join, Tie(storage.base_of(result), True, *storage.way_to(result))))
        for tie in ties:
            if templates := join.exactly([tie.base], [tie.operands], [tie.holds]):
                join.links.append(Link(slot, templates[0], tie.way, templates[1], templates[2]))
                bases[id(join.links[-1])] = tie.base
    join.links.sort(key=lambda link: join.heap.born(bases[id(link)]))


def _to_the_caller(join: Join, tie: Tie) -> Iterator[Tie]:
    """The ways on from a Tie's base to one that the caller sees."""
    sharing = join.heap.sharing.get(id(tie.base))
    for longer in (each.then(tie) for each in sharing.ties.values()) if sharing else ():
        if not _is_visible(join, longer.base):
            yield from _to_the_caller(join, longer)
        else:
            yield longer


def _parameters_returned(join: Join) -> dict[int, Template]:
    """The slots that were read from a whole Parameter. In their place, the caller gets the Parameter."""
    results = {slot: sources[0] for slot, sources in join.merged_tensors().items()}
    return {slot: _itself(join, each) for slot, each in results.items() if isinstance(each, Parameter)}


def _itself(join: Join, parameter: Parameter) -> Template:
    if (chosen := value_in(parameter)) is None:
        return Keep(parameter)
    candidates = [each for each, ref in join.trace.refs.items() if ref.type == chosen.type]
    with join.trace.inside(join.paths[0].region):
        index = join.unify([WHICH_PARAMETER(parameter, *candidates)])
    assert isinstance(index, Slot)
    return Options(index, tuple(map(Keep, candidates)))
