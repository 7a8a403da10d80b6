"""Which magics there are, the options of each, and how those of `%%graph_mode` are read."""

from __future__ import annotations

import argparse
import keyword
import math
import shlex
from dataclasses import dataclass
from typing import NoReturn

from msnb.context import MAX_DEVICES

VIEWS = ("ir", "effects", "grad", "formula", "shard", "code", "text", "none")
FLAGS = ("--grad", "--show", "--name", "--devices", "--interact")
CELL_MAGICS = {"graph_mode": "graph_mode", "pynative_mode": "pynative_mode", "ir": "ir_cell"}  # to methods
LINE_MAGICS = "ir monad grad_graph shard_plan graph_debug graph_check graph_profile layers".split()
OPTIONS = {
    "%%graph_mode": FLAGS,
    "%%ir": FLAGS,
    "%shard_plan": ("--devices",),
    "%graph_debug": ("--grad",),
    "%graph_profile": ("--memory",),
}


class OptionError(ValueError):
    """Its arguments are a headline, advice, and the word at fault."""

    def __init__(self, headline: str, detail: str = "", word: str = "") -> None:
        super().__init__(headline)
        self.detail, self.word = detail, word


@dataclass(frozen=True)
class Range:
    name: str
    low: float
    high: float
    step: float | None = None


@dataclass(frozen=True)
class Options:
    grad: tuple[str, ...] = ()
    show: str | None = None
    name: str | None = None
    interact: tuple[Range, ...] = ()
    devices: int | None = None


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise OptionError(message, f"The options are {', '.join(FLAGS)}. Run `%%graph_mode?` to read more.")


def parse_options(line: str) -> Options:
    parser = _Parser(add_help=False, allow_abbrev=False)
    for flag in ("--grad", "--interact"):
        parser.add_argument(flag, nargs="+", action="extend", default=[])
    for flag in ("--show", "--name", "--devices"):
        parser.add_argument(flag)
    try:
        words = shlex.split(line, comments=True)
    except ValueError as error:
        parser.error(str(error).lower())
    given = parser.parse_args(words)
    if given.show not in (None, *VIEWS):
        raise OptionError(
            f"there is no view `{given.show}`", f"The views are {', '.join(VIEWS)}.", given.show
        )
    if given.name is not None and (not given.name.isidentifier() or keyword.iskeyword(given.name)):
        raise OptionError(f"`{given.name}` cannot be the name of a variable", word=given.name)
    ranges = tuple(map(_range, _items(given.interact, "--interact")))
    if len({each.name for each in ranges}) < len(ranges):
        raise OptionError("`--interact` names a variable twice", word="--interact")
    grad = tuple(dict.fromkeys(_items(given.grad, "--grad")))
    devices = None if given.devices is None else device_count(given.devices)
    return Options(grad, given.show, given.name, ranges, devices)


def device_count(word: str) -> int:
    if not (word.isascii() and word.isdigit() and len(word) < 10 and 1 <= int(word) <= MAX_DEVICES):
        headline = f"`--devices` takes a whole number from 1 to {MAX_DEVICES:,}, not `{word}`"
        raise OptionError(headline, "Write it as in `--devices 8`.", word or "--devices")
    return int(word)


def _items(words: list[str], flag: str) -> list[str]:
    """Commas and spaces both separate."""
    items = " ".join(words).replace(",", " ").split()
    if words and not items:
        raise OptionError(f"`{flag}` names no variable", word=flag)
    return items


def _range(text: str) -> Range:
    name, _, limits = text.partition("=")
    try:
        numbers = [float(part) for part in limits.split(":")]
    except ValueError:
        numbers = []
    is_range = (
        len(numbers) in (2, 3) and all(map(math.isfinite, numbers)) and 0 < numbers[1] - numbers[0] < math.inf
    )
    if (
        not all(map(str.isidentifier, name.split(".")))
        or not is_range
        or any(step <= 0 for step in numbers[2:])
    ):
        advice = "Write `name=low:high` or `name=low:high:step`, with low below high, as in `a=0:1`."
        raise OptionError(f"`{text}` is not a range for a slider", advice, text)
    return Range(name, *numbers)
