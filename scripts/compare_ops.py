"""Compare msnb's operations, in value and in gradient, with MindSpore's and PyTorch's.

    python scripts/compare_ops.py --mindspore PYTHON --torch PYTHON

Each PYTHON is an interpreter that has that peer. Its answers to the expressions in tests/ops/ replace those
recorded there, and then the tests compare msnb with them.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).parent.parent / "tests" / "ops"
sys.path.append(str(TESTS))
import expressions as ex  # noqa: E402


def function_of(expression, namespace):
    exec(ex.source_of(expression), namespace)
    return namespace["function"]


def ask_mindspore(expression):
    import mindspore as ms
    import mindspore.numpy

    function = function_of(expression, {"ms": ms, "ops": ms.ops, "mnp": ms.numpy, "Tensor": ms.Tensor})
    inputs = [ms.Tensor(ex.INPUTS[name]) for name in ex.names_in(expression)]
    answer = {"value": ex.described(function(*inputs))}
    dtype, shape, _ = answer["value"][0]
    if dtype == "float32" and (positions := ex.float_positions(expression)):
        weights = ms.Tensor(ex.weights_for(shape))
        gradient = ms.grad(lambda *given: (ex.leaves(function(*given))[0] * weights).sum(), positions)
        answer["gradient"] = ex.described(gradient(*inputs))
    return answer


def ask_torch(expression):
    import torch

    function = function_of(expression, {"mint": torch, "F": torch.nn.functional})
    inputs = [torch.tensor(ex.INPUTS[name]) for name in ex.names_in(expression)]
    answer = {"value": ex.described(function(*inputs))}
    dtype, shape, _ = answer["value"][0]
    if dtype == "float32" and (positions := ex.float_positions(expression)):
        variables = [inputs[position].requires_grad_() for position in positions]
        loss = (ex.leaves(function(*inputs))[0] * torch.tensor(ex.weights_for(shape))).sum()
        answer["gradient"] = ex.described(torch.autograd.grad(loss, variables, materialize_grads=True))
    return answer


def record(peer):
    """Runs in the peer's interpreter. An expression that the peer refuses is reported, and fails its test."""
    lines = []
    for expression in ex.expressions(peer):
        try:
            answer = {"mindspore": ask_mindspore, "torch": ask_torch}[peer](expression)
            lines.append(f"{json.dumps(expression)}: {json.dumps(answer, separators=(',', ':'))}")
        except Exception as error:
            print(f"{peer} refuses {expression}: {' '.join(str(error).split())[:150]}")
    (TESTS / f"{peer}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--mindspore", metavar="PYTHON")
    parser.add_argument("--torch", metavar="PYTHON")
    parser.add_argument("--as-peer", choices=["mindspore", "torch"], help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.as_peer:
        return record(arguments.as_peer)
    for peer in "mindspore", "torch":
        if python := getattr(arguments, peer):
            subprocess.run([python, __file__, "--as-peer", peer], check=True)
    return subprocess.run([sys.executable, "-m", "pytest", "-q", TESTS / "test_against_peers.py"]).returncode


if __name__ == "__main__":
    sys.exit(main())
