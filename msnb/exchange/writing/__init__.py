"""From a graph to an ONNX model.

models.py      the whole: which passes run, what the inputs and outputs are, and the file
translator.py  walks the graph, and turns `if` and `loop` into ONNX's
table.py       the lowering of each primitive, which the other files fill in
writer.py      makes ONNX's nodes
"""

from msnb.exchange.writing import (  # noqa: F401  each adds its lowerings to the table
    elementwise,
    indexing,
    layers,
    lists,
    reductions,
    shapes,
    stacks,
    windows,
)
