"""The magics, in a real kernel."""

import os
import re
import textwrap

import pytest
from kernels import Kernel, running_kernel

from msnb.notebook.options import CELL_MAGICS, LINE_MAGICS, OPTIONS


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


@pytest.mark.parametrize(
    "above, magic, body",
    [
        ("# a comment", "%%graph_mode --grad x", "x.sum()"),
        ("import math", "%%pynative_mode", "x"),
        ("%load_ext msnb", "%%graph_mode", "x"),
        ("# not Python below", "%%ir", "graph f(%x: float32[2]) -> (float32[2]) {\n  return %x\n}"),
    ],
)
def test_a_cell_magic_says_that_it_must_come_first(kernel, above, magic, body):
    error = kernel.fails(f"{above}\n{magic}\n{body}").error
    assert f"`{magic.split()[0]}` must be the first line of its cell" in error and "line 2" in error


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
    request = kernel.send(textwrap.dedent(source))
    while kernel.client.get_iopub_msg(timeout=120)["msg_type"] != "stream":
        pass
    kernel.manager.interrupt_kernel()
    error = kernel.collect(request).error
    assert re.search(r"interrupted here:\s+Cell In\[\d+\], line [345]", error), error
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


def test_an_interrupt_that_lands_in_a_finalizer_is_not_dropped(kernel):
    kernel.run(
        "import signal\nclass Old:\n    def __del__(self):\n        signal.raise_signal(signal.SIGINT)"
    )
    assert "KeyboardInterrupt" in kernel.fails("Old()\nwhile True:\n    pass").error


def test_await_in_pynative_mode(kernel):
    kernel.run("import asyncio\nms.set_context(mode=ms.GRAPH_MODE)")
    source = "%%pynative_mode\nk = await asyncio.sleep(0.01, 2)\ndef f(t):\n    return t * k\n"
    assert kernel.run(source + "await asyncio.sleep(0, ms.get_context('mode'))").result == "1"
    assert kernel.run(source + "k;").result is None
    assert kernel.value("ms.get_context('mode'), ms.jit(f)(w).tolist()") == (0, 6)
    kernel.run("ms.set_context(mode=ms.PYNATIVE_MODE)")
    error = kernel.fails(source + "1 / 0").error
    assert "ZeroDivisionError" in error and "run_cell_magic" not in error
    assert "A graph cannot wait" in kernel.fails("%%graph_mode\nawait asyncio.sleep(0)").error


@pytest.mark.parametrize(
    "body",
    [
        "%time y = w * 3",
        "%time y = w * 3\ny + 1",
        "y = w * 5\n%time y = w * 3",
        "if w > 0:\n    %time y = w * 3",
    ],
)
def test_a_line_magic_in_a_graph_cell_keeps_its_assignment(kernel, body):
    kernel.run("y = None")
    kernel.run(f"%%graph_mode --show none\n{body}")
    assert kernel.value("y.tolist()") == 9


@pytest.mark.parametrize("cell", ["\nz = w + 1\n%time y = z * 3", "--grad w\n%time y = w * 3\ny * w"])
def test_a_line_magic_that_needs_the_graph_is_refused(kernel, cell):
    kernel.run("z = w")
    assert "A magic runs as plain Python" in kernel.fails(f"%%graph_mode --show none {cell}").error


@pytest.mark.parametrize(
    "cell", ["\nw * 2", "--grad w\nx @ ops.ones(3)", "--grad w\nassert w < 0\nw", "--what\nw"]
)
def test_grads_never_outlives_the_next_graph_cell(kernel, cell):
    kernel.run("%%graph_mode --show none --grad w\nw * w")
    kernel.collect(kernel.send(f"%%graph_mode --show none {cell}"))
    assert "is from the latest graph cell" in kernel.fails("grads").error


def test_a_cell_can_read_grads_and_spares_the_users_own(kernel):
    kernel.run("%%graph_mode --show none --grad w\nw * w")
    kernel.run("%%graph_mode --show none\nw = w - grads['w']")
    kernel.run("grads = {'mine': 1}")
    kernel.run("%%graph_mode --show none\nw * 2")
    assert kernel.value("w.tolist(), grads") == (-3, {"mine": 1})


def test_showing_a_gradient_that_is_not_there(kernel):
    assert "no gradient to show" in kernel.fails("%%graph_mode --show grad\nw * w").error
    assert not kernel.run("%%graph_mode --show grad\nms.grad(ops.sin)(w)").printed


