"""Graphs come and go as ONNX. `exporting.py` has `msnb.export`, and `writing/` the lowerings behind it."""
