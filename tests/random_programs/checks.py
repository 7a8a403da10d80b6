"""Runs one program through msnb in every way, and compares each with the oracle."""

import contextlib
import functools
import io
import linecache

import numpy as np
from backends.graphs import ShuffledEvaluator

import msnb as ms
from msnb import Parameter, Tensor, nn, ops
from msnb.backends.evaluator import Evaluator
from msnb.backends.python.codegen import generate
from msnb.compiler.jit import arguments_as_compiled
from msnb.ir import parse
from random_programs import oracle
from random_programs.generator import CONSTANTS

DIRECTION = np.array([0.7, -0.4, 0.9, 0.5, -0.8, 0.3])

CANNOT_CATCH = "an error of the run inside `try`"
NUMBER = "a use that tells a number from the tensor that it met"
SHARING = "a write that may or may not reach a tensor"
LISTS = "a change that may or may not reach a list"


class Base(nn.Cell):
    def __init__(self):
        super().__init__()
        self.p, self.q, self.g = (Parameter(ops.zeros(shape, ms.float64)) for shape in [(), (), (2,)])


@contextlib.contextmanager
def loaded(source):
    name = f"<program {hash(source)}>"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    namespace = {"__name__": "program", "ops": ops, "np": np, "Base": Base}
    namespace |= {key: Tensor(array) for key, array in CONSTANTS.items()}
    exec(compile(source, name, "exec"), namespace)
    try:
        yield namespace["Net"]()
    finally:
        linecache.cache.pop(name, None)


def gradient(function, weights):
    def first(*args):
        (x, y), (p, q, g) = ms.grad(function, (0, 1), weights)(*args)
        return ops.concat([ops.stack([x, y, p, q]), g])

    return first


def curvature(function, weights):
    """The Hessian times DIRECTION."""
    first = gradient(function, weights)
    return gradient(lambda *args: (first(*args) * Tensor(DIRECTION)).sum(), weights)


def tangent(function, weights):
    """The derivative along DIRECTION, in forward mode."""
    v = tuple(Tensor(each) for each in (*DIRECTION[:4], DIRECTION[4:]))
    return lambda x, y, *rest: ms.jvp(lambda x, y, *_: function(x, y, *rest), (x, y, *weights), v)[1]


def recomputed_gradient(function, weights):
    return gradient(lambda *args: ms.recompute(function, *args), weights)


FIRST_DERIVATIVES = {"jvp": tangent, "recomputed": recomputed_gradient}


def assert_close(actual, expected, how):
    assert np.shape(actual) == np.shape(expected), f"{how}: {actual} is not {expected}"
    error = np.abs(np.subtract(actual, expected)).max(initial=0)
    assert error <= 1e-8 * np.abs(expected).max(initial=1), f"{how}: {actual} is not {expected}"


def refusal(error, source, outcome):
    """Which of the documented refusals this is, if the program gives cause for it. Each names a line."""
    if not error.source.file.name.startswith("<program"):
        return None
    if isinstance(error, ms.CompileError):
        if "cannot be caught" in error.headline:
            return CANNOT_CATCH if "% len(xs)]" in source else None
        if "may be an item of the list" in error.headline:
            return LISTS if "xs.append(a)" in source and ".add_(" in source else None
        if "list used here is changed on only some paths" in error.headline:
            return LISTS if "xs = xs" in source or "xs = [" in source or "xs = ys = xs" in source else None
        return SHARING if "changed on only some paths" in error.headline and "m = " in source else None
    if "this use would differ" in error.headline:
        return NUMBER if error.source.line in outcome.number_lines else None
    is_its_own = isinstance(error, IndexError | ZeroDivisionError)
    return CANNOT_CATCH if is_its_own and error.source.line in outcome.failed_lines else None


