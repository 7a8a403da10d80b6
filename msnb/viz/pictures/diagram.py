"""What a picture shows, before it has a layout: boxes in boxes, and edges between the innermost."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from dataclasses import dataclass, field

from msnb.ir.graph import Node, Value
from msnb.ir.scope import Call


class Side(enum.StrEnum):
    FORWARD = enum.auto()
    BACKWARD = enum.auto()
    UPDATE = enum.auto()  # what goes on from the gradients, such as an optimizer


@dataclass(eq=False)
class Frame:
    """Something that a node is inside: a call, a loop, an arm of a branch."""

    kind: str
    title: str
    call: Call | None = None
    node: Node | None = None


@dataclass(eq=False)
class Box:
    """A leaf is an operation, an input or a variable. Any other box has children, and can be folded."""

    kind: str  # a key of `style.BOXES`
    title: str
    type: str = ""  # of its results
    settings: str = ""  # a node's attributes
    aside: str = ""  # a layer's class
    remark: str = ""  # what a reader should not miss, such as "runs Python"
    code: tuple[str, ...] = ()  # what it does, as Python: the user's line, or the gradient of that
    node: Node | None = None
    values: tuple[Value, ...] = ()  # those that it stands for
    reads: list[Node] = field(default_factory=list)  # Loads that have no box: their Parameters are its tags
    tag: str = ""  # names those Parameters, or gives their size
    side: Side = Side.FORWARD
    mark: str = ""  # in a diff: "added", "removed", "replaced", or "was" for what has been replaced
    path: tuple[Frame, ...] = ()  # of a leaf: what it is inside, from the outermost in
    call: Call | None = None
    parent: Box | None = None
    children: list[Box] = field(default_factory=list)

    # In the mirror, a row is a forward box and the backward ones beside it.
    undoes: int | None = None  # of a backward leaf: the uid of its forward node
    row: Box | None = None  # of a backward box
    backward: list[Box] = field(default_factory=list)  # a leaf's leaves, or one that stands for many
    saved: list[Value] = field(default_factory=list)  # the forward values that a backward box uses

    def walk(self) -> Iterator[Box]:
        """Itself and all that is inside, at any depth, in order."""
        waiting = [self]
        while waiting:
            yield (box := waiting.pop())
            waiting += box.children[::-1]

    def leaves(self) -> list[Box]:
        return [box for box in self.walk() if not box.children]

    def lineage(self) -> list[Box]:
        """From the root down to itself, or to its row."""
        found = [self.row or self]
        while parent := found[-1].parent:
            found.append(parent)
        return found[::-1]

    def adopt(self, children: list[Box]) -> Box:
        self.children = children
        for child in children:
            child.parent = self
        return self


@dataclass(eq=False)
class Edge:
    tail: Box
    head: Box
    kind: str = "data"  # a key of `style.EDGES`
    label: str = ""
    goes_back: bool = False  # to the next pass of a loop
    why: str = ""  # on an ordering edge: the reason for it

    @property
    def is_hidden(self) -> bool:
        """It only puts its head below its tail, or to the right of it."""
        return self.kind in ("below", "beside")


@dataclass(eq=False)
class Diagram:
    name: str
    root: Box
    edges: list[Edge]
    is_mirror: bool = False
    recalled: dict[Value, Value] = field(default_factory=dict)  # for what a stack gives back: what was pushed
    of_tangents: bool = False  # the mirror's "backward" boxes are those of forward mode

    def boxes(self) -> list[Box]:
        """The root first, and each backward box after its row."""
        return [each for box in self.root.walk() for each in (box, *box.backward)]


def parting(edge: Edge) -> tuple[list[Box], list[Box]]:
    """The boxes that an edge leaves and those that it enters, from the outermost in."""
    leaves, enters = edge.tail.lineage(), edge.head.lineage()
    shared = 0
    while shared < min(len(leaves), len(enters)) and leaves[shared] is enters[shared]:
        shared += 1
    return leaves[shared:], enters[shared:]
