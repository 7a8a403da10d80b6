"""Native code beside the rest of the process: threads, interrupts, memory, and machines without LLVM."""

import gc
import itertools
import os
import signal
import subprocess
import sys
import textwrap
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import msnb as ms
from msnb import Parameter, Tensor, ops
from msnb.backends.llvm import Translation
from msnb.backends.llvm.machine import Machine, load


def printed_by(script, **environment):
    header = "import numpy as np, msnb as ms\nfrom msnb import Tensor, ops\nms.set_context(jit_level='O1')\n"
    with_source = "import linecache; linecache.cache['script'] = 0, None, SOURCE.splitlines(True), 'script'\n"
    source = header + textwrap.dedent(script)
    command = [
        sys.executable,
        "-c",
        f"SOURCE = {source!r}\n{with_source}exec(compile(SOURCE, 'script', 'exec'))",
    ]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_results_do_not_depend_on_the_number_of_threads():
    script = """
        import hashlib, threading
        def f(x, w):
            y = ops.tanh(x @ w)
            return (ops.softmax(y, 0) * y).sum() + (y * y).sum(0).max()
        x, w = (Tensor(np.random.default_rng(0).normal(size=s), ms.float32) for s in [(3000, 70), (70, 50)])
        results = ms.jit(ms.value_and_grad(f, (0, 1)))(x, w)
        bits = b"".join(each.asnumpy().tobytes() for each in (results[0], *results[1]))
        print(hashlib.sha1(bits).hexdigest())
        print(threading.active_count())
    """
    digests, threads = zip(*(printed_by(script, OMP_NUM_THREADS=count).split() for count in "125"))
    assert len(set(digests)) == 1 and threads == ("1", "2", "5")


def test_an_error_of_llvm_reaches_the_caller_from_any_thread(monkeypatch):
    monkeypatch.setattr("msnb.backends.llvm.machine.SLOW_FROM_CHARACTERS", 0)
    with pytest.raises(RuntimeError, match="nonsense"):
        load().compile("nonsense", {}, "")


def test_it_compiles_where_the_system_refuses_threads():
    script = """
        import threading
        from msnb.backends.llvm import machine
        def refuse(thread):
            raise RuntimeError("can't start new thread")
        threading.Thread.start, machine.SLOW_FROM_CHARACTERS = refuse, 0
        print(ms.jit(lambda x: (x @ x + 1).sum())(ops.ones((100, 100))).item(), machine.load().has_support)
    """
    assert printed_by(script, OMP_NUM_THREADS="2") == "1010000.0 True\n"


def test_threads_can_call_one_function_at_once(outcomes):
    f = ms.jit(lambda x: (x @ x + 1).sum(1) * x, jit_level="O1")

    def is_right(number):
        expected = 150 * (150 * number**2 + 1) * number
        return all(
            (f(Tensor(np.full((150, 150), float(number)))).asnumpy() == expected).all() for _ in range(30)
        )

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(8)))
    assert outcomes == [True] * 240


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a signal")
@pytest.mark.parametrize(
    "work",
    [
        "while x.sum() > 0:\n                x = x * 1.0001",
        "if n > 0:\n                x = x * ops.sin(x.sum() + big[:, None] * big).sum()",
    ],
    ids=["an endless loop", "one kernel that would take an hour"],
)
def test_an_interrupt_stops_it_and_the_next_call_works(work):
    script = f"""
        import os, signal, threading
        from msnb.backends.llvm.calls import NativeCall
        big = Tensor(np.linspace(0, 1, 2_000_000, dtype=np.float32))
        @ms.jit
        def f(x, n):
            {work}
            return x
        f(Tensor([0.0, 0.0]), Tensor(0))
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            f(Tensor([1.0, 2.0]), Tensor(1))
        except KeyboardInterrupt as stop:
            import traceback
            print("llvm" in traceback.extract_tb(stop.__traceback__)[-1].filename)
        print(f(Tensor([-1.0, 0.0]), Tensor(0)).tolist())
    """
    assert printed_by(script) == "True\n[-1.0, 0.0]\n"


