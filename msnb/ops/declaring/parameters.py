"""Where MindSpore calls a function's parameters something else under one of its names.

Such a spelling shows MindSpore's words in its signature, and takes the declaration's as keywords too.
"""

from __future__ import annotations

SYNONYMS = [
    ("axis", "dim", "dims", "axes"), ("keepdims", "keep_dims", "keepdim"), ("shape", "size"),
    ("axis0", "dim0"), ("shifts", "shift"), ("other", "tensor2", "mat2", "vec2"),
    ("split_size_or_sections", "split_size"),
]  # fmt: skip
"""Outside `ops`, each word of a group stands for the others: MindSpore has both NumPy's and PyTorch's."""

_PYTORCHS = {"axis": "dim", "keepdims": "keepdim", "keep_dims": "keepdim"}
_PREFERRED = {
    "mint": _PYTORCHS,
    "linalg": _PYTORCHS,
    "special": _PYTORCHS,
    "fft": {"dim": "axis", "input": "a"},
    "numpy": {"dim": "axis", "keepdim": "keepdims", "keep_dims": "keepdims", "input": "a"},
}

# For each namespace: the first parameters, and the names that have them.
_LEADING = {
    "ops": {
        "x": "arcsin inv invert shape_ sqrt",
        "x y": "floor_div floor_mod floormod tensor_div tensor_mod truncate_mod",
        "x dim": "gather_d",
        "input_x size": "expand",
        "tensor": "isnan_ext",
        "input": "numel tensor_slice",
        "input_x": "deepcopy",
        "dividend divisor": "true_divide",
        "tensors": "row_stack",
    },
    "fft": {
        "a s axes": "fft2 fftn hfft2 hfftn ifft2 ifftn ihfft2 ihfftn irfft2 irfftn rfft2 rfftn",
        "x axes": "fftshift ifftshift",
    },
    "linalg": {"A": "qr"},
    "mint": {
        "input": "bmm clone diff frac mean mv",
        "input dims": "permute",
        "tensor": "isnan",
        "x": "arcsin",
        "size": "ones",
    },
    "numpy": {
        "a": "cumsum diff expand_dims logical_not moveaxis negative positive",
        "a b": "dot inner isclose kron",
        "a k axes": "rot90",
        "a reps": "tile",
        "a shift axis": "roll",
        "a axes": "transpose",
        "array": "broadcast_to",
        "input": "arccos",
        "arrays": "stack",
        "m": "fliplr flipud",
        "m k": "tril triu",
        "prototype": "empty_like",
        "tup": "column_stack dstack hstack vstack",
        "v k": "diagflat",
        "x": "norm ravel std var",
        "x axis1 axis2": "swapaxes",
        "x new_shape": "reshape",
    },
    "Tensor": {
        "self dim": "cumsum",
        "self input2 input3": "ormqr",
        "self other": "approximate_equal float_power",
        "self value": "multiply",
    },
}
_BY_NAME = {
    (namespace, name): leading.split()
    for namespace, table in _LEADING.items()
    for leading, names in table.items()
    for name in names.split()
}


_KEEP_DIMS = {"keep_dims": "keepdims"}
EARLIER = {
    ("ops", "logsumexp"): {"axis": "dim", "keep_dims": "keepdim"},
    **{("ops", name): _KEEP_DIMS for name in ("max", "min", "amax", "amin")},
    ("ops", "argmax"): {"axis": "dim"},
    ("ops", "repeat_interleave"): {"dim": "axis"},
    ("ops", "tile"): {"multiples": "dims"},
    ("ops", "avg_pool2d"): {"strides": "stride"},
    ("ops", "binary_cross_entropy_with_logits"): {"logits": "input", "label": "target"},
    **{("ops", name): {"type": "dtype"} for name in ("ones", "zeros")},
    ("Tensor", "tile"): {"reps": "dims", "multiples": "dims"},
    ("Tensor", "clip"): {"xmin": "min", "xmax": "max"},
}
"""Keywords that notebooks written for earlier versions of MindSpore use, each with today's."""


def operands_of_ufunc(name: str, count: int) -> list[str]:
    return _BY_NAME.get(("numpy", name), ["x"] if count == 1 else ["x1", "x2"])


def renamed(namespace: str, name: str, parameters: tuple[str, ...]) -> dict[str, str]:
    """For each of the declaration's parameters that this spelling calls something else, what it calls it."""
    preferred = _PREFERRED.get(namespace, {})
    shown = {each: preferred[each] for each in parameters if each in preferred}
    shown.update(zip(parameters, _BY_NAME.get((namespace, name), ())))
    return {own: word for own, word in shown.items() if word not in (own, "self")}
