"""A Compilation, opened on one view of the explorer."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from msnb.compiler.compilation import Compilation
from msnb.notebook.calls import Call


@dataclass(frozen=True, repr=False)
class View:
    compilation: Compilation
    view: str

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        from msnb import viz

        return viz.mimebundle(self.compilation, view=self.view)

    def __repr__(self) -> str:
        return str(self.compilation.stages.get(self.view, self.compilation.graph))


def ir(function: Any, /, *args: Any, **kwargs: Any) -> View:
    """The graph of the call `function(*args, **kwargs)`. Nothing runs."""
    return View(Call.of(function, *args, **kwargs).compile(), "ir")


def monad(function: Any, /, *args: Any, **kwargs: Any) -> View:
    """The U and IO chains that order the call's side effects. Nothing runs."""
    return View(Call.of(function, *args, **kwargs).compile(), "effects")


def grad_graph(function: Any, /, *args: Any, **kwargs: Any) -> View:
    """The call's gradient by its tensor arguments and trainable Parameters. Nothing runs."""
    return View(Call.of(function, *args, **kwargs).gradient().compile(), "grad")
