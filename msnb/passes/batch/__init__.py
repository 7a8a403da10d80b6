"""Batching, for `vmap`."""
