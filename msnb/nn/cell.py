"""Cell: the base of every network. It is a plain object, whose attributes may be Parameters and Cells."""

from __future__ import annotations

import contextlib
import textwrap
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Self

from msnb.compiler.cache import OwnsCaches
from msnb.compiler.jit import call_compiled, explain
from msnb.context import GRAPH_MODE, settings
from msnb.core import recording, trees
from msnb.core.parameter import UNNAMED, Parameter, ParameterTuple
from msnb.core.recording import guards_its_own_reads, invoke, read_attribute
from msnb.core.storage import computing_in
from msnb.ir import dtypes
from msnb.ir.graph import tick
from msnb.ir.scope import Call, Called
from msnb.ir.source import Span
from msnb.nn.arguments import flag, one_of
from msnb.nn.hooks import Hook, HookHandle, call_with_hooks
from msnb.primitives import Tensor
from msnb.primitives.custom import call_with_bprop

if TYPE_CHECKING:
    from msnb.compiler.compilation import Compilation

__all__ = ["Cell"]

_NAMES_SHOWN = 6

_running: ContextVar[tuple[Cell, ...]] = ContextVar("running cells", default=())


class Cell(OwnsCaches):
    """Define `construct`, and call the Cell. `bprop(self, *inputs, out, dout)` replaces its gradient."""

    training = False
    requires_grad = False
    auto_prefix = True
    _path = ""  # the attribute names that lead here, with which its Parameters' names start
    _joined_under = ""  # the start of `_path` that was there already when this Cell was added to it
    _called_as = Called.CELL
    _hooks: tuple[Hook, ...] = ()
    _flag_names: tuple[str, ...] = ()
    _float_type: dtypes.DType | None = None

    def __init__(self, auto_prefix: bool = True, flags: Mapping[str, Any] | None = None) -> None:
        self.auto_prefix = auto_prefix
        if flags:
            self.add_flags(**flags)

    # Calling

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        """What the Cell computes. Call the Cell itself, so that its hooks and the mode apply."""
        advice = (
            ". It has a `forward`: in MindSpore, name that `construct`" if hasattr(self, "forward") else ""
        )
        raise NotImplementedError(f"{type(self).__name__} defines no `construct`{advice}")

    @guards_its_own_reads
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if settings.mode == GRAPH_MODE and recording.current() is None:
            return call_compiled(self, args, kwargs)
        with self._entered():
            if hooks := read_attribute(self, "_hooks"):
                return call_with_hooks(self, hooks, self._call_construct, args, kwargs)
            return self._call_construct(args, kwargs)

    def _call_construct(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        construct, bprop = read_attribute(self, "construct"), read_attribute(self, "bprop")
        float_type = read_attribute(self, "_float_type")
        token = computing_in.set(float_type)
        try:
            args, kwargs = (args, kwargs) if float_type is None else _floats_as(float_type, (args, kwargs))
            if bprop is None:
                return invoke(construct, *args, **kwargs)
            return call_with_bprop(construct, bprop, f"{type(self).__name__}.bprop", args, kwargs)
        finally:
            computing_in.reset(token)

    @contextlib.contextmanager
    def _entered(self) -> Iterator[None]:
        """Nodes made meanwhile have this call in their scope."""
        callers, recorder = _running.get(), recording.current()
        token = _running.set((*callers, self))
        try:
            if recorder is None:
                yield
            else:
                with recorder.calling(self._as_call(callers, recorder.source)):
                    yield
        finally:
            _running.reset(token)

    def _as_call(self, callers: tuple[Cell, ...], site: Span) -> Call:
        paths = (path for each in callers[-1:] for path, cell in each.cells_and_names() if cell is self)
        class_name = type(self).__name__
        return Call(self._called_as, next(paths, "") or class_name, class_name, tick(), site)

    def set_inputs(self, *inputs: object) -> None:
        """Declare the inputs, as Tensors whose sizes may be None. One graph then serves all such sizes."""
        self.declared_inputs = inputs

    def get_inputs(self) -> tuple[Any, ...] | None:
        """What `set_inputs` declared, or None."""
        return vars(self).get("declared_inputs")

    def compile(self, *args: Any, **kwargs: Any) -> Compilation:
        """Compile a call, and run nothing. The result displays as the explorer."""
        return explain(self, *args, **kwargs)

    def compile_and_run(self, *args: Any, **kwargs: Any) -> Any:
        """Call the Cell as a graph, whatever the mode."""
        return call_compiled(self, args, kwargs)

    # Attributes

    @guards_its_own_reads
    def __setattr__(self, name: str, value: Any) -> None:
        """Setting a Parameter attribute writes it. Outside `construct`, a Parameter replaces it."""
        replaces = value is None or isinstance(value, Parameter) and not _running.get()
        if isinstance(vars(self).get(name), Parameter) and not replaces:
            if (parameter := read_attribute(self, name)) is not value:
                parameter.set_data(value)
            return
        if recording.current() is None and not _running.get():
            self._name_parameters(name, value)
        invoke(object.__setattr__, self, name, value)

    def _name_parameters(self, name: str, value: Any) -> None:
        if isinstance(value, Cell) and self.auto_prefix:
            for path, cell in value.cells_and_names(_dotted(self._path, name)):
                cell._path, cell._joined_under = path, self._path
            # An optimizer holds the network's Parameters too, and that must not rename them.
            borrowed = set() if value.auto_prefix else set(map(id, self.get_parameters()))
            for path, parameter in value.parameters_and_names(value._path):
                parameter.name = parameter.name if id(parameter) in borrowed else path
        for path, parameter in _parameters_in(name, value):
            if parameter.name == UNNAMED:
                parameter.name = path if isinstance(value, tuple) else _dotted(self._path, path)

    def __getstate__(self) -> dict[str, Any]:
        """A copy has the attributes, and none of the compiled graphs."""
        return vars(self)

    def insert_child_to_cell(self, child_name: str, child_cell: Cell | None) -> None:
        """Hold a Cell as the attribute `child_name`."""
        self._insert(child_name, child_cell, Cell)

    def insert_param_to_cell(self, param_name: str, param: Parameter | None) -> None:
        """Hold a Parameter as the attribute `param_name`."""
        self._insert(param_name, param, Parameter)

    def _insert(self, name: str, member: Any, kind: type) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a {kind.__name__}'s name must be a string, not {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f"a {kind.__name__}'s name cannot be empty or have a dot, as {name!r} does")
        if not isinstance(member, kind | None):
            raise TypeError(f"expected a {kind.__name__} for {name!r}, and got {type(member).__name__}")
        if not isinstance(getattr(self, name, None), kind | None):
            raise KeyError(f"{self.cls_name} already has an attribute {name!r}, which is no {kind.__name__}")
        setattr(self, name, member)

    # The Cells inside

    def name_cells(self) -> dict[str, Cell]:
        """The Cells that this one holds directly, by the names of their attributes."""
        return {name: value for name, value in vars(self).items() if isinstance(value, Cell)}

    def cells(self) -> list[Cell]:
        """The Cells that this one holds directly, each once."""
        return list({id(cell): cell for cell in self.name_cells().values()}.values())

    def cells_and_names(self, name_prefix: str = "") -> Iterator[tuple[str, Cell]]:
        """This Cell and all that it holds, each once."""
        seen, waiting = set(), [(name_prefix, self)]
        while waiting:
            path, cell = waiting.pop()
            if id(cell) not in seen:
                seen.add(id(cell))
                yield path, cell
                waiting += [
                    (_dotted(path, name), child) for name, child in reversed(cell.name_cells().items())
                ]

    def get_sub_cell(self, target: str) -> Cell:
        """The Cell at a path such as "encoder.0"."""
        cell = self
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
        for path, cell in self.cells_and_names(name_prefix) if expand else [(name_prefix, self)]:
            for name, parameter in (pair for item in vars(cell).items() for pair in _parameters_in(*item)):
                found.setdefault(id(parameter), (_dotted(path, name), parameter))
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

    def init_parameters_data(self) -> dict[Parameter, Parameter]:
        """MindSpore fills Parameters late, and maps the old to the new here. Ours are filled when made."""
        return {parameter: parameter for parameter in self.get_parameters()}

    def state_dict(self) -> OrderedDict[str, Parameter]:
        """The Parameters by their paths."""
        return OrderedDict(self.parameters_and_names())

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True
    ) -> tuple[list[str], list[str]]:
        """Write every Parameter or, on an error, none. Gives the missing and the unexpected names."""
        own = self.state_dict()
        missing, unexpected = [k for k in own if k not in state_dict], [k for k in state_dict if k not in own]
        if strict and (missing or unexpected):
            raise RuntimeError(
                f"cannot load into {self.cls_name}: missing {missing}, unexpected {unexpected}"
            )
        values = {name: Tensor(state_dict[name], own[name].dtype) for name in own if name in state_dict}
        if own and not values:
            raise nothing_to_load(own, state_dict)
        for name, value in values.items():
            if value.shape != own[name].shape:
                raise RuntimeError(
                    f"cannot load shape {value.shape} into `{name}` of shape {own[name].shape}"
                )
        for name, value in values.items():
            own[name].set_data(value)
        return missing, unexpected

    # Settings

    def set_train(self, mode: bool = True) -> Self:
        """Switch Dropout and BatchNorm, here and inside, to training or back. A Cell starts not training."""
        return self._set_everywhere("training", flag("mode", mode))

    def to_float(self, dst_type: dtypes.DType) -> Self:
        """Compute in this float type, here and inside. Parameters keep theirs, and are cast when read."""
        return self._set_everywhere(
            "_float_type", one_of("dst_type", dst_type, (dtypes.float16, dtypes.float32))
        )

    def _set_everywhere(self, name: str, value: Any) -> Self:
        for _, cell in self.cells_and_names():
            setattr(cell, name, value)
        return self

    def set_grad(self, requires_grad: bool = True) -> Self:
        """Only sets the attribute: any Cell can be differentiated."""
        self.requires_grad = flag("requires_grad", requires_grad)
        return self

    def set_auto_parallel(self) -> Self:
        """Only sets the flag: the parallel context decides whether any compiled call is split."""
        return self.add_flags(auto_parallel=True)

    def add_flags(self, **flags: object) -> Self:
        """Set attributes that `get_flags` lists."""
        for name, value in flags.items():
            setattr(self, name, value)
        self._flag_names = tuple(dict.fromkeys((*self._flag_names, *flags)))
        for name, float_type in (("fp16", dtypes.float16), ("fp32", dtypes.float32)):
            if flags.get(name):
                self._float_type = float_type
        return self

    def add_flags_recursive(self, **flags: object) -> Self:
        """`add_flags`, here and in every Cell inside."""
        for _, cell in self.cells_and_names():
            cell.add_flags(**flags)
        return self

    def get_flags(self) -> dict[str, Any]:
        """The attributes that `add_flags` set, by name."""
        return {name: getattr(self, name) for name in self._flag_names}

    # Hooks. One that returns None changes nothing.

    def register_forward_pre_hook(self, hook_fn: Callable[..., Any], with_kwargs: bool = False) -> HookHandle:
        """`hook_fn(cell, inputs)` runs before `construct`, and may return new inputs."""
        return self._add_hook(Hook("forward_pre", hook_fn, with_kwargs))

    def register_forward_hook(self, hook_fn: Callable[..., Any], with_kwargs: bool = False) -> HookHandle:
        """`hook_fn(cell, inputs, output)` runs after `construct`, and may return a new output."""
        return self._add_hook(Hook("forward", hook_fn, with_kwargs))

    def register_backward_pre_hook(self, hook_fn: Callable[..., Any]) -> HookHandle:
        """`hook_fn(cell, grad_output)` may return new gradients for the outputs."""
        return self._add_hook(Hook("backward_pre", hook_fn, False))

    def register_backward_hook(self, hook_fn: Callable[..., Any]) -> HookHandle:
        """`hook_fn(cell, grad_input, grad_output)` may return new gradients for the inputs."""
        return self._add_hook(Hook("backward", hook_fn, False))

    def _add_hook(self, hook: Hook) -> HookHandle:
        if not callable(hook.function):
            raise TypeError(f"a hook must be a function, not {type(hook.function).__name__}")
        self._hooks = (*self._hooks, hook)
        return HookHandle(self, hook)

    # Printing

    @property
    def cls_name(self) -> str:
        """The name of this Cell's class."""
        return type(self).__name__

    def extend_repr(self) -> str:
        """What `print` shows of this Cell's settings."""
        return ""

    def _settings(self, names: str) -> str:
        return ", ".join(f"{name}={getattr(self, name)}" for name in names.split())

    def __repr__(self) -> str:
        inside = [f"({name}): {cell!r}" for name, cell in self.name_cells().items()]
        if not inside:
            return f"{self.cls_name}({self.extend_repr()})"
        lines = "\n".join(filter(None, [self.extend_repr(), *inside]))
        return f"{self.cls_name}(\n{textwrap.indent(lines, '  ')}\n)"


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


def _dotted(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _parameters_in(name: str, value: Any) -> list[tuple[str, Parameter]]:
    if isinstance(value, ParameterTuple):
        return [(f"{name}.{i}" if each.name == UNNAMED else each.name, each) for i, each in enumerate(value)]
    return [(name, value)] if isinstance(value, Parameter) else []


def _floats_as(dtype: dtypes.DType, tree: Any) -> Any:
    def cast(leaf: Any) -> Any:
        is_other_float = isinstance(leaf, Tensor) and dtypes.is_float(leaf.dtype) and leaf.dtype != dtype
        return Tensor(leaf, dtype) if is_other_float else leaf

    return trees.map_leaves(cast, tree)
