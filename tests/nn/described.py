"""Calls that are written once as Python, and made later in msnb, MindSpore or PyTorch.

`nn.Dense(3, 4)` makes no layer here. It prints as it was written, and `made` makes it from a library's names.
"""

from typing import NamedTuple


class Described:
    def __init__(self, text, make):
        self.text, self.make = text, make

    def __repr__(self):
        return self.text

    def __call__(self, *args, **kwargs):
        given = [*map(repr, args), *(f"{name}={value!r}" for name, value in kwargs.items())]
        return Described(
            f"{self}({', '.join(given)})",
            lambda names: self.make(names)(*made(args, names), **made(kwargs, names)),
        )

    def __getitem__(self, part):
        return Described(
            f"{self}[{part.start or ''}:{part.stop or ''}]", lambda names: self.make(names)[part]
        )

    def __rmul__(self, factor):
        return Described(f"{factor} * {self}", lambda names: factor * self.make(names))


def named(name):
    return Described(name, lambda names: names[name])


def made(thing, names):
    if isinstance(thing, (tuple, list)):
        return type(thing)(made(item, names) for item in thing)
    if isinstance(thing, dict):
        return {key: made(item, names) for key, item in thing.items()}
    return thing.make(names) if isinstance(thing, Described) else thing


class Library:
    """The names of `nn` or, with a path, those of the module that `made` is given under that path."""

    def __init__(self, path=None):
        self._path = path

    def __getattr__(self, name):
        if self._path is None:
            return named(name)
        return Described(f"{self._path}.{name}", lambda names: getattr(names[self._path], name))


class Case(NamedTuple):
    layer: Described
    inputs: list  # the layer's arguments. Their text seeds their numbers.
    training: bool = False
    optimizer: Described = None  # if given, the result is the Parameters after a few steps
    torch: Described = None  # the same in PyTorch, given only where MindSpore cannot answer on a CPU
    torch_optimizer: Described = None
    gives_input: bool = False  # as in MindSpore, the result is the input itself

    @property
    def inputs_text(self):
        return ", ".join(map(repr, self.inputs))

    @property
    def name(self):
        parts = [self.optimizer, self.layer, "on", self.inputs_text, "training" * self.training]
        return " ".join(str(part) for part in parts if part)
