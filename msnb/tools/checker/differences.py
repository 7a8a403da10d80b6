"""Finite differences, which check a gradient by a way that uses no gradient rule.

A difference has an error of its own: a long step sees the function bend, and a short one sees it round.
So a gradient is wrong only if it is further from the best of many steps than both their errors allow.
"""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from msnb.backends.describing import describe
from msnb.core.data import Array, Rows
from msnb.tools.checker.outcomes import LISTED, NOTICEABLE
from msnb.tools.checker.rounding import MARGIN, as_kind_of, as_reals, epsilon, widened

STEPS = (1e-6, 1e-4, 1e-2, 1e-3, 1e-5, 1e-8, 1e-1, 1e-10)
"""Shares of each element's size, the likeliest first. The long ones suit a kernel that is in float32."""

SHORTER = (0.37, 0.61, 0.83, 0.47, 0.71, 0.53)
"""Shares of a step. Their differences should all agree, and how far they do not is the error."""

DIGITS = 1e-4
"""A rule may be this far off, besides rounding, as it is if it writes 0.7979 for the root of 2 / pi."""

BANDS = 8

Weights = Mapping[int, Array]
"""By the position of a result: what each of its elements counts for in the sum that is differentiated."""


class Verdict(enum.IntEnum):
    """Of several directions, the highest counts."""

    UNKNOWN = enum.auto()  # no step gives a slope
    RIGHT = enum.auto()
    ROUNDED = enum.auto()  # far off, but no further than rounding can take it
    CORNER = enum.auto()
    WRONG = enum.auto()


class Estimate(NamedTuple):
    error: float
    slope: float
    step: float


def _numbers(result: Any) -> Any:
    return widened(result.values if isinstance(result, Rows) else result)


class Function:
    """The weighted sum of the results of `run(nudge, seed)`, near `point`. A seed shakes the run."""

    def __init__(self, run: Callable[[Array, int], Sequence[Any]], point: Array, weights: Weights) -> None:
        self.run: Callable[[Array, int], Sequence[Any]] = lambda nudge, seed: run(
            as_kind_of(point, nudge), seed
        )
        self.point, self.weights = as_reals(widened(point)), weights
        size = np.nan_to_num(np.abs(self.point), posinf=0)
        typical = float(size[size > 0].mean()) if size.any() else 1.0
        self.own_size, self.even_size = np.where(size > 0, size, typical), np.maximum(size, typical)
        self._base = self.run(np.zeros(self.point.shape), 0)

    def change(self, nudge: Array, seed: int = 0) -> float:
        """Each element is taken from its own first value, so that a large one hides no small change."""
        try:
            results = self.run(nudge, seed)
            changes = ((_numbers(results[i]) - _numbers(self._base[i]), w) for i, w in self.weights.items())
            return float(
                sum(np.sum(np.where(w == 0, 0, change * widened(w).conj()).real) for change, w in changes)
            )
        except Exception:  # the nudge has left the function's domain
            return math.nan

    def slope(self, direction: Array, step: float) -> float:
        return (self.change(step * direction) - self.change(-step * direction)) / (2 * step)

    @functools.cached_property
    def noise(self) -> float:
        changes = (self.change(np.zeros(self.point.shape), seed) for seed in (1, 2, 3, 4))
        return max((abs(each) for each in changes if math.isfinite(each)), default=0)

    def estimate(self, direction: Array, step: float, tries: int = 1) -> Estimate:
        slopes = [self.slope(direction, step * share) for share in (*SHORTER[:tries], 1)]
        error = 2 * float(np.ptp(slopes)) + MARGIN * self.noise / step
        return Estimate(error if math.isfinite(error) else math.inf, slopes[0], step)

    @property
    def least_slope(self) -> float:
        """What a step of a hundredth can just tell from 0."""
        return 100 * MARGIN * self.noise

    def best_estimate(self, direction: Array, claimed: float) -> Estimate:
        """It stops at a step that is good enough to judge the claim by."""
        estimates = []
        for step in STEPS:
            estimates.append(last := self.estimate(direction, step))
            if last.slope and last.error <= max(
                DIGITS * abs(last.slope), DIGITS * abs(claimed), 2 * self.least_slope
            ):
                break
        # A short step can be lost in a kernel's rounding. Then it finds a slope of 0, and is very sure of it.
        is_clear = any(each.error < abs(each.slope) / 10 for each in estimates if each.step < max(STEPS))
        return min(each for each in estimates if each.slope or not is_clear)

    def has_corner(self, direction: Array, step: float, allowed: float) -> bool:
        """The slopes on the two sides of a smooth point come together as the step shrinks."""
        long, short = (
            abs(self.change(each * direction) + self.change(-each * direction)) / each
            for each in (step, step * SHORTER[0])
        )
        return short > max(0.7 * long, allowed + 4 * MARGIN * self.noise / step)

    def is_smooth(self, index: int) -> bool:
        """Whether it has one finite slope by this element."""
        direction = _only(self.own_size, [index])
        allowed = DIGITS * abs(self.slope(direction, STEPS[1]))
        return not self.is_steep(index) and not self.has_corner(direction, STEPS[1], allowed)

    def is_steep(self, index: int) -> bool:
        """Whether it has no finite slope by one element, as `sqrt` has none at 0."""
        direction = _only(self.own_size, [index])
        for side in (direction, -direction):
            long, short = (abs(self.change(step * side)) / step for step in (1e-4, 1e-8))
            if not math.isfinite(short) or short > 2 * long + MARGIN * self.noise / 1e-8:
                return True
        return False


def _only(direction: Array, indices: Array | list[int]) -> Array:
    part = np.zeros(np.shape(direction))
    part.flat[indices] = np.ravel(direction)[indices]
    return part


