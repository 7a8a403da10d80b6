"""MindSpore's operations, as functions and as classes. Each file's `__all__` says what it adds here."""

# ruff: noqa: F403, F405
import sys
from typing import Any

from msnb.compiler.transforms import jacobians
from msnb.compiler.transforms.grad import grad, value_and_grad
from msnb.compiler.transforms.jacobians import *
from msnb.ops import methods, tensor_methods  # noqa: F401
from msnb.ops.activations import *
from msnb.ops.arrays import *
from msnb.ops.clipping import *
from msnb.ops.collectives import *
from msnb.ops.composite import *
from msnb.ops.convolutions import *
from msnb.ops.creation import *
from msnb.ops.custom import *
from msnb.ops.images import *
from msnb.ops.indexing import *
from msnb.ops.linalg import *
from msnb.ops.losses import *
from msnb.ops.network_operations import *
from msnb.ops.normalization import *
from msnb.ops.operations import *
from msnb.ops.optimizer_steps import *
from msnb.ops.pointwise import *
from msnb.ops.primitive import *
from msnb.ops.random import *
from msnb.ops.reductions import *
from msnb.ops.sorting import *
from msnb.ops.sparse import *
from msnb.ops.structure import *
from msnb.ops.summation import *
from msnb.ops.updates import *

range, slice = arange, tensor_slice  # not in their own files, which need Python's

_PARTS = """activations arrays clipping collectives composite convolutions creation custom images indexing
linalg losses network_operations normalization operations optimizer_steps pointwise primitive random
reductions sorting sparse structure summation updates""".split()

__all__ = ["grad", "range", "slice", "value_and_grad", *jacobians.__all__]
__all__.extend(name for part in _PARTS for name in sys.modules[f"msnb.ops.{part}"].__all__)


def __getattr__(name: str) -> Any:
    raise methods.missing_name(__name__, name, __all__)
