"""MindSpore's operations, as functions and as classes. Each file's `__all__` says what it adds here."""

# ruff: noqa: F403, F405
import sys
from typing import Any

from msnb.compiler.transforms import jacobians
from msnb.compiler.transforms.grad import grad, value_and_grad
from msnb.compiler.transforms.jacobians import *
from msnb.ops import methods  # noqa: F401
from msnb.ops.clipping import *
from msnb.ops.collectives import *
from msnb.ops.composite import *
from msnb.ops.custom import *
from msnb.ops.network.activations import *
from msnb.ops.network.convolutions import *
from msnb.ops.network.images import *
from msnb.ops.network.losses import *
from msnb.ops.network.normalization import *
from msnb.ops.network.operators import *
from msnb.ops.optimizer_steps import *
from msnb.ops.primitive import *
from msnb.ops.random import *
from msnb.ops.sparse import *
from msnb.ops.tensors import methods as _tensor_methods  # noqa: F401
from msnb.ops.tensors.arrays import *
from msnb.ops.tensors.creation import *
from msnb.ops.tensors.indexing import *
from msnb.ops.tensors.linalg import *
from msnb.ops.tensors.operators import *
from msnb.ops.tensors.pointwise import *
from msnb.ops.tensors.reductions import *
from msnb.ops.tensors.sorting import *
from msnb.ops.tensors.structure import *
from msnb.ops.tensors.summation import *
from msnb.ops.updates import *

range, slice = arange, tensor_slice  # not in their own files, which need Python's

_PARTS = """clipping collectives composite custom optimizer_steps primitive random sparse updates
network.activations network.convolutions network.images network.losses network.normalization network.operators
tensors.arrays tensors.creation tensors.indexing tensors.linalg tensors.operators tensors.pointwise
tensors.reductions tensors.sorting tensors.structure tensors.summation""".split()

__all__ = ["grad", "range", "slice", "value_and_grad", *jacobians.__all__]
__all__.extend(name for part in _PARTS for name in sys.modules[f"msnb.ops.{part}"].__all__)


def __getattr__(name: str) -> Any:
    raise methods.missing_name(__name__, name, __all__)
