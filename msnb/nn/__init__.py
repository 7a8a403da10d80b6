"""MindSpore's building blocks for networks. Each file's `__all__` says what it adds here."""

# ruff: noqa: F403
import sys
from typing import Any

from msnb.nn.activations import *
from msnb.nn.attention import *
from msnb.nn.cell import *
from msnb.nn.containers import *
from msnb.nn.convolutions import *
from msnb.nn.derivatives import *
from msnb.nn.embeddings import *
from msnb.nn.layers import *
from msnb.nn.losses import *
from msnb.nn.metrics import *
from msnb.nn.normalization import *
from msnb.nn.optim import *
from msnb.nn.pooling import *
from msnb.nn.recurrent import *
from msnb.nn.training import *
from msnb.ops.declaring import missing_name

_PARTS = """activations attention cell containers convolutions derivatives embeddings layers losses
metrics normalization optim pooling recurrent training""".split()

__all__ = [name for part in _PARTS for name in sys.modules[f"msnb.nn.{part}"].__all__]


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name, __all__)
