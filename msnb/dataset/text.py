"""Transforms of text: splitting it into tokens, and numbering those."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from msnb.core.data import Array
from msnb.dataset.pipeline import Dataset
from msnb.dataset.rows import Columns

__all__ = ["Lookup", "PythonTokenizer", "Vocab"]


@dataclass
class PythonTokenizer:
    """Splits a string into an array of tokens, with a function such as `str.split`."""

    tokenizer: Callable[[str], Sequence[str]]

    def __call__(self, text: ArrayLike) -> Array:
        return np.array(self.tokenizer(np.asarray(text).item()), str)


class Vocab:
    """A number for each word. Make one with `from_list` or `from_dataset`."""

    def __init__(self, ids: dict[str, int]) -> None:
        self._ids = ids

    @classmethod
    def from_list(cls, word_list: Sequence[str], special_tokens: Sequence[str] | None = None) -> Vocab:
        """Numbers the special tokens from 0, and then the words."""
        words = dict.fromkeys([*(special_tokens or ()), *word_list])
        return cls({word: number for number, word in enumerate(words)})

    @classmethod
    def from_dataset(
        cls, dataset: Dataset, columns: Columns | None = None, *, special_tokens: Sequence[str] | None = None
    ) -> Vocab:
        """The commonest words come first, and equally common ones in alphabetical order."""
        rows = dataset.create_tuple_iterator(columns, num_epochs=1, output_numpy=True)
        counts = Counter(str(word) for row in rows for column in row for word in column.flat)
        return cls.from_list(sorted(counts, key=lambda word: (-counts[word], word)), special_tokens)

    def vocab(self) -> dict[str, int]:
        """A dict from each word to its number."""
        return dict(self._ids)


@dataclass
class Lookup:
    """Gives each token its number. One that is not in `vocab` gets that of `unknown_token`."""

    vocab: Vocab
    unknown_token: str | None = None

    def __call__(self, tokens: ArrayLike) -> Array:
        ids, tokens = self.vocab._ids, np.asarray(tokens)
        words = [word if word in ids else self.unknown_token or word for word in map(str, tokens.flat)]
        if missing := [word for word in words if word not in ids]:
            raise KeyError(f"{missing[0]!r} is not in the vocabulary. Give `unknown_token` a word that is")
        return np.array([ids[word] for word in words], np.int32).reshape(tokens.shape)
