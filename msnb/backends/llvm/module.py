"""One module of LLVM IR: a function for each distinct kernel, and those that entry.py writes for plans."""

from __future__ import annotations

from msnb.backends.llvm.plans.steps import (
    Launch,
)

_SHARED = """\
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare ptr @PyLong_FromSsize_t(i64)
declare i1 @msnb_fits(ptr, ptr)
declare i1 @msnb_spend(ptr, i64)
declare i1 @msnb_run(ptr, ptr, ptr, i64, i64)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare ptr @llvm.ptrmask.p0.i64(ptr, i64)"""

PLAINLY = " noinline optnone"
"""A long list of calls gains nothing from LLVM's careful way, whose time grows faster than the list."""


def function_text(head: str, body: str) -> str:
    lines = (line if line.endswith(":") else "  " + line for line in body.split("\n"))
    return "\n".join([f"define {head} nounwind {{", *lines, "}"])


class Module:
    def __init__(self) -> None:
        self.declarations: set[str] = set()
        self.kernels: dict[str, str] = {}  # by name. These are compiled apart, and kept for other graphs
        self.functions: dict[str, str] = {}  # the rest, which call kernels or are copied into callers
        self.launched: dict[int, dict[str, None]] = {}  # by the uid of a node: the names of its kernels

    def __str__(self) -> str:
        return "\n\n".join([*self.kernels.values(), *self.functions.values(), self.declared()]) + "\n"

    def declared(self) -> str:
        return "\n".join([_SHARED, *sorted(self.declarations)])

    def parts(self) -> tuple[str, dict[str, str], str]:
        """What `Machine.compile` takes."""
        others = (f"declare void {name}(ptr, i64, ptr)" for name in self.kernels)
        return "\n".join([*self.functions.values(), *others]), self.kernels, self.declared()

    def kernel(self, step: Launch) -> str:
        """A function of an array of pointers."""
        count = len(step.reads) + len(step.writes)
        for inner in step.calls:
            self.kernel(inner)
        texts = self.functions if step.calls else self.kernels
        if step.name not in texts:
            lines = [
                f"%at{i} = getelementptr ptr, ptr %all, i64 {i}\n%p{i} = load ptr, ptr %at{i}"
                for i in range(count)
            ]
            if step.has_scratch:
                lines[-1] = lines[-1].replace(f"%p{count - 1} =", "%given =")
                lines.append("%is_worker = icmp ne ptr %own, null")
                lines.append(f"%p{count - 1} = select i1 %is_worker, ptr %own, ptr %given")
            _, code = step.code.split("\n", 1)
            head = f"void {step.name}(ptr %all, i64 %task, ptr %own){PLAINLY * bool(step.calls)}"
            texts[step.name] = function_text(head, "\n".join(["entry:", *lines, code, "ret void"]))
        return self._noted(step.name, step)

    def kernel_to_inline(self, step: Launch) -> str:
        """The same, as a function of the pointers themselves."""
        name = f"{step.name}.inlined"
        pointers = "".join(f"ptr %p{index}, " for index in range(len(step.reads) + len(step.writes)))
        head = f"internal void {name}({pointers}i64 %task)"
        self.functions[name] = function_text(head, step.code + "\nret void")
        return self._noted(name, step)

    def _noted(self, name: str, step: Launch) -> str:
        if step.node and not step.calls:
            self.launched.setdefault(step.node.uid, {})[name] = None
        return name

    def kernels_by_node(self) -> dict[int, str]:
        texts = self.kernels | self.functions
        return {uid: "\n\n".join(texts[name] for name in each) for uid, each in self.launched.items()}
