"""Cell: the base of every network. It is a plain object, whose attributes may be Parameters and Cells."""

from __future__ import annotations

import functools
import textwrap
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Self

from msnb.compiler.cache import HoldsItsCache
from msnb.compiler.jit import call_compiled, explain
from msnb.compiler.options import JitConfig, declared_by_name, level_in
from msnb.compiler.sharding import Layouts, Splits, layouts_for
from msnb.compiler.transforms.custom import call_with_bprop
from msnb.compiler.transforms.recompute import call_recomputed, kept_with
from msnb.context import GRAPH_MODE, settings
from msnb.core import modes, recording, trees
from msnb.core.growing import NOT_A_TREE, Growing
from msnb.core.parameter import UNNAMED, Parameter
from msnb.core.recording import guards_its_own_reads, invoke, read_attribute
from msnb.core.storage import computing_in
from msnb.ir import dtypes
from msnb.ir.graph import tick
from msnb.ir.scope import Call, Called, Keeps
from msnb.ir.source import Span
from msnb.nn.arguments import count, flag, one_of
from msnb.nn.holder import Holder, dotted, parameters_in
from msnb.nn.hooks import Hook, HookHandle, call_with_hooks
from msnb.primitives import Tensor

if TYPE_CHECKING:
    from msnb.compiler.compilation import Compilation

__all__ = ["Cell"]

_running: ContextVar[tuple[Cell, ...]] = ContextVar("running cells", default=())

_Read = Callable[[Any, str, Any], Any]
"""`getattr` or, while compiling, a function like it that guards what it reads."""


