"""Checkpoints from MindSpore's sharded training: a file of slices for each rank, and a strategy file.

msnb's own checkpoints have whole Parameters, and need none of this.
"""

from __future__ import annotations

import io
import math
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from msnb.core.data import Array
from msnb.nn.arguments import one_of
from msnb.nn.cell import Cell
from msnb.primitives import Parameter
from msnb.train import wire
from msnb.train.checkpoints import load_checkpoint, load_param_into_net

__all__ = ["build_searched_strategy", "load_distributed_checkpoint", "merge_sliced_parameter"]

File = str | os.PathLike[str]


class Layout(NamedTuple):
    """How one Parameter is cut."""

    dev_matrix: tuple[int, ...]  # the shape of the ranks, which are numbered row by row
    tensor_map: tuple[int, ...]  # for each axis, that of `dev_matrix` that cuts it, from the last; or -1
    is_regular: bool  # neither uneven, nor by fields, nor cut again by a parallel optimizer


def _fields(message: bytes) -> defaultdict[int, list[Any]]:
    file, found = io.BytesIO(message), defaultdict[int, list[Any]](list)
    for number, value in wire.fields_in(file, wire.Extent(0, len(message))):
        found[number].append(value.read(file) if isinstance(value, wire.Extent) else value)
    return found


def _layout(message: bytes) -> Layout:
    fields = _fields(message)
    mesh, axes, uneven = (tuple(_fields(b"".join(fields[number][:1]))[1]) for number in (1, 2, 3))
    if not all(isinstance(each, int) for each in (*mesh, *axes)) or min(mesh, default=0) < 1:
        raise wire.WireError
    return Layout(mesh, axes, not uneven and not any(fields[5]) and set(fields[7]) <= {0, 1})


def build_searched_strategy(strategy_filename: File) -> dict[str, Layout]:
    """The layout of each Parameter, by its name, from a strategy file in MindSpore's protobuf format."""
    try:
        items = map(_fields, _fields(Path(strategy_filename).expanduser().read_bytes())[3])
        layouts = {item[1][0].decode(): _layout(item[2][0]) for item in items}
    except (ValueError, TypeError, IndexError, AttributeError):
        raise ValueError(
            f"{strategy_filename} is no strategy file in protobuf's format, or is damaged"
        ) from None
    if not layouts:
        raise ValueError(f"the strategy file {strategy_filename} has no Parameter's layout")
    return layouts


def _whole(name: str, slices: Sequence[Array], layout: Layout) -> Array:
    mesh, axes, is_regular = layout
    if not is_regular:
        raise NotImplementedError(
            f"`{name}` is cut unevenly, by fields or by a parallel optimizer: msnb cannot join it"
        )
    if len(slices) != math.prod(mesh):
        raise ValueError(f"`{name}` was cut for {math.prod(mesh)} ranks, and there are {len(slices)} slices")
    shape = slices[0].shape
    cutting = [axis for axis in axes if axis != -1]
    if len(axes) != len(shape) or len(set(cutting) & set(range(len(mesh)))) != len(cutting):
        raise ValueError(
            f"the layout of `{name}`, {list(axes)} on {list(mesh)}, does not fit slices of shape {shape}"
        )
    whole = np.empty(
        [size * (1 if axis == -1 else mesh[~axis]) for size, axis in zip(shape, axes)], slices[0].dtype
    )
    for position, part in zip(np.ndindex(mesh), slices):
        starts = [0 if axis == -1 else position[~axis] * size for size, axis in zip(shape, axes)]
        whole[tuple(slice(start, start + size) for start, size in zip(starts, shape))] = part
    return whole


def merge_sliced_parameter(
    sliced_parameters: Sequence[Parameter], strategy: Mapping[str, Layout] | None = None
) -> Parameter:
    """One Parameter from each rank's slice, in order. With no `strategy`, they are joined along axis 0."""
    if not sliced_parameters or not all(isinstance(each, Parameter) for each in sliced_parameters):
        raise TypeError("`sliced_parameters` must be a list of one or more Parameters")
    first, slices = sliced_parameters[0], [each.asnumpy() for each in sliced_parameters]
    if len({(each.name, each.shape, each.dtype) for each in sliced_parameters}) != 1:
        raise ValueError(f"the slices of `{first.name}` differ in their names, shapes or dtypes")
    if strategy and first.name not in strategy:
        raise KeyError(f"the strategy has no layout for `{first.name}`")
    whole = _whole(first.name, slices, strategy[first.name]) if strategy else np.concatenate(slices)
    return Parameter(whole, first.name, first.requires_grad)


def load_distributed_checkpoint(
    network: Cell, checkpoint_filenames: Sequence[File] | None = None, predict_strategy: None = None,
    train_strategy_filename: File | None = None, strict_load: bool = False, dec_key: None = None,
    dec_mode: str = "AES-GCM", format: str = "ckpt", unified_safetensors_dir: None = None,
    dst_safetensors_dir: None = None, rank_id: None = None, output_format: str = "safetensors",
    name_map: None = None, max_process_num: int = 64, return_param_dict: bool = False,
) -> bool:  # fmt: skip
    """Load whole Parameters into a net from each rank's file, in order. msnb shards them when it compiles.

    What has no layout in the strategy file is taken from the first file. The arguments after `format` are
    for converting folders of safetensors, which is refused.
    """
    one_of("predict_strategy", predict_strategy, [None]), one_of("format", format, ["ckpt"])
    for_safetensors = (
        unified_safetensors_dir,
        dst_safetensors_dir,
        rank_id,
        name_map,
        return_param_dict or None,
    )
    if any(each is not None for each in for_safetensors) or output_format != "safetensors":
        raise NotImplementedError("msnb joins only .ckpt files, and only into a network")
    if (
        not isinstance(checkpoint_filenames, list | tuple)
        or not checkpoint_filenames
        or not train_strategy_filename
    ):
        raise TypeError(
            "give a list of `checkpoint_filenames`, and the `train_strategy_filename` that cut them"
        )
    strategy = build_searched_strategy(train_strategy_filename)
    by_rank = [load_checkpoint(name, dec_key=dec_key, dec_mode=dec_mode) for name in checkpoint_filenames]
    for file, entries in zip(checkpoint_filenames, by_rank):
        if odd := entries.keys() ^ by_rank[0].keys():
            raise ValueError(f"only one of {checkpoint_filenames[0]} and {file} has `{min(odd)}`")
    merged = {
        name: merge_sliced_parameter([entries[name] for entries in by_rank], strategy)
        if name in strategy
        else value
        for name, value in by_rank[0].items()
    }
    load_param_into_net(network, merged, strict_load)
    return True
