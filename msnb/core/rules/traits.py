"""The words in which a record says what sort of operation it is. Passes ask these, and not its name."""

from __future__ import annotations

import enum


class Kind(enum.Enum):
    """How an operation's result depends on its operands. Most of its rules follow from this."""

    ELEMENTWISE = enum.auto()  # with broadcasting
    REDUCTION = enum.auto()  # over `attrs["axes"]`, with `attrs["keepdims"]`
    ALONG_AXIS = enum.auto()  # keeps the shape, and mixes elements only along `attrs["axis"]`
    MATRICES = enum.auto()  # works on the last two axes. Those before them are a batch, and broadcast
    CONTRACTION = enum.auto()
    SHAPE = enum.auto()  # rearranges or repeats elements
    INDEX = enum.auto()  # by the subscript in `attrs["key"]`
    SCALAR = enum.auto()  # gives a Python number
    STATE = enum.auto()  # reads or writes a Parameter
    HOST = enum.auto()  # runs Python
    STACK = enum.auto()
    LIST = enum.auto()  # takes or gives a list, whose derivative is a list too
    DEVICE = enum.auto()  # only sharding makes it, after every gradient and `vmap`
    COMPOSITE = enum.auto()  # it is written in primitives, and the decompose pass puts those in its place
    OTHER = enum.auto()


class Trait(enum.Flag):
    NONE = 0
    COMMUTATIVE = enum.auto()  # its two operands can change places
    MAY_FAIL = enum.auto()  # it may raise an error for some values, though all types and sizes are right
    SIGNED_ZEROS = enum.auto()  # its results for 0.0 and for -0.0 can be far apart, as those of 1 / x are
    IDENTITY = enum.auto()  # when it runs, it gives operands back as they are: it is a mark or a check
    FENCE = enum.auto()  # no earlier work is put off past it, since that would keep its operands in memory
    RESTRIDES = enum.auto()  # it only gives another way to look at its first operand. Ask `is_view`
    PERMUTES = enum.auto()  # that way is with its axes in the order of `attrs["axes"]`
    CONVERTS = enum.auto()  # it gives its operand, a tensor or a number, as a tensor of `attrs["dtype"]`
    CUTS = enum.auto()  # it is there to stop a gradient
    PUSHES = enum.auto()  # it gives its first operand, a stack, with the others on top as one entry
    POPS = enum.auto()  # it gives a stack without its top entry, and then that entry's items
    POSITIONS = enum.auto()  # it finds where elements are, as `argmax` does
    WHOLE = enum.auto()  # it reads or writes the whole of a Parameter, and so only hands an array over
    ROWS = enum.auto()  # it reads or writes some rows of a table, by number. A write is in place
    COLLECTIVE = enum.auto()  # the shard pass emits it to move data between devices
    BY_RANK = enum.auto()  # it moves nothing, but gives each device a result of its own
    RUNS_PYTHON = enum.auto()  # it needs the caller's process: it prints, raises, or calls the user's code
    CALLS_BACK = enum.auto()  # that code is `attrs["call"]`, which the front end could not turn into nodes
    SEES_PARAMETERS = enum.auto()  # that code may read or write any Parameter
    USERS_GRADIENT = enum.auto()  # its gradient is the user's code, in `attrs["rule"]`
    SYMMETRIC = enum.auto()  # its first operand is a symmetric matrix, and so is the gradient by that
    SIZED = enum.auto()  # the operands after the first are the sizes of its result
    RECTIFIES = enum.auto()  # an activation that gives 0, with no slope, for half of all numbers
    SATURATES = enum.auto()  # an activation that is steepest at 0, and flat far from it on both sides
    HOLOMORPHIC = enum.auto()  # it takes complex numbers, and its gradient rule is written as for real ones
    COMPLEX = enum.auto()  # it takes complex numbers, and its rules have what conjugates they need
