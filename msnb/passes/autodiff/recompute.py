"""Recomputation: backward nodes use a second computation of a forward value, so the first can be freed.

A region is reversed as usual. Then each value that a backward node needs, and that `recompute` says is not to
be kept, is computed again just before its first use, from the values that are kept. A read of a Parameter is
always kept, and so is the random state: the copy has the same numbers, and no effect.
"""

from __future__ import annotations

import contextlib
import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msnb.core.recording import Recorder
from msnb.ir.builder import substitute
from msnb.ir.graph import Const, Graph, Node, Region, Value
from msnb.ir.scope import Keeps, Recomputed
from msnb.ir.signatures import Effects
from msnb.ir.types import FLAG, NumberType, TensorType
from msnb.passes.autodiff.checkpoints import Segments
from msnb.passes.autodiff.replay import Replay, can_replay

LONGEST_STRETCH = 500
"""Of nodes that are computed again together. What passes from one stretch to the next is kept."""


class Recomputer:
    def __init__(self, recorder: Recorder, graph: Graph) -> None:
        self.recorder, self.graph = recorder, graph
        self.outside = set(recorder.scope.recomputed)  # these are around the gradient, for one outside it
        self.met = set(self.outside)  # ... and these too are no longer to be acted on
        self.segments: dict[int, Segments] = {}  # by the uid of the inner loop

    @functools.cached_property
    def effects(self) -> Effects:
        return Effects(self.graph)

    def can_replay(self, node: Node) -> bool:
        return can_replay(node, self.effects, self.recorder.refs.values())

    def wants_checkpoints(self, node: Node) -> bool:
        asked = [each for each in node.scope.recomputed if each not in self.outside]
        is_asked = node.repeats and bool(asked) and asked[-1].keeps is not Keeps.EVERYTHING
        return is_asked and node.uid not in self.segments and self.can_replay(node)

    @contextlib.contextmanager
    def within(self, node: Node) -> Iterator[None]:
        """If a branch, a loop or a call is run again whole, what is in it need not run a third time."""
        outer = self.met
        if node.scope.recomputed and self.can_replay(node):
            self.met = outer | set(node.scope.recomputed)
        try:
            yield
        finally:
            self.met = outer

    def blocks_of(self, node: Node) -> list[Recomputed]:
        """The calls of `recompute` that it is in, from the outermost in."""
        if node.uid in self.segments:
            return [Recomputed(node.uid, Keeps.RESULTS)]
        return [each for each in node.scope.recomputed if each not in self.met]

    def applied(self, plain: Sequence[Node], forward: list[Node], results: Sequence[Value]) -> list[Node]:
        """Add copies to the backward region, and give the forward nodes, which then need save less.

        `forward` are the `plain` nodes as they are once reversed. An inner call goes first: its inputs are
        what the call around it then has to give.
        """
        blocks = {node.uid: self.blocks_of(node) for node in plain if node.scope.recomputed}
        copyable = {
            node.uid: node
            for node in plain
            if (asked := blocks.get(node.uid))
            and asked[-1].keeps is not Keeps.EVERYTHING
            and (node.uid in self.segments or not node.repeats and self.can_replay(node))
        }
        for depth in reversed(range(max(map(len, blocks.values()), default=0))):
            block_of = _in_stretches({uid: each[depth] for uid, each in blocks.items() if len(each) > depth})
            dropped = _dropped(forward, results, block_of, copyable)
            replays = self.replays(forward, dropped, copyable)
            self.insert(replays)
            reads = {uid: replay.reads for uid, replay in replays.items()}
            forward = [
                each
                for node in forward
                for each in (
                    *reads.get(node.uid, ()),
                    copyable.get(node.uid, node) if node.uid in block_of else node,
                )
            ]
        return forward

    def replays(
        self, forward: Sequence[Node], dropped: set[Value], plain: Mapping[int, Node]
    ) -> dict[int, Replay]:
        """By uid, in order: the nodes that the backward region needs to have run again."""
        needed, replays = dropped.intersection(self.recorder.region.free_values()), {}
        for node in reversed(forward):
            if not needed.isdisjoint(node.outputs):
                replays[node.uid] = replay = Replay(node, plain[node.uid], needed)
                if segments := self.segments.get(node.uid):
                    replay.node = segments.with_passes_known(replay.node)
                replay.prune()
                needed.update(dropped.intersection(replay.node.uses()))
        return dict(reversed(replays.items()))

    def insert(self, replays: Mapping[int, Replay]) -> None:
        """Put each copy as late as it can be."""
        region, order = self.recorder.region, {replay: index for index, replay in enumerate(replays.values())}
        waiting = {value: replay for replay in order for value in replay.copies}
        copies = {value: copy for replay in order for value, copy in replay.copies.items()}
        fenced: dict[Value, Value] = {}
        backward, region.nodes = region.nodes, []
        for node in backward:
            due, uses = [], node.uses()
            for value in uses:  # which grows, by what the copies use
                if replay := waiting.get(value):
                    due.append(replay)
                    uses += replay.node.uses()
                    for each in replay.copies:
                        del waiting[each]
            for replay in sorted(due, key=order.__getitem__):
                self.recorder.add(_with_values(self.behind_fences(replay.node, copies, fenced), copies))
            self.recorder.add(_with_values(node, copies))

    def behind_fences(self, node: Node, copies: Mapping[Value, Value], fenced: dict[Value, Value]) -> Node:
        """From the very same inputs, CSE would find a copy equal to the first, and undo it."""
        for value in () if node.regions else node.inputs:
            is_kept = (
                isinstance(value.type, TensorType) and not isinstance(value, Const) and value not in copies
            )
            if is_kept and value not in fenced:
                fenced[value] = value.fresh()
                fence = Node("again", (value,), (fenced[value],), source=node.source, scope=node.scope)
                self.recorder.add(fence.but(forward=node.forward, copy_of=node.copy_of))
        return node if node.regions else _with_values(node, fenced)


def _in_stretches(block_of: Mapping[int, Recomputed]) -> dict[int, Recomputed]:
    """A long block, such as a loop that was unrolled, becomes several. So it has checkpoints too."""
    members = defaultdict(list)
    for uid, block in block_of.items():
        members[block].append(uid)
    found = dict(block_of)
    for uids in (uids for uids in members.values() if len(uids) > LONGEST_STRETCH):
        for index, uid in enumerate(uids):
            found[uid] = Recomputed(uids[index - index % LONGEST_STRETCH], Keeps.RESULTS)
    return found


def _dropped(
    forward: Sequence[Node],
    results: Sequence[Value],
    block_of: Mapping[int, Recomputed],
    copyable: Mapping[int, Node],
) -> set[Value]:
    """The values that are not kept. Numbers and conditions are: they take no room, and decide the path."""
    made_in = {
        value: block_of[node.uid]
        for node in forward
        if node.uid in block_of and node.uid in copyable
        for value in node.outputs
        if value.type != FLAG and not isinstance(value.type, NumberType)
    }
    kept = set(results)
    for node in forward:
        for value in node.uses():
            if (
                (block := made_in.get(value))
                and block.keeps is Keeps.RESULTS
                and block != block_of.get(node.uid)
            ):
                kept.add(value)
    return made_in.keys() - kept


def _with_values(node: Node, values: Mapping[Value, Value]) -> Node:
    used = {value: values[value] for value in node.uses() if value in values}
    return substitute(Region((), [node]), used).nodes[0] if used else node
