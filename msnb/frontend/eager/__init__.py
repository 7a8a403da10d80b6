"""Plain NumPy under a transform in eager mode, where CPython runs the user's code and no front end does.

`np.array([s, t])`, `array[0] = t` and `math.sin(t)` ask a tensor for its numbers, which have no gradient.
So while a transform runs, the user's functions run a rewritten form of their code, which shows each call and
each write to a hook first. A hook steps in only where a differentiated value would be lost.

    hooks.py        what the rewritten code calls, and `call`, with which a transform starts it
    calls.py        the hook for a call
    values.py       the hooks for a value that is read
    runs.py         which functions have hooks at present
    arrays.py       the proxies of the arrays that a differentiated value has been written into
    reach.py        what a call that has no hooks could read
    rewriting.py    a function's code, with the hooks in it
"""
