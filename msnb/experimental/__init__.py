"""Of `mindspore.experimental`, msnb has the optimizers."""

from msnb.experimental import optim

__all__ = ["optim"]
