"""LLVM itself: from text to machine code in this process, and the threads that run it.

Whatever calls llvmlite is `uninterrupted`. Ctrl-C could leave its lock held, and the threads that compile
would then wait for ever.
"""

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
from msnb.core.undo import uninterrupted

_FROM_PYTHON = (
    "PyEval_SaveThread PyEval_RestoreThread PyErr_CheckSignals PyLong_FromSsize_t PyObject_SetAttrString "
    "PyThread_acquire_lock PyThread_acquire_lock_timed PyThread_release_lock"
).split()

SLOW_FROM_CHARACTERS = 300_000
"""A module this long may take a third of a second to compile."""

BATCH_CHARACTERS = 30_000
"""New kernels are compiled together, since LLVM takes as long to start as to compile a small one."""

MOST_THREADS = 4
"""That compile at once. Each takes some megabytes."""

KEPT_BYTES = 8 << 20
"""Of the machine code of kernels, for later graphs. A large model has about a thirtieth of this."""

ROOM_BYTES = 256 << 20
"""Enough to load LLVM and to compile a large model."""

_loading = threading.Lock()

T = TypeVar("T")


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
@uninterrupted()
def _load_once() -> Machine | None:
    """None where llvmlite is missing, or the system lets no program make code."""
    try:
        import llvmlite.binding as llvm

        llvm.check_jit_execution()
    except (ImportError, OSError):
        return None
    return Machine(llvm)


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
        self.free = weakref.finalize(self, uninterrupted()(engine.close))
        self.free.atexit = False  # another thread may still be running it

    @uninterrupted()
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
        self.idle_targets: list[Any] = []  # each serves one thread at a time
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

    @uninterrupted()
    def _translated(self, text: str, emit: Callable[[Any, Any], T]) -> T:
        """A context of its own, since LLVM keeps every type and constant for as long as the context lives."""
        try:
            target = self.idle_targets.pop()
        except IndexError:
            target = self._new_target()
        with self.llvm.create_context() as context, self.llvm.parse_assembly(text, context) as module:
            module.triple, module.data_layout = target.triple, str(target.target_data)
            if "alwaysinline" in text:
                self._keep_locals_in_registers(target, module)
            result = emit(target, module)
        self.idle_targets.append(target)
        return result

    def _emit_object(self, target: Any, module: Any) -> bytes:
        """`target.emit_object(module)`, without the lock that llvmlite puts around every call of LLVM.

        Threads may be in LLVM together as long as they share no context and no target, and ours do not.
        """
        ffi = self.llvm.ffi
        with ffi.OutputString() as error:
            if not (buffer := ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn(target, module, 1, error)):
                raise RuntimeError(str(error))
        code = ctypes.string_at(ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer))
        ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)
        return code

    def _keep_locals_in_registers(self, target: Any, module: Any) -> None:
        """The only passes that run, and only for loops over tiny tensors."""
        passes = self.llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_global_dead_code_eliminate_pass()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self.llvm.create_pass_builder(target, self.llvm.create_pipeline_tuning_options()))

    def assembly(self, text: str) -> str:
        return str(self._translated(text, lambda target, module: target.emit_assembly(module)))

    @uninterrupted()
    def _engine(self, object_files: Sequence[bytes]) -> Any:
        engine = self.llvm.create_mcjit_compiler(self.llvm.parse_assembly(""), self._new_target())
        for object_file in object_files:
            engine.add_object_file(self.llvm.ObjectFileRef.from_data(object_file))
        engine.finalize_object()
        return engine

    def new_among(self, kernels: Mapping[str, str]) -> dict[str, str]:
        """A kernel's name follows from its text, so one that any graph has had is not compiled again."""
        return {name: text for name, text in kernels.items() if name not in self.compiled}

    def _compile_with(self, others: list[str], kernels: Mapping[str, str], declarations: str) -> list[bytes]:
        """Keeps the object files of the kernels, and gives those of the other texts."""
        batches = [*_batches(self.new_among(kernels))]
        texts = ["\n".join([*batch.values(), declarations]) for batch in batches]
        made = _side_by_side(lambda text: self._translated(text, self._emit_object), texts + others)
        for batch, object_file in zip(batches, made):
            self.compiled |= dict.fromkeys(batch, object_file)
        return made[len(batches) :]

    def compile_some(self, characters: float, kernels: Mapping[str, str], declarations: str) -> None:
        """Up to so much of the new ones, if that is worth a start, so that `compile` has less to do."""
        if characters >= BATCH_CHARACTERS:
            with self.compiling:
                new = self.new_among(kernels)
                ends = itertools.accumulate(map(len, new.values()))
                first = {name: new[name] for name, end in zip(new, ends) if end <= characters}
                self._compile_with([], first, declarations)

    def _forget_the_oldest(self) -> None:
        kept, room = set(), KEPT_BYTES
        for object_file in dict.fromkeys(reversed(self.compiled.values())):
            if (room := room - len(object_file)) >= 0:
                kept.add(object_file)
        if room < 0:
            self.compiled = {name: each for name, each in self.compiled.items() if each in kept}

    def compile(self, text: str, kernels: Mapping[str, str], declarations: str) -> Code:
        """`text` calls the kernels, which are given by name. All of them may use the declarations."""
        with self.compiling:
            texts = [f"{text}\n{declarations}"]
            if not self.has_support:
                texts.append(resources.files(__package__).joinpath("support.ll").read_text("utf-8"))
            main, *support = self._compile_with(texts, kernels, declarations)
            if support:
                self._start_threads(self._engine(support))
                self.has_support = True
            needed = {name: self.compiled.pop(name) for name in kernels}
            self.compiled |= needed
            self._forget_the_oldest()
        return Code(self._engine([*dict.fromkeys(needed.values()), main]))

    @uninterrupted()
    def _start_threads(self, engine: Any) -> None:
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


def _side_by_side(make: Callable[[str], bytes], texts: Sequence[str]) -> list[bytes]:
    """Threads take the longest text first. They have all ended when this returns, so a fork loses nothing."""
    waiting, made = sorted(texts, key=len, reverse=True), dict[str, bytes]()
    turns = iter(waiting)  # shared, so each text goes to one thread
    # LLVM cannot be interrupted, but waiting for it can. So the caller leaves slow work to the helpers.
    only_waits = max(map(len, texts), default=0) >= SLOW_FROM_CHARACTERS

    def take_turns() -> None:
        for text in turns:
            made[text] = make(text)

    def lend_a_hand() -> None:
        with contextlib.suppress(Exception):  # the caller then tries that text, and meets the error itself
            take_turns()

    helpers: list[threading.Thread] = []
    try:
        with contextlib.suppress(RuntimeError):  # the system may refuse
            for _ in range(min(len(texts), thread_count(), MOST_THREADS) - (not only_waits)):
                (helper := threading.Thread(target=lend_a_hand, name="msnb compiler")).start()
                helpers.append(helper)
        if not only_waits:
            take_turns()
        for helper in helpers:
            helper.join()
    finally:
        waiting.clear()  # after an interrupt, each helper stops when its text is done
    return [made.get(text) or make(text) for text in texts]


def _batches(kernels: Mapping[str, str]) -> Iterator[dict[str, str]]:
    batch: dict[str, str] = {}
    for name, text in kernels.items():
        batch[name] = text
        if sum(map(len, batch.values())) > BATCH_CHARACTERS:
            yield batch
            batch = {}
    if batch:
        yield batch
