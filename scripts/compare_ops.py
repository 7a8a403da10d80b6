"""Compare msnb's operations, in value and in gradient, with MindSpore's and PyTorch's.

    python scripts/compare_ops.py --mindspore PYTHON --torch PYTHON

Each PYTHON is an interpreter that has that peer. Its answers to the cases in tests/ops/records/ replace those
recorded in tests/ops/, and then the tests compare msnb with them.
"""

import argparse
import importlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np

TESTS = Path(__file__).parent.parent / "tests" / "ops"
sys.path.append(str(TESTS.parent))
from ops.records import kit  # noqa: E402


def call(namespaces, path, args, kwargs):
    namespace, name = path.split(".")
    if namespace == "Tensor":
        found = getattr(args[0], name)
        return found(*args[1:], **kwargs) if callable(found) else found
    thing = getattr(namespaces[namespace], name)
    return thing(**kwargs)(*args) if isinstance(thing, type) else thing(*args, **kwargs)


class MindSpore:
    def __init__(self):
        self.ms = importlib.import_module("mindspore")
        self.namespaces = {"ops": self.ms.ops, "numpy": importlib.import_module("mindspore.numpy")}

    def tensor(self, array):
        tensor = self.ms.Tensor(np.array(array))
        return self.ms.Parameter(tensor) if isinstance(array, kit.State) else tensor

    def dtype(self, dtype):
        return self.ms.Tensor(np.zeros(1, dtype)).dtype

    def gradient(self, loss, tensors, positions):
        return self.ms.grad(loss, positions)(*tensors)


class Torch:
    def __init__(self):
        self.torch = torch = importlib.import_module("torch")
        self.namespaces = {"ops": torch, "mint": torch, "functional": torch.nn.functional}
        self.namespaces |= {"linalg": torch.linalg, "special": torch.special}

    def tensor(self, array):
        return self.torch.tensor(np.array(array))

    def dtype(self, dtype):
        return getattr(self.torch, dtype.name)

    def gradient(self, loss, tensors, positions):
        variables = [tensors[position].requires_grad_() for position in positions]
        return self.torch.autograd.grad(loss(*tensors), variables, materialize_grads=True)


def ask(peer, record, case):
    def function(*tensors):
        return call(peer.namespaces, record.name_of(case), *kit.arguments(case, tensors, peer.dtype))

    tensors = [peer.tensor(each) for each in kit.arrays_of(case)]
    answer = {"value": kit.described(kit.answer_in(case, function(*tensors), tensors))}
    dtype, shape, _ = answer["value"][0]
    if dtype == "float32" and case.compares_gradient and (positions := kit.variable_positions(case)):
        weights = peer.tensor(kit.weights_for(shape))
        gradient = peer.gradient(
            lambda *given: (kit.leaves(function(*given))[0] * weights).sum(), tensors, positions
        )
        answer["gradient"] = kit.described(gradient)
    return answer


def record_answers(name):
    """Runs in the peer's interpreter. A case that the peer refuses is reported, and fails its test."""
    peer, lines = {kit.MINDSPORE: MindSpore, kit.TORCH: Torch}[name](), []
    for record in kit.RECORDS.values():
        for case in (case for case in record.cases if record.peer_of(case) == name):
            try:
                answer = json.dumps(ask(peer, record, case), separators=(",", ":"))
                lines.append(f"{json.dumps(record.call_text(case))}: {answer}")
            except Exception as error:
                print(f"{name} refuses {record.call_text(case)}: {' '.join(str(error).split())[:150]}")
    (TESTS / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--mindspore", metavar="PYTHON")
    parser.add_argument("--torch", metavar="PYTHON")
    parser.add_argument("--as-peer", choices=[kit.MINDSPORE, kit.TORCH], help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.as_peer:
        return record_answers(arguments.as_peer)
    for peer in kit.MINDSPORE, kit.TORCH:
        if python := getattr(arguments, peer):
            subprocess.run([python, __file__, "--as-peer", peer], check=True)
    return subprocess.run([sys.executable, "-m", "pytest", "-q", TESTS / "test_records.py"]).returncode


if __name__ == "__main__":
    sys.exit(main())
