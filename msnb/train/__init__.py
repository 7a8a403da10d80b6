"""Training loops, callbacks, metrics and checkpoints."""

# ruff: noqa: F403
from msnb.nn import metrics
from msnb.nn.metrics import *
from msnb.train import callbacks, checkpoints, converting, feeding, model, monitors, saving, summary
from msnb.train.callbacks import *
from msnb.train.checkpoints import *
from msnb.train.converting import *
from msnb.train.feeding import *
from msnb.train.model import *
from msnb.train.monitors import *
from msnb.train.saving import *
from msnb.train.summary import *

__all__ = sorted(
    name
    for part in (callbacks, checkpoints, converting, feeding, metrics, model, monitors, saving, summary)
    for name in part.__all__
)
