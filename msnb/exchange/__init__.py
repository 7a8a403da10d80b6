"""Graphs come and go as ONNX.

exporting.py   `msnb.export`; writing/ has the lowerings from msnb's operations to ONNX's
loading.py     `msnb.load`; reading/ has the lowerings the other way
"""