@pytest.mark.parametrize("has_id", [True, False])
@pytest.mark.parametrize(
    "cell",
    [
        "%%graph_mode --grad net\n{}\nnet(big).sum()",
        "%%graph_mode --show none\n{}\nprint(net(big).asnumpy().shape)",
        "%%graph_mode --interact w=0:5\n{}\n(net(big) * w).sum()",
        "{}\n%ir net(big)",
        "{}\nweight = net.weight\n%ir with_the_global(big)",
        "{}\n%grad_graph ops.matmul(big, net.weight)",
        "{}\n%graph_debug net(big)",
        "{}\n%graph_debug ops.matmul(big, net.weight)",
        "{}\n%graph_profile net(big)",
    ],
)
def test_running_a_cell_again_frees_the_earlier_weights(kernel, cell, has_id):
    kernel.run(
        "import weakref\nfrom msnb.core.parameter import array_of\nbig, made = ops.ones((1, 1100)), []"
    )
    kernel.run(
        "def new_net():\n    net = nn.Dense(1100, 1100)\n    array = array_of(net.weight)\n"
        "    made.append(weakref.ref(array if array.base is None else array.base))\n    return net"
    )
    kernel.run("def with_the_global(x):\n    return x @ weight")
    for run in range(6):
        kernel.run(cell.format("net = new_net()") + " " * run * has_id, cell if has_id else None)
    alive = kernel.value("[each() is not None for each in made]")
    assert not any(alive[:3]) and alive[-1]  # IPython's `_`, `__` and `___` hold the last three results


MODULE = """
import msnb as ms

def plain(x):
    # Autoreload drops comments when it compiles a function alone.
    scale = lambda t: t * FACTOR
    return scale(x)

class Net(ms.nn.Cell):
    def construct(self, x):
        return x * FACTOR
"""
WRAPPED = """
@ms.jit
def decorated(x):
    return x * FACTOR

slope = ms.grad(decorated)

@ms.grad
def own_slope(x):
    return x * FACTOR
"""


@pytest.mark.parametrize("more", ["", WRAPPED], ids=["patched", "reloaded"])
def test_autoreload_reaches_compiled_functions(kernel, tmp_path, more):
    name, calls = f"edited_{len(more)}", "mine, net" + ", decorated, slope, my_slope, own_slope" * bool(more)
    path = tmp_path / f"{name}.py"
    path.write_text((MODULE + more).replace("FACTOR", "2"))
    kernel.run(f"%load_ext autoreload\n%autoreload 2\nimport sys\nsys.path.append({str(tmp_path)!r})")
    kernel.run(f"from {name} import *\nmine, net = ms.jit(plain), ms.jit(Net())")
    kernel.run("my_slope = ms.grad(decorated)" if more else "pass")
    values = f"{{f(Tensor(1.)).item() for f in ({calls})}}"
    try:
        assert kernel.value(values) == {2}
        for factor in (30, 400):
            path.write_text((MODULE + more).replace("FACTOR", str(factor)))
            os.utime(path, (path.stat().st_mtime + factor,) * 2)
            assert kernel.value(values) == {factor}
        assert kernel.value("ms.explain(mine, w).whole_graph.nodes()[0].source.line") == 6
    finally:
        kernel.run("%autoreload 0")


def test_layers_sees_the_model_inside_an_expression(kernel):
    kernel.run("net, data, mse = nn.SequentialCell(nn.Dense(2, 3), nn.ReLU()), x[None], nn.MSELoss()")
    assert "weight grad" not in kernel.run("%layers net(data)").result
    for line in "mse(net(data), ops.ones((1, 3)))", "(net(data) - w).sum()  # a loss":
        result = kernel.run(f"%layers {line}").result
        assert "weight grad" in result and "9 trainable Parameters" in result
    assert (
        "weight grad" in kernel.run("def f(t):\n    r = %layers net(t).sum()\n    return r\nf(data)").result
    )
    kernel.run("%%graph_mode --grad net --name c --show none\nnet(data).sum()")
    assert "weight grad" in kernel.run("%layers c").result
    assert "%layers net(x[:1]).sum()" in kernel.fails("%layers net(x[:1]).sum()").error


def test_debugging_a_gradient_leaves_the_data_alone_and_needs_one(kernel):
    kernel.run("dense = nn.Dense(2, 1)\ndef loss(data):\n    return dense(ops.sqrt(data)).sum()")
    assert "No operation made a NaN" in kernel.run("%graph_debug --grad loss(x - 1)").result
    assert "the gradient by `t`" in kernel.run("%graph_debug --grad (lambda t: t**0.5)(x - 1)").result
    kernel.run("%%graph_mode --name c --show none\nx * 2")
    error = kernel.fails("%graph_debug --grad c").error
    assert (
        error.startswith("MagicError: this Compilation has no gradient") and "Give its cell `--grad`" in error
    )


def test_the_debugger_opens_the_call_that_check_nan_stopped(kernel):
    kernel.run("@ms.jit\ndef root(t):\n    return ops.sqrt(t)\nms.set_context(check_nan=True)")
    kernel.fails("for n in range(5):\n    root(w - 2 * n)")
    kernel.run("ms.set_context(check_nan=False)")
    assert "Input 1 (t, float32[]): -1" in kernel.run("%graph_debug").result
