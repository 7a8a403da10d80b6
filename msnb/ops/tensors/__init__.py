"""The operations on tensors in general, a file for each family."""
