"""Optimizers and learning-rate schedules."""

# ruff: noqa: F403
from msnb.nn.optim import adaptive, schedules, sgd
from msnb.nn.optim.adaptive import *
from msnb.nn.optim.optimizer import Optimizer as Optimizer
from msnb.nn.optim.schedules import *
from msnb.nn.optim.sgd import *

__all__ = ["Optimizer"]
__all__ += adaptive.__all__
__all__ += schedules.__all__
__all__ += sgd.__all__
