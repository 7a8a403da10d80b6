"""What generated code calls each value, constant and kernel.

Nothing of the user's reaches the code except variable names, and those only as plain identifiers.
"""

from __future__ import annotations

import builtins
import keyword
import math
import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from msnb.ir.graph import Const, Host, Value
from msnb.ir.names import UniqueNames
from msnb.ir.printer import constant_text
from msnb.passes.optimize.cse import value_key

_RESERVED = {*keyword.kwlist, *dir(builtins), "np", "_"}


class Names:
    def __init__(self) -> None:
        self.given: dict[Hashable, str] = {}  # by value, or by the key of something outside
        self.namespace: dict[str, Any] = {"__name__": __name__, "np": np}  # the code's globals
        self.legend: list[str] = []  # comments that say what each named constant is
        self._unique = UniqueNames(_RESERVED)

    def identifier(self, hint: str) -> str:
        """A new one. The hint may be any text of the user's."""
        stem = re.sub(r"\W+", "_", unicodedata.normalize("NFKC", hint)).strip("_")
        return self._unique.new(stem if stem.isidentifier() else "t")

    def outside(self, key: Hashable, hint: str, thing: object) -> str:
        """The name under which the code finds a constant or a kernel."""
        if key not in self.given:
            self.given[key] = self.identifier(hint)
            self.namespace[self.given[key]] = thing
        return self.given[key]

    def of(self, value: Value) -> str:
        if isinstance(value, Const):
            return self.constant(value)
        if value not in self.given:
            self.given[value] = self.identifier(value.name or "t")
        return self.given[value]

    def constant(self, const: Const) -> str:
        data = const.data
        if data is None or isinstance(data, tuple) or type(data) in (bool, int, float) and 0 <= data < 1e300:
            return repr(data)
        if value_key(const) not in self.given:
            # Arithmetic on NumPy's scalars is many times faster than on its 0-d arrays.
            name = self.outside(value_key(const), "c", data[()] if isinstance(data, np.ndarray) else data)
            self.legend.append(f"# {name} = {constant_text(const, brief=True)}")
        return self.given[value_key(const)]

    def attribute(self, value: object) -> str:
        has_no_literal = isinstance(value, Host) or isinstance(value, float) and not math.isfinite(value)
        return self.outside(id(value), "attribute", value) if has_no_literal else repr(value)

    def listed(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self.of, values))

    def as_tuple(self, values: Sequence[Value]) -> str:
        return self.listed(values) + "," * (len(values) == 1) or "()"

    def function(self, function: Callable[..., Any]) -> str:
        """One of ours, under its own name."""
        return self.outside(function, function.__name__, function)
