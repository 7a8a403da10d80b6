"""The layers of a model, from what its exporter left in the nodes.

PyTorch, with dynamo   a `namespace` of ": pkg.ResNet/layer1: nn.Sequential/layer1.0: pkg.Block/add: aten.add"
PyTorch, without       a name of "/layer1/layer1.0/conv1/Conv"
msnb                   a name of "/Net/layer1.0/conv1/Conv"
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from msnb.exchange.reading.tensors import quoted

if TYPE_CHECKING:
    from msnb.exchange.reading.graphs import Step

MAX_DEPTH = 32
_PLUMBING = frozenset("Cast Concat Flatten Identity Reshape Shape Slice Squeeze Transpose Unsqueeze".split())


class Part(NamedTuple):
    name: str
    class_name: str  # or "", if the file does not say


Path = tuple[Part, ...]


@dataclass(eq=False)
class Layer:
    name: str
    class_name: str
    parts: Sequence[Step | Layer]
    gives: tuple[str, ...]  # the values that are made inside it and used outside, from the last to the first


def path_of(name: str, metadata: Mapping[str, str], root: str) -> Path | None:
    """None if the node does not say where it is."""
    if metadata.get("namespace", "").startswith("_empty_nn_module_stack"):
        return None
    if "namespace" in metadata:
        pairs = (each.partition(": ") for each in metadata["namespace"].split("/")[:-1])
        parts = [Part(path, kind.rpartition(".")[2]) for path, _, kind in pairs]
    elif "/" in name:
        parts = [Part(each, "") for each in name.removeprefix(f"/{root}/").split("/")[:-1]]
    else:
        return None
    parts = [part for part in parts if part.name][:MAX_DEPTH]
    holders = ["", *(part.name for part in parts)]
    return tuple(
        Part(quoted(part.name.removeprefix(f"{holder}.")), part.class_name and quoted(part.class_name))
        for holder, part in zip(holders, parts)
    )


def in_layers(steps: Sequence[Step], results: Collection[str], around: Path) -> list[Step | Layer]:
    """Neighbours whose paths start alike are one call of a layer. Those `around` them are open already."""
    last_use = {name: at for at, step in enumerate(steps) for name in step.needs}
    last_use |= dict.fromkeys(results, len(steps))
    paths = [path[len(_shared_start(path, around)) :] for path in _filled_in([step.path for step in steps])]

    def grouped(places: Sequence[int], depth: int) -> list[Step | Layer]:
        parts: list[Step | Layer] = []
        for key, group in itertools.groupby(places, lambda at: paths[at][depth : depth + 1]):
            inside = list(group)
            if not key:
                parts += [steps[at] for at in inside]
                continue
            made = [name for at in reversed(inside) for name in steps[at].outputs]
            gives = tuple(name for name in made if last_use.get(name, 0) > inside[-1])
            inner = grouped(inside, depth + 1)
            parts.append(Layer(key[0].name, key[0].class_name or _class_of(inner), inner, gives))
        return parts

    return grouped(range(len(steps)), 0)


def _filled_in(paths: Sequence[Path | None]) -> list[Path]:
    """A node that an optimizer made has no path. It goes into the innermost layer that is around it."""
    return [_shared_start(a, b) for a, b in zip(_latest(paths), _latest(paths[::-1])[::-1])]


def _latest(paths: Sequence[Path | None]) -> list[Path]:
    found: list[Path] = [()]
    for path in paths:
        found.append(found[-1] if path is None else path)
    return found[1:]


def _shared_start(a: Path, b: Path) -> Path:
    return tuple(pair[0] for pair in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(a, b)))


def _class_of(parts: Sequence[Step | Layer]) -> str:
    """A layer that does one thing is called after that operator."""
    every = [part.op for part in parts if not isinstance(part, Layer)]
    main = [op for op in every if op not in _PLUMBING] or every
    is_one = len(every) == len(parts) and (len(main) == 1 or main == ["MatMul", "Add"])
    return quoted(main[0]) if is_one else "Layer"
