"""Tidying text, and splitting it into tokens."""

from __future__ import annotations

import enum
import re
import string
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from msnb.core.data import Array
from msnb.dataset.rows import Transform
from msnb.dataset.text.vocabulary import Vocab, words_of
from msnb.nn.arguments import flag

__all__ = [
    "BasicTokenizer", "BertTokenizer", "CaseFold", "NormalizeForm", "NormalizeUTF8", "PythonTokenizer",
    "RegexReplace", "RegexTokenizer", "UnicodeCharTokenizer", "WhitespaceTokenizer", "WordpieceTokenizer",
]  # fmt: skip


class NormalizeForm(enum.IntEnum):
    """One of Unicode's normal forms, or none."""

    NONE = 0
    NFC = 1
    NFKC = 2
    NFD = 3
    NFKD = 4


def _normalized(text: str, form: NormalizeForm) -> str:
    name: Any = NormalizeForm(form).name
    return unicodedata.normalize(name, text) if form else text


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def _each(change: Callable[[str], str], text: ArrayLike) -> Array:
    return np.array([*map(change, words_of(text))], str).reshape(np.shape(text))


class CaseFold(Transform):
    """Lower case, in the normal form NFKC, so that all spellings of a word agree."""

    def __call__(self, text: ArrayLike) -> Array:
        return _each(_folded, text)


@dataclass
class NormalizeUTF8(Transform):
    """Brings each string into one of Unicode's normal forms."""

    normalize_form: NormalizeForm = NormalizeForm.NFKC

    def __call__(self, text: ArrayLike) -> Array:
        return _each(lambda each: _normalized(each, self.normalize_form), text)


@dataclass
class RegexReplace(Transform):
    """Replaces the matches of one of Python's patterns. In `replace`, `$1` is the first group."""

    pattern: str
    replace: str
    replace_all: bool = True

    def __post_init__(self) -> None:
        self._pattern = re.compile(self.pattern)
        # A backslash makes the next character plain, as in MindSpore.
        self._parts = re.findall(r"\$(\d)|\\?(.)", self.replace, re.DOTALL)
        flag("replace_all", self.replace_all)

    def __call__(self, text: ArrayLike) -> Array:
        def replacement(match: re.Match[str]) -> str:
            return "".join(plain or match[int(group)] or "" for group, plain in self._parts)

        return _each(lambda each: self._pattern.sub(replacement, each, 0 if self.replace_all else 1), text)


def _one_string(text: ArrayLike) -> str:
    if len(strings := words_of(text)) != 1:
        raise ValueError(
            f"a tokenizer takes one string, and this has shape {np.shape(text)}. Map before you batch"
        )
    return strings[0]


@dataclass
class PythonTokenizer:
    """Splits a string into an array of tokens, with a function such as `str.split`."""

    tokenizer: Callable[[str], Sequence[str]]

    def __call__(self, text: ArrayLike) -> Array:
        return np.array(self.tokenizer(_one_string(text)), str)


class _Token(NamedTuple):
    text: str
    start: int  # in bytes of UTF-8
    end: int


def _placed(pieces: Iterable[str], start: int = 0) -> Iterator[_Token]:
    for piece in pieces:
        yield _Token(piece, start, start := start + len(piece.encode()))


class _Tokenizer(Transform):
    """With `with_offsets`, it gives two more columns: the byte at which each token starts, and ends."""

    with_offsets: bool

    def __call__(self, text: ArrayLike) -> Any:
        words, *offsets = zip(*([*self._tokens(text)] or [_Token("", 0, 0)]))
        tokens = np.array(words, str)
        return (tokens, *np.array(offsets, np.uint32)) if flag("with_offsets", self.with_offsets) else tokens

    def _tokens(self, text: ArrayLike) -> Iterable[_Token]:
        raise NotImplementedError


@dataclass
class WhitespaceTokenizer(_Tokenizer):
    """Splits a string at white space. `with_offsets` adds columns for each token's first and last byte."""

    with_offsets: bool = False

    def _tokens(self, text: ArrayLike) -> Iterable[_Token]:
        return (each for each in _placed(re.findall(r"\s+|\S+", _one_string(text))) if each.text.strip())


@dataclass
class UnicodeCharTokenizer(_Tokenizer):
    """Splits a string into its characters."""

    with_offsets: bool = False

    def _tokens(self, text: ArrayLike) -> Iterable[_Token]:
        return _placed(_one_string(text))


