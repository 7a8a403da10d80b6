"""`--interact`: sliders that run a compiled cell again with other inputs.

The page's side, which keeps a result in sight when the kernel is gone, is extension/static/lab-sliders.js.
"""

from __future__ import annotations

import base64
import math
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from IPython.display import display
from IPython.utils.capture import CapturedIO, capture_output

from msnb.core import trees
from msnb.core.tensor import Tensor
from msnb.frontend.notebook_cell import is_of_matplotlib
from msnb.ir import dtypes
from msnb.notebook.live_cell import LiveCell
from msnb.notebook.options import OptionError, Range
from msnb.notebook.turns import between_cells

MIME_TYPE = "application/vnd.msnb.sliders+json"

POSITIONS = 100
"""About how many steps a slider of floats has, unless its range gives a step."""

MAX_LISTED = 2000
"""The most stops that are listed one by one."""


def _number(data: Any) -> float:
    """A float32 as the user typed it: 0.05, and not 0.05000000074505806."""
    element = np.asarray(data).ravel()[0]
    return float(str(element)) if dtypes.is_float(element.dtype) else int(element)


def _is_whole(number: float) -> bool:
    return abs(number - round(number)) < 1e-9


def _step_through(low: float, high: float, start: float) -> float:
    """A step that leads from `low` to `start`: a round number, if there is one of about the right size."""
    widest = (high - low) / POSITIONS
    power = 10.0 ** math.floor(math.log10(widest))
    for step in (power * factor for factor in (5, 2, 1, 0.5, 0.2, 0.1)):
        if step <= widest * (1 + 1e-9) and _is_whole((start - low) / step):
            return float(f"{step:.1g}")
    return (start - low) / math.ceil((start - low) / widest)


def _widget(limits: Range, start: float) -> Any:
    """The page moves a slider to its nearest stop as soon as it is shown. So `start` has to be a stop."""
    import ipywidgets

    low, high, step = min(limits.low, start), max(limits.high, start), limits.step
    is_float = isinstance(start, float)
    if step and not (_is_whole((start - low) / step) and _is_whole((limits.low - low) / step)):
        if (count := math.floor((limits.high - limits.low) / step + 1e-9)) < MAX_LISTED:
            stops = {type(start)(f"{limits.low + n * step:.15g}") for n in range(count + 1)} | {start}
            return ipywidgets.SelectionSlider(options=sorted(stops), value=start, description=limits.name)
        step = None
    common = {"value": start, "min": low, "max": high, "description": limits.name}
    if not is_float:
        return ipywidgets.IntSlider(step=step or 1, **common)
    return ipywidgets.FloatSlider(
        step=step or _step_through(low, high, start), readout_format=".4g", **common
    )


class Slider:
    def __init__(self, limits: Range, data: Any) -> None:
        name, size = limits.name, np.size(data)
        if size != 1:
            raise OptionError(f"`{name}` has {size} elements, and a slider sets one number", word=f"{name}=")
        self.limits, self.start = limits, _number(data)
        if not math.isfinite(self.start):
            raise OptionError(f"`{name}` is {self.start}, where no slider can start", word=f"{name}=")
        if isinstance(self.start, int) and any(n % 1 for n in (limits.low, limits.high, limits.step or 1)):
            advice = f"Give it a float, such as `{float(self.start)}`, or give the slider whole numbers."
            raise OptionError(f"`{name}` is an integer, but its slider has fractions", advice, f"{name}=")
        self.widget = _widget(limits, self.start)

    @property
    def value(self) -> Any:
        """Without the rounding of the page's arithmetic."""
        value, span = self.widget.value, self.limits.high - self.limits.low
        if isinstance(self.start, int):
            return value
        return self.start if abs(value - self.start) <= 1e-9 * span else float(f"{value:.15g}")


