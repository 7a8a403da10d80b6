"""The magics, in a real kernel."""

import re
import textwrap
from dataclasses import dataclass, field

import pytest
from kernels import running_kernel

from msnb.notebook.magics import CELL_MAGICS, LINE_MAGICS, OPTIONS


@dataclass
class Ran:
    number: int = 0
    printed: str = ""
    result: str | None = None
    error: str = ""
    shown: list = field(default_factory=list)


class Kernel:
    def __init__(self, manager, client):
        self.manager, self.client = manager, client

    def send(self, source, cell_id=None):
        content = {"code": source, "silent": False, "store_history": True, "stop_on_error": False}
        message = self.client.session.msg("execute_request", content, metadata={"cellId": cell_id})
        self.client.shell_channel.send(message)
        return message["header"]["msg_id"]

    def collect(self, request):
        ran = Ran()
        while True:
            message = self.client.get_iopub_msg(timeout=120)
            kind, content = message["msg_type"], message["content"]
            if message["parent_header"].get("msg_id") != request:
                continue
            if kind == "execute_input":
                ran.number = content["execution_count"]
            elif kind == "stream":
                ran.printed += content["text"]
            elif kind == "execute_result":
                ran.result = content["data"]["text/plain"]
            elif kind == "error":
                ran.error += re.sub(r"\x1b\[[\d;]*m", "", "\n".join(content["traceback"]))
            elif kind == "status" and content["execution_state"] == "idle":
                self.client.get_shell_msg(timeout=120)
                return ran
            if kind in ("display_data", "execute_result"):
                ran.shown.append(content["data"])

    def fails(self, source, cell_id=None):
        ran = self.collect(self.send(source, cell_id))
        assert ran.error and "msnb/" not in ran.error and "run_cell_magic('graph" not in ran.error, ran.error
        return ran

    def run(self, source, cell_id=None):
        ran = self.collect(self.send(source, cell_id))
        assert not ran.error, ran.error
        return ran

    def value(self, expression):
        return eval(self.run(expression).result)


@pytest.fixture(scope="module")
def running():
    with running_kernel() as (manager, client):
        kernel = Kernel(manager, client)
        kernel.run("\n\ndef early(t):\n    return t @ t.reshape(1, 2)")
        kernel.run("%%time\ndef early_timed(t):\n    return t - 1")
        kernel.run("%load_ext msnb\nimport msnb as ms\nfrom msnb import Tensor, Parameter, nn, ops")
        yield kernel


@pytest.fixture
def kernel(running):
    running.run("x, w, p = Tensor([1., 2.]), Tensor(3.), Parameter(1., 'p')")
    return running


def test_the_main_job(kernel):
    ran = kernel.run(
        "%%graph_mode --grad x,w --name c\ny = x\nwhile y.sum() < 100:\n    y = y * w\ny.sum()", "abc"
    )
    assert "243" in ran.result and not ran.printed
    assert "<svg" in ran.shown[0]["image/svg+xml"]
    assert kernel.value("grads['x'].tolist(), grads['w'].tolist(), y.tolist()") == ([81, 81], 324, [81, 162])
    kernel.run("loops = [n for n in c.graph.nodes() if n.op == 'loop']")
    where = "[(n.source.file.name, n.source.file.cell_id, n.source.line) for n in loops]"
    assert kernel.value(where)[0] == (f"Cell In[{ran.number}]", "abc", 3)
    assert kernel.value("__import__('mindspore').Tensor is Tensor")


def test_devices_shards_one_cell_and_leaves_the_context_alone(kernel):
    kernel.run("a, b = ops.ones((512, 64)), ops.ones((64, 8))")
    ran = kernel.run("%%graph_mode --devices 4 --show shard --grad b --name c\n(a @ b).sum()")
    assert "262144" in ran.result and ran.shown[0]["text/plain"].startswith("4 devices, auto_parallel")
    assert kernel.value("c.plan.devices, grads['b'].mean().tolist()") == (4, 512)
    assert kernel.value("ms.get_auto_parallel_context('parallel_mode')") == "stand_alone"
    assert kernel.run("%shard_plan c").result.startswith("4 devices")
    assert kernel.run("%shard_plan --devices=8 ops.matmul(a, b)").result.startswith("8 devices")


