"""What a picture shows, before it has a layout: boxes, in nested groups, joined by edges."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from msnb.ir.graph import Node, Value


@dataclass(eq=False)
class Box:
    kind: str  # a key of `style.BOXES`
    title: str
    detail: str = ""
    node: Node | None = None
    values: tuple[Value, ...] = ()  # those that it stands for
    mark: str = ""  # in a diff: "added", "removed" or "replaced"
    folded: Group | None = None  # the group that it stands in for


@dataclass(eq=False)
class Group:
    kind: str  # a key of `style.GROUPS`
    title: str
    key: str  # names it when it is folded or opened, and is the same in every stage
    node: Node | None = None
    children: list[Box | Group] = field(default_factory=list)

    def walk(self) -> Iterator[Box | Group]:
        """All that is inside, at any depth, in program order."""
        waiting = self.children[::-1]
        while waiting:
            yield (child := waiting.pop())
            if isinstance(child, Group):
                waiting += child.children[::-1]

    def boxes(self) -> list[Box]:
        return [child for child in self.walk() if isinstance(child, Box)]

    def groups(self) -> list[Group]:
        return [child for child in self.walk() if isinstance(child, Group)]


@dataclass(eq=False)
class Edge:
    tail: Box
    head: Box
    kind: str = "data"  # a key of `style.EDGES`
    label: str = ""
    goes_back: bool = False  # to the next pass of a loop
    into: Group | None = None  # it ends at this group's border
    why: str = ""  # on an ordering edge: the reason for it


@dataclass(eq=False)
class Diagram:
    name: str
    root: Group
    edges: list[Edge]