class Cell(Holder, HoldsItsCache):
    """Define `construct`, and call the Cell. `bprop(self, *inputs, out, dout)` replaces its gradient."""

    training = False
    requires_grad = False
    auto_prefix = True
    phase = "train"  # or "predict", after `set_train(False)`
    _called_as = Called.CELL
    _flag_names: tuple[str, ...] = ()
    _float_type: dtypes.DType | None = None
    _layouts: Layouts | None = None
    _keeps: Keeps | None = None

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
        recorder = modes.top().recorder
        if recorder is None and settings.mode == GRAPH_MODE:
            return call_compiled(self, args, kwargs)
        callers = _running.get()
        token = _running.set((*callers, self))
        try:
            if recorder is None:
                return (self._call_with_hooks if self._hooks else self._call_construct)(getattr, args, kwargs)
            with recorder.calling(self._as_call(callers, recorder.source)):  # the scope of its nodes
                result = self._call_with_hooks(recorder.read_attribute, args, kwargs)
                recorder.mark_outputs(result)
                return result
        finally:
            _running.reset(token)

    def _call_with_hooks(self, read: _Read, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if hooks := read(self, "_hooks", None):
            return call_with_hooks(self, hooks, functools.partial(self._call_construct, read), args, kwargs)
        return self._call_construct(read, args, kwargs)

    def _call_construct(self, read: _Read, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        construct, bprop = read(self, "construct", None), read(self, "bprop", None)
        float_type = read(self, "_float_type", None)
        token = computing_in.set(float_type)
        try:
            args, kwargs = (args, kwargs) if float_type is None else floats_as(float_type, (args, kwargs))
            if (layouts := read(self, "_layouts", None)) is not None:
                construct = layouts.around(construct)
            if (keeps := read(self, "_keeps", None)) is not None:
                construct = functools.partial(call_recomputed, keeps, construct)
            if bprop is None:
                return construct(*args, **kwargs) if read is getattr else invoke(construct, *args, **kwargs)
            return call_with_bprop(construct, bprop, f"{type(self).__name__}.bprop", args, kwargs)
        finally:
            computing_in.reset(token)

    def _as_call(self, callers: tuple[Cell, ...], site: Span) -> Call:
        paths = (path for each in callers[-1:] for path, cell in each.cells_and_names() if cell is self)
        class_name = type(self).__name__
        return Call(self._called_as, next(paths, "") or class_name, class_name, tick(), site)

    def set_inputs(self, *inputs: object, **kwargs: object) -> None:
        """Declare the inputs, as Tensors whose sizes may be None. One graph then serves all such sizes.

        Give all of them in order, or some of them by name.
        """
        if inputs and kwargs:
            raise TypeError("give `set_inputs` the inputs either in order or by name, not in both ways")
        construct = getattr(self.construct, "innermost", self.construct)
        self.declared_inputs = declared_by_name(construct, kwargs) if kwargs else inputs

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
            for path, cell in value.cells_and_names(name_prefix=dotted(self._path, name)):
                cell._path, cell._joined_under = path, self._path
            # An optimizer holds the network's Parameters too, and that must not rename them.
            borrowed = set() if value.auto_prefix else set(map(id, self.get_parameters()))
            for path, parameter in value.parameters_and_names(value._path):
                parameter.name = parameter.name if id(parameter) in borrowed else path
        for path, parameter in parameters_in(name, value):
            if parameter.name == UNNAMED:
                parameter.name = path if isinstance(value, tuple) else dotted(self._path, path)

    def __getstate__(self) -> dict[str, Any]:
        """A copy has the attributes, and none of the compiled graphs."""
        return vars(self)

    def insert_child_to_cell(self, child_name: str, child_cell: Cell | None) -> None:
        """Hold a Cell as the attribute `child_name`."""
        self._insert(child_name, child_cell, Cell)

    def insert_param_to_cell(
        self, param_name: str, param: Parameter | None, check_name_contain_dot: bool = True
    ) -> None:
        """Hold a Parameter as the attribute `param_name`."""
        self._insert(param_name, param, Parameter, may_have_dot=not check_name_contain_dot)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Hold a Tensor that is state but no weight. If it is `persistent`, it is in `state_dict`."""
        self._insert(name, tensor, Tensor)
        self._buffer_names = {**self._buffer_names, name: flag("persistent", persistent)}

    def _insert(self, name: str, member: Any, kind: type, may_have_dot: bool = False) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a {kind.__name__}'s name must be a string, not {type(name).__name__}")
        if not name or "." in name and not may_have_dot:
            raise KeyError(f"a {kind.__name__}'s name cannot be empty or have a dot, as {name!r} does")
        if not isinstance(member, kind | None):
            raise TypeError(f"expected a {kind.__name__} for {name!r}, and got {type(member).__name__}")
        if not isinstance(getattr(self, name, None), kind | None):
            raise KeyError(f"{self.cls_name} already has an attribute {name!r}, which is no {kind.__name__}")
        setattr(self, name, member)

    # Settings

    def set_train(self, mode: bool = True) -> Self:
        """Switch Dropout and BatchNorm, here and inside, to training or back. A Cell starts not training."""
        self.phase = "train" if flag("mode", mode) else "predict"
        return self._set_everywhere("training", mode)

    def cast(self, x: Any, dtype: Any) -> Any:
        """`ops.cast`, which code for earlier versions of MindSpore finds on every Cell."""
        return Tensor(x, dtype)

    def to_float(self, dst_type: dtypes.DType) -> Self:
        """Compute in this float type, here and inside. Parameters keep theirs, and are cast when read."""
        return self._set_everywhere(
            "_float_type", one_of("dst_type", dst_type, (dtypes.float16, dtypes.bfloat16, dtypes.float32))
        )

    def to(self, *args: dtypes.DType | str, **kwargs: dtypes.DType | str) -> Self:
        """Convert the float Parameters and buffers to a `dtype`. The only `device` is the CPU."""
        if unknown := kwargs.keys() - {"dtype", "device"}:
            raise TypeError(f"`to` takes a `dtype` and a `device`, and no `{min(unknown)}`")
        for each in (*args, *kwargs.values()):
            if isinstance(each, str):
                one_of("device", each.upper(), ["CPU"])
            else:
                self._convert_floats(one_of("dtype", each, dtypes.float_type))
        return self

    def set_jit_config(self, jit_config: JitConfig) -> None:
        """Compile this Cell's calls at the `jit_level` of these options."""
        self._jit_level, self._jit_config = level_in(jit_config), jit_config

    @property
    def jit_config_dict(self) -> dict[str, Any]:
        """The options that `set_jit_config` was given."""
        return dict(self._jit_config.jit_config_dict) if "_jit_config" in vars(self) else {}

    def shard(
        self, in_strategy: Sequence[Splits] | None, out_strategy: Sequence[Splits] | None = None,
        parameter_plan: Mapping[str, Splits] | None = None,
    ) -> Self:  # fmt: skip
        """Say how the tensor inputs and results are split, and some Parameters, as `msnb.shard` does."""
        self._layouts = layouts_for(self, in_strategy, out_strategy, parameter_plan)
        return self

    def recompute(
        self, mode: bool = True, output_recompute: bool = False, context_fn: object = None, **options: bool
    ) -> Self:
        """Have a gradient compute this Cell's inner values again, and not keep them, as `recompute` does.

        With `mode` False they are kept, even if a Cell around this one is recomputed.
        """
        self._keeps = kept_with(mode, output_recompute, context_fn, options)
        return self

    def set_comm_fusion(self, fusion_type: int, recurse: bool = True) -> Self:
        """Only sets each Parameter's `comm_fusion`, by which MindSpore batches its collectives."""
        for parameter in self.trainable_params(recurse):
            parameter.comm_fusion = count("fusion_type", fusion_type, 0)
        return self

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
        for name, float_type in (
            ("fp16", dtypes.float16),
            ("bf16", dtypes.bfloat16),
            ("fp32", dtypes.float32),
        ):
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

    def register_forward_pre_hook(
        self, hook_fn: Callable[..., Any], with_kwargs: bool = False, *, prepend: bool = False
    ) -> HookHandle:
        """`hook_fn(cell, inputs)` runs before `construct`, and may return new inputs."""
        return self._add_hook(Hook("forward_pre", hook_fn, with_kwargs), prepend)

    def register_forward_hook(
        self, hook_fn: Callable[..., Any], with_kwargs: bool = False, *, prepend: bool = False
    ) -> HookHandle:
        """`hook_fn(cell, inputs, output)` runs after `construct`, and may return a new output."""
        return self._add_hook(Hook("forward", hook_fn, with_kwargs), prepend)

    def register_backward_pre_hook(self, hook_fn: Callable[..., Any]) -> HookHandle:
        """`hook_fn(cell, grad_output)` may return new gradients for the outputs."""
        return self._add_hook(Hook("backward_pre", hook_fn, False))

    def register_backward_hook(self, hook_fn: Callable[..., Any]) -> HookHandle:
        """`hook_fn(cell, grad_input, grad_output)` may return new gradients for the inputs."""
        return self._add_hook(Hook("backward", hook_fn, False))

    def register_state_dict_pre_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """`hook(cell, prefix, keep_vars)` runs before this Cell's entries go into a `state_dict`."""
        return self._add_hook(Hook("state_pre", hook, False))

    def register_state_dict_post_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """`hook(cell, state_dict, prefix, local_metadata)` runs afterwards, and may change the dict."""
        return self._add_hook(Hook("state", hook, False))

    def register_load_state_dict_pre_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """The hook runs before anything is loaded. It may change its copy of the dict, and add to the lists:

        `hook(cell, state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs)`
        """
        return self._add_hook(Hook("load_pre", hook, False))

    def register_load_state_dict_post_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """`hook(cell, incompatible_keys)` runs once `load_state_dict` has loaded all that it can."""
        return self._add_hook(Hook("load", hook, False))

    def _add_hook(self, hook: Hook, prepend: bool = False) -> HookHandle:
        if not callable(hook.function):
            raise TypeError(f"a hook must be a function, not {type(hook.function).__name__}")
        self._hooks = (hook, *self._hooks) if prepend else (*self._hooks, hook)
        return HookHandle(self, hook)

    # Printing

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


class NoSettings(Cell):
    """The base of a layer that takes no arguments, not even those of Cell."""

    def __init__(self) -> None:
        super().__init__()


def floats_as(dtype: dtypes.DType, tree: Any) -> Any:
    def cast(leaf: Any) -> Any:
        if isinstance(leaf, Growing):
            raise TypeError(f"under `to_float`, {NOT_A_TREE}")
        is_other_float = isinstance(leaf, Tensor) and dtypes.is_float(leaf.dtype) and leaf.dtype != dtype
        return Tensor(leaf, dtype) if is_other_float else leaf

    return trees.map_leaves(cast, tree)
