"""From a graph to the leaves of one view, in program order, and the edges between them.

A leaf is an operation, an input, a loop's variable or the result of a branch. Constants and Parameters have
no box: they are named in the one that uses them. A value that only passes through has none either.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field

from msnb.backends.nodes import extends_chain
from msnb.core.record import Trait, kind_of_node
from msnb.ir.graph import REGION_NAMES, Const, Graph, Node, Region, Value
from msnb.ir.scope import Called
from msnb.ir.types import BOOL, FLAG, STACK, RefType, RowType, is_token
from msnb.primitives import OPS, Kind
from msnb.viz.pictures import labels
from msnb.viz.pictures.diagram import Box, Edge, Frame, Side
from msnb.viz.pictures.labels import at_line, constant_label, state_action, type_label
from msnb.viz.pictures.ties import idle_ties

SEPARATE_RESULTS = 8
"""More results than this share one box."""


@dataclass(frozen=True)
class Style:
    """What is asked of a picture."""

    view: str = "ir"
    everything: bool = False  # with the stacks, flags, Loads and results that are usually left out
    by_line: bool = True  # the nodes of one line of the user's share a box
    written_back: Mapping[int, str] = field(default_factory=dict)  # results that only set a variable
    cuts: Mapping[int, str] = field(default_factory=dict)  # by uid: the nodes that cut a gradient


@dataclass
class _Target:
    """Where the exits that name a loop or a block lead. There is None for a value that the view hides."""

    variables: list[Box | None] = field(default_factory=list)
    results: list[Box | None] = field(default_factory=list)


class Drawer:
    def __init__(
        self, graph: Graph, style: Style, is_mirror: bool, tangents: Set[Value] = frozenset()
    ) -> None:
        self.style, self.is_mirror = style, is_mirror
        self.tangents = tangents  # in a mirror of forward mode: the values that go on the right
        self.has_tokens = style.view == "effects"
        self.leaves: list[Box] = []
        self.edges: list[Edge] = []
        self.boxes: dict[Value, Box] = {}  # where each value comes from
        self.same: dict[Value, list[Value]] = {}  # values that are one of some others, under a new name
        self.loads: dict[Value, Node] = {}  # values that are a Parameter's, and a tag on their users
        self.fenced: dict[Value, Value] = {}  # what a second computation starts from, and the value that is
        self.pushes: dict[int | None, Node] = {}  # by uid
        self.popped: dict[Value, Value] = {}  # what each was when it was pushed
        self.ends: dict[Value, Box] = {}  # for a loop's result: the loop's last box, which its users go below
        self.targets: dict[int, _Target] = {}
        self.frames: dict[tuple[object, ...], Frame] = {}
        self.paths: dict[tuple[object, ...], tuple[Frame, ...]] = {}
        self.inside: tuple[Frame, ...] = ()  # the path of the region that is being drawn
        self.gate: Box | None = None  # a decision or an early exit: what follows it goes below it
        self.joined: set[tuple[Box, Box, str, bool]] = set()
        self.functions = graph.functions
        self.ties = set() if style.everything else idle_ties(graph, style.written_back)
        self.handed_on = {value for node in graph.nodes() if _hands_on(node) for value in node.inputs}
        for each in graph.graphs():
            self.inside = (Frame("graph", each.name),) if graph.functions else ()
            self.graph(each, is_main=each is graph)
        if not style.everything:
            self.drop_idle_flags()

    def drop_idle_flags(self) -> None:
        """They matter only to a result that has no box, as when a variable may still share another's data."""
        tails = {edge.tail for edge in self.edges if not edge.is_hidden}
        idle = {
            box for box in self.leaves if box.kind == "variable" and box.type == "bool" and box not in tails
        }
        self.leaves = [box for box in self.leaves if box not in idle]
        self.edges = [edge for edge in self.edges if edge.tail not in idle and edge.head not in idle]

    # Where a node is

    def frame(self, kind: str, title: str, node: Node) -> Frame:
        """In the mirror, a backward loop or arm is in the frame of the forward one."""
        if self.is_mirror:
            return self.frames.setdefault((title, node.forward or node.uid), Frame(kind, title, None, node))
        return Frame(kind, title if node.forward is None else f"backward {title}", None, node)

    def path_of(self, node: Node) -> tuple[Frame, ...]:
        if self.inside and self.inside[-1].kind == "fused":
            return self.inside
        last = node.regions[0].nodes[-1] if node.is_fused else node
        is_apart = last.forward is not None and not self.is_mirror
        key = id(node.scope), is_apart, self.inside[-1:]
        if key not in self.paths:
            entered = {frame.call.uid for frame in self.inside if frame.call}
            self.paths[key] = self.inside + tuple(
                self.frames.setdefault((call.uid, is_apart), Frame(call.kind.name.lower(), call.name, call))
                for call in node.scope.calls
                if call.uid not in entered
            )
        return self.paths[key]

    # Boxes and edges

    def shows(self, value: Value) -> bool:
        if is_token(value.type):
            return self.has_tokens
        return self.style.everything or (value.type != STACK and value not in self.ties)

    def add(self, box: Box) -> Box:
        node = box.node
        box.path = self.path_of(node) if node else self.inside
        if node and node.forward is not None:
            box.side, box.undoes = Side.BACKWARD, node.forward
        elif node and self.tangents and (node.tangent_of or not self.tangents.isdisjoint(self.sources(box))):
            box.side, box.undoes = Side.BACKWARD, node.tangent_of or node.uid
        elif node and node.scope.outermost(Called.OPTIMIZER):
            box.side = Side.UPDATE
        self.leaves.append(box)
        if self.gate:
            self.edges.append(Edge(self.gate, box, "below"))
        return box

    def sources(self, box: Box) -> list[Value]:
        """Of a variable or a result."""
        return [
            each for value in box.values if box.kind in ("variable", "exit") for each in self.resolve(value)
        ]

    def define(self, box: Box) -> Box:
        self.boxes.update(dict.fromkeys(box.values, box))
        return self.add(box)

    def pill(self, kind: str, value: Value, node: Node | None, unnamed: str) -> Box | None:
        """The box of a value that no operation computes."""
        if not self.shows(value):
            return None
        if node and node.forward is not None and value.type == FLAG and not self.style.everything:
            return None  # it says whether a gradient was reached
        if is_token(value.type):
            title = f"{value.type} {'start' if kind == 'input' else 'state'}"
            return self.define(Box(str(value.type), title, node=node, values=(value,)))
        kind = "stack" if value.type == STACK else kind
        return self.define(
            Box(kind, value.name or unnamed, type_label(value.type), node=node, values=(value,))
        )

    def resolve(self, value: Value) -> list[Value]:
        return self.same.get(value) or [value]

    def alias(self, value: Value, *sources: Value) -> None:
        self.same[value] = [*dict.fromkeys(each for source in sources for each in self.resolve(source))]

    def connect(self, value: Value, head: Box | None, label: str = "", goes_back: bool = False) -> None:
        if head is None or not self.shows(value):
            return
        value = self.fenced.get(value, value)
        for source in self.resolve(value):
            tail = self.boxes.get(source)
            if source in self.loads and self.loads[source] not in head.reads:
                head.reads.append(self.loads[source])
            is_saved = source in self.popped or (tail is not None and tail.side is Side.FORWARD)
            if is_saved and head.side is Side.BACKWARD:
                head.saved += [value] * (value not in head.saved)
            if tail and tail is not head:
                kind = self.edge_kind(value, tail, head)
                self.join(Edge(tail, head, kind, label or ("sparse" if kind == "sparse" else ""), goes_back))
        if value in self.ends and not goes_back:
            self.join(Edge(self.ends[value], head, "below"))

    def join(self, edge: Edge) -> None:
        if (key := (edge.tail, edge.head, edge.kind, edge.goes_back)) not in self.joined:
            self.joined.add(key)
            self.edges.append(edge)

    def edge_kind(self, value: Value, tail: Box, head: Box) -> str:
        if is_token(value.type):
            return str(value.type)
        if head.node and extends_chain(head.node):
            return head.kind
        if isinstance(value.type, RowType):
            return "sparse"
        if tail.side is Side.BACKWARD:
            return "gradient"
        return "saved" if head.side is Side.BACKWARD or value.type == STACK else "data"

    def feed(self, value: Value, pill: Box | None, when: str, label: str = "", back: bool = False) -> None:
        """One of the values that a variable or a result may take."""
        [source, *_] = self.resolve(value)
        if pill and not self.is_mirror and self.is_named_only(source):
            pill.settings = f"{pill.settings}  {when}: {labels.operand_label(source)}".strip()
        self.connect(value, pill, label, back)

    def is_named_only(self, value: Value) -> bool:
        return isinstance(value, Const) or (isinstance(value.type, RefType) and value not in self.boxes)

    # Graphs and regions

    def graph(self, graph: Graph, is_main: bool) -> None:
        self.gate, first = None, len(self.leaves)
        nodes = graph.body.nodes
        is_backward = not is_main and bool(nodes) and all(node.forward is not None for node in nodes)
        for param in graph.params:
            if not (is_main and isinstance(param.type, RefType)):
                pill = self.pill("input", param, None, "input")
                if pill and is_backward:
                    pill.side, pill.undoes = Side.BACKWARD, nodes[0].forward
        self.edges += [Edge(*pair, "beside") for pair in itertools.pairwise(self.leaves[first:])]
        self.nodes(nodes)
        if graph.body.exit.op == "return":
            self.results(graph, self.style.written_back if is_main else {})
        for box in self.leaves[first:] if is_backward else ():
            box.side, box.undoes = Side.BACKWARD, box.undoes or nodes[-1].forward

    def results(self, graph: Graph, written_back: Mapping[int, str]) -> None:
        """Each result has a box, unless they are many or come from a Depend."""
        exit = graph.body.exit
        titled = [*zip(labels.result_titles(graph, written_back, self.ties), exit.inputs)]
        if not self.style.everything or len(titled) > SEPARATE_RESULTS:
            # An edge from each of a cell's variables would bury the picture; their nodes bear their names.
            titled = [each for index, each in enumerate(titled) if index not in written_back]
        titled = [(title, value) for title, value in titled if self.shows(value)]
        if self.has_tokens:
            self.exit_box(exit, exit.inputs, "return")
        elif len(titled) <= SEPARATE_RESULTS:
            for title, value in titled:
                self.exit_box(exit, [value], title).type = type_label(value.type)
        else:
            gradients = [value for _, value in titled if self.is_gradient(value)]
            for values in filter(None, ([v for _, v in titled if v not in gradients], gradients)):
                box = self.exit_box(exit, values, "return")
                box.type = labels.types_of(values) if len(values) == 1 else ""
                box.settings = "" if box.type else labels.counted(len(values), "result")

    def is_gradient(self, value: Value) -> bool:
        return any(
            each in self.boxes and self.boxes[each].side is Side.BACKWARD for each in self.resolve(value)
        )

    def nodes(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            self.node(node)

    def within(self, node: Node, frame: Frame) -> tuple[Frame, ...]:
        """Go into a frame of the node's. Returns the path to come back to."""
        outside, self.inside = self.inside, (*self.path_of(node), frame)
        return outside

    def node(self, node: Node) -> None:
        match node.op:
            case "fused":
                self.fused(node)
            case "if":
                self.branch(node)
            case "loop" | "block":
                gate = self.gate
                outside = self.within(node, self.frame(node.op, at_line(node.op, node), node))
                (self.loop if node.op == "loop" else self.block)(node)
                self.inside, self.gate = outside, gate
            case "Depend" if not self.has_tokens:
                for output, value in zip(node.outputs, node.inputs):
                    self.alias(output, value)
                    if value in self.ends:
                        self.ends[output] = self.ends[value]
            case "UpdateState":
                if self.has_tokens:
                    chain = str(node.outputs[0].type)
                    self.wire(node, Box(chain, f"UpdateState {chain}", node=node, values=node.outputs))
            case "again" if not self.style.everything:
                self.alias(node.outputs[0], *node.inputs)
                self.fenced[node.outputs[0]] = node.inputs[0]
            case "Load" if self.is_tag(node):
                self.loads[node.outputs[0]] = node
            case _ if kind_of_node(node) is Kind.STACK and not self.style.everything:
                self.hide_stack(node)
            case _ if node.outputs and self.ties.issuperset(node.outputs):
                pass
            case _:
                self.wire(node, self.operation(node))

    def hide_stack(self, node: Node) -> None:
        self.pushes[node.uid] = node
        pushed = self.pushes[node.forward].inputs if node.forward in self.pushes else ()
        is_whole = [value.type for value in pushed] == [value.type for value in node.outputs]
        self.popped.update(zip(node.outputs, pushed if is_whole else node.outputs))

    def is_tag(self, load: Node) -> bool:
        is_plain = load.inputs[0] not in self.boxes and load.outputs[0] not in self.handed_on
        return is_plain and not self.has_tokens and not self.style.everything and not self.cut_by(load)

    def fused(self, node: Node) -> None:
        """A fused group may mix forward and backward nodes, so only the IR view draws it."""
        [region], outside = node.regions, self.inside
        if self.style.view == "ir":
            self.within(node, Frame("fused", "fused: one loop", None, node))
        self.nodes(region.nodes)
        self.inside = outside
        for output, value in zip(node.outputs, region.exit.inputs):
            self.alias(output, value)

    def wire(self, node: Node, box: Box) -> None:
        self.define(box)
        for value in node.inputs:
            self.connect(value, box)
        box.tag = labels.tag_of(box.reads)

    def cut_by(self, node: Node) -> str | None:
        cuts = self.style.cuts if self.style.view == "grad" else {}
        return next((cuts[uid] for uid in (node.uid, *node.origin) if uid in cuts), None)

    def operation(self, node: Node) -> Box:
        names = {
            value: labels.parameter_name(self.loads[value]) for value in node.inputs if value in self.loads
        }
        shown = self.without_ties(node)
        box = Box(self.kind_of(node), labels.title_of(shown, names), labels.types_of(shown.outputs))
        box.settings, box.node, box.values = labels.settings_of(node), node, shown.outputs
        if cut := self.cut_by(node):
            box.kind, box.remark = "cut", at_line(f"{cut} cuts the gradient", node)
        elif box.kind == "host":
            box.remark = at_line("runs Python", node)
        elif self.has_tokens and state_action(node):
            box.remark = at_line(state_action(node), node)
        elif node.copy_of:
            box.remark = labels.AGAIN
        return box

    def without_ties(self, node: Node) -> Node:
        if not (node.callee and self.ties):
            return node
        given = zip(node.inputs, self.functions[node.callee].params)
        inputs = tuple(value for value, param in given if param not in self.ties)
        return node.but(inputs=inputs, outputs=tuple(v for v in node.outputs if v not in self.ties))

    def kind_of(self, node: Node) -> str:
        if node.op not in OPS:
            return node.op.lower()  # a call or a Depend
        op = OPS[node.op]
        if Trait.COLLECTIVE in op.traits or node.op == "communicate":
            return "collective"
        if op.kind is Kind.HOST and op.effect:
            return "host"
        if action := state_action(node):
            return "write" if action == "writes" else "state"
        if self.has_tokens:
            return "pure"
        is_derivative = node.forward is not None or node.tangent_of is not None
        return "stack" if op.kind is Kind.STACK else "backward" if is_derivative else "op"

    # Control flow

    def decision(self, word: str, condition: Value, node: Node) -> Box:
        [source, *_] = self.resolve(condition)
        name = constant_label(source) if isinstance(source, Const) else source.name or ""
        box = self.add(Box("decision", f"{word} {name}".strip(), node=node))
        if node.forward is not None:
            box.title = "each pass, last first" if node.repeats else "the same branch"
        if node.copy_of and node.repeats:
            box.title, box.remark = "each pass of the segment", labels.AGAIN
        self.connect(condition, box)
        return box

    def branch(self, node: Node) -> None:
        decision, gate, start = self.decision("if", node.inputs[0], node), self.gate, len(self.leaves)
        arms = []
        for name, region in zip(REGION_NAMES["if"], node.regions):
            self.gate, first = None, len(self.leaves)
            outside = self.within(node, self.frame("arm", name, node))
            self.nodes(region.nodes)
            self.jump(region.exit)
            self.inside = outside
            arms.append(self.leaves[first:])
            self.edges += [Edge(decision, box, "control") for box in arms[-1][:1]]
        self.gate = gate
        self.edges += [Edge(left, right, "beside") for left, right in zip(arms[0][:1], arms[1])]
        yields = [_yielded(region) for region in node.regions]
        for index, value in enumerate(node.outputs):
            if self.is_mirror:
                self.alias(value, *(yielded[index] for yielded in yields if yielded))
            elif result := self.pill("variable", value, node, "result"):
                self.edges += [Edge(box, result, "below") for box in (decision, *arms[0][-1:], *arms[1][-1:])]
                for name, yielded, arm in zip(REGION_NAMES["if"], yields, arms):
                    if yielded:
                        is_made_there = self.boxes.get(self.resolve(yielded[index])[0]) in arm
                        self.feed(yielded[index], result, name, "" if is_made_there else name)
        self.gate = next((box for box in reversed(self.leaves[start:]) if box.kind == "exit"), gate)

    def variables(self, node: Node) -> list[Box | None]:
        """The mirror has one box for all of a loop's variables, so that they take one row."""
        params = node.regions[0].params
        if not self.is_mirror:
            return [self.pill("variable", value, node, "carried") for value in params]
        is_plain, tangents = self.style.everything, [value for value in params if value in self.tangents]
        for group in filter(None, ([value for value in params if value not in tangents], tangents)):
            shown = tuple(v for v in group if self.shows(v) and (is_plain or (v.name and v.type != BOOL)))
            names = labels.listed([*dict.fromkeys(value.name or "·" for value in shown)])
            box = Box("variable", names or "carried", labels.types_of(shown[:2]), node=node, values=shown)
            self.boxes.update(dict.fromkeys(group, self.add(box)))
        return [self.boxes[value] for value in params]

    def loop(self, node: Node) -> None:
        test, body = node.regions
        target = self.targets[node.attrs["label"]] = _Target(self.variables(node))
        for value, variable in zip(node.inputs, target.variables):
            self.feed(value, variable, "at first")
        self.gate, first = None, len(self.leaves)
        self.nodes(test.nodes)
        condition, *passed = _yielded(test) or (Const(False),)
        decision = self.gate = self.decision("while", condition, node)
        self.edges += [Edge(each, self.leaves[first], "below") for each in target.variables if each]
        for param, value in zip(body.params, passed):
            self.alias(param, value)
        has_break = any(_is_jump(each, "break", node) for region in node.regions for each in region.walk())
        if has_break:
            target.results = [self.pill("variable", value, node, "result") for value in node.outputs]
            for value, result in zip(passed, target.results):
                self.feed(value, result, "at the end", "at the end")
        first = len(self.leaves)
        self.nodes(body.nodes)
        if _is_jump(body.exit, "continue", node):
            for value, variable in zip(body.exit.inputs, target.variables):
                self.feed(value, variable, "next", "next", back=True)
        else:
            self.jump(body.exit)
        self.edges += [Edge(decision, box, "control") for box in self.leaves[first : first + 1]]
        last = self.leaves[-1]
        self.put_last([result for result in target.results if result], last)
        for output, value in zip(() if has_break else node.outputs, passed):
            self.alias(output, value)
            self.ends[output] = last

    def put_last(self, results: list[Box], last: Box) -> None:
        """They had to be there for the exits that lead to them."""
        for result in results:
            self.leaves.remove(result)
            self.leaves.append(result)
            self.edges.append(Edge(last, result, "below"))

    def block(self, node: Node) -> None:
        [region] = node.regions
        results = [self.pill("variable", value, node, "result") for value in node.outputs]
        self.targets[node.attrs["label"]] = _Target(results=results)
        self.nodes(region.nodes)
        if _yielded(region) is not None or _is_jump(region.exit, "break", node):
            for value, result in zip(region.exit.inputs, results):
                self.feed(value, result, "at the end")
        else:
            self.jump(region.exit)
        if self.leaves:
            self.put_last([result for result in results if result], self.leaves[-1])

    def jump(self, exit: Node) -> None:
        """An exit that leaves its region early has a box."""
        match exit.op:
            case "return":
                heads, is_next = list[Box | None](), False
            case "break":
                heads, is_next = self.targets[exit.attrs["label"]].results, False
            case "continue":
                heads, is_next = self.targets[exit.attrs["label"]].variables, True
            case _:
                return
        idle = {index for index, head in enumerate(heads) if head is None}
        box = self.exit_box(exit, [v for index, v in enumerate(exit.inputs) if index not in idle], exit.op)
        self.edges += [Edge(box, head, "jump", goes_back=is_next) for head in heads if head]

    def exit_box(self, exit: Node, values: Sequence[Value], title: str) -> Box:
        sources = [self.resolve(value)[0] for value in values if not is_token(value.type)]
        box = self.add(Box("exit", title, node=exit, values=tuple(v for v in values if not is_token(v.type))))
        if any(map(self.is_named_only, sources)):
            box.settings = labels.listed([*map(labels.operand_label, sources)])
        for value in values:
            self.connect(value, box)
        return box


def _hands_on(node: Node) -> bool:
    """Whether it only passes its inputs on, and so has no box of its own to put a tag on."""
    return node.op in ("yield", "continue", "break", "return", "loop", "if", "Depend")


def _yielded(region: Region) -> Sequence[Value] | None:
    """None if the region ends in some other way."""
    return region.exit.inputs if region.exit.op == "yield" else None


def _is_jump(exit: Node, how: str, target: Node) -> bool:
    return exit.op == how and exit.attrs["label"] == target.attrs["label"]
