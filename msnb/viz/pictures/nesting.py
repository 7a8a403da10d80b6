"""Puts leaves into boxes, in the user's terms: layers, lines, and what repeats."""

from __future__ import annotations

import bisect
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from msnb.ir.scope import Iteration
from msnb.ir.source import Span
from msnb.viz.pictures import labels
from msnb.viz.pictures.diagram import Box, Edge, Frame, Side
from msnb.viz.pictures.drawing import Style

CALLS = ("cell", "optimizer", "function", "composite")
OF_A_LINE = ("op", "backward", "state", "write", "decision", "gap", "host", "cut", "call")
"""The leaves that go into the box of their line."""

_ENDS = ("input", "exit", "U", "IO", "depend")

MOST_CHILDREN, STRETCHES = 48, 12
"""A box with more children than the first has them in about as many stretches as the second."""

LONG_PURE_RUN, LONG_RULE = 5, 3
REPEATED_NODES = 12
"""Fewer plain nodes than this are easier to read one by one than as a repeat."""

PERIODS_TRIED = 12


def nest(leaves: Sequence[Box], edges: Sequence[Edge], style: Style, is_mirror: bool) -> Box:
    root = _by_path(leaves, is_mirror)
    _drop_wrappers(root)
    for box in root.walk():
        _drop_methods(box)
    repeats = _Repeats(edges)
    for box in reversed([box for box in root.walk() if box.children]):  # the innermost first
        repeats.note(box)
        if box.kind != "fused":
            box.adopt(_by_pass(box.children, _shared_passes(box)))
            box.adopt(repeats.gathered(box))
    for box in [box for box in root.walk() if box.children and box.kind != "fused"]:
        if style.view == "effects":
            box.adopt(_by_purity(box.children))
        elif style.by_line:
            box.adopt(_by_line(box, is_mirror))
    for box in [box for box in root.walk() if box.children]:
        _divide(box, 0)
    return root


def _by_path(leaves: Sequence[Box], is_mirror: bool) -> Box:
    """In the mirror the backward pass climbs the page, so an update goes above all that it follows."""
    root, made = Box("root", ""), dict[tuple[Box, Frame], Box]()
    on_top = [box for box in leaves if is_mirror and box.side is Side.UPDATE]
    for leaf in [box for box in leaves if not (is_mirror and box.side is Side.UPDATE)] + on_top:
        parent, is_on_top = root, is_mirror and leaf.side is Side.UPDATE
        for frame in (*leaf.path, None):
            child = made.get((parent, frame)) if frame else None
            if child is None:
                child = leaf
                if frame:
                    child = Box(frame.kind, frame.title, node=frame.node, call=frame.call)
                    made[parent, frame] = child
                child.parent = parent
                parent.children.insert(0 if is_on_top else len(parent.children), child)
            parent = child
    return root


def _drop_wrappers(root: Box) -> None:
    """A function that is the whole program needs no box, and nor does one that calls a model and its loss."""

    def is_wrapper(box: Box) -> bool:
        if box.kind != "function":
            return False
        others = (each for each in root.children if not (each.call and box.call and each.call == box.call))
        has_layers = any(each.kind in ("cell", "optimizer") for each in box.walk())
        return all(each.kind in _ENDS for each in others) or (has_layers and len(box.children) <= 6)

    while wrappers := [box for box in root.children if is_wrapper(box)]:
        if len({box.call.uid for box in wrappers if box.call}) > 1:
            return
        root.adopt([each for box in root.children for each in (box.children if box in wrappers else [box])])


def _drop_methods(box: Box) -> None:
    """A model that runs its layers through methods, such as `forward_features`, is still its layers."""
    calls = Counter(child.title for child in box.children if child.kind == "function")
    methods = {
        child
        for child in (box.children if box.kind == "cell" else ())
        if child.kind == "function" and calls[child.title] == 1
        if any(each.kind == "cell" for each in child.walk())
    }
    if methods:
        box.adopt(
            [each for child in box.children for each in (child.children if child in methods else [child])]
        )
        _drop_methods(box)


def _passes(box: Box) -> tuple[Iteration, ...]:
    """Of the loops that Python unrolled, the passes that the box starts in."""
    while box.children:
        box = box.children[0]
    return box.node.scope.iterations if box.node else ()


def _shared_passes(parent: Box) -> int:
    """How many of those its children are all in."""
    columns = zip(*map(_passes, parent.children))
    return sum(1 for _ in itertools.takewhile(lambda column: len(set(column)) == 1, columns))


