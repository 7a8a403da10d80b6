"""The magics. Each reads its line, calls a function that also works in a script, and shows the result."""

from __future__ import annotations

import ast
import contextlib
import re
import sys
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any

from IPython.core.displayhook import DisplayHook
from IPython.display import display

from msnb import viz
from msnb.backends.stages import Role
from msnb.compiler.compilation import Compilation
from msnb.compiler.notebook_cell import CompiledCell
from msnb.frontend.objects.source import Listing
from msnb.ir.errors import LocatedError
from msnb.notebook import views
from msnb.notebook.expressions import as_one_call
from msnb.notebook.live_cell import LiveCell
from msnb.notebook.modes import awaits, over_devices, replacing_grads, run_eagerly, run_in_notebook
from msnb.notebook.options import OPTIONS, OptionError, Options, device_count, parse_options
from msnb.notebook.outputs import Outputs
from msnb.notebook.sliders import Sliders
from msnb.notebook.sources import Sources, StandIn, TypedCell, span_in
from msnb.notebook.typed_graph import TypedGraph
from msnb.tools import checker, debugger, layers, profiler
from msnb.tools.calls import Call

_HOW_TO_SHARD = "Add `--devices 8`, or set `device_num` and `parallel_mode` with `set_auto_parallel_context`."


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


def _unless_silenced(value: Any, body: str) -> Any:
    """IPython can do this for a magic, but would throw a coroutine away too."""
    return None if DisplayHook.semicolon_at_end_of_expression(body) else value  # type: ignore[no-untyped-call]


async def _awaited(running: Awaitable[Any], body: str) -> Any:
    return _unless_silenced(await running, body)


