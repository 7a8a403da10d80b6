"""`--interact`, in a real kernel. Messages stand for the page, and go to a subshell as JupyterLab's do."""

import pytest
from kernels import Kernel, running_kernel

SET_UP = """%load_ext msnb
import asyncio, ipywidgets, msnb as ms
from msnb import Tensor, Parameter, nn, ops
made = []
ipywidgets.Widget.on_widget_constructed(made.append)
def slider(name):
    return [each for each in made if getattr(each, "description", "") == name][-1]"""


@pytest.fixture(scope="module")
def kernel():
    with running_kernel() as (manager, client):
        kernel = Kernel(manager, client)
        kernel.run(SET_UP)
        client.control_channel.send(client.session.msg("create_subshell_request", {}))
        kernel.subshell = client.get_control_msg(timeout=120)["content"].get("subshell_id")
        yield kernel


def sliders(kernel, options, body):
    return kernel.run(f"%%graph_mode --show none --interact {options}\n{body}")


def move(kernel, name, value):
    return kernel.collect(kernel.send(f"slider({name!r}).value = {value}"))


def drag(kernel, comm_id, value, subshell):
    data = {"method": "update", "state": {"value": value}, "buffer_paths": []}
    message = kernel.client.session.msg("comm_msg", {"comm_id": comm_id, "data": data})
    message["header"]["subshell_id"] = subshell
    kernel.client.shell_channel.send(message)


def wait_for(kernel, kind, text=""):
    while (message := kernel.client.get_iopub_msg(timeout=120))["msg_type"] != kind or text not in str(
        message["content"]
    ):
        pass


@pytest.mark.parametrize(
    "start, limits",
    [
        (1.0, "0:3"),
        (0.05, "0:20"),
        (0.123456, "-1:1"),
        (7.5, "0:1"),
        (0.3, "0:4:1"),
        (25, "0:100:10"),
        (-3, "0:5"),
    ],
)
def test_a_slider_has_a_stop_at_its_variables_value(kernel, start, limits):
    kernel.run(f"a = {start}")
    sliders(kernel, f"a={limits}", "Tensor(2.) * a")
    assert kernel.value("a, slider('a').value") == (start, start)
    if not kernel.value("hasattr(slider('a'), 'options')"):
        steps = kernel.value("(a - slider('a').min) / slider('a').step")
        assert steps == pytest.approx(round(steps), abs=1e-9)


def test_the_pages_rounding_is_no_move(kernel):
    kernel.run("a = 1.0; runs = Parameter(0.)")
    sliders(kernel, "a=0:3", "runs += 1\nruns * a")
    move(kernel, "a", 1.0000000000000002)
    assert kernel.value("a, runs.tolist()") == (1.0, 1)


@pytest.mark.parametrize(
    "change, expected",
    [
        ("x = Tensor([10., 20.])", 60),
        ("x = Tensor([1., 1., 1.])", 6),
        ("x[0] = 5", 14),
        ("k = 5", 30),
        ("f = abs", 6),
    ],
)
def test_a_move_sees_what_later_cells_changed(kernel, change, expected):
    kernel.run("x, k, a, f = Tensor([1., 2.]), 1, 1.0, lambda t: t")
    sliders(kernel, "a=0:3", "scale = k * 1\ny = (f(x) * a * scale).sum()")
    assert not move(kernel, "a", 3).printed.strip("\x1b[2K\r")
    kernel.run(change)
    assert "Compiled again, since" in move(kernel, "a", 2).printed
    assert kernel.value("y.tolist()") == expected


def test_a_cells_own_names_and_writes_are_no_change(kernel):
    kernel.run("x, a = Tensor(1.), 1.0")
    sliders(kernel, "a=0:3", "own = Tensor(10.)\nx = x + own * a\ny = x * 1")
    kernel.run("own = y = None")
    assert "again" not in move(kernel, "a", 2).printed and kernel.value("x.tolist()") == 21


def test_a_move_never_makes_a_trained_net_anew(kernel):
    kernel.run("x, a = Tensor([[1.]]), 1.0")
    sliders(kernel, "a=0:3", "net = nn.Dense(1, 1)\nnet(x) * a")
    kernel.run("trained, x = net, Tensor([[2.]])")
    assert "`x` is now another Tensor" in move(kernel, "a", 2).error and kernel.value("net is trained")