def _by_pass(children: list[Box], depth: int) -> list[Box]:
    """An unrolled loop is one box, with one in it for each pass. A loop over layers is left as its layers."""

    def pass_of(box: Box) -> Iteration | None:
        return next((each for each in _passes(box)[depth : depth + 1] if not each.is_rest), None)

    def loop_of(box: Box) -> tuple[Span, Side] | None:
        return (each.loop, box.side) if (each := pass_of(box)) else None

    result: list[Box] = []
    for loop, run in itertools.groupby(children, loop_of):
        members = list(run)
        passes = [(each, list(part)) for each, part in itertools.groupby(members, pass_of) if each]
        inside = [each for box in members for each in box.walk()] if loop else []
        if (
            not loop
            or len(passes) < 3
            or len(inside) < REPEATED_NODES
            or any(e.kind == "cell" for e in inside)
        ):
            result += members
            continue
        boxes = [Box("pass", _pass_title(each)).adopt(_by_pass(part, depth + 1)) for each, part in passes]
        header = labels.source_text([loop[0]], True)
        what = labels.shortened(header, 32) if header.startswith(("for ", "while ")) else "step"
        result.append(Box("repeat", f"{what} × {len(passes)}").adopt(boxes))
    return result


def _pass_title(iteration: Iteration) -> str:
    return ", ".join(f"{name} = {value}" for name, value in iteration.variables) or f"pass {iteration.number}"


