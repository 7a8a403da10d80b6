"""An ONNX model is run by calling msnb's ordinary operations, so eager mode and graphs need nothing else.

models.py     the file as a whole, and a call of it
tensors.py    its dtypes and data; graphs.py, its graphs; weights.py, which tensors are Parameters
scopes.py     the layers, from the nodes' names
running.py    goes through a graph's nodes
table.py      finds the lowering of a node; operators/ has them all
sizes.py      shape arithmetic, which is done on numbers and not on tensors
functions.py  an operator that is defined by a body of others
missing.py    an operator that msnb lacks
"""
