"""LLVM itself: from text to machine code in this process, and the threads that run it."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import itertools
import mmap
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import resources
from typing import Any, TypeVar

import numpy as np

from msnb.backends.llvm.plans.threads import SCRATCH_BYTES, thread_count

_FROM_PYTHON = (
    "PyEval_SaveThread PyEval_RestoreThread PyErr_CheckSignals PyLong_FromSsize_t "
    "PyThread_acquire_lock PyThread_acquire_lock_timed PyThread_release_lock"
).split()

SLOW_FROM_CHARACTERS = 300_000
"""A module this long takes about half a second to compile."""

BATCH_CHARACTERS = 100_000
"""New kernels are compiled together, since LLVM takes as long to start as to compile a small one."""

KEPT_BYTES = 8 << 20
"""Of the machine code of kernels, for later graphs. A large model has about a thirtieth of this."""

ROOM_BYTES = 256 << 20
"""Enough to load LLVM and to compile a large model."""

_loading = threading.Lock()

T = TypeVar("T")


@functools.cache
def import_llvm() -> Any:
    """None where llvmlite is missing, or the system lets no program make code."""
    try:
        import llvmlite.binding as llvm

        llvm.check_jit_execution()
    except (ImportError, OSError):
        return None
    return llvm


def has_room() -> bool:
    """LLVM ends the process if it runs out of memory. Asking for some that is never touched costs nothing."""
    try:
        mmap.mmap(-1, ROOM_BYTES, access=mmap.ACCESS_COPY).close()
    except OSError:
        return False
    return True


def load() -> Machine | None:
    with _loading:
        return _load_once()


@functools.cache
def _load_once() -> Machine | None:
    return Machine(llvm) if (llvm := import_llvm()) else None


class _MethodDef(ctypes.Structure):
    """CPython's PyMethodDef."""

    _fields_ = [
        ("name", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    ]


_ONE_ARGUMENT = 8  # METH_O
_new_function = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


class Code:
    """A module's machine code. It is freed with this object."""

    def __init__(self, engine: Any) -> None:
        self.engine = engine
        self.free = weakref.finalize(self, engine.close)
        self.free.atexit = False  # another thread may still be running it

    def function(self, name: str) -> Callable[[Any], int]:
        """A built-in function of one argument. It holds this object, so the code outlives any call."""
        entry = _MethodDef(name.encode(), self.engine.get_function_address(name), _ONE_ARGUMENT)
        function: Callable[[Any], int] = _new_function(ctypes.addressof(entry), (self, entry), None)
        return function


class Machine:
    def __init__(self, llvm: Any) -> None:
        self.llvm = llvm
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        self.features = llvm.get_host_cpu_features()
        self.vector_bytes = 64 if self.features.get("avx512f") else 32 if self.features.get("avx") else 16
        self.has_float16 = self.features.get("f16c", True)  # only x86 has this feature, and may lack it
        self.target = self._new_target()
        self.compiled: dict[str, bytes] = {}  # the object file that has each kernel; the last used is last
        self.compiling = threading.Lock()  # so that no kernel is in two of those
        for name in _FROM_PYTHON:
            llvm.add_symbol(name, ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value)
        self.has_support = False

    def _new_target(self) -> Any:
        """Our IR is already in vectors and registers, and higher levels only take longer."""
        return self.llvm.Target.from_triple(self.llvm.get_process_triple()).create_target_machine(
            cpu=self.llvm.get_host_cpu_name(), features=self.features.flatten(), opt=1, jit=True
        )

    def _translated(self, text: str, emit: Any) -> Any:
        """A context of its own, since LLVM keeps every type and constant for as long as the context lives."""
        with self.llvm.create_context() as context, self.llvm.parse_assembly(text, context) as module:
            module.triple, module.data_layout = self.target.triple, str(self.target.target_data)
            if "alwaysinline" in text:
                self._keep_locals_in_registers(module)
            return emit(module)

    def _keep_locals_in_registers(self, module: Any) -> None:
        """The only passes that run, and only for loops over tiny tensors."""
        passes = self.llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_global_dead_code_eliminate_pass()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(
            module, self.llvm.create_pass_builder(self.target, self.llvm.create_pipeline_tuning_options())
        )

    def assembly(self, text: str) -> str:
        return str(self._translated(text, self.target.emit_assembly))

    def _engine(self, text: str, kernels: Sequence[bytes] = ()) -> Any:
        engine = self.llvm.create_mcjit_compiler(self.llvm.parse_assembly(""), self._new_target())
        for object_file in (*kernels, self._translated(text, self.target.emit_object)):
            engine.add_object_file(self.llvm.ObjectFileRef.from_data(object_file))
        engine.finalize_object()
        return engine

    def _object_files(self, kernels: Mapping[str, str], declarations: str) -> list[bytes]:
        """A kernel's name follows from its text, so one that any graph has had is not compiled again."""
        with self.compiling:
            for batch in _batches({name: kernels[name] for name in kernels if name not in self.compiled}):
                text = "\n".join([*batch.values(), declarations])
                self.compiled |= dict.fromkeys(batch, self._translated(text, self.target.emit_object))
            needed = {name: self.compiled.pop(name) for name in kernels}
            self.compiled |= needed
            self._forget_the_oldest()
        return list(dict.fromkeys(needed.values()))

    def compile_some(self, share: float, kernels: Mapping[str, str], declarations: str) -> None:
        """About this share of the new ones, by length, so that `compile` has less to do."""
        new = [name for name in kernels if name not in self.compiled]
        ends = [*itertools.accumulate(len(kernels[name]) for name in new)]
        if ends and ends[-1] > BATCH_CHARACTERS:
            first = {name: kernels[name] for name, end in zip(new, ends) if end <= share * ends[-1]}
            _interruptibly(lambda: self._object_files(first, declarations), int(share * ends[-1]))

    def _forget_the_oldest(self) -> None:
        kept, room = set(), KEPT_BYTES
        for object_file in dict.fromkeys(reversed(self.compiled.values())):
            if (room := room - len(object_file)) >= 0:
                kept.add(object_file)
        if room < 0:
            self.compiled = {name: each for name, each in self.compiled.items() if each in kept}

    def compile(self, text: str, kernels: Mapping[str, str], declarations: str) -> Code:
        """`text` calls the kernels, which are given by name. All of them may use the declarations."""

        def made() -> Code:
            self._link_support()
            return Code(self._engine(f"{text}\n{declarations}", self._object_files(kernels, declarations)))

        return _interruptibly(made, len(text) + sum(map(len, kernels.values())))

    def _link_support(self) -> None:
        """Once, with the first code. The call that loaded LLVM has waited long enough."""
        with self.compiling:
            if not self.has_support:
                self._start_threads()
                self.has_support = True

    def _start_threads(self) -> None:
        engine = self._engine(resources.files(__package__).joinpath("support.ll").read_text("utf-8"))
        for name in ("msnb_fits", "msnb_spend", "msnb_run"):
            self.llvm.add_symbol(name, engine.get_function_address(name))
        new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
        acquire = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
            ("PyThread_acquire_lock", ctypes.pythonapi)
        )
        for name in ("msnb_gate", "msnb_nap"):
            acquire(lock := new_lock(), 1)
            ctypes.c_void_p.from_address(engine.get_global_value_address(name)).value = lock
        work = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address("msnb_work"))
        engine.detach()  # never freed: the workers are still in it when Python exits

        def live() -> None:
            scratch = np.empty(SCRATCH_BYTES + 64, np.uint8)
            work(scratch.ctypes.data + 63 & -64)

        for number in range(1, thread_count()):
            with contextlib.suppress(RuntimeError):  # the system may refuse, and callers then work alone
                threading.Thread(target=live, name=f"msnb worker {number}", daemon=True).start()


def _interruptibly(work: Callable[[], T], characters: int) -> T:
    """LLVM cannot be interrupted, but waiting for it can."""
    if characters < SLOW_FROM_CHARACTERS:
        return work()
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(1)
    compiling = pool.submit(work)
    pool.shutdown(wait=False)
    return compiling.result()


def _batches(kernels: Mapping[str, str]) -> Iterator[dict[str, str]]:
    batch: dict[str, str] = {}
    for name, text in kernels.items():
        batch[name] = text
        if sum(map(len, batch.values())) > BATCH_CHARACTERS:
            yield batch
            batch = {}
    if batch:
        yield batch
