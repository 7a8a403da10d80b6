"""The code that is generated for each fused group, and for each other node that has a native kernel."""

from __future__ import annotations

from collections import defaultdict

from msnb.backends.interface import Code
from msnb.backends.python.codegen import generate

MOST_LINES = 400


def generated_code(listing: Code) -> dict[int, dict[str, str]]:
    """By uid: a node's statements over NumPy, and the LLVM IR that later takes their place, if any does."""
    graph = listing.graph
    groups = {inner: node for node in graph.nodes() if node.is_fused for inner in node.regions[0].walk()}
    statements = defaultdict(list)
    for text, node in generate(graph).lines:
        if node and not node.regions and not text.lstrip().startswith("del "):
            statements[groups.get(node, node).uid].append(text.strip())
    kernels, fused = listing.kernels(), {node.uid for node in groups.values()}
    return {
        uid: {"numpy": "\n".join(statements[uid]), "llvm": _first_lines(kernels.get(uid, ""))}
        for uid in sorted(fused | set(kernels))
    }


def _first_lines(text: str) -> str:
    lines = text.strip().splitlines()
    more = [f"; and {len(lines) - MOST_LINES:,} more lines"] if len(lines) > MOST_LINES else []
    return "\n".join(lines[:MOST_LINES] + more)
