"""msnb in a notebook: the magics, and the functions behind them, which work in a script too."""

from typing import Any

from msnb.notebook.modes import graph_mode, pynative_mode
from msnb.notebook.views import grad_graph, ir, monad, shard_plan
from msnb.tools.checker import graph_check
from msnb.tools.debugger import graph_debug
from msnb.tools.layers import layers
from msnb.tools.profiler import graph_profile

__all__ = [
    "grad_graph", "graph_check", "graph_debug", "graph_mode", "graph_profile", "ir", "layers",
    "load_ipython_extension", "monad", "pynative_mode", "shard_plan", "unload_ipython_extension",
]  # fmt: skip


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext msnb`. Unless the real MindSpore is installed, `import mindspore` gives msnb afterwards."""
    from msnb.notebook import extension

    extension.load(shell)


def unload_ipython_extension(shell: Any) -> None:
    """`%unload_ext msnb`, which undoes `%load_ext msnb`."""
    from msnb.notebook import extension

    extension.unload(shell)
