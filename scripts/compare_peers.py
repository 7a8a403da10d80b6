"""Compare msnb's layers, losses and optimizers with MindSpore's and PyTorch's, from the same weights.

    python scripts/compare_peers.py --mindspore PYTHON --torch PYTHON [--store] [--new]

Each PYTHON is an interpreter that has that peer. The cases are in tests/nn/peer_cases.py. `--store` replaces
the peers' results in tests/nn/data/peers.npz, against which the tests check msnb without either peer.
`--new` asks only about the cases that have no stored result.
"""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from nn import peer_cases, peer_runs  # noqa: E402


def stored():
    """The stored results, but for those of cases that are gone."""
    names = {"versions", *(case.name for case in peer_cases.CASES)}
    with np.load(peer_runs.STORED) as file:
        return {key: file[key] for key in file if key.rpartition(" | ")[0] in names}


def cases(only_new):
    known = peer_runs.by_case(stored()) if only_new else {}
    return [case for case in peer_cases.CASES if case.name not in known]


def answer(peer, path, only_new=False):
    """This runs in the peer's interpreter."""
    module, results = importlib.import_module(peer), {}
    run = peer_runs.run_in_torch if peer == "torch" else peer_runs.run
    for case in (case for case in cases(only_new) if bool(case.torch) == (peer == "torch")):
        try:
            results |= {f"{case.name} | {label}": array for label, array in run(case, module).items()}
        except Exception as error:
            print(f"{peer} cannot run {case.name}: {' '.join(str(error).split())[:200]}", flush=True)
    np.savez(path, **results, **{f"versions | {peer}": module.__version__})


def ask(peer, python, only_new):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "results.npz")
        command = [python, __file__, "--answer", peer, path, *["--new"] * only_new]
        subprocess.run(command, check=True, env={"GLOG_v": "3"} | os.environ)
        with np.load(path) as file:
            return dict(file)


def compare(results, compared):
    """Print each disagreement, and return how many cases had one."""
    import msnb

    failures = 0
    for case in compared:
        found = []
        for mode in (msnb.PYNATIVE_MODE, msnb.GRAPH_MODE):
            msnb.set_context(mode=mode)
            found += peer_runs.differences(peer_runs.run(case, msnb), results.get(case.name, {}))
        failures += bool(found)
        for line in dict.fromkeys(found):
            print(f"{case.name}: {line}")
    return failures


def main():
    if sys.argv[1:2] == ["--answer"]:
        return answer(*sys.argv[2:])
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--mindspore", required=True, metavar="PYTHON")
    parser.add_argument("--torch", required=True, metavar="PYTHON")
    parser.add_argument("--store", action="store_true")
    parser.add_argument("--new", action="store_true")
    options = parser.parse_args()
    compared, arrays = cases(options.new), stored() if options.new else {}
    arrays |= ask("mindspore", options.mindspore, options.new) | ask("torch", options.torch, options.new)
    if options.store:
        np.savez_compressed(peer_runs.STORED, **arrays)
    results = peer_runs.by_case(arrays)
    failures, total = compare(results, compared), len(compared)
    versions = ", ".join(f"{peer} {version}" for peer, version in results["versions"].items())
    print(f"{total - failures} of {total} cases agree, in both modes, with {versions}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