class _Repeats:
    """Finds runs of equal layers, and of anything else that is done again and again."""

    def __init__(self, edges: Sequence[Edge]) -> None:
        self.numbers: dict[Hashable, int] = {}
        self.shapes: dict[Box, int] = {}  # equal for boxes that do the same
        self.users: dict[Box, list[Box]] = defaultdict(list)
        for edge in edges:
            if not edge.is_hidden:
                self.users[edge.tail].append(edge.head)

    def number(self, key: Hashable) -> int:
        return self.numbers.setdefault(key, len(self.numbers))

    def note(self, box: Box) -> None:
        """Call it before the children are gathered, and after they have been noted themselves."""
        inside = tuple(
            self.shapes[child] if child.children else (_operation(child), child.type, child.settings)
            for child in box.children
        )
        self.shapes[box] = self.number((box.kind, box.call and box.call.class_name, inside))

    def likeness(self, box: Box) -> int:
        """The passes of a loop may differ in settings, such as an index, but come from the same code."""
        if box.children:
            return self.shapes[box] if box in self.shapes else self.number(box)
        is_plain = box.node and box.kind not in ("input", "variable", "exit")
        return self.number((_operation(box), box.type, box.node.source) if box.node and is_plain else box)

    def gathered(self, parent: Box) -> list[Box]:
        children = parent.children
        keys = [*map(self.likeness, children)]
        places = defaultdict(list)
        for index, key in enumerate(keys):
            places[key].append(index)
        result, start = list[Box](), 0
        while start < len(children):
            again = places[keys[start]]
            first = bisect.bisect_right(again, start)
            periods = [later - start for later in again[first : first + PERIODS_TRIED]]
            runs = [(_run_length(keys, start, period), period) for period in periods]
            length, period = max(runs, key=lambda run: run[0] if run[0] >= 2 * run[1] else 0, default=(0, 1))
            # A run is cut from its end: what comes before a loop often looks like the end of a pass.
            first, end = start + length % period, start + length
            if self.is_worth_a_box(children[first:end], period, parent):
                result += children[start:first]
                opening = self.first_pass(result, children[first : first + period])
                result[len(result) - len(opening) :] = [_repeat(opening, children[first:end], period)]
                start = end
            else:
                step = max(length - period, 1) if length >= 2 * period else 1
                result += children[start : start + step]
                start += step
        return result

    def first_pass(self, before: list[Box], second: list[Box]) -> list[Box]:
        """A loop's first pass may have a few more nodes than the rest, which they all share."""
        wanted = Counter(map(self.likeness, second))
        for count, box in enumerate(reversed(before[-len(second) * 3 // 2 :]), 1):
            wanted -= Counter([self.likeness(box)])
            if not wanted and not any(each.children for each in before[-count:]):
                return before[-count:]
        return []

    def is_worth_a_box(self, run: list[Box], period: int, parent: Box) -> bool:
        times = len(run) // period
        if times < 2 or (times == 2 and len(run) == len(parent.children) and parent.kind != "root"):
            return False
        if not any(box.kind == "cell" for box in run[:period]):
            return times >= 3 and sum(len(box.leaves()) for box in run) >= REPEATED_NODES
        # Equal layers side by side, such as those for queries and keys, are no repeat.
        first, second = (
            {leaf for box in part for leaf in box.leaves()}
            for part in (run[:period], run[period : 2 * period])
        )
        return any(user in second for leaf in first for user in self.users[leaf])


def _operation(leaf: Box) -> Hashable:
    return leaf.kind, leaf.node and leaf.node.op, tuple(load.outputs[0].type for load in leaf.reads)


def _run_length(keys: Sequence[int], start: int, period: int) -> int:
    end = start + period
    while end < len(keys) and keys[end] == keys[end - period]:
        end += 1
    return end - start


def _repeat(opening: list[Box], run: list[Box], period: int) -> Box:
    passes = [*[opening] * bool(opening), *(run[at : at + period] for at in range(0, len(run), period))]
    what = labels.shortened(", ".join(box.call.class_name for box in run[:period] if box.call), 28) or "step"
    if not all(box.kind in CALLS for box in run):
        run = [Box("pass", f"step {index + 1}").adopt(each) for index, each in enumerate(passes)]
    return Box("repeat", f"{what} × {len(passes)}").adopt(run)


def _by_purity(children: list[Box]) -> list[Box]:
    """A long run of nodes with no effect shares a box, which leaves the chains clear."""
    result = []
    for is_pure, run in itertools.groupby(children, lambda box: box.kind == "pure"):
        members = list(run)
        is_long = is_pure and LONG_PURE_RUN <= len(members) < len(children)
        result += [Box("stretch", "no effects").adopt(members)] if is_long else members
    return result


def _by_line(parent: Box, is_mirror: bool) -> list[Box]:
    """A line that calls layers is no box: the layers are what its reader looks for."""
    caller = next((box.call for box in reversed(parent.lineage()) if box.call), None)
    sites = {_place(box.call.site) for box in parent.children if box.call and box.kind != "composite"}

    kinds = (*OF_A_LINE, "composite", *["variable"] * is_mirror)

    def line_of(box: Box) -> tuple[Hashable, bool] | None:
        """What the box is a part of, and whether that is a whole line."""
        span = box.call.site if box.call else box.node.source if box.node else None
        if box.kind not in kinds or not span or not span.line or (caller and span == caller.site):
            return None  # a node of the library's has the place of the call that led to it
        is_whole = _place(span) not in sites
        return (_place(span) if is_whole else span, box.leaves()[0].side), is_whole

    result: list[Box] = []
    for key, run in itertools.groupby(parent.children, line_of):
        members = list(run)
        result += [_line(members, is_whole=key[1])] if key else map(_with_long_rule_folded, members)
    return result


def _with_long_rule_folded(box: Box) -> Box:
    is_long = box.kind == "op" and len(box.backward) >= LONG_RULE
    return Box("expression", box.title).adopt([box]) if is_long else box


def _place(span: Span) -> Hashable:
    return span.file, span.line


def _line(members: list[Box], is_whole: bool) -> Box:
    """One node needs no box around it, unless that is to fold its backward nodes."""
    first = members[0]
    nodes = [leaf.node for box in members for leaf in box.leaves() if leaf.node]
    text = labels.source_text([node.source for node in nodes], is_whole)
    if (keyword := text.partition(" ")[0]) in ("if", "elif", "while"):
        # A pass may have made a `while` into several decisions. Only the one that it says has its words.
        deciding = [box.node.op for box in members if box.node and box.kind == "decision"]
        if ("loop" if keyword == "while" else "if") not in deciding:
            text = "" if first.kind == "decision" else text.partition(" ")[2]
    if len(members) > 1:
        return Box("line" if is_whole else "expression", text or f"line {nodes[0].source.line}").adopt(
            members
        )
    if first.children or first.side is Side.BACKWARD:
        return first
    if len(first.backward) > (not is_whole) and first.kind in ("op", "gap"):
        return (
            Box("line", text).adopt(members)
            if is_whole and text
            else Box("expression", first.title or text).adopt(members)
        )
    first.code = (text,) if text and is_whole and first.kind != "gap" else ()
    return first


def _divide(box: Box, offset: int) -> None:
    """Give a long box something to fold even where the program has no structure."""
    children = box.children
    if len(children) <= MOST_CHILDREN:
        return
    size = max(math.ceil(len(children) / STRETCHES), STRETCHES)
    stretches = []
    for start in range(0, len(children), size):
        part, first = children[start : start + size], offset + start
        stretches.append(Box("stretch", f"steps {first + 1:,}–{first + len(part):,}").adopt(part))
        _divide(stretches[-1], first)
    box.adopt(stretches)
