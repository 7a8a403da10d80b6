"""Every back end. The first that takes a call runs it."""

from msnb.backends.devices import SimulatedDevices
from msnb.backends.evaluator import Taped
from msnb.backends.interface import Backend
from msnb.backends.nan_check import NanChecking
from msnb.backends.ranks.backend import Ranks
from msnb.backends.tiers import FOR_ONE_DEVICE
from msnb.backends.xla import Xla

BACKENDS: tuple[Backend, ...] = Taped(), NanChecking(), Ranks(), SimulatedDevices(), Xla(), *FOR_ONE_DEVICE
