"""The debugger, the checker and the profiler. They compute, and know nothing of Jupyter."""
