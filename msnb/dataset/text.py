"""Transforms of text: splitting it into tokens, and numbering those."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from msnb.core.data import Array
from msnb.dataset.pipeline import Columns, Dataset

__all__ = ["Lookup", "PythonTokenizer", "Vocab"]


@dataclass
class PythonTokenizer:
    tokenizer: Callable[[str], Sequence[str]]

    def __call__(self, text: Any) -> Array:
        return np.array(self.tokenizer(np.asarray(text).item()), str)


class Vocab:
    def __init__(self, ids: dict[str, int]) -> None:
        self._ids = ids

    @classmethod
    def from_list(cls, word_list: Sequence[str], special_tokens: Sequence[str] | None = None) -> Vocab:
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
        return dict(self._ids)


@dataclass
class Lookup:
    vocab: Vocab
    unknown_token: str | None = None

    def __call__(self, tokens: Any) -> Array:
        ids, tokens = self.vocab._ids, np.asarray(tokens)
        words = [word if word in ids else self.unknown_token or word for word in map(str, tokens.flat)]
        if missing := [word for word in words if word not in ids]:
            raise KeyError(f"{missing[0]!r} is not in the vocabulary. Give `unknown_token` a word that is")
        return np.array([ids[word] for word in words], np.int32).reshape(tokens.shape)