def test_show_none_and_a_semicolon(kernel):
    assert kernel.run("%%graph_mode --show none\nx * 2;").shown == []


def test_a_shape_mismatch_in_a_class_from_an_earlier_cell(kernel):
    defined = kernel.run(
        "\n\nclass Net(nn.Cell):\n\tdef construct(self, h):\n\t\té = '图'; return ops.matmul(h, h)"
    )
    error = kernel.fails("%%graph_mode\nNet()(ops.ones((3, 4)))").error.splitlines()
    assert error[0].startswith("CompileError: cannot multiply matrices `h` float32[3, 4]")
    assert error[1:4] == [
        f"  Cell In[{defined.number}], line 5, in Net.construct",
        "    é = '图'; return ops.matmul(h, h)",
        "                     ^^^^^^^^^^^^^^^^",
    ]


@pytest.mark.parametrize(
    ("source", "words", "line", "carets"),
    [
        ("\n\n%%graph_mode\n\nif w > 0:\n    z = x\nz + 1", "`z` is set on only some", 7, "z"),
        ("%%graph_mode\ny = x +* 2", "invalid syntax", 2, "*"),
        ("%%graph_mode\ny = x\ny = await x", "await", 3, "await x"),
        ("%%graph_mode\n  y = x\n  y = y @ ops.ones(3)", "cannot multiply", 3, "y @ ops.ones(3)"),
        ("%%time\n%%graph_mode\ny = x + ops.ones(3)", "float32[3]", 3, "x + ops.ones(3)"),
        ("%%graph_mode --devices 2.5\nx", "a whole number", 1, "2.5"),
        ("%%graph_mode --show shard\nx", "not sharded", 1, "shard"),
        ("%shard_plan --devices many abs(x)", "a whole number", 1, "many"),
        ("%shard_plan abs(x)", "not sharded", 1, "abs(x)"),
        ("%%graph_mode --show pic\nx", "no view `pic`", 1, "pic"),
        ("%%graph_mode --name 1a\nx", "cannot be the name", 1, "1a"),
        ("%%graph_mode --interact w=1:0\nw * 2", "not a range", 1, "w=1:0"),
        ("%%graph_mode --interact x=0:1\nx * 2", "has 2 elements", 1, "x="),
        ("%%graph_mode --gard x\nx", "--gard", 1, "%%graph_mode --gard x"),
        ("%%pynative_mode --grad\nx", "no options", 1, "--grad"),
        ("k = 1\n%ir x + 1", "takes one call", 2, "x + 1"),
        ("k = 1\n%ir (lambda t: t @ ops.ones(3))(x)", "cannot multiply", 2, "t @ ops.ones(3)"),
    ],
)
def test_errors_point_into_the_cell(kernel, source, words, line, carets):
    ran = kernel.fails(source)
    headline, place, text, marks = ran.error.splitlines()[:4]
    assert words in headline and place.startswith(f"  Cell In[{ran.number}], line {line}")
    assert text[marks.index("^") : len(marks)] == carets


@pytest.mark.parametrize("magic", ["%%graph_mode", "%%pynative_mode", "# eager"])
def test_errors_of_plain_python_show_only_the_users_frames(kernel, magic):
    ran = kernel.fails(f"{magic}\n\ndef build():\n    return Parameter(1., name=3)\nq = build()")
    assert re.findall(r"Cell In\[(\d+)\], line (\d+)", ran.error) == [(str(ran.number), n) for n in "54"]
    assert "name must be a string" in ran.error and "File " not in ran.error


def test_an_eager_error_inside_msnb(kernel):
    error = kernel.fails("x @ ops.ones(3)").error
    assert "cannot multiply" in error and "File " not in error


@pytest.mark.parametrize(
    ("before", "line"),
    [("%%time\n", 3), ("%%capture\n\n", 4), ("%%capture\n%%time\n", 4), ("%%prun -q\n", 3)],
)
def test_functions_defined_under_other_magics(kernel, before, line):
    first = kernel.run(before + "def f(t):\n    return ops.sin(t) + 1\nkept = f", "first")
    kernel.run(before + "def f(t):\n    return ops.sin(t) - 1\nf = f", "second")
    assert kernel.value("[ms.jit(g)(Tensor(0.)).tolist() for g in (kept, f)]") == [1, -1]
    kernel.run("s = ms.explain(kept, x).whole_graph.nodes()[0].source")
    assert kernel.value("str(s), s.text, s.file.cell_id") == (
        f"Cell In[{first.number}], line {line}, in f",
        "ops.sin(t)",
        "first",
    )


