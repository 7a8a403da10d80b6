"""The part of a Cell that knows what it holds: Cells, Parameters and buffers, and their paths."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self, cast

from msnb.core.parameter import UNNAMED, Parameter, ParameterTuple
from msnb.core.recording import invoke, read_attribute
from msnb.ir import dtypes
from msnb.nn.hooks import Hook, of_kind
from msnb.primitives import Tensor

if TYPE_CHECKING:
    from msnb.nn.cell import Cell

_NAMES_SHOWN = 6
_EXTRA_STATE = "_extra_state"


class IncompatibleKeys(NamedTuple):
    """What `load_state_dict` did not load."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not any(self):
            return "<All keys matched successfully>"
        return f"IncompatibleKeys(missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys})"


class _Attributes(OrderedDict[str, Any]):
    """Some of a Cell's attributes. Libraries replace a layer by writing here, and that renames nothing."""

    def __init__(self, owner: Holder, kind: type) -> None:
        self._owner = owner
        for name, value in vars(owner).items():
            if isinstance(value, kind):
                super().__setitem__(name, value)

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(name, value)
        invoke(object.__setattr__, self._owner, name, value)

    def __delitem__(self, name: str) -> None:
        super().__delitem__(name)
        invoke(object.__delattr__, self._owner, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return OrderedDict, (list(self.items()),)

    def copy(self) -> Any:
        return OrderedDict(self)


class Holder:
    """Only Cell inherits from this."""

    _path = ""  # the attribute names that lead here, with which its Parameters' names start
    _joined_under = ""  # the start of `_path` that was there already when this Cell was added to it
    _hooks: tuple[Hook, ...] = ()
    _buffer_names: Mapping[str, bool] = {}  # for each, whether it is persistent

    @property
    def cls_name(self) -> str:
        """The name of this Cell's class."""
        return type(self).__name__

    @property
    def param_prefix(self) -> str:
        """The path that leads to this Cell, with which its Parameters' names start."""
        return self._path

    def update_cell_prefix(self) -> None:
        """Let the `param_prefix` of each Cell inside be its path from here."""
        for path, cell in self.cells_and_names():
            cell._path = path

    @property
    def _cells(self) -> dict[str, Cell]:
        return _Attributes(self, Holder)

    @property
    def _params(self) -> dict[str, Parameter]:
        return _Attributes(self, Parameter)

    # The Cells inside

    def name_cells(self) -> dict[str, Cell]:
        """The Cells that this one holds directly, by the names of their attributes."""
        held: dict[str, Any] = {
            name: value for name, value in vars(self).items() if isinstance(value, Holder)
        }
        return held

    def cells(self) -> list[Cell]:
        """The Cells that this one holds directly, each once."""
        return list({id(cell): cell for cell in self.name_cells().values()}.values())

    def cells_and_names(
        self, cells: Collection[Cell] | None = None, name_prefix: str = ""
    ) -> Iterator[tuple[str, Cell]]:
        """This Cell and all that it holds, each once, but for `cells` and what is reached through them."""
        if isinstance(cells, str):
            raise TypeError(f"`cells` are Cells to leave out. For a prefix, write `name_prefix={cells!r}`")
        seen, waiting = set(map(id, cells or ())), [(name_prefix, cast("Cell", self))]
        while waiting:
            path, cell = waiting.pop()
            if id(cell) not in seen:
                seen.add(id(cell))
                yield path, cell
                waiting += [
                    (dotted(path, name), child) for name, child in reversed(cell.name_cells().items())
                ]

    def _cells_if(self, recurse: bool, prefix: str) -> Iterator[tuple[str, Holder]]:
        return self.cells_and_names(name_prefix=prefix) if recurse else iter([(prefix, self)])

    def get_sub_cell(self, target: str) -> Cell:
        """The Cell at a path such as "encoder.0"."""
        cell = cast("Cell", self)
        for name in target.split(".") if target else ():
            if name not in cell.name_cells():
                raise AttributeError(f"{cell.cls_name} holds no Cell named `{name}`")
            cell = cell.name_cells()[name]
        return cell

    def apply(self, fn: Callable[[Cell], object]) -> Self:
        """Call `fn` on every Cell inside, the innermost first, and then on this one."""
        for cell in self.cells():
            cell.apply(fn)
        invoke(fn, self)
        return self

    # Parameters

    def parameters_and_names(
        self, name_prefix: str = "", expand: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Each Parameter once, with its path. Without `expand`, only this Cell's own."""
        found: dict[int, tuple[str, Parameter]] = {}
        for path, cell in self._cells_if(expand, name_prefix):
            for name, parameter in (pair for item in vars(cell).items() for pair in parameters_in(*item)):
                found.setdefault(id(parameter), (dotted(path, name), parameter))
        return iter(found.values())

    def get_parameters(self, expand: bool = True) -> Iterator[Parameter]:
        """Each Parameter once. Without `expand`, only this Cell's own."""
        return (parameter for _, parameter in self.parameters_and_names(expand=expand))

    def trainable_params(self, recurse: bool = True) -> list[Parameter]:
        """The Parameters that have `requires_grad`: those to give to an optimizer."""
        return [each for each in self.get_parameters(recurse) if read_attribute(each, "requires_grad")]

    def untrainable_params(self, recurse: bool = True) -> list[Parameter]:
        """The Parameters without `requires_grad`, such as BatchNorm's moving averages."""
        return [each for each in self.get_parameters(recurse) if not read_attribute(each, "requires_grad")]

    def parameters_dict(self, recurse: bool = True) -> OrderedDict[str, Parameter]:
        """The Parameters by their `name`."""
        found: OrderedDict[str, Parameter] = OrderedDict()
        for parameter in self.get_parameters(recurse):
            if found.setdefault(parameter.name, parameter) is not parameter:
                raise ValueError(
                    f"{self.cls_name} has two Parameters named {parameter.name!r}. "
                    "Rename one, or call `update_parameters_name()` to name all by their paths"
                )
        return found

    def update_parameters_name(self, prefix: str = "", recurse: bool = True) -> None:
        """Name each Parameter by its path from here, after `prefix`."""
        for path, parameter in self.parameters_and_names(expand=recurse):
            parameter.name = prefix + path

    def check_names(self) -> None:
        """Raise a ValueError if two Parameters have one name."""
        self.parameters_dict()

    def check_names_and_refresh_name(self) -> None:
        """If two Parameters have one name, name all by their paths."""
        names = [parameter.name for parameter in self.get_parameters()]
        if len(set(names)) < len(names):
            self.update_parameters_name()

    def init_parameters_data(self, auto_parallel_mode: bool = False) -> dict[Parameter, Parameter]:
        """MindSpore fills Parameters late, and maps the old to the new here. Ours are filled when made."""
        return {parameter: parameter for parameter in self.get_parameters()}

    # Buffers

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """What `register_buffer` was given, with its path."""
        seen = set()
        for path, cell in self._cells_if(recurse, prefix):
            for name, buffer in cell._own_buffers():
                if not (remove_duplicate and id(buffer) in seen):
                    seen.add(id(buffer))
                    yield dotted(path, name), buffer

    def _own_buffers(self) -> list[tuple[str, Tensor]]:
        held = vars(self)
        return [(name, held[name]) for name in self._buffer_names if isinstance(held.get(name), Tensor)]

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Each buffer once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def get_buffer(self, target: str) -> Tensor:
        """The buffer at a path such as "encoder.mask"."""
        path, _, name = target.rpartition(".")
        if name not in (cell := self.get_sub_cell(path))._buffer_names:
            raise AttributeError(f"{cell.cls_name} has no buffer named `{name}`")
        buffer: Tensor = getattr(cell, name)
        return buffer

    def _convert_floats(self, dtype: dtypes.DType) -> None:
        for parameter in self.get_parameters():
            if dtypes.is_float(parameter.dtype):
                parameter.set_dtype(dtype)
        for _, cell in self.cells_and_names():
            for name, buffer in cell._own_buffers():
                if dtypes.is_float(buffer.dtype) and buffer.dtype != dtype:
                    setattr(cell, name, Tensor(buffer, dtype))

    # All the state, as a dict

    def get_extra_state(self) -> Any:
        """Define this and `set_extra_state` to have any other object in `state_dict`."""
        raise RuntimeError(f"{self.cls_name} defines no `get_extra_state`")

    def set_extra_state(self, state: Any) -> None:
        """Given what `get_extra_state` gave, by `load_state_dict`."""
        raise RuntimeError(f"{self.cls_name} defines no `set_extra_state`")

    def _has_extra_state(self) -> bool:
        return type(self).get_extra_state is not Holder.get_extra_state

    def _own_state(self) -> list[tuple[str, Tensor]]:
        parameters = [pair for item in vars(self).items() for pair in parameters_in(*item)]
        return [*parameters, *(pair for pair in self._own_buffers() if self._buffer_names[pair[0]])]

    def _every_path(self, prefix: str, above: tuple[int, ...] = ()) -> Iterator[tuple[str, Holder, bool]]:
        """Each Cell under each of its paths: on the way in, with False, and on the way out, with True."""
        if id(self) not in above:
            yield prefix, self, False
            for name, cell in self.name_cells().items():
                yield from cell._every_path(f"{prefix}{name}.", (*above, id(self)))
            yield prefix, self, True

    def state_dict(
        self, *, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """The Parameters and persistent buffers themselves, by their paths. A shared one is under each."""
        found: dict[str, Any] = OrderedDict() if destination is None else destination
        for path, cell, is_leaving in self._every_path(prefix):
            for hook in of_kind(cell._hooks, "state" if is_leaving else "state_pre"):
                hook.function(*((cell, found, path, {}) if is_leaving else (cell, path, keep_vars)))
            if not is_leaving:
                found.update((path + name, tensor) for name, tensor in cell._own_state())
                if cell._has_extra_state():
                    found[path + _EXTRA_STATE] = cell.get_extra_state()
        return found

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> IncompatibleKeys:
        """Write every Parameter and buffer or, on an error, none. One path to a shared one is enough."""
        cells = [(path, cell) for path, cell, is_leaving in self._every_path("") if not is_leaving]
        own = {path + name: tensor for path, cell in cells for name, tensor in cell._own_state()}
        extras = {path + _EXTRA_STATE: cell for path, cell in cells if cell._has_extra_state()}
        state_dict, missing, unexpected, errors = dict(state_dict), list[str](), list[str](), list[str]()
        for path, cell in cells:
            for hook in of_kind(cell._hooks, "load_pre"):
                hook.function(cell, state_dict, path, {}, strict, missing, unexpected, errors)
        if errors:
            raise RuntimeError(f"cannot load into {self.cls_name}: {'. '.join(errors)}")
        found = {id(tensor) for name, tensor in own.items() if name in state_dict}
        missing += [name for name, tensor in own.items() if id(tensor) not in found]
        missing += [name for name in extras if name not in state_dict]
        unexpected += [name for name in state_dict if name not in own and name not in extras]
        if strict and (missing or unexpected):
            raise RuntimeError(
                f"cannot load into {self.cls_name}: missing {missing}, unexpected {unexpected}"
            )
        values = _fitted(own, state_dict)
        for name in extras.keys() & state_dict.keys():
            extras[name].set_extra_state(state_dict[name])
        for name, value in values.items():
            own[name]._become(value)
        result = IncompatibleKeys(missing, unexpected)
        for _, cell in reversed(cells):
            for hook in of_kind(cell._hooks, "load"):
                hook.function(cell, result)
        return result


def _fitted(own: Mapping[str, Tensor], state_dict: Mapping[str, Any]) -> dict[str, Tensor]:
    """The entries that have a place, each in its dtype."""
    values = {name: Tensor(state_dict[name], own[name].dtype) for name in own if name in state_dict}
    if own and not values:
        raise nothing_to_load(own, state_dict)
    for name, value in values.items():
        if value.shape != own[name].shape:
            raise RuntimeError(f"cannot load shape {value.shape} into `{name}` of shape {own[name].shape}")
    return values


def names_in_mindspore(net: Cell) -> dict[str, str]:
    """MindSpore's name for each Parameter where it differs, by ours.

    There, a Cell that is added to a list that a net already holds gets no prefix: "0.w", not "layers.0.w".
    """
    return {
        parameter.name: parameter.name.removeprefix(f"{cell._joined_under}.")
        for _, cell in net.cells_and_names()
        for parameter in cell.get_parameters(expand=False)
        if cell._joined_under
    }


def nothing_to_load(own: Collection[str], given: Collection[str]) -> RuntimeError:
    def some(names: Collection[str]) -> str:
        more = f" and {len(names) - _NAMES_SHOWN} more" * (len(names) > _NAMES_SHOWN)
        return ", ".join(map(repr, list(names)[:_NAMES_SHOWN])) + more or "nothing"

    return RuntimeError(
        "none of the net's Parameters is in the checkpoint, so nothing was loaded. Their names must match"
        f"\n  The net has {some(own)}\n  The checkpoint has {some(given)}"
    )


def dotted(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def parameters_in(name: str, value: Any) -> list[tuple[str, Parameter]]:
    if isinstance(value, ParameterTuple):
        return [(f"{name}.{i}" if each.name == UNNAMED else each.name, each) for i, each in enumerate(value)]
    return [(name, value)] if isinstance(value, Parameter) else []
