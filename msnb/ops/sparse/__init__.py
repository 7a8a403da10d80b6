"""Tensors that are mostly zeros, lookups with such gradients, and sums over segments."""
