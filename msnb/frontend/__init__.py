"""From Python to a graph, by partial evaluation.

The front end walks the user's syntax tree with real Python objects. What needs no tensor's value it hands
to CPython; tensors record nodes instead of computing. Where a tensor decides, it follows every path.

    program.py                          the entry: a function and its arguments, to a `Program`
    cell.py                             the same for a notebook cell
    statements.py, expressions.py       the syntax, with loops.py, patterns.py and definitions.py
    generators.py                       the statements that lead to a `yield`
    calls.py                            who runs a call: we, CPython now, or CPython on every run
    control.py, graph_loops.py          branches, early exits and loops that tensors decide
    heap.py, join.py                    undoing one path's changes, and merging paths where they meet
    guards.py                           what was read from outside, to be checked on the next call
"""