class Magics:
    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.sources, self.outputs = Sources(shell), Outputs(shell)
        self.missing: dict[str, str] = {}  # why the notebook did not get these names from a cell

    def graph_mode(self, line: str, body: str) -> Any:
        """Compile the cell to one graph, run it, and draw it.

        Usage::

            %%graph_mode [--grad a,b] [--show VIEW] [--name c] [--devices N] [--interact a=0:1]

        Imports, definitions, and statements that build Cells, Parameters and optimizers run as plain
        Python. The rest is the graph. Its inputs are the tensors and arrays that it reads, the names that
        it assigns go back to the notebook, and its last expression is the result.

        --grad a,b         Differentiate the last expression by these tensors, arrays, Parameters or Cells.
                           The notebook gets grads["a"] and grads["b"], until the next graph cell.
        --show VIEW        Open on ir, effects, grad, formula, shard, code or text; none draws nothing.
                           The default is grad if the cell has a gradient, and else ir.
        --name c           Bind the Compilation to c.
        --devices N        Shard over N devices, with a search for the strategies that are not given.
        --interact a=0:1   A slider for a number, Tensor or Parameter a, as low:high or low:high:step.
                           Moving it runs the graph again, without compiling.
        """
        typed, number = self.sources.place_of("graph_mode", line, body)
        with self._as_a_graph_cell(typed):
            with _pointing_at(typed, number):
                options = parse_options(line)
            value = self._run_cell(typed, number, options, *self.sources.register_body(typed, number, body))
        return _unless_silenced(value, body)

    def ir_cell(self, line: str, body: str) -> Any:
        """Read the cell as IR text, run the graph, and draw it.

        Usage::

            %%ir [--grad a,b] [--show VIEW] [--name c] [--devices N] [--interact a=0:1]
            graph double(%x: float32[2]) -> (float32[2]) {
              %y: float32[2] = add(%x, %x)
              return %y
            }

        The notebook gets a function with the graph's name, here `double`. The graph's inputs are the
        notebook's variables of the same names, here `x`. If one is missing, the graph is only drawn.
        The options are those of `%%graph_mode`.
        """
        typed, number = self.sources.place_of("ir", line, body)
        if " ".join(typed.file.lines[number:]).split() != body.split():  # the graph is read from the cell
            typed, number = self.sources.as_if_typed("ir", line, body)
        with self._as_a_graph_cell(typed):
            with _pointing_at(typed, number):
                options = parse_options(line)
                graph = TypedGraph(typed.file, number + 1)
                self.shell.user_ns[graph.name] = graph.function
                if missing := graph.missing_from(self.shell.user_ns):
                    return graph.only_drawn(options, missing)
            call = self.sources.register(typed, graph.call, graph.header_line - 1, StandIn)
            return self._run_cell(typed, number, options, *call, graph.numbers)

    def not_first(self, name: str, line: str) -> None:
        """Below a cell's first line, IPython takes `%%name` for a line magic that is called `%name`."""
        with _pointing_at(*self.sources.place_of(name, line)):
            advice = "Move what is above it, even a comment, to below it or to a cell of its own."
            raise OptionError(f"`%%{name}` must be the first line of its cell", advice, f"%%{name}")

    def _as_a_graph_cell(self, typed: TypedCell) -> contextlib.AbstractContextManager[None]:
        self.missing["grads"] = (
            f"`grads` is from the latest graph cell, and {typed.file.name} left none. "
            "Give a cell `--grad`, or keep its gradients under another name."
        )
        return replacing_grads(self.shell.user_ns)

    def _run_cell(
        self,
        typed: TypedCell,
        number: int,
        options: Options,
        listing: Listing,
        filename: str,
        numbers: Sequence[str] = (),
    ) -> Any:
        """`numbers` names Python numbers that are to be inputs of the graph, though they have no slider."""
        varying = [*dict.fromkeys([*numbers, *(each.name for each in options.interact)])]
        where = span_in(typed, number)
        namespace = self.shell.user_ns

        def compile() -> CompiledCell:
            with over_devices(options.devices):
                return CompiledCell(listing, filename, namespace, options.grad, varying, where)

        live = LiveCell(compile, listing, namespace, options, where) if options.interact else None
        cell = live.cell if live else compile()
        if options.show == "shard" and cell.compilation.plan is None:
            with _pointing_at(typed, number):
                raise OptionError("the cell's graph is not sharded", _HOW_TO_SHARD, "shard")
        view = options.show
        roles = {step.role for step in cell.compilation.steps}
        if view == "grad" and roles.isdisjoint((Role.GRADIENT, Role.TANGENT)):
            with _pointing_at(typed, number):
                headline = "the cell has no gradient to show: add `--grad`"
                raise OptionError(headline, "As in `--grad x`.", "grad")
        self.outputs.compiled(cell.compilation)
        self.missing.update({each.name: f"{typed.file.name}: {each}" for each in cell.cell.left_out})
        value = explorer = None
        if view != "none":  # made before the run, so that it has the Parameters as they start
            explorer = viz.Explorer(cell.compilation, view, inputs=cell.compilation.inputs)
            if options.interact:
                cell.before_run.append(explorer.follow)
        try:
            if live:
                with _pointing_at(typed, number):
                    sliders = Sliders(
                        self.shell, live, options.interact, _unless_silenced(True, listing.text)
                    )
                self.outputs.now.release.callback(sliders.close)
                sliders.show()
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

        Functions marked with `jit` are still compiled. The cell may use `await`.
        """
        typed, number = self.sources.place_of("pynative_mode", line, body)
        with _pointing_at(typed, number):
            if word := line.partition("#")[0].strip():
                raise OptionError("`%%pynative_mode` takes no options", word=word)
        listing, filename = self.sources.register_body(typed, number, body)
        value = run_eagerly(listing, filename, self.shell.user_ns)
        return _awaited(value, body) if awaits(listing.text) else _unless_silenced(value, body)

    def ir(self, line: str, local_ns: dict[str, Any] | None = None) -> Any:
        """Draw the graph of a call. It is compiled, and not run.

        Usage::

            %ir net(x, y)
            %ir c            # a Compilation
        """
        return self._look("ir", line, local_ns, views.ir)

    def monad(self, line: str, local_ns: dict[str, Any] | None = None) -> Any:
        """Draw the U and IO chains that order a call's side effects. It is compiled, and not run.

        Usage::

            %monad net(x, y)
        """
        return self._look("monad", line, local_ns, views.monad)

    def grad_graph(self, line: str, local_ns: dict[str, Any] | None = None) -> Any:
        """Draw a call's gradient by its tensor arguments and trainable Parameters. It is not run.

        Usage::

            %grad_graph net(x, y)
        """
        return self._look("grad_graph", line, local_ns, views.grad_graph)

    def shard_plan(self, line: str, local_ns: dict[str, Any] | None = None) -> Any:
        """Draw how a call is split over devices, with its collectives and its cost. It is not run.

        Usage::

            %shard_plan net(x, y)                # as `set_auto_parallel_context` says
            %shard_plan --devices 8 net(x, y)    # with a search for the strategies that are not given
            %shard_plan c                        # a Compilation
        """
        call, has_flag = _without_flag(line.replace("--devices=", "--devices ", 1), "--devices")
        word, _, call = call.strip().partition(" ") if has_flag else ("", "", line)

        def planned(function: Any, /, *args: Any, **kwargs: Any) -> Any:
            if has_flag and isinstance(function, Compilation):
                advice = "Give the call that it was made from."
                raise OptionError("a Compilation has its devices already", advice, "--devices")
            with over_devices(devices):
                if Call.of(function, *args, **kwargs).compile().plan is None:
                    raise OptionError("this graph is not sharded", _HOW_TO_SHARD, call.strip())
                return views.shard_plan(function, *args, **kwargs)

        with _pointing_at(*self.sources.place_of("shard_plan", line)):
            devices = device_count(word) if has_flag else None
        return self._look("shard_plan", call, local_ns, planned)

    def graph_debug(self, line: str, local_ns: dict[str, Any] | None = None) -> Any:
        """Record one run on copies of the Parameters, step through it, and find its first NaN or infinity.

        Usage::

            %graph_debug net(x, y)
            %graph_debug --grad net(x, y)    # its gradient too: by its Parameters, or else by its arguments
            %graph_debug c                   # a cell's Compilation, from `--name c`
            %graph_debug                     # the call that `set_context(check_nan=True)` has just stopped

        A recording holds up to 256 MB. It keeps statistics, and computes values again when they are wanted.
        """

        def with_gradient(function: Any, /, *args: Any, **kwargs: Any) -> Any:
            call = Call.of(function, *args, **kwargs)
            call.compile()
            try:
                call = call.training_gradient()
            except ValueError as error:
                headline, _, advice = str(error).partition(". ")
                raise OptionError(headline, advice and f"{advice}.", "--grad") from None
            return debugger.graph_debug(call.function, *call.args, **call.kwargs)

        if not line.partition("#")[0].strip() and hasattr(getattr(sys, "last_value", None), "failed_call"):
            return debugger.graph_debug(sys.last_value)
        call, has_flag = _without_flag(line, "--grad")
        return self._look("graph_debug", call, local_ns, with_gradient if has_flag else debugger.graph_debug)

    def graph_check(self, line: str, local_ns: dict[str, Any] | None = None) -> Any:
        """Compare the graph with eager mode, and its gradient with autograd and finite differences.

        Usage::

            %graph_check net(x, y)

        On a mismatch it names the first pass, or the gradient rule, that is at fault.
        """
        return self._look("graph_check", line, local_ns, checker.graph_check)

    def graph_profile(self, line: str, local_ns: dict[str, Any] | None = None) -> Any:
        """Colour the graph by what each node costs, and list the costliest lines.

        Usage::

            %graph_profile net(x, y)             # by time
            %graph_profile --memory net(x, y)    # by what is alive at the peak
        """
        call, has_flag = _without_flag(line, "--memory")
        profile = self._look("graph_profile", call, local_ns, profiler.graph_profile)
        return profile.by_memory() if has_flag else profile

    def layers(self, line: str, local_ns: dict[str, Any] | None = None) -> Any:
        """List a model's layers, with their sizes, costs and statistics. It runs on copies of the Parameters.

        Usage::

            %layers net(x)
            %layers loss_fn(net(x), y)    # a loss: with its gradients
            %layers step(x, y)            # a training step, with the gradients that it takes
            %layers c                     # a cell's Compilation, from `--name c`
        """
        if (whole := as_one_call(line, self.shell.user_ns, local_ns or {})) is None:
            return self._look("layers", line, local_ns, layers.layers)
        typed, number = self.sources.place_of("layers", line)
        listing, filename = self.sources.register(typed, whole, number - 1, StandIn)
        code = compile(listing.text, filename, "eval", dont_inherit=True)
        return eval(code, self.shell.user_ns, {**(local_ns or {}), "__tool__": layers.layers})

    def _look(self, magic: str, line: str, local_ns: dict[str, Any] | None, tool: Callable[..., Any]) -> Any:
        """Evaluate `f(x)` as `tool(f, x)`, in a frame that has the user's line."""
        typed, number = self.sources.place_of(magic, line)
        listing, filename = self.sources.register(typed, line.strip(), number - 1)
        with _pointing_at(typed, number):
            advice = f"Write it as in `%{magic} net(x, y)`."
            if option := re.match(r"\s*(--?[a-z][\w-]*)(\s|$)", line):
                others = f"Its option is {OPTIONS[f'%{magic}'][0]}." if f"%{magic}" in OPTIONS else advice
                raise OptionError(f"`%{magic}` cannot take `{option[1]}` here", others, option[1])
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
                if isinstance(node, ast.Name) and not isinstance(function, Compilation):
                    raise OptionError(f"`%{magic}` takes a call or a Compilation", advice, node.id)
                return tool(function, *args, **kwargs)

            names = {**(local_ns or {}), "__tool__": checked}
            return eval(compile(tree, filename, "eval", dont_inherit=True), self.shell.user_ns, names)
