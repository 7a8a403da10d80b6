"""A call that is to be looked at, as in `%ir net(x, y)`: compiled, and never run on the real Parameters."""

from __future__ import annotations

import types
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msnb.backends.stages import Role
from msnb.compiler.cache import Cache
from msnb.compiler.compilation import Compilation
from msnb.compiler.jit import Wrapper, arguments_as_compiled, explain
from msnb.compiler.notebook_cell import CellCompilation
from msnb.compiler.transforms.grad import ALL, Gradient, is_variable
from msnb.core import trees
from msnb.core.parameter import Parameter


class _GradientForOneUse(Gradient):
    """Its cache is its own. The function's would keep the weights for as long as the function lives."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.__cache__ = Cache(self.__name__)


@dataclass(frozen=True)
class Call:
    function: Any  # or the Compilation of a cell, which knows its own inputs
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]

    @classmethod
    def of(cls, function: Any, /, *args: Any, **kwargs: Any) -> Call:
        if isinstance(function, types.MethodType) and isinstance(function.__func__, Wrapper):
            function, args = function.__func__, (function.__self__, *args)
        if isinstance(function, Compilation) and (args or kwargs):
            raise TypeError("a Compilation takes no arguments. Give the function that it was made from")
        if not callable(function) and not isinstance(function, Compilation):
            raise TypeError(
                f"expected a function, a Cell or a Compilation, and got {type(function).__name__}"
            )
        return cls(function, args, kwargs)

    def compile(self) -> Compilation:
        if isinstance(self.function, Compilation):
            return self.function
        return explain(self.function, *self.args, **self.kwargs)

    @property
    def has_inputs(self) -> bool:
        return isinstance(self.function, CellCompilation) or not isinstance(self.function, Compilation)

    def inputs(self) -> list[Any]:
        """The data for the graph's inputs."""
        if not self.has_inputs:
            raise TypeError("this Compilation has no values to run on. Give the call, such as `net(x)`")
        if isinstance(self.function, CellCompilation):
            return list(self.function.inputs)
        return arguments_as_compiled(self.function, self.args, self.kwargs).data

    def objects(self) -> Sequence[Any]:
        """The caller's own objects among the arguments, which the call may write to or hand back."""
        if isinstance(self.function, Compilation):
            return ()
        return arguments_as_compiled(self.function, self.args, self.kwargs).objects

    def trainable(self) -> list[Parameter]:
        return [parameter for parameter in self.compile().program.parameters if parameter.requires_grad]

    def differentiated(self, positions: Any, weights: list[Parameter] | None, **flags: bool) -> Call:
        """The call's value and gradient. The arguments are those of `value_and_grad`."""
        function = _GradientForOneUse(self.function, positions, weights or None, with_value=True, **flags)
        return Call(function, self.args, self.kwargs)

    def training_gradient(self, has_aux: bool = False) -> Call:
        """The gradient that training takes: by the Parameters and not the data, unless there are none."""
        if isinstance(self.function, Compilation):
            return self.gradient()
        if weights := self.trainable():
            return self.differentiated(None, weights, has_aux=has_aux)
        return self.differentiated(ALL, None, has_aux=True) if has_aux else self.gradient()

    def gradient(self) -> Call:
        """The call's gradient by its tensor arguments, and by the trainable Parameters that it uses."""
        if isinstance(self.function, Compilation):
            if not any(step.role is Role.GRADIENT for step in self.function.steps):
                raise ValueError("this Compilation has no gradient. Give its cell `--grad`, or give a call")
            return self
        weights, leaves = self.trainable(), trees.leaves((self.args, dict(self.kwargs)))
        if not weights and not any(map(is_variable, leaves)):
            raise ValueError("the call has no tensor argument and no trainable Parameter to differentiate by")
        return self.differentiated(ALL, weights)
