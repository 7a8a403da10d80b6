"""A graph as a generated Python function over NumPy."""
