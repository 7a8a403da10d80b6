"""Run the examples in MindSpore's own docstrings under msnb, and say how many give the documented output.

    python scripts/compare_examples.py --mindspore PYTHON [--failures] [NAMESPACE ...]

PYTHON is an interpreter that has MindSpore. It hands over its docstrings, which are kept only in a temporary
file, or in `--cache`. An example counts if it is documented for the CPU. It matches if it raises nothing and
prints the documented words and numbers, to three digits. So one that prints random numbers cannot match.
"""

import argparse
import ast
import collections
import contextlib
import doctest
import importlib
import inspect
import io
import json
import math
import re
import signal
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

NAMESPACES = """ops Tensor numpy mint mint.linalg mint.special mint.nn mint.nn.functional mint.optim nn
experimental.optim experimental.optim.lr_scheduler train amp common.initializer dataset dataset.vision
dataset.transforms""".split()
SECONDS = 10
# Examples that need files or other ranks, or that would start a server, a process or a download.
CANNOT_RUN = re.compile(
    r"/path/to|path/to/|dataset_dir|_save_path|\binit\(|init_process_group|https?://|TCPStore|download|"
    r"subprocess|os\.system|multiprocessing|rmtree|os\.remove|socket"
)
ASSUMED = """import numpy as np, mindspore, mindspore as ms
from mindspore import Parameter, ParameterTuple, Tensor, dtype as mstype, mint, nn, ops, ops as P"""
"""What many examples use and do not import."""
TOKEN = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|[A-Za-z_]\w*")


def namespace_of(mindspore, name):
    return mindspore.Tensor if name == "Tensor" else importlib.import_module(f"mindspore.{name}")


def write_docstrings(path):
    """Runs in MindSpore's interpreter."""
    mindspore, found = importlib.import_module("mindspore"), {}
    for name in NAMESPACES:
        things = inspect.getmembers(namespace_of(mindspore, name), lambda each: not inspect.ismodule(each))
        found[name] = {word: str(thing.__doc__) for word, thing in things if not word.startswith("_")}
    Path(path).write_text(json.dumps(found))


def example_in(docstring):
    """Its statements, each with the documented output; or none, if it does not count."""
    platforms = re.search(r"Supported Platforms:\s*(.*)", docstring)
    text = docstring.partition("Examples:")[2].partition(".. method::")[0]
    if platforms and "CPU" not in platforms[1] or CANNOT_RUN.search(text):
        return []
    try:
        statements = doctest.DocTestParser().get_examples(text)
        for each in statements:
            ast.parse(each.source)
    except (ValueError, SyntaxError):  # it is not Python
        return []
    return statements


def tokens(text):
    return TOKEN.findall(text.replace("<BLANKLINE>", "").replace("mindspore.", "").replace("msnb.", ""))


def is_same(ours, theirs):
    try:
        return math.isclose(float(ours), float(theirs), rel_tol=2e-3, abs_tol=1e-4) or ours == theirs
    except ValueError:
        return ours == theirs


def give_up(*_):
    raise TimeoutError(f"it took more than {SECONDS} s")


def failure_of(statements):
    """None if the example matches."""
    variables, printed = {"__name__": "example"}, io.StringIO()
    exec(ASSUMED, variables)
    for number, statement in enumerate(statements):
        path = Path(f"example_{id(statements)}_{number}.py").resolve()  # the compiler reads the source
        path.write_text(statement.source)
        is_shown = statement.want.strip() and not statement.source.startswith(("def ", "class ", "@"))
        try:
            with contextlib.redirect_stdout(printed):
                exec(compile(statement.source, path, "single" if is_shown else "exec"), variables)
        except Exception as error:
            if "Error" not in statement.want:
                return f"{type(error).__name__}: {' '.join(str(error).split())[:130]}"
            return None
    ours, theirs = tokens(printed.getvalue()), tokens("".join(each.want for each in statements))
    if theirs and (len(ours) != len(theirs) or not all(map(is_same, ours, theirs))):
        at = next((at for at, pair in enumerate(zip(ours, theirs)) if not is_same(*pair)), 0)
        shown = slice(max(at - 2, 0), at + 8)
        return f"other output: {' '.join(ours[shown])}, and not {' '.join(theirs[shown])}"
    return None


def run_examples(docstrings, shows_failures):
    import msnb

    msnb.compat.install()
    signal.signal(signal.SIGALRM, give_up)
    for namespace, by_name in docstrings.items():
        outcomes = collections.Counter()
        for name, statements in ((name, example_in(text)) for name, text in by_name.items()):
            if not statements:
                continue
            msnb.set_context(mode=msnb.PYNATIVE_MODE)
            msnb.reset_auto_parallel_context()
            signal.alarm(SECONDS)
            failure = failure_of(statements)
            signal.alarm(0)
            outcomes[failure.partition(":")[0] if failure else "match"] += 1
            if failure and shows_failures:
                print(f"  {namespace}.{name}: {failure}")
        total, matches = outcomes.total(), outcomes.pop("match", 0)
        print(f"{namespace}: {matches} of {total} match, {matches / max(total, 1):.0%}. {dict(outcomes)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("namespaces", nargs="*", default=NAMESPACES, metavar="NAMESPACE")
    parser.add_argument("--mindspore", metavar="PYTHON")
    parser.add_argument("--cache", type=Path, help="a file for the docstrings, to read again the next time")
    parser.add_argument("--failures", action="store_true", help="say why each example fails")
    parser.add_argument("--as-peer", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.as_peer:
        return write_docstrings(arguments.as_peer)
    with tempfile.TemporaryDirectory() as folder:
        cache = (arguments.cache or Path(folder, "docstrings.json")).resolve()
        if not cache.exists():
            if not arguments.mindspore:
                parser.error("give --mindspore, or a --cache that exists")
            subprocess.run([arguments.mindspore, __file__, "--as-peer", cache], check=True)
        docstrings = json.loads(cache.read_text())
        with contextlib.chdir(folder), warnings.catch_warnings(action="ignore"):  # some examples write files
            run_examples({name: docstrings[name] for name in arguments.namespaces}, arguments.failures)


if __name__ == "__main__":
    sys.exit(main())