class Trial:
    """One program on one set of inputs."""

    def __init__(self, source, net, given):
        self.source, self.net, self.given = source, net, given
        self.outcome = oracle.run(source, CONSTANTS, given)
        jet = self.outcome.result
        self.expected = dict(enumerate([jet.value, jet.slope, jet.curve @ DIRECTION]))  # by order
        self.expected |= {"jvp": jet.slope @ DIRECTION, "recomputed": jet.slope}
        self.refusals = {}  # the reason for each, by its message

    def start(self):
        """Sets the Parameters, and gives new arguments."""
        x, y, n, u, w, z, *weights = self.given
        self.net.p, self.net.q, self.net.g = (Tensor(each, ms.float64) for each in weights)
        x, y, u = (Tensor(each, ms.float64) for each in (x, y, u))
        return x, y, Tensor(n), u, np.array(w), np.array(z)

    def agrees(self, how, order, run):
        how, args, net = f"{how}, order {order}", self.start(), self.net
        with contextlib.redirect_stdout(io.StringIO()) as output:
            actual = run(*args)
        assert isinstance(actual, Tensor) and actual.dtype == ms.float64, f"{how}: got {actual!r}"
        assert_close(actual.asnumpy(), self.expected[order], how)
        state = np.hstack([each.tolist() for each in (net.p, net.q, net.g, *args[3:5])])
        assert_close(state, self.outcome.state, f"{how}, state")
        printed = output.getvalue().splitlines(), self.outcome.printed
        lines = [[line.split() for line in each] for each in printed]
        assert [words[:2] for words in lines[0]] == [words[:2] for words in lines[1]], f"{how}, output"
        assert_close(*([float(words[2]) for words in each] for each in lines), f"{how}, output")

    @contextlib.contextmanager
    def may_be_refused(self):
        try:
            yield
        except (ms.CompileError, ms.RunError) as error:
            if error.headline in self.refusals and error.source.file.name == "<ir>":
                return  # the same again, at a line of the graph's text
            if (reason := refusal(error, self.source, self.outcome)) is None:
                raise
            self.refusals[error.headline] = reason


def ways_to_run(function, args, order):
    """By name: each stage on the evaluator, and each tier. All come from one compilation."""
    compilation = ms.explain(function, *args)

    def run_on(runner, *given):
        arguments = arguments_as_compiled(function, given, {})
        results = runner.run([*arguments.data, *compilation.program.parameters])
        return compilation.program.finish(results, arguments.objects)

    steps = [step for step in compilation.steps if step.changed and not step.is_callee]
    runners = {f"stage {step.name}": Evaluator(step.graph) for step in steps}
    runners["shuffled"] = ShuffledEvaluator(compilation.graph, order)
    runners["generated Python"] = generate(compilation.graph)
    runners["generated Python"].load()
    for name in ["parse", steps[-1].name] if order == 0 else []:
        graph = compilation.stages[name]
        if not any(node.op == "python" for each in graph.graphs() for node in each.nodes()):  # it has no text
            runners[f"stage {name}, read back from text"] = Evaluator(parse(str(graph)))
    ways = {name: functools.partial(run_on, runner) for name, runner in runners.items()}
    return ways | {"native code": ms.jit(function, jit_level="O1")}


def check(source, inputs, orders=(0, 1, 2), also=()):
    """Raises if any way of running it is wrong. Returns the reasons for which some were refused.

    `orders` are the derivatives to compile. Eager code takes them all, and is never refused.
    `also` has names from FIRST_DERIVATIVES, each with the `jit_level` to run it at, or with "eager".
    """
    with loaded(source) as net:
        trials, weights = [Trial(source, net, given) for given in inputs], (net.p, net.q, net.g)
        functions = net, gradient(net, weights), curvature(net, weights)
        for order, function in enumerate(functions):
            for trial in trials if order < 2 else trials[:1]:
                trial.agrees("eager", order, function)

        def on_the_tape(*given):  # a plain function around a jitted one: autograd goes over the evaluator
            return ms.jit(net)(*given)

        for order in orders:
            ways = {}
            with trials[0].may_be_refused():
                ways = ways_to_run(functions[order], trials[0].start(), order)
            if ways and order == 1:
                ways["autograd over the forward graph"] = gradient(on_the_tape, weights)
            for trial in trials:
                for how, run in ways.items():
                    with trial.may_be_refused():
                        trial.agrees(how, order, run)
        for name, level in also:
            function = FIRST_DERIVATIVES[name](net, weights)
            if level == "eager":
                trials[0].agrees(level, name, function)
                continue
            for trial in trials:
                with trial.may_be_refused():
                    trial.agrees(level, name, ms.jit(function, jit_level=level))
    return {reason for trial in trials for reason in trial.refusals.values()}
