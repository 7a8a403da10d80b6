"""Cells that hold other Cells. Each member is an attribute, named by its position or its key."""

from __future__ import annotations

import operator
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, Sequence, ValuesView
from typing import Any, Self

from msnb.core.recording import branches_on_tensors, invoke
from msnb.nn.cell import Cell
from msnb.primitives import Tensor


class _Container(Cell):
    def __len__(self) -> int:
        return len(self.name_cells())

    def _checked(self, cell: Any) -> Cell:
        if not isinstance(cell, Cell):
            advice = f". Call it to make one: `{cell.__name__}()`" if isinstance(cell, type) else ""
            raise TypeError(f"a {self.cls_name} holds Cells, not {cell!r}{advice}")
        return cell

    def _remove(self, name: str) -> None:
        invoke(object.__delattr__, self, name)


class _Sequence(_Container):
    def _members(self) -> list[Cell]:
        return list(self.name_cells().values())

    @property
    def cell_list(self) -> list[Cell]:
        """The Cells in order, as a new list."""
        return self._members()

    @cell_list.setter
    def cell_list(self, cells: Iterable[Cell]) -> None:
        """MindSpore needs this after `insert_child_to_cell`. Here the list follows by itself."""
        if [*map(id, cells)] != [*map(id, self._members())]:
            raise ValueError(
                f"`cell_list` lists the Cells of this {self.cls_name}. Change those, as in a list"
            )

    def __iter__(self) -> Iterator[Cell]:
        return iter(self._members())

    @branches_on_tensors
    def __getitem__(self, index: int | slice | Tensor) -> Any:
        """In compiled code too, `index` may be a Tensor: the graph then has a branch for each Cell."""
        if isinstance(index, slice):
            return self._part(index)
        return self._members()[index]

    def _part(self, index: slice) -> Any:
        part = SequentialCell() if isinstance(self, SequentialCell) else CellList()
        part.auto_prefix = False  # the Cells still belong here, so their Parameters keep their names
        return part.extend(self._members()[index])

    def __setitem__(self, index: int, cell: Cell) -> None:
        setattr(self, list(self.name_cells())[operator.index(index)], self._checked(cell))

    def __delitem__(self, index: int | slice) -> None:
        members = list(self.name_cells().items())
        del members[index]
        self._rearrange(members)

    def insert(self, index: int, cell: Cell) -> None:
        """Put a Cell before position `index`, and number the later ones anew."""
        members = list(self.name_cells().items())
        members.insert(index, (str(index % (len(members) + 1)), self._checked(cell)))
        self._rearrange(members)

    def _rearrange(self, members: list[tuple[str, Cell]]) -> None:
        for name in self.name_cells():
            self._remove(name)
        for position, (name, cell) in enumerate(members):
            setattr(self, str(position) if name.isdigit() else name, cell)

    def append(self, cell: Cell) -> Self:
        """Add a Cell at the end."""
        name = len(self)
        while hasattr(self, str(name)):  # a dict of Cells may have had this number as a key
            name += 1
        setattr(self, str(name), self._checked(cell))
        return self

    def extend(self, cells: Iterable[Cell]) -> Self:
        """Add several Cells at the end."""
        for cell in [self._checked(each) for each in cells]:
            self.append(cell)
        return self

    __iadd__ = extend


class SequentialCell(_Sequence):
    """Passes its input through each Cell in turn. Give it Cells, a list of them, or a dict by name."""

    def __init__(self, *args: Cell | Sequence[Cell] | Mapping[str, Cell]) -> None:
        super().__init__()
        cells: Any = args[0] if len(args) == 1 and isinstance(args[0], list | tuple | Mapping) else args
        if isinstance(cells, Mapping):
            for name, cell in cells.items():
                self.insert_child_to_cell(name, self._checked(cell))
        else:
            self.extend(cells)

    def construct(self, input_data: Any) -> Any:
        for cell in self._members():
            input_data = cell(input_data)
        return input_data


class CellList(_Sequence):
    """A list whose Cells and Parameters belong to the Cell that holds it, as a plain list's do not."""

    def __init__(self, cells: Iterable[Cell] = (), auto_prefix: bool = True) -> None:
        super().__init__(auto_prefix)
        self.extend(cells)

    def construct(self, *inputs: Any) -> Any:
        raise NotImplementedError("a CellList cannot be called. Loop over it, or use a SequentialCell")


class CellDict(_Container):
    """A dict from names to Cells, which belong to the Cell that holds it."""

    def __init__(
        self, cells: Mapping[str, Cell] | Iterable[tuple[str, Cell]] = (), auto_prefix: bool = True
    ) -> None:
        super().__init__(auto_prefix)
        self.update(cells)

    def __getitem__(self, key: str) -> Cell:
        return self.name_cells()[key]

    def __setitem__(self, key: str, cell: Cell) -> None:
        self.insert_child_to_cell(key, self._checked(cell))

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self.name_cells())

    def __contains__(self, key: str) -> bool:
        return key in self.name_cells()

    def keys(self) -> KeysView[str]:
        """The names, in the order in which they were added."""
        return self.name_cells().keys()

    def values(self) -> ValuesView[Cell]:
        """The Cells, in the order in which they were added."""
        return self.name_cells().values()

    def items(self) -> ItemsView[str, Cell]:
        """Each name with its Cell."""
        return self.name_cells().items()

    def update(self, cells: Mapping[str, Cell] | Iterable[tuple[str, Cell]]) -> None:
        """Add or replace Cells, from a dict or from pairs of a name and a Cell."""
        for key, cell in dict(cells).items():
            self[key] = cell

    def pop(self, key: str) -> Cell:
        """Remove a Cell, and give it."""
        cell = self[key]
        self._remove(key)
        return cell

    def clear(self) -> None:
        """Remove every Cell."""
        for key in self:
            self._remove(key)


__all__ = ["CellDict", "CellList", "SequentialCell"]
