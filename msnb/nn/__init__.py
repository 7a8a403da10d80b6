"""MindSpore's building blocks for networks."""

from msnb.nn.cell import Cell
from msnb.nn.layers import Dense
from msnb.nn.training import SGD, TrainOneStepCell

__all__ = ["SGD", "Cell", "Dense", "TrainOneStepCell"]