def test_an_unmoved_slider_follows_its_variable(kernel):
    kernel.run("a, b = 1.0, Tensor(1.)")
    sliders(kernel, "a=0:3 b=0:3", "y = b * a")
    kernel.run("b = Tensor(2.5)")
    move(kernel, "a", 2)
    assert kernel.value("y.tolist(), slider('b').value") == (5, 2.5)


def test_a_parameter_has_a_slider(kernel):
    kernel.run("net, p = nn.Dense(1, 1, 'ones', 'zeros'), Parameter(0.05)")
    sliders(kernel, "p=0:20 net.weight=0:4 --grad p", "(net(Tensor([[3.]])) * p * p).sum()")
    assert kernel.value("p.tolist() == Tensor(0.05).tolist()")
    move(kernel, "p", 2), move(kernel, "net.weight", 4)
    assert kernel.value("type(p).__name__, net.weight.tolist(), grads['p'].tolist()") == (
        "Parameter",
        [[4]],
        48,
    )


def test_grads_are_never_another_cells(kernel):
    kernel.run("a = Tensor(1.)")
    sliders(kernel, "a=0:3", "a * 2")
    kernel.run("%%graph_mode --grad a --show none\na * 7")
    move(kernel, "a", 2)
    assert kernel.value("grads['a'].tolist()") == 7
    error = kernel.fails("%%graph_mode --grad a --interact a=0:3\nprint(grads['a'])\na * a").error
    assert "cannot read `grads`" in error and "line 2" in error


def test_the_output_keeps_the_first_result(kernel):
    shown = sliders(kernel, "a=0:3 --grad a", "a = Tensor(2.)\na * a * 111").shown[0]
    assert all(text in shown["text/plain"] for text in ("a = 2.0", "444", "grads['a'] = 444"))


@pytest.mark.parametrize("wait", ["import time; time.sleep(0.5)", "await asyncio.sleep(0.5)"])
@pytest.mark.parametrize("on_a_subshell", [True, False])
def test_a_move_waits_for_the_running_cell(kernel, wait, on_a_subshell):
    kernel.run("a = 1.0")
    sliders(kernel, "a=0:3", "y = Tensor(5.) * a\nprint('ran with', y)")
    comm_id = kernel.value("slider('a').model_id")
    kernel.send(f"print('started', flush=True)\n{wait}\nduring = y.tolist()")
    wait_for(kernel, "stream", "started")
    drag(kernel, comm_id, 2.0, kernel.subshell if on_a_subshell else None)
    wait_for(kernel, "stream", "ran with")
    assert kernel.value("during, y.tolist()") == (5, 10)


def test_a_move_can_be_interrupted(kernel):
    kernel.run("a = Tensor(0.); p = Parameter(0.)")
    sliders(kernel, "a=0:3", "print('at', a, flush=True)\nwhile a > 1:\n    p += 1")
    drag(kernel, kernel.value("slider('a').model_id"), 2.0, kernel.subshell)
    wait_for(kernel, "stream", "at 2")
    kernel.manager.interrupt_kernel()
    wait_for(kernel, "error", "KeyboardInterrupt")
    assert kernel.value("1 + 1") == 2


@pytest.mark.parametrize(
    "drawing",
    [
        "plt.figure(figsize=(3, 1))\nplt.plot(xs, ys)\nplt.plot(xs, slopes)",
        "fig, ax = plt.subplots(figsize=(3, 1))\nax.plot(xs, ys, label=1)\nax.plot(xs, slopes)\nax.legend()",
        "_, axes = plt.subplots(2, figsize=(3, 1))\nfor ax in axes:\n    ax.plot(xs, slopes)\nplt.show()",
    ],
)
def test_each_move_draws_its_own_figure(kernel, drawing):
    kernel.run("""import matplotlib.pyplot as plt
def described(figure):
    return f"{figure.get_figwidth()} wide, {sum(len(each.lines) for each in figure.axes)} lines"
a, xs = 1.0, ops.linspace(0, 1, 5)
plt.close(plt.figure())
get_ipython().display_formatter.formatters["text/html"].for_type(plt.Figure, described)""")
    sliders(kernel, "a=0:3", f"ys, slopes = ms.value_and_grad(lambda x: ops.sin(a * x))(xs)\n{drawing}")
    for value in (2, 3):
        assert [each.get("text/html") for each in move(kernel, "a", value).shown] == ["3.0 wide, 2 lines"]
    assert kernel.value("plt.get_fignums(), slopes[0].tolist()") == ([], 3)
