"""The table of public names, which the declarations fill."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from msnb.ir.spelling import nearest_name

MODULES = {
    "ops": "msnb.ops",
    "mint": "msnb.mint",
    "functional": "msnb.mint.nn.functional",
    "linalg": "msnb.mint.linalg",
    "special": "msnb.mint.special",
    "numpy": "msnb.numpy",
    "fft": "msnb.numpy.fft",
    "scipy_fft": "msnb.scipy.fft",
    "scipy_linalg": "msnb.scipy.linalg",
    "scipy_optimize": "msnb.scipy.optimize",
    "Tensor": "msnb.core.tensor",
    "overrides": "msnb.numpy.overrides",  # its names are NumPy's, such as "linalg.det"
}
"""Each namespace, and the module that has it."""


class Gives(enum.Enum):
    """What a result may share with the arguments."""

    OWN = enum.auto()  # nothing: it is a tensor of its own, however it was computed
    VIEW = enum.auto()  # its storage. "Views" in docs/language.md lists these
    OPERAND = enum.auto()  # it may be an argument itself, which was written, or as the help says


@dataclass(eq=False)
class Declaration:
    definition: Any  # usually a function. Or a class, or a constant
    gives: Gives = Gives.OWN
    settings: tuple[str, ...] = ()  # the parameters that its operator class takes when it is made
    overrides_namesake: bool = True  # its names in `msnb.numpy` mean what NumPy's do
    spellings: list[Spelling] = field(default_factory=list)


@dataclass(eq=False)
class Spelling:
    """One public name of a declaration. Making one registers it."""

    declaration: Declaration
    namespace: str
    name: str
    form: Callable[[Spelling], Any]  # from forms.py
    words: Mapping[str, str] = field(default_factory=dict)  # other keywords, each with the parameter it means

    def __post_init__(self) -> None:
        if self.name in SPELLINGS[self.namespace]:
            raise ValueError(f"`{self.namespace}.{self.name}` is declared twice")
        SPELLINGS[self.namespace][self.name] = self
        self.declaration.spellings.append(self)

    @functools.cached_property
    def value(self) -> Any:
        """What users get under the name. It is made when its namespace is first imported."""
        return self.form(self)


SPELLINGS: dict[str, dict[str, Spelling]] = {namespace: {} for namespace in MODULES}


def names_in(namespace: str) -> dict[str, Any]:
    """All that has been declared for a namespace."""
    return {name: spelling.value for name, spelling in sorted(SPELLINGS[namespace].items())}


def missing_name(module: str, name: str, names: Iterable[str]) -> AttributeError:
    """The error for a name that a module lacks."""
    nearest = nearest_name(name, names)
    advice = f". The nearest that it has is `{nearest}`" if nearest else ""
    return AttributeError(f"{module} has no `{name}`: msnb has only part of MindSpore's API{advice}")
