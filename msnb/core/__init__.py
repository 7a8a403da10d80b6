"""Tensors, and what happens when an operation is called on them. Start with `record.py`."""
