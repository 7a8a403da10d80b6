"""Derivatives of code that runs as it goes: in PyNative mode, and on the evaluator.

levels.py    what the two directions share: each open derivative has a level, and Boxes of its own
forward.py   forward mode, in which a Box holds the value's tangent, and nothing is saved
reverse.py   reverse mode, in which a Box points to the call that made the value
replay.py    ... and the calls that save nothing, since they are run again on the way back
"""

from msnb.core.tape.forward import Forward
from msnb.core.tape.levels import linked, release
from msnb.core.tape.replay import recomputing
from msnb.core.tape.reverse import Tape, backpropagate

__all__ = ["Forward", "Tape", "backpropagate", "linked", "recomputing", "release"]
