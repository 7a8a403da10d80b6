"""Transforms of a sequence of tokens, or of their numbers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from msnb.core.data import Array
from msnb.dataset.rows import Transform
from msnb.dataset.text.vocabulary import to_str, words_of
from msnb.nn.arguments import count, flag

__all__ = ["AddToken", "Ngram", "SlidingWindow", "Truncate", "TruncateSequencePair"]


def _sequence(tokens: ArrayLike) -> Array:
    if not np.ndim(tokens):
        raise ValueError("a sequence of tokens is needed, and this is one value. Put a tokenizer first")
    return np.array(tokens)


@dataclass
class AddToken(Transform):
    """Adds a token at the beginning of each sequence, or at its end."""

    token: str
    begin: bool = True

    def __call__(self, tokens: ArrayLike) -> Array:
        tokens = to_str(_sequence(tokens))
        added = np.full((*tokens.shape[:-1], 1), self.token)
        return np.concatenate([added, tokens] if flag("begin", self.begin) else [tokens, added], -1)


@dataclass
class Truncate(Transform):
    """Keeps at most the first `max_seq_len` tokens of each sequence."""

    max_seq_len: int

    def __call__(self, tokens: ArrayLike) -> Array:
        return _sequence(tokens)[..., : count("max_seq_len", self.max_seq_len)]


@dataclass
class TruncateSequencePair(Transform):
    """Shortens the longer of two sequences, or else the second, until both together have `max_length`."""

    max_length: int

    def __call__(self, first: ArrayLike, second: ArrayLike) -> tuple[Array, Array]:
        first, second, room = _sequence(first), _sequence(second), count("max_length", self.max_length, 0)
        first = first[: max(room - len(second), room - room // 2)]
        return first, second[: room - len(first)]


@dataclass
class SlidingWindow(Transform):
    """Every run of `width` neighbours along `axis`, on a new axis after that one."""

    width: int
    axis: int = 0

    def __call__(self, tokens: ArrayLike) -> Array:
        tokens, width = _sequence(tokens), count("width", self.width)
        starts = np.arange(tokens.shape[self.axis] - width + 1)
        return tokens.take(starts[:, None] + np.arange(width), self.axis)


@dataclass
class Ngram(Transform):
    """Every run of `n` tokens, joined, for each `n` in turn. A pad is a token and its most repeats."""

    n: int | Sequence[int]
    left_pad: tuple[str, int] = ("", 0)
    right_pad: tuple[str, int] = ("", 0)
    separator: str = " "

    def __call__(self, tokens: ArrayLike) -> Array:
        words, grams = words_of(_sequence(tokens)), []
        for n in np.ravel(self.n).tolist():
            left, right = (
                [pad] * min(most, count("n", n) - 1) for pad, most in (self.left_pad, self.right_pad)
            )
            padded = left + words + right
            grams += [self.separator.join(padded[i : i + n]) for i in range(len(padded) - n + 1)] or [""]
        return np.array(grams, str)