def test_cells_from_before_the_extension_and_reloading(kernel):
    kernel.run("%reload_ext msnb\n%load_ext msnb")
    assert "Cell In[1], line 4, in early" in kernel.fails("%ir early(x)").error
    assert kernel.value("ms.jit(early_timed)(x).tolist()") == [0, 1]
    assert kernel.value("len(ms.frontend.objects.source.providers)") == 1


def test_identical_cells_keep_their_own_places(kernel):
    source = "%%graph_mode --show none\ndef f(t):\n    return t * 2"
    kernel.run(source, "one")
    kernel.run("kept = f")
    kernel.run(source, "two")
    assert kernel.value("[ms.explain(g, x).graph.nodes()[0].source.file.cell_id for g in (kept, f)]") == [
        "one",
        "two",
    ]


def test_names_that_cannot_go_back(kernel):
    kernel.run("z = 'old'")
    source = (
        "%%graph_mode --show none\nif w > 0:\n    z = x\nwhile x.sum() < 9:\n    temp = x * 2\n    x = temp"
    )
    told = kernel.run(source).printed
    assert "`z` does not go back" in told and "removed" in told and "temp" not in told
    assert "`temp` does not go back" in kernel.fails("temp").error


@pytest.mark.parametrize(
    "magic", ["ir", "monad", "grad_graph", "graph_debug", "graph_check", "graph_profile"]
)
def test_line_magics_change_nothing(kernel, magic):
    kernel.run("def f(t, d):\n    ops.assign(p, p + d['k'])\n    return (p * t * ops.rand(2)).sum()")
    kernel.run("ms.set_seed(1); first = ops.rand(2).tolist(); ms.set_seed(1)")
    ran = kernel.run(f"%{magic} f(x, d={{'k': 1}})  # $HOME")
    assert ran.shown and kernel.value("p.tolist(), ops.rand(2).tolist() == first") == (1, True)


def test_pynative_mode(kernel):
    kernel.run("ms.set_context(mode=ms.GRAPH_MODE)")
    assert kernel.run("%%pynative_mode\nk = 1\nms.get_context('mode')").result == "1"
    assert kernel.run("mode = ms.get_context('mode'); ms.set_context(mode=1); mode").result == "0"


def test_sliders_rerun_the_compiled_graph(kernel):
    kernel.run("import ipywidgets; made = []; ipywidgets.Widget.on_widget_constructed(made.append)")
    kernel.run("%%graph_mode --interact w=0:4 --grad w --name c --show none\ny = x * w * w\ny.sum()")
    kernel.run("first = c; [each for each in made if hasattr(each, 'step')][0].value = 2")
    assert kernel.value("y.tolist(), grads['w'].tolist(), c is first") == ([4, 8], 12, True)


def test_help_and_completion(kernel):
    def matches(text):
        return kernel.client.complete(text, reply=True, timeout=60)["content"]["matches"]

    assert matches("%%graph_mode --gr") == matches("%graph_debug --") == ["--grad"]
    assert matches("%%graph_mode --show e") == ["effects"] and "--name" in matches("%%ir ")
    assert matches("x = 1\n%graph_profile --m") == ["--memory"] and "early" in matches("%graph_debug ear")
    for magic in [*(f"%%{name}" for name in CELL_MAGICS), *(f"%{name}" for name in LINE_MAGICS)]:
        reply = kernel.client.execute(f"{magic}?", reply=True, timeout=60)
        text = reply["content"]["payload"][0]["data"]["text/plain"]
        assert f"    {magic}" in text and all(option in text for option in OPTIONS.get(magic, ())), magic


