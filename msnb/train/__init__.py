"""Training loops, callbacks, metrics and checkpoints."""

# ruff: noqa: F403
import sys

from msnb.nn import metrics
from msnb.nn.metrics import *
from msnb.ops.declaring import missing_name
from msnb.train.callbacks import *
from msnb.train.checkpoints import *
from msnb.train.collectors import *
from msnb.train.converting import *
from msnb.train.feeding import *
from msnb.train.model import *
from msnb.train.monitors import *
from msnb.train.recovery import *
from msnb.train.saving import *
from msnb.train.slices import *
from msnb.train.steering import *
from msnb.train.summary import *

_PARTS = """callbacks checkpoints collectors converting feeding model monitors recovery saving slices steering
summary"""

__all__ = [name for part in _PARTS.split() for name in sys.modules[f"msnb.train.{part}"].__all__]
__all__ += metrics.__all__


def __getattr__(name: str) -> object:
    raise missing_name(__name__, name, __all__)
