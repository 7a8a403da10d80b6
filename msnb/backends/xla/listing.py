"""A graph's code, to be read: the Python that runs on the host, and the StableHLO of each call in it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property

from msnb.backends.python.codegen import generate
from msnb.backends.python.generated import GeneratedCode
from msnb.backends.xla.calls import XlaCall, calls_for
from msnb.backends.xla.translator import NODE_SCOPE
from msnb.context import XlaTarget
from msnb.ir.graph import Graph, Node

_PLACE = re.compile(r" loc\((?:#loc\d*|unknown|\"[^\"]*\")\)")
_NAMED_PLACE = re.compile(r'^(#loc\d+) = loc\("([^"]*)"', re.MULTILINE)


class XlaListing:
    def __init__(self, graph: Graph, target: XlaTarget) -> None:
        self.graph, self.target = graph, target

    @cached_property
    def _calls(self) -> list[XlaCall]:
        return [*calls_for(self.graph, self.target).values()]

    def python(self) -> GeneratedCode:
        """Each call is a stand-in, which gives up at once."""
        return generate(self.graph, {call.segment: lambda *data: None for call in self._calls})

    def native(self, assembly: bool = False) -> str:
        """With `assembly`, the HLO that XLA has made of it for this device, fused and scheduled."""
        if assembly:
            return "\n".join(call.compiled(call.may_overwrite).as_text() for call in self._calls)
        return "".join(f"{text}\n" for text, _ in self._stablehlo)

    def kernels(self) -> dict[int, str]:
        """XLA chooses its own, and they belong to no one node."""
        return {}

    def lines(self) -> list[tuple[str, Node | None]]:
        heading = ["# The Python on the host. If a call gives up, NumPy runs its nodes.", ""]
        return [*self._stablehlo, *((text, None) for text in heading), *self.python().lines]

    @cached_property
    def _stablehlo(self) -> list[tuple[str, Node | None]]:
        nodes = {node.uid: node for node in self.graph.nodes()}
        texts = (call.lowered(call.may_overwrite).as_text(debug_info=True) for call in self._calls)
        return [(line, nodes.get(uid)) for text in texts for line, uid in _with_uids(text)]


def _with_uids(text: str) -> Iterator[tuple[str, int]]:
    """Each line without its place in JAX's source, but with the uid of its node, or 0."""
    names = dict(_NAMED_PLACE.findall(text))
    for line in text.splitlines():
        if not line.startswith("#loc"):
            name = names.get(line.rpartition(" loc(")[2].removesuffix(")"), "")
            yield _PLACE.sub("", line), int(["0", *re.findall(rf"{NODE_SCOPE}(\d+)", name)][-1])
    yield "", 0