def test_interrupting_an_endless_loop(kernel):
    source = """\
        %%graph_mode
        p += 1
        print(p, flush=True)
        while w > 0:
            p += 1
    """
    kernel.run("import gc; gc.disable()")  # Python drops an interrupt that lands in a collection's callback
    request = kernel.send(textwrap.dedent(source))
    while kernel.client.get_iopub_msg(timeout=120)["msg_type"] != "stream":
        pass
    kernel.manager.interrupt_kernel()
    error = kernel.collect(request).error
    kernel.run("gc.enable()")
    assert "KeyboardInterrupt" in error and "msnb/" not in error
    assert kernel.value("p.tolist() >= 2")
    assert "14" in kernel.run("%%graph_mode --show none\np.set_data(7.)\np * 2").result


TYPED = """\
# a comment
graph scale(%x: float32[2], %k: float) -> (float32[]) {
  %0: float32[] = cast(%k) dtype="float32"
  %y: float32[2] = mul(%x, %0)
  %1: float32[] = sum(%y) axes=(0,) keepdims=False
  return %1
}"""


def test_a_typed_graph_runs_on_the_notebooks_variables(kernel):
    kernel.run("k = 2.0")
    ran = kernel.run(f"%%ir --grad x --name c\n{TYPED}")
    assert "value=6" in ran.result.replace(" ", "") and "image/svg+xml" in ran.shown[0]
    assert kernel.value("grads['x'].tolist(), scale(x, 10.).tolist()") == ([2, 2], 30)
    nodes = "[(node.op, node.source.line) for node in c.stages['parse'].nodes()]"
    assert kernel.value(nodes) == [("cast", 4), ("mul", 5), ("sum", 6), ("return", 3)]


def test_a_typed_graph_without_its_inputs_is_only_drawn(kernel):
    unbound = TYPED.replace("%k", "%unknown")
    ran = kernel.run(f"%%ir\n{unbound}")
    assert "Not run" in ran.printed and "image/svg+xml" in ran.shown[0]
    assert "no variable for the input `%unknown: float`" in kernel.fails(f"%%ir --grad x\n{unbound}").error


def test_errors_in_a_typed_graph_name_the_editors_line(kernel):
    kernel.run("k = 2")
    ran = kernel.fails(f"\n%%ir\n{TYPED.replace('mul', 'times')}")
    assert f"Cell In[{ran.number}], line 6" in ran.error and "`times` is not an operation" in ran.error
    error = kernel.fails(f"%%ir\n{TYPED}").error
    assert "takes `%k: float`, and was given int" in error and "line 3" in error


def test_running_a_pass_cell_again_replaces_the_pass(kernel):
    cell = "@ms.rewrite.add_pass\ndef mine(term):\n    return term + {} if term.op == 'neg' else None"
    for shift in (10, 20):
        kernel.run(cell.format(shift))
        kernel.run("%%graph_mode --name c\ny = -w")
        assert kernel.value("y.tolist(), [*c.stages].count('mine')") == (shift - 3, 1)
    kernel.run(cell.format("missing"))
    error = kernel.fails("%%graph_mode\ny = -w").error
    kernel.run("ms.rewrite.remove_pass('mine')")
    assert "term + missing" in error and "The pass `mine` failed on this `neg`" in error


def test_a_cell_that_ran_while_msnb_was_unloaded_keeps_its_name(kernel):
    kernel.run("%unload_ext msnb")
    number = kernel.run("def meanwhile(t):\n    return t * 5").number
    kernel.run("%load_ext msnb")
    assert kernel.value("ms.explain(meanwhile, x).graph.nodes()[0].source.file.name") == f"Cell In[{number}]"


def test_a_typed_graph_that_a_program_passes_is_not_mistaken_for_an_earlier_cell(kernel):
    text = "graph g(%w: float32[]) -> (float32[]) {{\n%y: float32[] = {}(%w)\nreturn %y }}".format
    assert "value=3" in kernel.run("%%ir --show none\n" + text("abs")).result
    kernel.run(f"body = {text('neg')!r}")
    assert "value=-3" in kernel.run("get_ipython().run_cell_magic('ir', '--show none', body)").result


def test_an_unknown_option_of_a_line_magic_is_named(kernel):
    error = kernel.fails("%graph_profile --mem early(x)").error
    assert "cannot take `--mem`" in error and "Its option is --memory" in error