@dataclass
class RegexTokenizer(_Tokenizer):
    """Splits a string at the matches of a pattern. Those that match `keep_delim_pattern` are tokens too."""

    delim_pattern: str
    keep_delim_pattern: str = ""
    with_offsets: bool = False

    def _tokens(self, text: ArrayLike) -> Iterable[_Token]:
        whole = _one_string(text)
        cuts = [
            0,
            *(end for match in re.finditer(self.delim_pattern, whole) for end in match.span()),
            len(whole),
        ]
        for number, token in enumerate(_placed(whole[start:end] for start, end in zip(cuts, cuts[1:]))):
            is_delimiter = number % 2
            if token.text and (not is_delimiter or re.fullmatch(self.keep_delim_pattern, token.text)):
                yield token


@dataclass
class WordpieceTokenizer(_Tokenizer):
    """Splits each word into the longest pieces that `vocab` has. Later ones start with `suffix_indicator`."""

    vocab: Vocab
    suffix_indicator: str = "##"
    max_bytes_per_token: int = 100
    unknown_token: str = "[UNK]"
    with_offsets: bool = False

    def _tokens(self, text: ArrayLike) -> Iterable[_Token]:
        return (piece for word in words_of(text) for piece in self._pieces(next(_placed([word]))))

    def _pieces(self, word: _Token) -> list[_Token]:
        unknown = [word._replace(text=self.unknown_token or word.text)]
        if word.end - word.start > self.max_bytes_per_token:
            return unknown
        rest, pieces = word.text, list[_Token]()
        while rest:
            mark, start = (self.suffix_indicator, pieces[-1].end) if pieces else ("", word.start)
            size = next((n for n in range(len(rest), 0, -1) if mark + rest[:n] in self.vocab._ids), 0)
            if not size:
                return unknown
            pieces.append(_Token(mark + rest[:size], start, start + len(rest[:size].encode())))
            rest = rest[size:]
        return pieces


_RESERVED = re.compile(r"(\[(?:CLS|SEP|UNK|PAD|MASK|unused\d+)\])")


def _stands_alone(character: str) -> bool:
    """Punctuation, and the Chinese characters, between which there are no spaces."""
    return (
        character in string.punctuation
        or unicodedata.category(character).startswith("P")
        or unicodedata.name(character, "").startswith(("CJK UNIFIED", "CJK COMPATIBILITY IDEOGRAPH"))
    )


@dataclass
class BasicTokenizer(_Tokenizer):
    """Splits at white space, and around punctuation and Chinese characters, as BERT does.

    `lower_case` also drops accents. `preserve_unused_token` keeps "[CLS]" and its like whole.
    """

    lower_case: bool = False
    keep_whitespace: bool = False
    normalization_form: NormalizeForm = NormalizeForm.NONE
    preserve_unused_token: bool = True
    with_offsets: bool = False

    def _tokens(self, text: ArrayLike) -> Iterable[_Token]:
        whole = _one_string(text)
        parts = _RESERVED.split(whole) if self.preserve_unused_token else [whole]
        pieces = (each for i, part in enumerate(parts) for each in ([part] if i % 2 else self._split(part)))
        return (token for token in _placed(pieces) if self.keep_whitespace or token.text.strip())

    def _split(self, text: str) -> Iterator[str]:
        if self.lower_case:
            text = "".join(
                each
                for each in unicodedata.normalize("NFD", _folded(text))
                if unicodedata.category(each) != "Mn"
            )
        else:
            text = _normalized(text, self.normalization_form)
        shown = (" " if unicodedata.category(each) in ("Cc", "Cf") else each for each in text)
        marked = "".join(f"\0{each}\0" if _stands_alone(each) else each for each in shown)
        return iter(re.findall(r"\s+|[^\s\0]+", marked))


@dataclass
class BertTokenizer(_Tokenizer):
    """`BasicTokenizer`, and then `WordpieceTokenizer`."""

    vocab: Vocab
    suffix_indicator: str = "##"
    max_bytes_per_token: int = 100
    unknown_token: str = "[UNK]"
    lower_case: bool = False
    keep_whitespace: bool = False
    normalization_form: NormalizeForm = NormalizeForm.NONE
    preserve_unused_token: bool = True
    with_offsets: bool = False

    def _tokens(self, text: ArrayLike) -> Iterable[_Token]:
        words = BasicTokenizer(
            self.lower_case, self.keep_whitespace, self.normalization_form, self.preserve_unused_token
        )
        pieces = WordpieceTokenizer(
            self.vocab, self.suffix_indicator, self.max_bytes_per_token, self.unknown_token
        )
        return (piece for word in words._tokens(text) for piece in pieces._pieces(word))
