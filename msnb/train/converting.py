"""Checkpoints from one format to the other, and from PyTorch's names to MindSpore's."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msnb.nn.arguments import count
from msnb.nn.cell import Cell
from msnb.primitives import Parameter, Tensor
from msnb.train.checkpoints import load_checkpoint, save_checkpoint
from msnb.train.matching import pytorch_names

__all__ = ["ckpt_to_safetensors", "from_pytorch", "safetensors_to_ckpt"]

Place = str | os.PathLike[str]


def from_pytorch(
    parameter_dict: Mapping[str, Any], net: Cell, rename: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """PyTorch's weights under the names that `net` has for them, ready for `load_param_into_net`.

    The net decides if a `weight` is a `gamma` or an `embedding_table`, and so on. For layers that it names
    otherwise, `rename` replaces whole parts of paths, as in {"fc": "classifier"}; "" drops the part.
    BatchNorm's counts of batches are left out, and anything else that the net lacks keeps its name.
    """
    entries = _renamed(parameter_dict, rename or {})
    own = {path: each for path, each in net.state_dict().items() if isinstance(each, Parameter)}
    found = {}
    for path, parameter in own.items():
        for name in pytorch_names(path):
            if name in entries and (name == path or name not in own):
                found[parameter.name] = _shaped_like(parameter, entries.pop(name))
                break
    return {name: each for name, each in entries.items() if not name.endswith("num_batches_tracked")} | found


def _renamed(entries: Mapping[str, Any], rename: Mapping[str, str]) -> dict[str, Any]:
    """All parts are replaced at once, the longest first, so two can trade names."""
    pattern = "|".join(map(re.escape, sorted(rename, key=len, reverse=True)))
    used, found = set[str](), dict[str, Any]()

    def replacement(match: re.Match[str]) -> str:
        used.add(match[0])
        return rename[match[0]]

    for name, value in entries.items():
        path = re.sub(rf"(?<![^.])(?:{pattern})(?![^.])", replacement, name) if rename else name
        if (path := ".".join(filter(None, path.split(".")))) in found:
            raise ValueError(f"`rename` gives two entries the name {path!r}")
        found[path] = value
    if unused := [part for part in rename if part not in used]:
        raise ValueError(f"`rename` has {unused[0]!r}, which is no part of any entry's name")
    return found


def _shaped_like(parameter: Parameter, value: Any) -> Any:
    """The weight of MindSpore's Conv1d has a third axis of size 1, which PyTorch's lacks."""
    shape = parameter.shape
    if len(shape) == 4 and shape[2] == 1 and tuple(value.shape) == (*shape[:2], shape[3]):
        return Parameter(Tensor(value).reshape(shape), parameter.name)
    return value


def _convert(
    source: Place, target: Place | None, formats: tuple[str, str], names: Mapping[str, str], pattern: str
) -> None:
    source, suffix = Path(source), f".{formats[0]}"
    if source.is_dir():
        paths = sorted(path for path in source.rglob(f"*{suffix}") if re.search(pattern, path.name))
    else:
        paths = [source] * (source.suffix == suffix)
    if not paths:
        raise ValueError(f"there is no {suffix} file to convert at {source}")
    for path in paths:
        place = Path(target, path.relative_to(source) if source.is_dir() else path.name) if target else path
        entries = [
            {"name": names.get(name, name), "data": each} for name, each in load_checkpoint(path).items()
        ]
        save_checkpoint(entries, place.with_suffix(f".{formats[1]}"))


def ckpt_to_safetensors(
    file_path: Place, save_path: Place | None = None, name_map: Mapping[str, str] | None = None,
    file_name_regex: str | None = None, processes_num: int = 1,
) -> None:  # fmt: skip
    """Convert a file, or those in a folder whose names match, into the same folder or `save_path`.

    `name_map` gives entries new names. One process does it all, whatever `processes_num` is.
    """
    count("processes_num", processes_num)
    _convert(file_path, save_path, ("ckpt", "safetensors"), name_map or {}, file_name_regex or "")


def safetensors_to_ckpt(
    file_path: Place, save_path: Place | None = None, name_map: Mapping[str, str] | None = None,
    file_name_regex: str | None = None, processes_num: int = 1,
) -> None:  # fmt: skip
    """The reverse of `ckpt_to_safetensors`, with the same arguments."""
    count("processes_num", processes_num)
    _convert(file_path, save_path, ("safetensors", "ckpt"), name_map or {}, file_name_regex or "")
