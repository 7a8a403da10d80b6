"""Passes: each takes a graph and returns a new one. `compiler/pipeline.py` lists them in order."""
