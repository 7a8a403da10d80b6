"""Between words and numbers."""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from msnb.core.data import Array
from msnb.dataset.parsing import read_text
from msnb.dataset.pipeline import Dataset
from msnb.dataset.rows import Columns, Transform, is_text
from msnb.ir import dtypes
from msnb.nn.arguments import count, flag

__all__ = ["Lookup", "ToNumber", "Vocab", "to_bytes", "to_str"]


def to_str(array: ArrayLike, encoding: str = "utf8") -> Array:
    """An array of bytes as one of strings."""
    array = np.asarray(array)
    if array.size and not is_text(array):
        raise TypeError(f"text is needed, and this is an array of {array.dtype}")
    return np.asarray(
        np.char.decode(array, encoding) if np.issubdtype(array.dtype, np.bytes_) else array.astype(str)
    )


def to_bytes(array: ArrayLike, encoding: str = "utf8") -> Array:
    """An array of strings as one of bytes."""
    array = np.array(array)
    return (
        array
        if np.issubdtype(array.dtype, np.bytes_)
        else np.asarray(np.char.encode(to_str(array), encoding))
    )


def words_of(tokens: ArrayLike) -> list[str]:
    return list(to_str(tokens).ravel().tolist())


def _trimmed(word: str) -> str:
    """In a vocabulary of characters, one space is a word."""
    return word if len(word) == 1 else word.strip(" \t")


class Vocab:
    """A number for each word. Make one with `from_list`, `from_dict`, `from_file` or `from_dataset`."""

    def __init__(self, ids: Mapping[str, int] | None = None) -> None:
        self._ids = dict(ids or {})
        self._words = {number: word for word, number in self._ids.items()}

    @classmethod
    def from_dict(cls, word_dict: Mapping[str, int]) -> Vocab:
        """With the numbers that are given."""
        return cls({word: count(word, number, 0) for word, number in word_dict.items()})

    @classmethod
    def from_list(
        cls, word_list: Iterable[str], special_tokens: Sequence[str] | None = None, special_first: bool = True
    ) -> Vocab:
        """Numbers the words from 0, with the special tokens before or after them."""
        special = dict.fromkeys(special_tokens or ())
        words = dict.fromkeys(word for word in word_list if word not in special)
        ordered = special | words if flag("special_first", special_first) else words | special
        return cls({word: number for number, word in enumerate(ordered)})

    @classmethod
    def from_file(
        cls, file_path: str | os.PathLike[str], delimiter: str = "", vocab_size: int | None = None,
        special_tokens: Sequence[str] | None = None, special_first: bool = True,
    ) -> Vocab:  # fmt: skip
        """A word from each line of a UTF-8 file: all of the line, or what comes before `delimiter`."""
        lines = read_text(file_path).split("\n")
        while len(lines) > 1 and not _trimmed(lines[-1]):
            lines.pop()
        kept = lines if vocab_size in (None, -1) else lines[: count("vocab_size", vocab_size)]
        numbers: dict[str, int] = {}
        for number, line in enumerate(kept, 1):
            # To leave a line out would move the number of every word after it.
            if not (word := _trimmed(line.split(delimiter)[0] if delimiter else line)):
                raise ValueError(f"cannot read {file_path}: line {number} has no word")
            if word in (special_tokens or ()) or numbers.setdefault(word, number) != number:
                raise ValueError(f"cannot read {file_path}: {word!r}, at line {number}, has a number already")
        return cls.from_list(numbers, special_tokens, special_first)

    @classmethod
    def from_dataset(
        cls, dataset: Dataset, columns: Columns | None = None,
        freq_range: tuple[int | None, int | None] | None = None, top_k: int | None = None,
        special_tokens: Sequence[str] | None = None, special_first: bool = True,
    ) -> Vocab:  # fmt: skip
        """The commonest words come first, and equally common ones in alphabetical order.

        Only the `top_k` first are kept, of those whose count is within `freq_range`.
        """
        rows = dataset.create_tuple_iterator(columns, num_epochs=1, output_numpy=True)
        counts = Counter(word for row in rows for column in row for word in words_of(column))
        least, most = freq_range or (None, None)
        words = [
            word for word in counts if (least or 0) <= counts[word] <= (math.inf if most is None else most)
        ]
        words.sort(key=lambda word: (-counts[word], word))
        return cls.from_list(
            words[: None if top_k is None else count("top_k", top_k)], special_tokens, special_first
        )

    def vocab(self) -> dict[str, int]:
        """A dict from each word to its number."""
        return dict(self._ids)

    def tokens_to_ids(self, tokens: ArrayLike) -> int | list[int]:
        """The number of each token, or -1 for an unknown one. As in MindSpore, one alone is not in a list."""
        ids = [self._ids.get(word, -1) for word in words_of(tokens)]
        return ids[0] if len(ids) == 1 else ids

    def ids_to_tokens(self, ids: ArrayLike) -> str | list[str]:
        """The token of each number, or "" for an unknown one. As in MindSpore, one alone is not in a list."""
        words = [self._words.get(number, "") for number in np.ravel(ids).tolist()]
        return words[0] if len(words) == 1 else words


@dataclass
class Lookup(Transform):
    """Gives each token its number. One that is not in `vocab` gets that of `unknown_token`."""

    vocab: Vocab
    unknown_token: str | None = None
    data_type: dtypes.DType | DTypeLike = dtypes.int32

    def __call__(self, tokens: ArrayLike) -> Array:
        ids = self.vocab._ids
        words = [word if word in ids else self.unknown_token or word for word in words_of(tokens)]
        if missing := [word for word in words if word not in ids]:
            raise KeyError(f"{missing[0]!r} is not in the vocabulary. Give `unknown_token` a word that is")
        numbers = np.array([ids[word] for word in words], dtypes.to_numpy(self.data_type))
        return numbers.reshape(np.shape(tokens))


@dataclass
class ToNumber(Transform):
    """Reads each string as a number. One that the dtype cannot hold is an error."""

    data_type: dtypes.DType | DTypeLike

    def __call__(self, text: ArrayLike) -> Array:
        dtype = np.dtype(dtypes.to_numpy(self.data_type))
        read = float if dtypes.is_float(dtype) else int
        with np.errstate(over="raise"):
            return np.array([*map(read, words_of(text))], dtype).reshape(np.shape(text))
