"""MindSpore's building blocks for networks."""

# ruff: noqa: F403
from msnb.nn import activations, containers, layers, losses
from msnb.nn.activations import *
from msnb.nn.cell import Cell as Cell
from msnb.nn.containers import *
from msnb.nn.layers import *
from msnb.nn.losses import *
from msnb.nn.training import SGD as SGD
from msnb.nn.training import TrainOneStepCell as TrainOneStepCell

_FAMILIES = (activations, containers, layers, losses)
__all__ = sorted({"Cell", *(name for family in _FAMILIES for name in family.__all__)})
