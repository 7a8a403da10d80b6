"""Saving Parameters to a file, and loading them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import numpy as np

from msnb.core.data import Array
from msnb.ir import dtypes
from msnb.ir.callers import warn
from msnb.nn.arguments import flag, one_of
from msnb.nn.cell import Cell
from msnb.nn.holder import nothing_to_load
from msnb.primitives import Parameter, Tensor
from msnb.train.drafts import write_atomically
from msnb.train.formats import READERS, WRITERS, FormatError
from msnb.train.matching import matched, pytorch_names

__all__ = [
    "async_ckpt_thread_status", "load_checkpoint", "load_checkpoint_async", "load_param_into_net",
    "save_checkpoint",
]  # fmt: skip

Choice = Callable[[str], bool] | None
Prefixes = str | Sequence[str] | None


def _path_and_format(name: str | os.PathLike[str], format: str | None) -> tuple[Path, str]:
    """The suffix gives the format. A name without one gets it."""
    path = Path(name).expanduser()
    if not path.name or os.fspath(name).endswith(("/", os.sep)):
        raise ValueError(f"a checkpoint needs a file's name, and {os.fspath(name)!r} is not one")
    by_suffix = path.suffix[1:].lower()
    if by_suffix not in READERS:
        format = one_of("format", format or "ckpt", READERS)
        return Path(f"{path}.{format}"), format
    if format not in (None, by_suffix):
        raise ValueError(f"`format` is {format!r}, but the file is named {path.name}")
    return path, by_suffix


def refuse_unless_plain(key: bytes | None = None, remove_redundancy: bool = False) -> None:
    if key is not None:
        raise NotImplementedError("msnb neither encrypts nor decrypts a checkpoint, so it takes no key")
    if remove_redundancy:
        raise NotImplementedError(
            "msnb's checkpoints have each Parameter whole, so none can `remove_redundancy`"
        )


def _named_values(source: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(source, Cell):
        return source.parameters_dict().items()
    if isinstance(source, Mapping):
        return source.items()
    if isinstance(source, list | tuple) and all(isinstance(each, Parameter | Mapping) for each in source):
        return [(p.name, p) if isinstance(p, Parameter) else (p["name"], p["data"]) for p in source]
    raise TypeError(
        'can save a Cell, a dict, or a list of Parameters or of {"name": ..., "data": ...}, '
        f"but not this {type(source).__name__}"
    )


def _storable(name: object, value: object) -> Array | str:
    if not isinstance(name, str):
        raise TypeError(f"a name in a checkpoint must be a string, not {name!r}")
    if not isinstance(value, Tensor | np.ndarray | np.generic | int | float | str):
        raise TypeError(f"can save tensors, numbers and strings, but {name!r} is a {type(value).__name__}")
    return value if isinstance(value, str) else Tensor(value)._concrete()


def save_checkpoint(
    save_obj: Cell | Mapping[str, object] | Sequence[Parameter | Mapping[str, object]],
    ckpt_file_name: str | os.PathLike[str], integrated_save: bool = True, async_save: bool = False,
    append_dict: Mapping[str, Any] | None = None, enc_key: None = None, enc_mode: str = "AES-GCM",
    choice_func: Choice = None, crc_check: bool = False, format: str | None = None,
) -> None:  # fmt: skip
    """Save a Cell's Parameters, or those whose names `choice_func` accepts, and all of `append_dict`.

    Parameters are always whole, and the file is complete when this returns, so `integrated_save` and
    `async_save` make no difference. msnb does not encrypt, and refuses an `enc_key`.
    """
    refuse_unless_plain(enc_key)
    path, format = _path_and_format(ckpt_file_name, format)
    chosen = [pair for pair in _named_values(save_obj) if choice_func is None or choice_func(pair[0])]
    entries: dict[str, Array | str] = {}
    for name, value in [*chosen, *(append_dict or {}).items()]:
        if name in entries:
            raise ValueError(f"cannot save two things under the name {name!r}")
        entries[name] = _storable(name, value)
    with_crc = flag("crc_check", crc_check)
    write_atomically(path, lambda draft: WRITERS[format](draft, entries, with_crc))


def _chooser(choice_func: Choice, wanted: Prefixes, unwanted: Prefixes) -> Callable[[str], bool]:
    def as_tuple(prefixes: Prefixes) -> tuple[str, ...]:
        return (prefixes,) if isinstance(prefixes, str) else tuple(prefixes or ())

    def is_chosen(name: str) -> bool:
        fits = name.startswith(as_tuple(wanted or "")) and not name.startswith(as_tuple(unwanted))
        return fits and (not choice_func or choice_func(name))

    return is_chosen


def load_checkpoint(
    ckpt_file_name: str | os.PathLike[str], net: Cell | None = None, strict_load: bool = False,
    filter_prefix: Prefixes = None, dec_key: None = None, dec_mode: str = "AES-GCM",
    specify_prefix: Prefixes = None, choice_func: Choice = None, crc_check: bool = False,
    remove_redundancy: bool = False, format: str | None = None,
) -> dict[str, Any]:  # fmt: skip
    """The file's Parameters and strings. Also loads `net`.

    It reads the names that `choice_func` accepts, that start with a `specify_prefix`, and that start with no
    `filter_prefix`. msnb refuses a `dec_key` and `remove_redundancy`.
    """
    refuse_unless_plain(dec_key, remove_redundancy)
    is_chosen = _chooser(choice_func, specify_prefix, filter_prefix)
    path, format = _path_and_format(ckpt_file_name, format)
    as_given = Path(ckpt_file_name).expanduser()
    if not path.exists() and as_given.is_file():  # "model.pth" deserves better than "no such file"
        path = as_given
    try:
        with path.open("rb") as file:
            entries = READERS[format](file, flag("crc_check", crc_check), is_chosen)
    except FormatError as error:
        raise ValueError(f"cannot load {path}: {error}") from None
    found = {  # nothing else has these arrays, so they need no copy
        name: value if isinstance(value, str) else Parameter(Tensor._of(value), name)
        for name, value in entries.items()
    }
    if net is not None:
        load_param_into_net(net, found, strict_load)
    return found


def load_checkpoint_async(
    ckpt_file_name: str | os.PathLike[str], net: Cell | None = None, strict_load: bool = False,
    filter_prefix: Prefixes = None, dec_key: None = None, dec_mode: str = "AES-GCM",
    specify_prefix: Prefixes = None, choice_func: Choice = None,
) -> Future[dict[str, Any]]:  # fmt: skip
    """`load_checkpoint`, whose dict is the `result()` of what this gives. It is there when this returns."""
    future: Future[dict[str, Any]] = Future()
    future.set_result(
        load_checkpoint(
            ckpt_file_name, net, strict_load, filter_prefix, dec_key, dec_mode, specify_prefix, choice_func
        )
    )
    return future


def async_ckpt_thread_status() -> bool:
    """Whether a save is still going on. It never is, since `save_checkpoint` finishes before it returns."""
    return False


def load_param_into_net(
    net: Cell, parameter_dict: Mapping[str, Any], strict_load: bool = False, remove_redundancy: bool = False
) -> tuple[list[str], list[str]]:
    """Write the net's Parameters by name: all that are found or, on an error, none. Finding none is one.

    Gives the names that only the net has, and those that only `parameter_dict` has. Unless `strict_load`,
    one float type is converted to another, and a net is also found under a prefix such as "backbone.".
    """
    refuse_unless_plain(remove_redundancy=remove_redundancy)
    if not isinstance(net, Cell) or not isinstance(parameter_dict, Mapping):
        given = f"{type(net).__name__} and {type(parameter_dict).__name__}"
        raise TypeError(f"expected a Cell and the dict that `load_checkpoint` gives, and got {given}")
    own = net.parameters_dict()
    entries = matched(net, parameter_dict, flag("strict_load", strict_load))
    if own and not entries:
        raise nothing_to_load(own, parameter_dict)
    values = {name: _fitted(own[name], parameter_dict[entry], strict_load) for name, entry in entries.items()}
    missing, used = [name for name in own if name not in values], set(entries.values())
    by_prefix = {entry.removesuffix(name): name for name, entry in entries.items() if entry.endswith(name)}
    if len(by_prefix) > 1:  # then it is more of a guess that they are one net
        pairs = ", ".join(f"{name!r} from {entries[name]!r}" for name in by_prefix.values())
        warn(f"the net's Parameters are loaded from under several prefixes: {pairs}")
    if missing:
        message = (
            f"the checkpoint lacks {len(missing)} of the net's {len(own)} Parameters, such as {missing[0]!r}"
        )
        if any(other in parameter_dict for other in pytorch_names(missing[0])):
            message += ". It has PyTorch's name for that: `msnb.train.from_pytorch` renames the entries"
        warn(message)
    for name, value in values.items():
        own[name].set_data(Tensor(value, own[name].dtype))  # one at a time, so that memory has no third copy
    return missing, [name for name in parameter_dict if name not in used]


def _fitted(parameter: Parameter, given: object, is_strict: bool) -> Tensor:
    """MindSpore raises RuntimeError for these."""
    problem = f"cannot load {parameter.name!r}: it is {parameter._tensor_type} in the net"
    if not isinstance(given, Tensor | np.ndarray):
        raise TypeError(f"{problem}, but a {type(given).__name__} in the checkpoint")
    value = Tensor(given)
    both_float = dtypes.is_inexact(value.dtype) and dtypes.holds(parameter.dtype.dtype, value.dtype.dtype)
    same_shape = value.shape == parameter.shape or {value.shape, parameter.shape} == {(), (1,)}
    if not same_shape or value.dtype != parameter.dtype and (is_strict or not both_float):
        raise RuntimeError(f"{problem}, but {value._tensor_type} in the checkpoint. No Parameter was changed")
    return value
