"""Eager calls that have been made often with the same types, as plain NumPy.

On small tensors, promotion, checks and the modes take ten times as long as the kernels. But they do the same
each time that the types are the same. So such a call is recorded once, with its gradient rules, and from then
on only its kernels run. They are the same kernels in the same order, so no bit of any result changes.

taking.py     finds the shortcut for a call, and runs it
making.py     records a call and its gradient
formulas.py   writes recorded nodes as a Python function

Only msnb's own code is ever skipped. Under two tapes, in forward mode and in `recompute`, nothing is.
"""

from msnb.core.shortcuts.taking import call, forget, with_shortcuts

__all__ = ["call", "forget", "with_shortcuts"]