class Comparison:
    """A gradient against the slope. `spreads` gives ever wider bounds on the rounding of its elements."""

    def __init__(
        self, function: Function, gradient: Array, spreads: Callable[[], Iterable[Any]], bands: int = 0
    ) -> None:
        self._is_paired, gradient = np.iscomplexobj(gradient), as_reals(gradient)
        self.function, self.spreads, self._is_finite = function, spreads, np.isfinite(gradient)
        self.gradient = np.where(self._is_finite, widened(gradient), 0)
        self._epsilon = epsilon(gradient.dtype)
        self.verdict, self._direction, self._step = Verdict.UNKNOWN, np.zeros(0), 0.0
        for direction, is_band in self._directions(bands):
            self.verdict = max(self.verdict, self._along(direction * self._is_finite, is_band))
            if self.verdict is Verdict.WRONG:
                break

    def _directions(self, bands: int) -> Iterator[tuple[Array, bool]]:
        """Uphill shows a wrong size, and a random way a wrong place. A band lets small elements count."""
        function, random, shape = self.function, np.random.default_rng(1), self.gradient.shape
        uphill = np.where(self.gradient < 0, -1, 1) * random.uniform(0.5, 1.5, shape)
        yield uphill * function.own_size, False
        if self.gradient.size > 1 or np.any(function.own_size != function.even_size):
            yield random.choice([-1, 1], shape) * random.uniform(0.5, 1.5, shape) * function.even_size, False
        if bands and self.gradient.size > 1:
            for band in np.array_split(np.argsort(self.gradient, axis=None), min(bands, self.gradient.size)):
                yield _only(uphill * function.even_size, band), True

    def _along(self, direction: Array, is_band: bool) -> Verdict:
        function, terms = self.function, np.ravel(self.gradient * direction)
        claimed = float(terms.sum())
        size = max(abs(claimed), float(np.linalg.norm(terms)))
        allowed = DIGITS * size
        if abs(function.slope(direction, STEPS[0]) - claimed) <= allowed:
            return Verdict.RIGHT
        best = function.best_estimate(direction, claimed)
        if not math.isfinite(best.error):
            return Verdict.UNKNOWN
        gap = abs(best.slope - claimed)
        if gap <= allowed + best.error:
            return (
                Verdict.RIGHT if best.error <= max(size / 10, 2 * function.least_slope) else Verdict.UNKNOWN
            )
        if function.has_corner(direction, best.step, allowed):
            return Verdict.CORNER
        usual = float(np.abs(self.gradient).mean() * np.linalg.norm(np.ravel(direction))) if is_band else 0
        for spread in self.spreads():
            spread = np.asarray(spread)[..., None] if self._is_paired else spread
            rounding = float(np.sum(spread * np.abs(direction)))
            # Where a rule's terms cancel, the error in its constants does not. Rounding shows their size.
            terms_size = min(usual, rounding / self._epsilon)
            if gap <= allowed + DIGITS * terms_size + best.error + MARGIN * rounding:
                is_far = gap > NOTICEABLE * size and abs(best.slope) > best.error + function.least_slope
                return Verdict.ROUNDED if is_far else Verdict.RIGHT
        # Two steps may have agreed by chance, as they can if a kernel stops at a tolerance of its own.
        error = function.estimate(direction, best.step, len(SHORTER)).error
        if gap <= allowed + error:
            return Verdict.RIGHT if error <= size / 10 else Verdict.UNKNOWN
        self._direction, self._step = direction, best.step
        return Verdict.WRONG

    def _slope_at(self, index: int) -> float:
        size = np.ravel(np.abs(self._direction))[index] or np.ravel(self.function.even_size)[index]
        slope = self.function.slope(
            _only(np.full(self.gradient.shape, size), [index]), self._step * SHORTER[0]
        )
        digits = slope if abs(slope) * self._step > MARGIN * self.function.noise else 0
        return float(f"{digits / size:.5g}")

    def _worst(self) -> int:
        """The gap is a sum over the elements, so halving finds one that has much of it."""

        def gap(indices: Array) -> float:
            part = _only(self._direction, indices)
            return abs(
                self.function.slope(part, self._step * SHORTER[0]) - float(np.sum(self.gradient * part))
            )

        indices = np.flatnonzero(self._direction)
        while len(indices) > 1:
            indices = max(np.array_split(indices, 2), key=gap)
        return int(indices[0])

    def in_words(self) -> tuple[str, str, str]:
        """Of a wrong gradient: the place, what it is there, and what the slope is."""
        point, shape = self.function.point, self.gradient.shape
        if self.gradient.size <= LISTED:
            slopes = np.reshape([*map(self._slope_at, range(self.gradient.size))], shape)
            return f"at {_line(point)}", _line(self.gradient), _line(slopes)
        index = self._worst()
        place = (
            f"at element {[*map(int, np.unravel_index(index, shape))]}, which is {_line(point.flat[index])}"
        )
        return place, _line(self.gradient.flat[index]), _line(self._slope_at(index))


def _line(numbers: Array | float) -> str:
    return " ".join(describe(np.asarray(numbers) + 0.0).split())


def random_weights(result: Any, random: np.random.Generator) -> Array:
    """With all ones, the gradient of a softmax would be 0 whatever its rule. A masked `-inf` gets none."""
    numbers = result.values if isinstance(result, Rows) else result
    weights = as_kind_of(numbers, random.uniform(0.5, 1.5, as_reals(numbers).shape))
    return np.asarray(weights * np.isfinite(numbers), numbers.dtype)


def unit_weights(weights: Weights) -> dict[int, Array]:
    return {index: np.asarray(each != 0, each.dtype) for index, each in weights.items()}
