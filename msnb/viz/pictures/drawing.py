"""From a graph to the diagram of one view.

A box is an operation, an input, a loop's variable or the result of a branch. Constants and Parameters have no
box: they are named in the one that uses them. A value that only passes through has none either.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from msnb.backends.nodes import extends_chain
from msnb.core.record import Trait
from msnb.frontend.program import deep_stack
from msnb.ir.graph import REGION_NAMES, Const, Graph, Node, Region, Value
from msnb.ir.types import STACK, RefType, RowType, is_token
from msnb.primitives import OPS, Kind
from msnb.viz.pictures.diagram import Box, Diagram, Edge, Group
from msnb.viz.pictures.labels import constant_label, detail_of, state_action, title_of, type_label
from msnb.viz.pictures.sides import by_side

PICTURES = ("ir", "effects", "grad")
SEPARATE_RESULTS = 16
"""More results than this share one box."""

LONG_PURE_RUN = 5

WRITTEN_BACK = " → Python"
"""Ends the name of a result that only sets a variable outside. It is drawn faint."""


def draw(
    graph: Graph,
    view: str = "ir",
    written_back: Mapping[int, str] | None = None,
    cuts: Mapping[int, str] | None = None,
) -> Diagram:
    """`written_back` names, by position, the results that only set a variable outside the graph.

    `cuts` names, by uid, the nodes that cut a gradient. The gradient's picture marks them.
    """
    if view not in PICTURES:
        raise ValueError(f"there is no picture called {view!r}. Choose from {', '.join(PICTURES)}")
    root, drawer = Group("root", "", ""), _Drawer(view, written_back or {}, cuts or {})
    with deep_stack():
        for each in graph.graphs():
            group = _subgroup(root, "graph", each.name, f"graph {each.name}") if graph.functions else root
            drawer.graph(each, group, is_main=each is graph)
    return Diagram(graph.name, root, drawer.edges)


def _subgroup(parent: Group, kind: str, title: str, key: str, node: Node | None = None) -> Group:
    group = Group(kind, title, key, node)
    parent.children.append(group)
    return group


def _at_line(words: str, node: Node) -> str:
    return f"{words} · line {node.source.line}" if node.source.line else words


@dataclass
class _Target:
    """Where the exits that name a loop or a block lead. There is None for a value that the view hides."""

    variables: list[Box | None] = field(default_factory=list)
    results: list[Box | None] = field(default_factory=list)


class _Drawer:
    def __init__(self, view: str, written_back: Mapping[int, str], cuts: Mapping[int, str]) -> None:
        self.view, self.written_back, self.cuts = view, written_back, cuts
        self.edges: list[Edge] = []
        self.boxes: dict[Value, Box] = {}  # where each value comes from
        self.same: dict[Value, Value] = {}  # values that are another value under a new name
        self.ends: dict[Value, Box] = {}  # for a loop's result: the loop's last box, which its users go below
        self.targets: dict[int, _Target] = {}
        self.sides: dict[Box, str] = {}
        self.side = ""  # in the gradient view: "forward", "backward" or "update"
        self.gate: Box | None = None  # the latest early exit: what follows it in the program goes below it
        self.joined: set[tuple[Box, Box, str]] = set()

    # Boxes and edges

    def shows(self, value: Value) -> bool:
        return self.view == "effects" or not is_token(value.type)

    def add(self, group: Group, box: Box) -> Box:
        group.children.append(box)
        self.sides[box] = self.side
        if self.gate:
            self.edges.append(Edge(self.gate, box, "below"))
        return box

    def define(self, group: Group, box: Box) -> Box:
        self.boxes.update(dict.fromkeys(box.values, box))
        return self.add(group, box)

    def pill(self, group: Group, kind: str, value: Value, node: Node | None, unnamed: str) -> Box | None:
        """The box of a value that no operation computes."""
        if not self.shows(value):
            return None
        if is_token(value.type):
            title = f"{value.type} {'start' if kind == 'input' else 'state'}"
            return self.define(group, Box(str(value.type), title, "", node, (value,)))
        kind = "saved" if value.type == STACK else kind
        return self.define(group, Box(kind, value.name or unnamed, type_label(value.type), node, (value,)))

    def resolve(self, value: Value) -> Value:
        return self.same.get(value, value)

    def connect(self, value: Value, head: Box | None, label: str = "", goes_back: bool = False) -> None:
        tail = self.boxes.get(self.resolve(value))
        if head is None or tail is None or tail is head or not self.shows(value):
            return
        kind = self.edge_kind(value, tail, head)
        self.join(Edge(tail, head, kind, label or ("sparse" if kind == "sparse" else ""), goes_back))
        if value in self.ends and not goes_back and self.sides[tail] == self.sides[head]:
            self.join(Edge(self.ends[value], head, "below"))

    def join(self, edge: Edge) -> None:
        if (key := (edge.tail, edge.head, edge.kind + edge.label)) not in self.joined:
            self.joined.add(key)
            self.edges.append(edge)

    def edge_kind(self, value: Value, tail: Box, head: Box) -> str:
        if is_token(value.type):
            return str(value.type)
        if head.node and extends_chain(head.node):
            return head.kind
        if isinstance(value.type, RowType):
            return "sparse"
        if (self.sides[tail], self.sides[head]) == ("forward", "backward"):
            return "saved"
        if value.type == STACK:
            return "stack"
        if self.sides[tail] == "forward" != self.sides[head]:
            return "far"
        return "gradient" if tail.node and tail.node.forward is not None else "data"

    def feed(self, value: Value, pill: Box | None, when: str, label: str = "", back: bool = False) -> None:
        """One of the values that a variable or a result may take."""
        source = self.resolve(value)
        if pill and source not in self.boxes:
            text = constant_label(source) if isinstance(source, Const) else source.name
            pill.detail += f"\n{when}: {text}"
        self.connect(value, pill, label, back)

    # Graphs and regions

    def graph(self, graph: Graph, group: Group, is_main: bool) -> None:
        nodes, exit = self.unboxed(graph.body.nodes), graph.body.exit
        parts = by_side(nodes) if self.view == "grad" and is_main else {"": nodes}
        groups = {
            side: _subgroup(group, side, side, f"{graph.name} {side}") if side else group for side in parts
        }
        self.side, self.gate = next(iter(parts)), None
        for param in graph.params:
            if not (is_main and isinstance(param.type, RefType)):
                self.pill(groups[self.side], "input", param, None, "input")
        side_of = {node: side for side, members in parts.items() for node in members}
        for self.side, run in itertools.groupby(nodes, side_of.__getitem__):
            members = list(run)
            self.nodes(members, groups[self.side], _common_scope(parts[self.side]))
        if "update" in groups:  # it goes under both passes
            floor, users = groups["backward"].boxes()[0], groups["update"].boxes()
            self.edges += [Edge(floor, box, "below") for box in users]
        if exit.op == "return":
            self.results(graph, groups, self.written_back if is_main else {})
        if "backward" in groups:
            self.level(groups["forward"].boxes(), groups["backward"].boxes())

    def level(self, forward: Sequence[Box], backward: Sequence[Box]) -> None:
        """The backward pass grows upwards from what it uses. Its ends may not rise above the forward pass."""
        inside = set(backward)
        goes_on = {edge.tail for edge in self.edges if edge.head in inside and not edge.goes_back}
        ends = [box for box in backward if box not in goes_on]
        self.edges += [Edge(top, end, "beside") for top in forward[:1] for end in ends]

    def results(self, graph: Graph, groups: dict[str, Group], written_back: Mapping[int, str]) -> None:
        """Each result has a box, on the side that computes it, unless they are many or come from a Depend."""
        exit = graph.body.exit
        values = [value for value in exit.inputs if self.shows(value)]
        titles = _result_titles(graph, len(values), written_back)
        if len(values) > SEPARATE_RESULTS and self.view != "effects":
            # An edge from each of a cell's variables would bury the picture; their nodes bear their names.
            kept = [index for index in range(len(values)) if index not in written_back]
            values, titles = [values[index] for index in kept], [titles[index] for index in kept]
        is_separate = 0 < len(values) <= SEPARATE_RESULTS and self.view != "effects"
        for title, carried in zip(titles, ([v] for v in values)) if is_separate else [("return", values)]:
            source = self.boxes.get(self.resolve(carried[-1])) if carried else None
            self.side = self.sides[source] if source else next(iter(groups))
            box = self.exit_box(exit, carried, groups[self.side], title)
            box.kind = "pure" if title.endswith(WRITTEN_BACK) else box.kind

    def nodes(self, nodes: Sequence[Node], group: Group, scope: Sequence[str]) -> None:
        nodes = self.unboxed(nodes)
        if self.view == "effects":
            self.by_purity(nodes, group)
        else:
            self.by_cell(nodes, group, scope)

    def unboxed(self, nodes: Sequence[Node]) -> Sequence[Node]:
        """A fused group may mix forward and backward nodes, so only the IR view draws it."""
        fused = {node: region for node in nodes if (region := _fused_region(node))}
        for node, region in fused.items():
            self.same.update(zip(node.outputs, region.exit.inputs))
        if self.view == "ir":
            return nodes
        return [each for node in nodes for each in (fused[node].nodes if node in fused else [node])]

    def by_purity(self, nodes: Sequence[Node], group: Group) -> None:
        """A long run of nodes with no effect shares a group, which opens folded to leave the chains clear."""
        for is_pure, run in itertools.groupby(nodes, _is_pure):
            members = list(run)
            is_long = is_pure and len(members) >= LONG_PURE_RUN and len(members) < len(nodes)
            inner = _subgroup(group, "pure", "no effects", f"pure {members[0].uid}") if is_long else group
            for node in members:
                self.node(node, inner)

    def by_cell(self, nodes: Sequence[Node], group: Group, scope: Sequence[str]) -> None:
        """Neighbours that were made in the same Cell share a group."""

        def cell_of(node: Node) -> tuple[str, bool]:
            path, last = node.scope.split("/"), region.nodes[-1] if (region := _fused_region(node)) else node
            is_deeper = path[: len(scope)] == list(scope) and len(path) > len(scope)
            return (path[len(scope)] if is_deeper else ""), last.forward is None

        for (cell, is_forward), run in itertools.groupby(nodes, cell_of):
            members = list(run)
            if cell and sum(not extends_chain(node) for node in members) > 1:
                inner_scope = _common_scope(members)
                names = [f"layer {name}" if name.isdigit() else name for name in inner_scope[len(scope) :]]
                title = " / ".join(names) + ("" if is_forward or self.side else " (backward)")
                key = f"cell {members[0].uid} {len(scope)}"
                self.nodes(members, _subgroup(group, "cell", title, key), inner_scope)
            else:
                for node in members:
                    self.node(node, group)

    def region(self, owner: Node, index: int, group: Group) -> Group:
        name = REGION_NAMES[owner.op][index]
        inner = _subgroup(group, "region", name, f"{name} {owner.uid}", owner)
        self.gate = None
        self.nodes(owner.regions[index].nodes, inner, _common_scope([owner]))
        return inner

    def node(self, node: Node, group: Group) -> None:
        match node.op:
            case "fused":
                inner = _subgroup(group, "fused", "fused: one loop", f"fused {node.uid}", node)
                for each in node.regions[0].nodes:
                    self.node(each, inner)
            case "if":
                inner = self.structure(node, group, self.branch)
                exits = [box for box in inner.boxes() if box.kind == "exit"]
                self.gate = exits[-1] if exits else self.gate
            case "loop":
                self.structure(node, group, self.loop)
            case "block":
                self.structure(node, group, self.block)
            case "Depend" if self.view != "effects":
                self.pass_through(node)
            case "UpdateState":
                if self.view == "effects":
                    chain = str(node.outputs[0].type)
                    self.wire(node, Box(chain, f"UpdateState {chain}", "", node, node.outputs), group)
            case _:
                self.wire(node, self.operation(node), group)

    def structure(self, node: Node, group: Group, draw_inside: Callable[[Node, Group], None]) -> Group:
        title = _at_line(node.op if node.forward is None else f"backward {node.op}", node)
        inner, gate = _subgroup(group, node.op, title, f"{node.op} {node.uid}", node), self.gate
        draw_inside(node, inner)
        self.gate = gate
        return inner

    def pass_through(self, node: Node) -> None:
        for output, value in zip(node.outputs, node.inputs):
            self.same[output] = self.resolve(value)
            if value in self.ends:
                self.ends[output] = self.ends[value]

    def wire(self, node: Node, box: Box, group: Group) -> None:
        self.define(group, box)
        for value in node.inputs:
            self.connect(value, box)

    def operation(self, node: Node) -> Box:
        kind, detail = self.kind_of(node), detail_of(node)
        cut = next((self.cuts[uid] for uid in (node.uid, *node.origin) if uid in self.cuts), None)
        if cut and self.view == "grad":
            return Box("cut", title_of(node), _at_line(f"{cut} cuts the gradient", node), node, node.outputs)
        if kind == "host":
            detail = f"{_at_line('runs Python', node)}\n{detail}".strip()
        elif self.view == "effects" and state_action(node):
            detail = _at_line(detail, node)
        return Box(kind, title_of(node), detail, node, node.outputs)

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
        if self.view == "effects":
            return "pure"
        return "stack" if op.kind is Kind.STACK else "op" if node.forward is None else "backward"

    # Control flow

    def decision(self, group: Group, word: str, condition: Value, node: Node) -> Box:
        source = self.resolve(condition)
        title = f"{word} {constant_label(source) if isinstance(source, Const) else source.name or ''}"
        box = self.add(group, Box("decision", title.strip(), "", node))
        self.connect(condition, box)
        return box

    def enter(self, decision: Box, region: Group, label: str, parent: Group, since: int) -> None:
        """Put a region, whose edges start at `since`, below its decision. An empty one is dropped."""
        boxes = region.boxes()
        if not boxes:
            parent.children.remove(region)
            return
        self.edges.append(Edge(decision, boxes[0], "control", label, into=region))
        inside = set(boxes)
        led_to = {edge.head for edge in self.edges[since:] if edge.tail in inside and not edge.goes_back}
        self.edges += [Edge(decision, box, "below") for box in boxes[1:12] if box not in led_to]

    def branch(self, node: Node, group: Group) -> None:
        decision = self.decision(group, "if", node.inputs[0], node)
        arms = []
        for index, region in enumerate(node.regions):
            since = len(self.edges)
            arms.append(self.region(node, index, group))
            self.jump(region.exit, arms[-1])
            self.enter(decision, arms[-1], ("true", "false")[index], group, since)
        results = [self.pill(group, "variable", value, node, "result") for value in node.outputs]
        for name, region, arm in zip(REGION_NAMES["if"], node.regions, arms):
            inside = set(arm.boxes())
            for value, result in zip(_yielded(region) or (), results):
                self.feed(value, result, name, "" if self.boxes.get(self.resolve(value)) in inside else name)
        self.edges += [Edge(decision, result, "below") for result in results if result]

    def loop(self, node: Node, group: Group) -> None:
        test, body = node.regions
        target = self.targets[node.attrs["label"]] = _Target()
        target.variables = [self.pill(group, "variable", value, node, "carried") for value in test.params]
        for value, variable in zip(node.inputs, target.variables):
            self.feed(value, variable, "at first")
        testing = self.region(node, 0, group)
        condition, *passed = _yielded(test) or (Const(False),)
        decision = self.decision(testing, "while", condition, node)
        self.edges += [Edge(each, testing.boxes()[0], "below") for each in target.variables if each]
        self.same.update(zip(body.params, map(self.resolve, passed)))
        has_break = any(_is_jump(each, "break", node) for region in node.regions for each in region.walk())
        if has_break:
            target.results = [self.pill(group, "variable", value, node, "result") for value in node.outputs]
            for value, result in zip(passed, target.results):
                self.feed(value, result, "at the end", "at the end")
        since = len(self.edges)
        doing = self.region(node, 1, group)
        if _is_jump(body.exit, "continue", node):
            for value, variable in zip(body.exit.inputs, target.variables):
                self.feed(value, variable, "next", "next", back=True)
        else:
            self.jump(body.exit, doing)
        last = (doing.boxes() or [decision])[-1]
        self.enter(decision, doing, "true", group, since)
        self.edges += [Edge(last, result, "below") for result in target.results if result]
        if not has_break:
            self.same.update(zip(node.outputs, map(self.resolve, passed)))
            self.ends.update(dict.fromkeys(node.outputs, last))

    def block(self, node: Node, group: Group) -> None:
        [region] = node.regions
        results = [self.pill(group, "variable", value, node, "result") for value in node.outputs]
        self.targets[node.attrs["label"]] = _Target(results=results)
        self.nodes(region.nodes, group, _common_scope([node]))
        if _yielded(region) is not None or _is_jump(region.exit, "break", node):
            for value, result in zip(region.exit.inputs, results):
                self.feed(value, result, "at the end")
        else:
            self.jump(region.exit, group)

    def jump(self, exit: Node, group: Group) -> None:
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
        box = self.exit_box(exit, exit.inputs, group, exit.op)
        self.edges += [Edge(box, head, "control", goes_back=is_next) for head in heads if head]

    def exit_box(self, exit: Node, values: Sequence[Value], group: Group, title: str) -> Box:
        sources = [self.resolve(value) for value in values if not is_token(value.type)]
        names = [constant_label(each) if isinstance(each, Const) else each.name or "·" for each in sources]
        detail = ", ".join(names) if any(each not in self.boxes for each in sources) else ""
        box = self.add(group, Box("exit", title, detail, exit, tuple(sources)))
        for value in values:
            self.connect(value, box)
        return box


def _result_titles(graph: Graph, count: int, written_back: Mapping[int, str]) -> list[str]:
    named = {index: f"return {name}" for index, name in enumerate(graph.result_names) if name}
    named |= {index: name + WRITTEN_BACK for index, name in written_back.items()}
    is_alone = count - len(named) <= 1
    return [named.get(index, "return" if is_alone else f"return [{index}]") for index in range(count)]


def _is_pure(node: Node) -> bool:
    return (op := OPS.get(node.op)) is not None and not op.effect


def _fused_region(node: Node) -> Region | None:
    return node.regions[0] if node.op == "fused" else None


def _yielded(region: Region) -> Sequence[Value] | None:
    """None if the region ends in some other way."""
    return region.exit.inputs if region.exit.op == "yield" else None


def _is_jump(exit: Node, how: str, target: Node) -> bool:
    return exit.op == how and exit.attrs["label"] == target.attrs["label"]


def _common_scope(nodes: Sequence[Node]) -> list[str]:
    paths = [scope.split("/") for scope in {node.scope for node in nodes}]
    shared = itertools.takewhile(lambda names: len(set(names)) == 1 and names[0], zip(*paths))
    return [names[0] for names in shared]