class Sliders:
    """The sliders, above the output of the latest run."""

    def __init__(self, shell: Any, live: LiveCell, ranges: Sequence[Range], shows_result: bool) -> None:
        import ipywidgets

        self.shows_result, self.draws = shows_result, False
        self.shell, self.live, self.is_closed = shell, live, False
        self.sliders = {each.name: Slider(each, live.cell.inputs[each.name]) for each in ranges}
        self.output, self.box = ipywidgets.Output(), ipywidgets.VBox()
        self.ran_with: dict[str, Any] = {}  # the sliders' values in the latest run
        self.left: dict[str, Any] = {}  # and what their variables held after it
        self._lay_out()

    def _lay_out(self) -> None:
        for slider in self.sliders.values():
            slider.widget.observe(self._moved, "value")
        self.box.children = [*(slider.widget for slider in self.sliders.values()), self.output]

    def _remove(self, slider: Slider) -> None:
        """ipywidgets keeps each widget until it is closed, and a slider keeps the cell that it runs."""
        slider.widget.unobserve(self._moved, "value")
        slider.widget.close()

    def close(self) -> None:
        self.is_closed = True
        for slider in self.sliders.values():
            self._remove(slider)
        self.box.close()
        self.output.close()

    def values(self) -> dict[str, Any]:
        return {name: slider.value for name, slider in self.sliders.items()}

    def show(self) -> None:
        """Run the cell, and show the sliders. A copy of the result goes with them, to be saved."""
        captured, failure = self._run_unseen()
        settings = ", ".join(f"{name} = {value}" for name, value in self.ran_with.items())
        self.draws = any(kind.startswith("image/") for each in captured.outputs for kind in each.data)
        outputs = [*_as_outputs(captured, failure)]
        saved = {"caption": f"With `{settings}`. Run the cell again to move the sliders.", "outputs": outputs}
        text = "\n".join([settings, *(each["data"].get("text/plain", "").rstrip() for each in outputs)])
        bundle = {**self.box._repr_mimebundle_(), MIME_TYPE: saved, "text/plain": text}
        display(bundle, raw=True)  # type: ignore[no-untyped-call]
        self._replace_output(captured, failure)

    def _run_unseen(self) -> tuple[CapturedIO, BaseException | None]:
        with capture_output() as captured:
            try:
                self._run()
            except (Exception, KeyboardInterrupt) as error:
                return captured, error
        return captured, None

    def _replace_output(self, captured: CapturedIO, failure: BaseException | None) -> None:
        with self.output:  # it catches what is printed, drawn and raised
            self.output.clear_output(wait=True)
            captured.show()  # type: ignore[no-untyped-call]
            if failure:
                raise failure

    def _moved(self, _change: object) -> None:
        if self.values() != self.ran_with:
            between_cells(self.shell, self._rerun)

    def _rerun(self) -> None:
        if self.is_closed or self.values() == self.ran_with:  # either may have changed while it waited
            return
        self._follow_variables()
        if self.draws:  # a print must not take the old figure away before the new one is ready
            return self._replace_output(*self._run_unseen())
        with self.output:
            self.output.clear_output(wait=True)
            self._run()

    def _held(self, name: str) -> Any:
        """The number in a slider's variable, or None if it now holds something else."""
        thing = self.live.cell.named(name)
        data = thing.asnumpy() if isinstance(thing, Tensor) else thing
        is_number = (
            isinstance(data, int | float | np.number | np.ndarray)
            and np.size(data) == 1
            and np.isrealobj(data)
        )
        return _number(data) if is_number and dtypes.is_supported(np.asarray(data).dtype) else None

    def _follow_variables(self) -> None:
        """If another cell has set the variable of a slider that was not moved, the slider goes there."""
        for name, slider in self.sliders.items():
            now, kind = self._held(name), type(slider.start)
            is_set = now is not None and math.isfinite(now) and now != self.left[name] and now == kind(now)
            if is_set and slider.value == self.ran_with[name]:
                self.sliders[name] = Slider(slider.limits, kind(now))
                self._lay_out()
                self._remove(slider)

    def _run(self) -> None:
        self.ran_with = self.values()
        try:
            result = self.live.run(self.ran_with)
        finally:
            self.left = {name: self._held(name) for name in self.sliders}
            _show_figures()  # also after an error, or the next run would draw on them
        if result.value is not None and self.shows_result and not _is_part_of_a_figure(result.value):
            display(result.value)  # type: ignore[no-untyped-call]
        for name, gradient in result.grads.items():
            print(f"grads[{name!r}] = {gradient}")


def _show_figures() -> None:
    from ipywidgets.widgets.interaction import show_inline_matplotlib_plots

    if "matplotlib.pyplot" in sys.modules:
        show_inline_matplotlib_plots()


def _is_part_of_a_figure(value: Any) -> bool:
    """As what `plt.plot` and `plt.legend` give is. A whole figure that pyplot does not show is a result."""
    is_figure = is_of_matplotlib(value) and hasattr(value, "savefig") and not value.canvas.manager
    return not is_figure and any(map(is_of_matplotlib, trees.leaves(value)))


def _as_outputs(captured: CapturedIO, failure: BaseException | None) -> Iterator[dict[str, Any]]:
    for text in filter(None, (captured.stdout, captured.stderr, failure and f"{failure}")):
        yield {"data": {"text/plain": text}}
    for output in captured.outputs:
        data = {
            kind: base64.b64encode(each).decode() if isinstance(each, bytes) else each
            for kind, each in output.data.items()
        }
        yield {"data": data, "metadata": output.metadata}
