"""Saving Parameters to a file, and loading them."""

from __future__ import annotations

import os
import secrets
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from msnb.core.data import Array
from msnb.ir import dtypes
from msnb.nn.arguments import flag, one_of
from msnb.nn.cell import Cell
from msnb.nn.holder import nothing_to_load
from msnb.primitives import Parameter, Tensor
from msnb.train.formats import READERS, WRITERS, FormatError
from msnb.train.matching import matched

__all__ = ["load_checkpoint", "load_param_into_net", "save_checkpoint"]

Choice = Callable[[str], bool] | None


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


def _write_atomically(path: Path, data: bytes) -> None:
    """Whenever this is stopped, the name has either the old file or the new one, whole."""
    path = path.resolve()  # so that a link stays a link
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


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


def _storable(name: Any, value: Any) -> Array | str:
    if not isinstance(name, str):
        raise TypeError(f"a name in a checkpoint must be a string, not {name!r}")
    if not isinstance(value, Tensor | np.ndarray | np.generic | int | float | str):
        raise TypeError(f"can save tensors, numbers and strings, but {name!r} is a {type(value).__name__}")
    return value if isinstance(value, str) else Tensor(value).asnumpy()


def save_checkpoint(
    save_obj: Cell | Mapping[str, object] | Sequence[Parameter | Mapping[str, object]],
    ckpt_file_name: str | os.PathLike[str], integrated_save: bool = True, async_save: bool = False,
    append_dict: Mapping[str, Any] | None = None, *, choice_func: Choice = None, crc_check: bool = False,
    format: str | None = None,
) -> None:  # fmt: skip
    """Save a Cell's Parameters, or those whose names `choice_func` accepts, and all of `append_dict`.

    Parameters are always whole, and the file is complete when this returns, so `integrated_save` and
    `async_save` make no difference.
    """
    path, format = _path_and_format(ckpt_file_name, format)
    chosen = [pair for pair in _named_values(save_obj) if choice_func is None or choice_func(pair[0])]
    entries: dict[str, Array | str] = {}
    for name, value in [*chosen, *(append_dict or {}).items()]:
        if name in entries:
            raise ValueError(f"cannot save two things under the name {name!r}")
        entries[name] = _storable(name, value)
    _write_atomically(path, WRITERS[format](entries, flag("crc_check", crc_check)))


def _any_name(name: str) -> bool:
    return True


def load_checkpoint(
    ckpt_file_name: str | os.PathLike[str], net: Cell | None = None, strict_load: bool = False, *,
    choice_func: Choice = None, crc_check: bool = False, format: str | None = None,
) -> dict[str, Any]:  # fmt: skip
    """The file's Parameters and strings, or those whose names `choice_func` accepts. Also loads `net`."""
    path, format = _path_and_format(ckpt_file_name, format)
    as_given = Path(ckpt_file_name).expanduser()
    if not path.exists() and as_given.is_file():  # "model.pth" deserves better than "no such file"
        path = as_given
    try:
        entries = READERS[format](path.read_bytes(), flag("crc_check", crc_check), choice_func or _any_name)
    except FormatError as error:
        raise ValueError(f"cannot load {path}: {error}") from None
    found = {
        name: value if isinstance(value, str) else Parameter(value, name) for name, value in entries.items()
    }
    if net is not None:
        load_param_into_net(net, found, strict_load)
    return found


def load_param_into_net(
    net: Cell, parameter_dict: Mapping[str, Any], strict_load: bool = False
) -> tuple[list[str], list[str]]:
    """Write the net's Parameters by name: all that are found or, on an error, none. Finding none is one.

    Gives the names that only the net has, and those that only `parameter_dict` has. Unless `strict_load`,
    one float type is converted to another, and a net is also found under a prefix such as "backbone.".
    """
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
        warnings.warn(f"the net's Parameters are loaded from under several prefixes: {pairs}", stacklevel=2)
    if missing:
        message = (
            f"the checkpoint lacks {len(missing)} of the net's {len(own)} Parameters, such as {missing[0]!r}"
        )
        warnings.warn(message, stacklevel=2)
    for name, value in values.items():
        own[name].set_data(value)
    return missing, [name for name in parameter_dict if name not in used]


def _fitted(parameter: Parameter, given: Any, is_strict: bool) -> Tensor:
    """MindSpore raises RuntimeError for these."""
    problem = f"cannot load {parameter.name!r}: it is {parameter._tensor_type} in the net"
    if not isinstance(given, Tensor | np.ndarray):
        raise TypeError(f"{problem}, but a {type(given).__name__} in the checkpoint")
    value = Tensor(given)
    both_float = dtypes.is_float(value.dtype) and dtypes.is_float(parameter.dtype)
    same_shape = value.shape == parameter.shape or {value.shape, parameter.shape} == {(), (1,)}
    if not same_shape or value.dtype != parameter.dtype and (is_strict or not both_float):
        raise RuntimeError(f"{problem}, but {value._tensor_type} in the checkpoint. No Parameter was changed")
    return Tensor(value, parameter.dtype)
