"""Operations on functions."""

from msnb.compiler.grad import GradOperation

__all__ = ["GradOperation"]
