"""Functions from functions: gradients, Jacobians and `vmap`."""