def test_machine_code_is_freed_with_its_function(monkeypatch):
    made, compile_text = [], Machine.compile
    monkeypatch.setattr(Machine, "compile", lambda *args: made.append(compile_text(*args)) or made[-1])

    def f(x):
        return ops.exp(x).sum()

    ms.jit(f, jit_level="O1")(Tensor([1.0, 2.0]))
    code, free = weakref.ref(made[0]), made.pop().free
    gc.collect()
    assert free.alive
    del f
    gc.collect()
    assert code() is None and not free.alive


def test_an_array_that_is_not_what_was_compiled_for_never_reaches_machine_code(outcomes):
    p = Parameter(np.ones(1000, np.float32))
    f = ms.jit(lambda: (p * 2).sum(), jit_level="O1")
    assert f().item() == 2000
    p._data = np.ones(3, np.float32)
    assert f().item() == 6 and outcomes == [True, False]


def test_without_llvmlite_the_numpy_code_runs():
    script = """
        import sys
        sys.modules["llvmlite"] = None
        def f(x):
            while x.sum() < 100:
                x = x * 2
            return x
        print(ms.jit(f)(Tensor([1.0, 2.0])).tolist(), repr(ms.explain(f, Tensor([1.0])).native_code()))
    """
    assert printed_by(script) == "[64.0, 128.0] ''\n"


@pytest.mark.skipif(sys.platform != "linux", reason="it reads and limits the process's size")
@pytest.mark.parametrize("room_in_mb", [165, 1000])
def test_a_call_that_fits_on_numpy_works_under_any_limit(room_in_mb):
    script = f"""
        import re, resource
        def f(x):
            if x[0] > 1:
                table = ops.exp(x[:, None] * x)
                x = table @ (table @ x)
            return x * x + x * 2 - 1
        ms.jit(f, jit_level="O0")(x := ops.ones(30_000))
        size = int(re.search(r"VmSize:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
        resource.setrlimit(resource.RLIMIT_AS, (size + {room_in_mb} * 2**20,) * 2)
        print(ms.jit(f)(x).sum().item())
    """
    assert printed_by(script) == "60000.0\n"


def test_a_function_that_is_being_called_keeps_its_code_when_another_thread_compiles_too():
    translation = Translation(ms.explain(lambda x: x * x + 1, Tensor([1.0, 2.0])).graph)
    [call] = translation.calls.values()
    in_use, code = call.function, weakref.ref(call.function.__self__[0])
    del translation.calls  # as the second thread found it
    assert [*translation.calls.values()] == [call] and call.function is not in_use
    assert code().free.alive


def test_an_interrupt_while_compiling_leaves_llvm_free_for_other_threads():
    def interrupt(frame, event, function):
        is_llvmlite = frame.f_globals["__name__"] == "llvmlite.binding.ffi"
        if is_llvmlite and event == "c_return" and function.__name__ == "acquire" and next(countdown) == 0:
            signal.raise_signal(signal.SIGINT)

    llvm_machine, text = load(), "define ptr @same(ptr %self, ptr %given) {\nret ptr %given\n}"
    kept = [llvm_machine.compile(text, {}, "")]
    for number in itertools.count():
        countdown = itertools.count(number, -1)
        gc.disable()  # freeing old code would swallow the interrupt
        sys.setprofile(interrupt)
        try:
            kept.append(llvm_machine.compile(text, {}, ""))
            kept[-1].function("same")
            break
        except KeyboardInterrupt as error:
            kept.append(error)
        finally:
            sys.setprofile(None)
            gc.enable()
        (other := threading.Thread(target=llvm_machine.llvm.get_host_cpu_name, daemon=True)).start()
        other.join(10)
        assert not other.is_alive()
    assert number > 10
