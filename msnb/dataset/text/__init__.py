"""Transforms of text: splitting it into tokens, numbering those, and shaping their sequences."""

# ruff: noqa: F403
from msnb.dataset.text import sequences, tokenizers, vocabulary
from msnb.dataset.text.sequences import *
from msnb.dataset.text.tokenizers import *
from msnb.dataset.text.vocabulary import *
from msnb.ops.declaring import missing_name

__all__ = sorted(name for part in (sequences, tokenizers, vocabulary) for name in part.__all__)


def __getattr__(name: str) -> object:
    raise missing_name(__name__, name, __all__)
