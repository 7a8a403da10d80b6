"""`--interact`: sliders that run a compiled cell again with other inputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from msnb.compiler.notebook_cell import CompiledCell
from msnb.ir import dtypes
from msnb.notebook.modes import run_in_notebook
from msnb.notebook.options import OptionError, Range

POSITIONS = 100
"""How many steps a slider of floats has, unless its range gives a step."""


def _slider(limits: Range, data: Any) -> Any:
    import ipywidgets

    name, data = limits.name, np.asarray(data)
    if data.size != 1:
        raise OptionError(f"`{name}` has {data.size} elements, and a slider sets one number", word=f"{name}=")
    common = {"value": data.item(), "min": limits.low, "max": limits.high, "description": name}
    if dtypes.is_float(data.dtype):
        step = limits.step or (limits.high - limits.low) / POSITIONS
        return ipywidgets.FloatSlider(step=step, readout_format=".4g", **common)
    if any(number % 1 for number in (limits.low, limits.high, limits.step or 1)):
        advice = f"Give it a float, such as `{float(data.item())}`, or give the slider whole numbers."
        raise OptionError(f"`{name}` is an integer, but its slider has fractions", advice, f"{name}=")
    return ipywidgets.IntSlider(step=limits.step or 1, **common)


class Sliders:
    """The sliders, above the output of the latest run."""

    def __init__(self, cell: CompiledCell, ranges: Sequence[Range]) -> None:
        import ipywidgets

        self.cell = cell
        self.sliders = {each.name: _slider(each, cell.inputs[each.name]) for each in ranges}
        self.output = ipywidgets.Output()
        self.widget = ipywidgets.VBox([*self.sliders.values(), self.output])
        for slider in self.sliders.values():
            slider.observe(self.rerun, "value")

    def close(self) -> None:
        """ipywidgets keeps each widget until it is closed, and a slider keeps the cell that it runs."""
        for slider in self.sliders.values():
            slider.unobserve(self.rerun, "value")
        for widget in (self.widget, self.output, *self.sliders.values()):
            widget.close()

    def rerun(self, _change: Any = None) -> None:
        from IPython.display import display
        from ipywidgets.widgets.interaction import show_inline_matplotlib_plots

        self.output.clear_output(wait=True)
        with self.output:  # it catches what the graph prints, draws and raises
            result = run_in_notebook(self.cell, {name: each.value for name, each in self.sliders.items()})
            show_inline_matplotlib_plots()
            if result.value is not None:
                display(result.value)  # type: ignore[no-untyped-call]
            for name, gradient in result.grads.items():
                print(f"grads[{name!r}] = {gradient}")
