"""The `onnx` package is an extra, so it is imported only when a file is read or written."""

from __future__ import annotations

import importlib.util


def require_onnx() -> None:
    if importlib.util.find_spec("onnx") is None:
        raise ModuleNotFoundError(
            "ONNX files need the `onnx` package. Install it with `pip install onnx`, or install msnb with "
            'its `onnx` extra: `pip install ".[onnx]"` in its folder.',
            name="onnx",
        )
