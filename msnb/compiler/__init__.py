"""Ties the layers together: the pipeline of passes, the cache, `jit`, and the gradient transforms."""
