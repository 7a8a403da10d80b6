"""msnb: a graph compiler that you can see through.

`import msnb as ms` reads like `import mindspore as ms`.
"""

import importlib
from typing import Any

from msnb import context, ops
from msnb.compiler.cache import RecompileWarning
from msnb.compiler.jit import cache_info, explain, jit
from msnb.compiler.mutable import mutable
from msnb.compiler.transforms.grad import grad, value_and_grad
from msnb.context import (
    COMPATIBLE,
    GRAPH_MODE,
    LAX,
    PYNATIVE_MODE,
    STRICT,
    ParallelMode,
    get_auto_parallel_context,
    get_context,
    reset_auto_parallel_context,
    set_auto_parallel_context,
    set_context,
    set_device,
)
from msnb.core.interop import leaving as _leaving
from msnb.ir import CompileError, RunError
from msnb.ir import display as _display
from msnb.ir import dtypes as dtype
from msnb.ir.dtypes import (
    bfloat16,
    bool_,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from msnb.ops.declaring import missing_name
from msnb.primitives import Parameter, ParameterTuple, RowTensor, Tensor

__version__ = "0.1.0"

# These are imported when they are first used, which keeps `import msnb` quick.
_LAZY = {
    "msnb.compiler.compilation": "Compilation",
    "msnb.compiler.from_ir": "from_ir",
    "msnb.compiler.options": "JitConfig Symbol enable_dynamic lazy_inline no_inline",
    "msnb.compiler.sharding": "shard",
    "msnb.context": "get_current_device set_deterministic set_recursion_limit",
    "msnb.core.tensor": "from_numpy",
    "msnb.compiler.transforms.jacobians": "get_grad hessian jacfwd jacrev jvp linearize vjp vmap",
    "msnb.compiler.transforms.custom": "custom_jvp custom_vjp",
    "msnb.compiler.transforms.recompute": "recompute",
    "msnb.notebook": "graph_check graph_debug graph_profile load_ipython_extension unload_ipython_extension",
    "msnb.ops.composite": "constexpr jit_class",
    "msnb.ops.custom": "primitive",
    "msnb.ops.sparse.tensors": "COOTensor CSRTensor",
    "msnb.ops.random": "Generator default_generator get_rng_state get_seed initial_seed manual_seed "
    "set_rng_state set_seed",
    "msnb.ir.dtypes": "Type bool byte cdouble cfloat double dtype_to_nptype dtype_to_pytype float float_ "
    "half int int_ intc intp long number pytype_to_dtype short single "
    "tensor_type ubyte uint uintc uintp ushort",
    "msnb.ops": "is_tensor tensor",
    "msnb.train": "BackupAndRestore LearningRateScheduler OnRequestExit ReduceLROnPlateau SummaryCollector "
    "Callback CheckpointConfig DatasetHelper EarlyStopping History LambdaCallback LossMonitor "
    "Model ModelCheckpoint RunContext SummaryRecord TimeMonitor data_sink "
    "async_ckpt_thread_status ckpt_to_safetensors load_checkpoint_async safetensors_to_ckpt "
    "load_checkpoint load_param_into_net save_checkpoint",
    "msnb.amp": "DynamicLossScaleManager FixedLossScaleManager LossScaleManager build_train_network",
    "msnb.exchange.exporting": "export",
    "msnb.exchange.loading": "load",
    "msnb.tools.comparison": "compare",
    "msnb.tools.layers": "layers",
    "msnb.viz": "diff",
}
_LAZY_NAMES = {name: module for module, names in _LAZY.items() for name in names.split()}
_LAZY_MODULES = (
    "amp",
    "communication",
    "compat",
    "dataset",
    "experimental",
    "mint",
    "nn",
    "numpy",
    "rewrite",
    "scipy",
    "train",
)


def _load_display() -> _display.Display:
    import msnb.viz

    return msnb.viz


def _load_numpy_calls() -> _leaving.NumpyCalls:
    from msnb.numpy.interop import protocol

    return protocol


_display.provide_display(_load_display)
_leaving.provide_numpy_calls(_load_numpy_calls)


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return importlib.import_module(f"msnb.{name}")
    if name in _LAZY_NAMES:
        return globals().setdefault(name, getattr(importlib.import_module(_LAZY_NAMES[name]), name))
    raise missing_name(__name__, name, __all__)


def __dir__() -> list[str]:
    return sorted(__all__)


__all__ = [
    "COMPATIBLE", "GRAPH_MODE", "LAX", "PYNATIVE_MODE", "STRICT", "CompileError", "ParallelMode", "Parameter",
    "ParameterTuple", "RecompileWarning", "RowTensor", "RunError", "Tensor",
    "bfloat16", "bool_", "complex64", "complex128", "float16", "float32", "float64",
    "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
    "cache_info", "context", "dtype", "explain", "get_auto_parallel_context", "get_context", "grad", "jit",
    "mutable", "ops", "reset_auto_parallel_context", "set_auto_parallel_context", "set_context",
    "set_device", "value_and_grad",
]  # fmt: skip
# A star import must not hide Python's own bool, float and int.
__all__ += [
    name for name in (*_LAZY_NAMES, *_LAZY_MODULES) if name not in ("bool", "float", "int", "numpy", "scipy")
]
