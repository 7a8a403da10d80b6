"""All that can be seen of a run, and whether two runs differ by more than rounding."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from msnb.backends.describing import describe, numbers_in
from msnb.core.data import Array, type_of
from msnb.ir.graph import Graph
from msnb.tools.checker.rounding import MARGIN, SHAKES, Runner, Shaker, epsilon, is_float

Outcome = dict[str, Any]
"""Each part is under the words that a message uses for it."""

ERROR, PRINTED = "the error", "what it prints"
LISTED = 8
"""Of a tensor with more elements than this, a message shows the worst one."""

NOTICEABLE = 0.01
"""Rounding that moves a tensor by this share of its largest element is worth a remark."""

_NUMBER = re.compile(r"-?\d+\.?\d*(?:e[-+]?\d+)?")


def _split(part: Any) -> tuple[object, Array]:
    """What must be equal, and the numbers that may be rounded. Printed text has both."""
    if isinstance(part, str):
        return "".join(_NUMBER.sub("#", part).split()), np.array(_NUMBER.findall(part), float)
    if isinstance(part, np.ndarray | int | float | complex) and (numbers := numbers_in(part)) is not None:
        return (type(part), numbers.dtype, numbers.shape), numbers
    return (type(part), part), np.zeros(0)


def _wide(numbers: Array) -> Array:
    return numbers.astype(complex if np.iscomplexobj(numbers) else float)


def _distance(a: Any, b: Any) -> Any:
    """For each element: NaN where they differ and one is not finite. None if they have two shapes."""
    a, b = _split(a)[1], _split(b)[1]
    if a.shape != b.shape:
        return None
    with np.errstate(all="ignore"):
        gap = np.abs(_wide(a) - _wide(b))
        if not is_float(a):
            gap = np.maximum(gap, a != b)  # large integers can be one float
        return np.where((a == b) | (a != a) & (b != b), 0, np.where(np.isinf(gap), np.nan, gap))


def _last_digits(part: Any) -> Any:
    if not is_float(numbers := _split(part)[1]):
        return 0
    eps = epsilon(numbers.dtype)
    least = float(np.nextafter(*np.array([0, 1], numbers.real.dtype))) / eps  # below it, code may give 0
    return MARGIN * eps * np.nan_to_num(np.abs(_wide(numbers)), posinf=0) + least


def _largest(part: Any) -> float:
    return float(np.nan_to_num(np.abs(_wide(_split(part)[1])), posinf=0).max(initial=0))


class Rounding:
    """What rounding can do to the outcome of `run`. It is measured only when, and as far as, it is needed."""

    def __init__(self, run: Callable[[Runner], Outcome]) -> None:
        self._run = run
        self._spread: dict[str, Any] = {}  # for each element, the furthest that it has been moved
        self._overflows: dict[str, Any] = {}  # and whether it has gone to or from NaN or infinity
        self._shakes = 0
        self.remarks: dict[str, None] = {}

    @functools.cached_property
    def _plain(self) -> tuple[Outcome, list[Any]]:
        shakers: list[Shaker] = []

        def noting(graph: Graph) -> Shaker:
            shakers.append(Shaker(graph))
            return shakers[-1]

        return self._run(noting), shakers[-1].path

    def _measure_more(self) -> bool:
        if self._shakes > SHAKES:
            return False
        other = self._run(functools.partial(Shaker, seed=self._shakes, path=self._plain[1]))
        for what, part in self._plain[0].items():
            if (gap := _distance(part, other.get(what))) is not None:
                self._spread[what] = np.fmax(self._spread.get(what, 0), gap)
                if self._shakes:  # that float64 does not overflow is no matter of rounding
                    self._overflows[what] = self._overflows.get(what, False) | np.isnan(gap)
        self._shakes += 1
        return True

    @functools.cached_property
    def _on_other_paths(self) -> list[Outcome]:
        """Rounding can also tip a condition, and then a solver takes one step more, say."""
        has_conditions = bool(self._plain[1])
        return [
            self._run(functools.partial(Shaker, seed=seed)) for seed in range(1, SHAKES + 1) if has_conditions
        ]

    def _is_within(self, what: str, expected: Any, actual: Any) -> bool:
        gap = _distance(expected, actual)
        if _split(expected)[0] != _split(actual)[0] or gap is None:
            return False
        digits = _last_digits(expected)
        while True:
            is_measured = np.shape(self._spread.get(what, gap)) == gap.shape
            spread, overflows = (
                each.get(what, 0) if is_measured else 0 for each in (self._spread, self._overflows)
            )
            if np.all((gap <= digits + MARGIN * spread) | np.isnan(gap) & (overflows != 0)):
                return True
            if not self._measure_more():
                return False

    def _is_another_path(self, what: str, expected: Any, actual: Any) -> bool:
        """It has to end where some such path does, unless all the paths end close together."""
        for other in (outcome.get(what) for outcome in self._on_other_paths):
            if _split(other)[0] != _split(actual)[0]:
                continue
            if _split(expected)[0] != _split(actual)[0]:
                return True
            moved, left = (np.max(_distance(other, each), initial=0) for each in (expected, actual))
            if left <= moved / MARGIN or left <= MARGIN * moved <= NOTICEABLE * _largest(expected):
                return True
        return False

    def difference(self, expected: Outcome, actual: Outcome) -> str | None:
        """The first that rounding does not explain, in words."""
        for what, before in expected.items():
            now = actual.get(what)
            is_same = self._is_within(what, before, now) if what != ERROR else before == now
            if not is_same and (what == ERROR or not self._is_another_path(what, before, now)):
                return _in_words(what, before, now)
            gap = _distance(before, now)
            if gap is None or np.max(gap, initial=0) > NOTICEABLE * _largest(before) > 0:
                self.remarks[what] = None
        return None

    def remark(self) -> str:
        if not self.remarks:
            return ""
        first, *others = self.remarks
        more = f" and {len(others)} more" if others else ""
        return f"Rounding alone moves {first}{more} by over {NOTICEABLE:.0%}, so runs differ there."

    def spreads(self, what: str) -> Iterator[Any]:
        """How far each element of one part has been moved, and again after each further run."""
        while True:
            yield self._spread.get(what, 0)
            if not self._measure_more():
                return


def _in_words(what: str, expected: Any, actual: Any) -> str:
    if what == ERROR:
        return f"it raises {actual or 'nothing'}, and should raise {expected or 'nothing'}"
    forms = [_split(each)[0] for each in (actual, expected)]
    if isinstance(actual, np.ndarray) and isinstance(expected, np.ndarray):
        if forms[0] != forms[1]:
            return f"{what} is {type_of(actual)}, and should be {type_of(expected)}"
        if actual.size > LISTED:
            worst = np.unravel_index(np.argmax(_distance(expected, actual)), actual.shape)
            what, actual, expected = f"{what} at {[*map(int, worst)]}", actual[worst], expected[worst]
    texts = [repr(x) if numbers_in(x) is None else describe(x) for x in (actual, expected)]
    if texts[0] == texts[1]:  # they differ beyond the digits that are usually shown
        texts = [str(np.asarray(x).tolist()) for x in (actual, expected)]
    return f"{what} is {texts[0]}, and should be {texts[1]}"
