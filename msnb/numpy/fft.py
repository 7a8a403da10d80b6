"""`mindspore.numpy.fft`: the Fourier transforms of `ops`, in NumPy's words."""

from typing import Any

from msnb.ops.declaring import missing_name, names_in

globals().update(names_in("fft"))
__all__ = [*names_in("fft")]


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name, __all__)
