"""Check that MindSpore reads msnb's checkpoints, and msnb MindSpore's.

    python scripts/compare_checkpoints.py PYTHON [--store]

PYTHON is an interpreter that has MindSpore. `--store` replaces its files in tests/train/data.
"""

import importlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64".split()
ARRAYS = {name: np.arange(6).reshape(2, 3).astype(name) for name in DTYPES} | {"é": np.array(2.5, "float32")}
FILES = {
    "plain.ckpt": {},
    "checked.ckpt": {"crc_check": True},
    "plain.safetensors": {"format": "safetensors"},
}


def write(ms, folder):
    values = [{"name": name, "data": ms.Tensor(array)} for name, array in ARRAYS.items()]
    for name, options in FILES.items():
        extra = {"epoch": 3} | ({} if "format" in options else {"note": "héllo"})
        ms.save_checkpoint(values, str(folder / name), append_dict=extra, **options)


def check(ms, folder):
    for name, options in FILES.items():
        found = ms.load_checkpoint(str(folder / name), **options)
        assert found.pop("note", None) == (None if "format" in options else "héllo")
        expected = ARRAYS | {"epoch": np.array(3)}
        assert found.keys() == expected.keys()
        for key, array in expected.items():
            np.testing.assert_array_equal(found[key].asnumpy(), array, strict=True)
        print(f"{ms.__name__} {ms.__version__} reads {folder.name}'s {name}")


def main(python, *flags):
    import msnb

    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "msnb"), Path(folder, "mindspore")
        theirs.mkdir()
        write(msnb, ours)
        subprocess.run(
            [python, __file__, "--answer", ours, theirs], check=True, env={"GLOG_v": "3"} | os.environ
        )
        check(msnb, theirs)
        for name in FILES if "--store" in flags else ():
            shutil.copyfile(theirs / name, Path(__file__).parents[1] / "tests" / "train" / "data" / name)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--answer"]:
        peer = importlib.import_module("mindspore")
        check(peer, Path(sys.argv[2]))
        write(peer, Path(sys.argv[3]))
    elif sys.argv[1:] and set(sys.argv[2:]) <= {"--store"}:
        main(*sys.argv[1:])
    else:
        sys.exit(__doc__)
