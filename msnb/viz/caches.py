"""What the side panel lists. The page's side is extension/static/lab-caches.js."""

from __future__ import annotations

from msnb.compiler.cache import Cache, Entry, all_caches
from msnb.viz.scenes import Json


def describe_caches() -> list[Json]:
    return [
        {"id": id(cache), "name": cache.name, "compilations": cache.compilations, "entries": _entries(cache)}
        for cache in all_caches()
    ]


def _entries(cache: Cache) -> list[Json]:
    """One for each compilation, the oldest first. Of a graph that was let go, only the reason is left."""
    kept = {entry.number: _facts(entry) for entry in cache.entries}
    reasons = {entry.number: entry.reason for entry in cache.entries}
    reasons.update(enumerate(cache.reasons, cache.compilations - len(cache.reasons) + 1))
    return [{"number": n, "reason": reasons[n], **kept.get(n, {})} for n in sorted(reasons)]


def _facts(entry: Entry) -> Json:
    return {
        "arguments": [f"{name}: {text}" for name, (_, text) in entry.arguments.items()],
        "calls": entry.calls,
        "nodes": len(entry.compilation.whole_graph.nodes()),
    }
