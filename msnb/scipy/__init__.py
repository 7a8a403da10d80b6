"""`mindspore.scipy`: SciPy's names and arguments, for Tensors. It all compiles, and has gradients."""

from msnb.scipy import fft, linalg, optimize

__all__ = ["fft", "linalg", "optimize"]
