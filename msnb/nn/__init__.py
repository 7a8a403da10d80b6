"""MindSpore's building blocks for networks. Each file's `__all__` says what it adds here."""

# ruff: noqa: F403
import sys
from typing import Any

from msnb.nn.cell import *
from msnb.nn.containers import *
from msnb.nn.derivatives import *
from msnb.nn.graph_cell import *
from msnb.nn.layers.activations import *
from msnb.nn.layers.attention import *
from msnb.nn.layers.basic import *
from msnb.nn.layers.combined import *
from msnb.nn.layers.convolutions import *
from msnb.nn.layers.embeddings import *
from msnb.nn.layers.functions import *
from msnb.nn.layers.images import *
from msnb.nn.layers.normalization import *
from msnb.nn.layers.padding import *
from msnb.nn.layers.pooling import *
from msnb.nn.layers.recurrent import *
from msnb.nn.losses import *
from msnb.nn.metrics import *
from msnb.nn.optim import *
from msnb.nn.training import *
from msnb.nn.utils import *
from msnb.nn.wrappers import *
from msnb.ops.declaring import missing_name

_PARTS = """cell containers derivatives graph_cell losses metrics optim training utils wrappers
layers.activations layers.attention layers.basic layers.combined layers.convolutions layers.embeddings
layers.functions layers.images layers.normalization layers.padding layers.pooling layers.recurrent""".split()

__all__ = [name for part in _PARTS for name in sys.modules[f"msnb.nn.{part}"].__all__]


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name, __all__)
