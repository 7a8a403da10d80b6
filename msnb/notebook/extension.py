"""`%load_ext msnb`: everything that msnb adds to an IPython shell, and how to take it out again."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import sys
from typing import Any

from IPython.core.magic import needs_local_scope, no_var_expand
from IPython.extensions import autoreload

from msnb import viz
from msnb.frontend.objects import source
from msnb.notebook.input_hooks import awaiting, completions, ending_at_a_late_magic
from msnb.notebook.interrupts import keeping_interrupts
from msnb.notebook.magics import Magics
from msnb.notebook.options import CELL_MAGICS, LINE_MAGICS
from msnb.notebook.reloading import WRAPPER_RULE
from msnb.notebook.tracebacks import showing_users_frames

_magics: dict[Any, Magics] = {}
"""By shell. They outlast an unloading, so that loading again forgets none of the cells that have run."""

_undo: dict[Any, contextlib.ExitStack] = {}


def load(shell: Any) -> None:
    unload(shell)
    if "mindspore" not in sys.modules and importlib.util.find_spec("mindspore") is None:
        importlib.import_module("msnb.compat").install()
    viz.serve()
    magics = _magics[shell] = _magics.get(shell) or Magics(shell)
    undo = _undo[shell] = contextlib.ExitStack()

    for kind, methods in (("cell", CELL_MAGICS), ("line", dict(zip(LINE_MAGICS, LINE_MAGICS)))):
        for name, method in methods.items():
            shell.register_magic_function(_as_magic(getattr(magics, method), kind), kind, name)
            undo.callback(shell.magics_manager.magics[kind].pop, name, None)
    for name in CELL_MAGICS:
        shell.register_magic_function(
            no_var_expand(functools.partial(magics.not_first, name)), "line", f"%{name}"
        )
        undo.callback(shell.magics_manager.magics["line"].pop, f"%{name}", None)

    magics.sources.catch_up()
    for event, callback in [
        ("pre_run_cell", magics.sources.before_cell),
        ("pre_run_cell", magics.outputs.before_cell),
        ("post_run_cell", magics.outputs.after_cell),
    ]:
        shell.events.register(event, callback)
        undo.callback(shell.events.unregister, event, callback)
    additions: list[tuple[list[Any], object]] = [
        (shell.Completer.custom_matchers, completions),
        (shell.input_transformers_post, functools.partial(awaiting, shell)),
        (shell.input_transformers_post, ending_at_a_late_magic),
        (source.providers, magics.sources.listing_of),
        (autoreload.UPDATE_RULES, WRAPPER_RULE),
    ]
    for hooks, hook in additions:
        hooks.append(hook)
        undo.callback(hooks.remove, hook)

    undo.callback(setattr, sys, "unraisablehook", sys.unraisablehook)
    sys.unraisablehook = keeping_interrupts(sys.unraisablehook)
    undo.callback(setattr, shell, "showtraceback", shell.showtraceback)
    shell.showtraceback = showing_users_frames(shell.showtraceback, magics.missing)


def unload(shell: Any) -> None:
    _undo.pop(shell, contextlib.ExitStack()).close()


def _as_magic(method: Any, kind: str) -> Any:
    """IPython reads a magic's settings from its attributes, which a bound method cannot be given."""
    magic = functools.update_wrapper(functools.partial(method), method)
    # Without `no_var_expand`, IPython would rewrite `{}` and `$` in the line.
    return no_var_expand(magic if kind == "cell" else needs_local_scope(magic))
