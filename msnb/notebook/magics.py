"""The magics. Each reads its line, calls a function that also works in a script, and shows the result."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from IPython.display import display

from msnb import viz
from msnb.compiler.cells import CompiledCell
from msnb.ir.errors import LocatedError
from msnb.notebook import checker, debugger, profiler, views
from msnb.notebook.calls import Call
from msnb.notebook.modes import run_eagerly, run_in_notebook
from msnb.notebook.options import FLAGS, VIEWS, OptionError, parse_options
from msnb.notebook.sliders import Sliders
from msnb.notebook.sources import Sources, TypedCell, span_in

CELL_MAGICS = ("graph_mode", "pynative_mode")
LINE_MAGICS = ("ir", "monad", "grad_graph", "graph_debug", "graph_check", "graph_profile")


class MagicError(LocatedError):
    """A magic was given something that it cannot use."""


@contextlib.contextmanager
def _pointing_at(cell: TypedCell, line: int) -> Iterator[None]:
    try:
        yield
    except OptionError as error:
        raise MagicError.at(span_in(cell, line, error.word), str(error), error.detail, ValueError) from None


def _show(thing: Any) -> None:
    display(thing)  # type: ignore[no-untyped-call]


def _without_flag(line: str, flag: str) -> tuple[str, bool]:
    first, _, rest = line.strip().partition(" ")
    return (rest, True) if first == flag else (line, False)


class Magics:
    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.sources = Sources(shell)
        self.missing: dict[str, str] = {}  # why the notebook did not get these names from a cell

    def graph_mode(self, line: str, body: str) -> Any:
        """Compile the cell to one graph, run it, and draw it.

        Usage::

            %%graph_mode [--grad a,b] [--show VIEW] [--name c] [--interact a=0:1]

        Imports, definitions, and statements that build Cells, Parameters and optimizers run as plain
        Python. The rest is the graph. Its inputs are the tensors and arrays that it reads, the names that
        it assigns go back to the notebook, and its last expression is the result.

        --grad a,b         Differentiate the last expression by these tensors, Parameters or Cells.
                           The notebook gets grads["a"] and grads["b"].
        --show VIEW        Open on ir (the default), effects, grad, code or text; none draws nothing.
        --name c           Bind the Compilation to c.
        --interact a=0:1   A slider for the number or one-element tensor a, as low:high or low:high:step.
                           Moving it runs the graph again, without compiling.
        """
        typed, number = self.sources.place_of("graph_mode", line, body)
        with _pointing_at(typed, number):
            options = parse_options(line)
        listing, filename = self.sources.register_body(typed, number, body)
        varying = [each.name for each in options.interact]
        where = span_in(typed, number)
        cell = CompiledCell(listing, filename, self.shell.user_ns, options.grad, varying, where)
        self.missing.update({each.name: f"{typed.file.name}: {each}" for each in cell.cell.left_out})
        value = explorer = None
        if options.show != "none":  # made before the run, so that it has the Parameters as they start
            inputs = None if options.interact else cell.compilation.inputs
            explorer = viz.Explorer(cell.compilation, options.show, inputs=inputs)
        try:
            if options.interact:
                with _pointing_at(typed, number):
                    sliders = Sliders(cell, options.interact)
                _show(sliders.widget)
                sliders.rerun()
            else:
                value = run_in_notebook(cell).value
        finally:  # a run that failed can still be looked into
            if options.name:
                self.shell.user_ns[options.name] = cell.compilation
        if explorer:
            _show(explorer)
        return value

    def pynative_mode(self, line: str, body: str) -> Any:
        """Run the cell eagerly, one operation at a time, whatever mode the context has.

        Usage::

            %%pynative_mode

        Functions marked with `jit` are still compiled.
        """
        typed, number = self.sources.place_of("pynative_mode", line, body)
        with _pointing_at(typed, number):
            if word := line.partition("#")[0].strip():
                raise OptionError("`%%pynative_mode` takes no options", word=word)
        return run_eagerly(*self.sources.register_body(typed, number, body), self.shell.user_ns)

    def ir(self, line: str, local_ns: Any = None) -> Any:
        """Draw the graph of a call. It is compiled, and not run.

        Usage::

            %ir net(x, y)
            %ir c            # a Compilation
        """
        return self._look("ir", line, local_ns, views.ir)

    def monad(self, line: str, local_ns: Any = None) -> Any:
        """Draw the U and IO chains that order a call's side effects. It is compiled, and not run.

        Usage::

            %monad net(x, y)
        """
        return self._look("monad", line, local_ns, views.monad)

    def grad_graph(self, line: str, local_ns: Any = None) -> Any:
        """Draw a call's gradient by its tensor arguments and trainable Parameters. It is not run.

        Usage::

            %grad_graph net(x, y)
        """
        return self._look("grad_graph", line, local_ns, views.grad_graph)

    def graph_debug(self, line: str, local_ns: Any = None) -> Any:
        """Record one run on copies of the Parameters, step through it, and find its first NaN or infinity.

        Usage::

            %graph_debug net(x, y)
            %graph_debug --grad net(x, y)    # the backward pass too
            %graph_debug c                   # a cell's Compilation, from `--name c`

        A recording holds up to 256 MB, and says so when it is full.
        """

        def with_gradient(function: Any, /, *args: Any, **kwargs: Any) -> Any:
            call = Call.of(function, *args, **kwargs).gradient()
            return debugger.graph_debug(call.function, *call.args, **call.kwargs)

        call, has_flag = _without_flag(line, "--grad")
        return self._look("graph_debug", call, local_ns, with_gradient if has_flag else debugger.graph_debug)

    def graph_check(self, line: str, local_ns: Any = None) -> Any:
        """Compare the graph with eager mode, and its gradient with autograd and finite differences.

        Usage::

            %graph_check net(x, y)

        On a mismatch it names the first pass, or the gradient rule, that is at fault.
        """
        return self._look("graph_check", line, local_ns, checker.graph_check)

    def graph_profile(self, line: str, local_ns: Any = None) -> Any:
        """Colour the graph by what each node costs, and list the costliest lines.

        Usage::

            %graph_profile net(x, y)             # by time
            %graph_profile --memory net(x, y)    # by the memory allocated
        """
        call, has_flag = _without_flag(line, "--memory")
        profile = self._look("graph_profile", call, local_ns, profiler.graph_profile)
        return profile.by_memory() if has_flag else profile

    def _look(self, magic: str, line: str, local_ns: Any, tool: Callable[..., Any]) -> Any:
        """Evaluate `f(x)` as `tool(f, x)`, in a frame that has the user's line."""
        typed, number = self.sources.place_of(magic, line)
        listing, filename = self.sources.register(typed, line.strip(), number - 1)
        with _pointing_at(typed, number):
            advice = f"Write it as in `%{magic} net(x, y)`."
            try:
                [statement] = listing.tree.body
                node = statement.value if isinstance(statement, ast.Expr) else None
            except (SyntaxError, ValueError):
                node = None
            if not isinstance(node, ast.Call | ast.Name):
                raise OptionError(f"`%{magic}` takes one call", advice, line.strip())
            call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
            call = ast.Call(ast.Name("__tool__", ast.Load()), [call.func, *call.args], call.keywords)
            tree = ast.fix_missing_locations(ast.Expression(ast.copy_location(call, node)))

            def checked(function: Any, /, *args: Any, **kwargs: Any) -> Any:
                if isinstance(node, ast.Name) and not hasattr(function, "stages"):
                    raise OptionError(f"`%{magic}` takes a call or a Compilation", advice, node.id)
                return tool(function, *args, **kwargs)

            names = {**(local_ns or {}), "__tool__": checked}
            return eval(compile(tree, filename, "eval", dont_inherit=True), self.shell.user_ns, names)


def completions(shell: Any, event: Any) -> list[str] | None:
    """Options after a dash, and views after `--show`. Anything else is left to IPython's completer."""
    if "\n" in event.text_until_cursor or not event.line.lstrip().startswith("%"):
        return None
    before = event.text_until_cursor.removesuffix(event.symbol).split()
    if before[-1:] == ["--show"]:
        return list(VIEWS)
    return list(FLAGS) if event.symbol.startswith("-") or not event.symbol and len(before) == 1 else None
