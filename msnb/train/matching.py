"""Which entry of a checkpoint belongs to which Parameter, when their names are not quite the same."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

from msnb.nn.cell import Cell
from msnb.nn.holder import names_in_mindspore

# An optimizer saves what it keeps for the weight "w" as "moments.w" or the like. That is never a weight.
_OPTIMIZER_STATE = frozenset(
    "accum adam_m adam_v mean_grad mean_square moment moment1 moment2 moments stat vhat".split()
)


# For the last part of a Parameter's name, PyTorch's.
_IN_PYTORCH = {
    "gamma": "weight", "beta": "bias", "moving_mean": "running_mean", "moving_variance": "running_var",
    "embedding_table": "weight", "w": "weight",
}  # fmt: skip


def pytorch_names(name: str) -> list[str]:
    """What PyTorch may call the Parameter at this path."""
    path, dot, last = name.rpartition(".")
    return [name, path + dot + _IN_PYTORCH[last]] if last in _IN_PYTORCH else [name]


def matched(net: Cell, entries: Collection[str], is_strict: bool) -> dict[str, str]:
    """The entry for each of the net's names that has one. No entry is used twice."""
    own = net.parameters_dict().keys()
    found = {name: name for name in own if name in entries}
    others = names_in_mindspore(net)
    uses = Counter([*own, *(other for name, other in others.items() if other != name)])
    found = {name: other for name, other in others.items() if uses[other] == 1 and other in entries} | found
    while not is_strict and (more := _under_best_prefix(own, entries, found)):
        found |= more
    return found


def _under_best_prefix(
    own: Collection[str], entries: Collection[str], found: dict[str, str]
) -> dict[str, str]:
    """The missing names under the prefix, such as "backbone.", that has most of them."""
    used = set(found.values())
    by_prefix: dict[str, dict[str, str]] = {}
    for entry in (entry for entry in entries if entry not in used):
        parts = entry.split(".")
        for cut in range(1, len(parts)):
            if (name := ".".join(parts[cut:])) in own and _OPTIMIZER_STATE.isdisjoint(parts[:cut]):
                by_prefix.setdefault(".".join(parts[:cut]) + ".", {})[name] = entry
    # A prefix that repeats what is already found holds another net, such as an average of this one.
    fitting = {prefix: names for prefix, names in by_prefix.items() if found.keys().isdisjoint(names)}
    if not fitting:
        return {}
    best = min(fitting, key=lambda prefix: (-len(fitting[prefix]), len(prefix)))
    for prefix, names in fitting.items():
        if names.keys() == fitting[best].keys() and not f".{prefix}".endswith(f".{best}"):
            if found:  # the rest of the net is there, and nothing says which of these goes with it
                return {}
            raise ValueError(f"the net is under both {best!r} and {prefix!r}. Choose with `choice_func`")
    return fitting[best]
