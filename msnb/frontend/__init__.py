"""From Python to a graph, by partial evaluation.

The front end walks the user's syntax tree with real Python objects. What needs no tensor's value it hands
to CPython; tensors record nodes instead of computing. Where a tensor decides, it follows every path.

    program.py          the entry: a function and its arguments, to a `Program`
    notebook_cell.py    the same for a notebook cell
    interpreter.py      ties together the folders below, each of which imports only those after it
    syntax/             statements and expressions
    calls/              who runs a call: we, CPython now, or CPython on every run
    paths/              branches and loops that tensors decide: undoing one path's changes, and joining paths
    guards/             what was read from outside, to be checked on the next call
    eager/              plain NumPy under a transform in eager mode, by hooks in the user's code
    objects/            functions, scopes, and the places that code can change
"""
