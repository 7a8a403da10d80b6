"""Numbers and tables, as the tools print them."""

from __future__ import annotations

from collections.abc import Sequence


def duration_text(seconds: float) -> str:
    unit, scale = next((pair for pair in (("s", 1), ("ms", 1e-3)) if seconds >= pair[1]), ("µs", 1e-6))
    return f"{seconds / scale:.{int(seconds < 100 * scale)}f} {unit}"


def size_text(count: float) -> str:
    units = (("GB", 1e9), ("MB", 1e6), ("kB", 1e3))
    return next((f"{count / scale:.1f} {unit}" for unit, scale in units if count >= scale), f"{count} B")


def count_text(count: float) -> str:
    units = (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3))
    return next((f"{count / scale:.1f} {unit}" for unit, scale in units if count >= scale), f"{count}")


def listed(names: Sequence[str], most: int = 3) -> str:
    """As in "`a`, `b`, `c` and 4 more"."""
    parts = [f"`{name}`" for name in names[:most]] + [f"{len(names) - most} more"] * (len(names) > most)
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def table(rows: Sequence[Sequence[str]], alignments: Sequence[str]) -> list[str]:
    """The first row has the headings. An alignment is "<" or ">". A column with nothing in it is left out."""
    columns = [pair for pair in zip(zip(*rows), alignments) if any(pair[0][1:])]
    padded = [[f"{cell:{side}{max(map(len, cells))}}" for cell in cells] for cells, side in columns]
    return ["  ".join(row).rstrip() for row in zip(*padded)]
