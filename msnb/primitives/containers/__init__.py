"""Values that hold tensors: RowTensors, lists that grow, and the stacks of the backward pass."""
