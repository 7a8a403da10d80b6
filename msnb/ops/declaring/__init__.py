"""An operation is declared once, and that gives all its public names. Start with `decorators.py`."""

from msnb.ops.declaring.decorators import (
    functional,
    in_place_method,
    mint_function,
    numpy_function,
    operation,
    operator_class,
    public,
    publish,
    respelled,
    scipy_function,
    tensor_method,
    tensor_property,
)
from msnb.ops.declaring.names import Gives, missing_name, names_in

__all__ = [
    "Gives", "functional", "in_place_method", "mint_function", "missing_name", "names_in", "numpy_function",
    "operation", "operator_class", "public", "publish", "respelled",
    "scipy_function", "tensor_method", "tensor_property",
]  # fmt: skip
