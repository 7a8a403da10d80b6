"""Data sets."""

from msnb.dataset.digits import load_digits

__all__ = ["load_digits"]
