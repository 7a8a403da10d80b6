"""What each primitive is in JAX. `table.py` has the form of an entry, and `support.py` has them all."""
