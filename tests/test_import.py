import re
import subprocess
import sys
from pathlib import Path

import msnb

HEAVY = """IPython jax llvmlite matplotlib mpi4py scipy msnb.frontend.paths.trace msnb.sharding
msnb.backends.python.codegen msnb.viz"""


def test_eager_mode_loads_neither_the_compiler_nor_what_only_some_programs_need():
    script = f"""
import sys, msnb as ms
print(ms.grad(lambda x: ms.ops.sin(x).sum())(ms.Tensor([0.0])).tolist())
print([name for name in {HEAVY!r}.split() if name in sys.modules])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout == "[1.0]\n[]\n"


def test_only_core_touches_a_tensors_data():
    """Anything else would read a view whose base has been written since, or write past its other views."""
    package = Path(msnb.__file__).parent
    sources = [path for path in package.rglob("*.py") if package / "core" not in path.parents]
    assert [path.name for path in sources if re.search(r"\._data\b", path.read_text(encoding="utf-8"))] == []
