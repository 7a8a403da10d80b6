"""What library code sees of a list whose items the graph holds. `frontend/paths/lists.py` has the rest."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from msnb.core.errors import NeedsValueError

if TYPE_CHECKING:
    from msnb.core.tensor import Tensor

NOT_A_TREE = (
    "this works on each tensor of a list, and a tensor decides how many this list has. "
    "Make one tensor of it first, with `ops.stack`"
)


class Growing:
    """While a graph is recorded, such a list or tuple has one of these in place of all its items."""

    __slots__ = ()

    @property
    def ndim(self) -> int:
        """Of each item, as a tensor."""
        raise NotImplementedError

    def joined(self, axis: int, new_axis: bool) -> Tensor:
        """The items, stacked along a new axis or concatenated along one that they have."""
        raise NotImplementedError

    def as_tensor(self, dtype: Any = None) -> Tensor:
        """What `Tensor` makes of the list."""
        raise NotImplementedError

    def as_rows(self) -> Tensor:
        """What `vstack` gives."""
        joined = self.joined(0, new_axis=self.ndim < 2)
        return joined if self.ndim else joined[:, None]

    def side_by_side(self) -> Tensor:
        """What `hstack` gives."""
        return self.joined(int(self.ndim > 1), new_axis=not self.ndim)

    def as_columns(self) -> Tensor:
        """What `column_stack` gives."""
        return self.joined(1, new_axis=self.ndim == 1) if self.ndim else self.joined(0, new_axis=True)[None]

    def _needs_value(self, *_: Any, **__: Any) -> Any:
        raise NeedsValueError("a list that a tensor makes grow")

    __repr__ = __eq__ = __hash__ = __array__ = __reduce_ex__ = _needs_value


def growing_in(thing: Any) -> Growing | None:
    """The Growing that stands for the items of a list or a tuple, or None."""
    is_single = (type(thing) is list or type(thing) is tuple) and len(thing) == 1
    return thing[0] if is_single and isinstance(thing[0], Growing) else None


class AnyLengthList(list[Any]):
    """From `mutable(..., dynamic_len=True)`: one graph may serve all its lengths."""


class AnyLengthTuple(tuple[Any, ...]):
    """The same, for a tuple."""


ANY_LENGTH: dict[type, type] = {list: AnyLengthList, tuple: AnyLengthTuple}
