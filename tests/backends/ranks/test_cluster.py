"""Scripts that every rank runs, under mpiexec and alone."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from kernels import PATIENCE
from numpy.testing import assert_array_equal

import msnb as ms
from msnb import communication, ops
from msnb.backends.ranks.launcher import ONLY_THIS_MACHINE, find_launcher

HERE = Path(__file__).parent


@pytest.mark.parametrize("script", ["collectives.py", "distributed.py", "training.py"])
def test_a_script_passes_its_own_checks_on_four_ranks(script):
    command = [find_launcher(), "-n", "4", sys.executable, HERE / "scripts" / script]
    paths = os.pathsep.join([str(HERE.parents[1]), str(Path(ms.__file__).parents[1])])
    environment = os.environ | ONLY_THIS_MACHINE | {"PYTHONPATH": paths, "OMP_NUM_THREADS": "1"}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, env=environment, text=True, start_new_session=True, **pipes) as job:
        try:
            output, _ = job.communicate(timeout=PATIENCE)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)
    assert sorted(output.splitlines()) == [f"rank {rank} is done" for rank in range(4)], output
    assert job.returncode == 0


def test_alone_there_is_one_rank_and_mpi_is_not_loaded(mode):
    communication.init()
    assert (communication.get_rank(), communication.get_group_size()) == (0, 1)

    class Net(ms.nn.Cell):
        def construct(self, x):
            return ops.AllGather()(ops.AllReduce("max")(x * x))

    assert_array_equal(ms.grad(Net())(ms.Tensor([1.0, 2.0])).asnumpy(), [2, 4])
    assert "mpi4py.MPI" not in sys.modules


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda: communication.init("gloo"), "backend_name"),
        (lambda: communication.get_rank("nowhere"), "no group 'nowhere'"),
        (lambda: communication.create_group("pair", [0, 1]), "ranks from 0 to 0"),
        (lambda: communication.destroy_group("hccl_world_group"), "only a group"),
        (lambda: ops.AllReduce("mean"), "`op` must be"),
        (lambda: ops.AllGather()(ms.Tensor(1.0)), "rank 1 or more"),
        (lambda: ops.AlltoAll(2, 0, 0)(ops.ones(2)), "size of the group, 1"),
        (lambda: ops.Broadcast(1)((ops.ones(2),)), "less than the group's size"),
    ],
)
def test_mistakes_are_named(call, words):
    with pytest.raises(ValueError, match=words):
        call()
