"""What IPython asks of msnb about a cell's text before it runs: completions, and two rewritings."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import Any

from IPython.core.completer import CompletionContext, SimpleCompletion, SimpleMatcherResult, context_matcher
from IPython.core.getipython import get_ipython

from msnb.notebook.modes import awaits
from msnb.notebook.options import CELL_MAGICS, LINE_MAGICS, OPTIONS, VIEWS


def awaiting(shell: Any, lines: list[str]) -> list[str]:
    """An input transformer. A magic cannot wait, so it gives a coroutine for IPython to await."""
    if len(lines) == 1 and lines[0].startswith("get_ipython().run_cell_magic('pynative_mode',"):
        call: Any = ast.parse(lines[0], mode="eval").body
        if awaits(shell.input_transformer_manager.transform_cell(call.args[-1].value)):
            return [f"await {lines[0]}"]
    return lines


def ending_at_a_late_magic(lines: list[str]) -> list[str]:
    """An input transformer. What follows may not be Python, and a SyntaxError would hide the real fault."""
    calls = tuple(f"get_ipython().run_line_magic('%{name}'," for name in CELL_MAGICS)
    return next((lines[: index + 1] for index, line in enumerate(lines) if line.startswith(calls)), lines)


@context_matcher(identifier="msnb")  # type: ignore[untyped-decorator]
def completions(context: CompletionContext) -> SimpleMatcherResult:
    """On the line of one of our magics: its options, the views after `--show`, or the notebook's names."""
    token = context.token
    magic, *before = context.text_until_cursor.removesuffix(token).split() or [""]
    is_cell_magic = magic.startswith("%%") and magic in OPTIONS
    words: Iterable[str] = ()
    if is_cell_magic and before[-1:] == ["--show"]:
        words = VIEWS
    elif token.startswith("-") or is_cell_magic and not token and not before:
        words = OPTIONS.get(magic, ())
    elif token and (is_cell_magic or magic.startswith("%") and magic[1:] in LINE_MAGICS):
        shell: Any = get_ipython()
        names = [SimpleCompletion(name) for name in shell.user_ns if name.startswith(token)]
        return {"completions": names}
    found = [SimpleCompletion(word, type="keyword") for word in words if word.startswith(token)]
    return {"completions": found, "suppress": bool(found)}
