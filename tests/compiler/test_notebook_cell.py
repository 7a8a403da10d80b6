"""The core of `%%graph_mode`, with a dict for the notebook."""

import textwrap

import numpy as np
import pytest

import msnb as ms
from msnb import CompileError, Parameter, Tensor, nn, ops
from msnb.notebook import graph_mode, pynative_mode


@pytest.fixture
def names():
    given = {"np": np, "ms": ms, "nn": nn, "ops": ops, "Tensor": Tensor, "Parameter": Parameter}
    return {"__name__": "__main__", **given, "x": Tensor([1.0, 2.0]), "w": Tensor(3.0)}


def compiled(source, names, **options):
    return graph_mode(textwrap.dedent(source).strip(), names, **options)


def run(source, names, grad=""):
    result = compiled(source, names, grad=grad.split()).run()
    grads = {name: gradient.tolist() for name, gradient in result.grads.items()}
    value = result.value.tolist() if isinstance(result.value, Tensor) else result.value
    return (value, grads) if grad else value


def ops_of(cell):
    return [node.op for node in cell.compilation.graph.nodes()]


LOOP = """
    y = x
    while y.sum() < 100:
        y = y * w
    y.sum()
"""


def test_a_loop_and_its_gradient(names):
    assert run(LOOP, names, "x w") == (243, {"x": [81, 81], "w": 4 * 27 * 3})
    assert names["y"].tolist() == [81, 162]
    assert ops_of(compiled(LOOP, names)).count("loop") == 1


@pytest.mark.parametrize(
    "start",
    [
        "a = Tensor([1., 2.])",
        "a, b = Tensor([1., 2.]), 3",
        "a = Tensor(np.array([1, 2]), ms.float32)",
        "data = np.array([1., 2.])\na = Tensor(data)",
        "data = np.array([1., 2.])\na = ms.Tensor(data, ms.float32)",
        "a = Tensor([.5, 1.]) * 2",
        "def load():\n    return Tensor([1., 2.])\na = load()",
        "a = Parameter([1., 2.])",
        "a = x",
    ],
)
def test_a_tensor_built_in_the_cell_is_an_input(names, start):
    for _ in range(2):
        assert run(start + "\n(a * a).sum()", names, "a") == (5, {"a": [2, 4]})


def test_a_copy_from_an_earlier_cell_has_its_own_gradient(names):
    names["v"] = Tensor(names["w"])
    assert run("w * v * v", names, "w v") == (27, {"w": 9, "v": 18})
    names["u"] = Tensor(names["w"])
    assert run("w * w", names, "u") == (9, {"u": 0})


@pytest.mark.parametrize(
    "copy", ["w", "Tensor(w)", "w.astype(ms.float32)", "[Tensor(w)][0]", "w.reshape(())"]
)
def test_the_gradient_flows_through_a_copy_made_in_the_cell(names, copy):
    assert run(f"v = {copy}\nv * w", names, "w") == (9, {"w": 6})
    assert names["v"].tolist() == 3


def test_two_names_for_one_tensor_share_a_gradient(names):
    names["v"] = names["w"]
    assert run("v * w", names, "v w") == (9, {"v": 6, "w": 6})


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("w", (3, {"w": 1})),
        ("x.sum()", (3, {"w": 0})),
        ("Tensor(2.)", (2, {"w": 0})),
        ("w = w * w\nw * 2", (18, {"w": 12})),
        ("w += 1\nw * w", (16, {"w": 8})),
        ("def f(): return w * w\ny = f()\ny", (9, {"w": 6})),
        ("f = lambda t: t * w\nf(w)", (9, {"w": 6})),
        ("ys = []\nys.append(w * w)\nfirst = ys[0]\nfirst", (9, {"w": 6})),
    ],
)
def test_gradients(names, source, expected):
    assert run(source, names, "w") == expected


def test_gradient_by_a_parameter_that_is_the_result_or_is_written(names):
    names["p"] = Parameter(2.0)
    assert run("p", names, "p") == (2, {"p": 1})
    assert run("a = p * 5\np *= 10\na + p * 7", names, "p") == (150, {"p": 12})
    assert names["p"].tolist() == 20


def test_gradient_by_a_tensor_changed_in_place(names):
    assert run("x[0] = 5.\n(x * x).sum()", names, "x") == (29, {"x": [0, 4]})
    assert names["x"].tolist() == [5, 2]


NET = """
class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.k = Parameter(2.)
    def construct(self, t):
        return (self.k * t).sum()
"""


def test_cells_are_built_as_plain_python(names):
    assert run(NET + "net = Net()\nnet(x)", names, "net x") == (6, {"net.k": 3, "x": [2, 2]})
    assert run("Net()(x)", names, "x") == (6, {"x": [2, 2]})
    assert run("net(x)", names, "net.k") == (6, {"net.k": 3})
    assert isinstance(run("Net()", names), names["Net"])


def test_a_training_step(names):
    source = """
net = Net()
step = nn.TrainOneStepCell(net, nn.SGD(net.trainable_params(), 0.5))
for i in range(3):
    loss = step(x)
loss
"""
    assert run(NET + source, names) == -3
    assert names["net"].k.tolist() == -2.5


def test_a_bprop_may_read_what_the_forward_code_does_not(names):
    source = """
        class Odd(nn.Cell):
            def construct(self, t):
                return t * 2
            def bprop(self, t, out, dout):
                return (dout * p * w,)
        p = Parameter(5.)
        Odd()(x).sum()
    """
    assert run(source, names, "x") == (6, {"x": [15, 15]})


@pytest.mark.parametrize(
    "source",
    [
        "for _ in range(1):\n    net = Net()\n    y = net(x)\ny",
        "def both():\n    return Net()(x)\ny = both()\ny",
        "def both():\n    return Net()(x)\nboth()",
    ],
)
def test_set_up_that_also_computes_never_loses_a_gradient_silently(names, source):
    assert run(NET + source, names) == 6
    with pytest.raises(CompileError, match="no gradient can flow"):
        run(source, names, "x")


def test_set_up_cannot_see_a_parameter_that_the_graph_has_written(names):
    names["p"] = Parameter(1.0)
    with pytest.raises(CompileError, match="has yet to compute"):
        run("p += 1\nq = Parameter(p)", names)
    assert names["p"].tolist() == 1
    assert run("p += 1\nq = p.clone('ones')\np + q", names) == 3
    with pytest.raises(CompileError, match="has yet to compute"):
        run("y = x * 2\nq = Parameter(y)", names)
    with pytest.raises(CompileError, match="has yet to use"):
        run("y = x * p\nq = Parameter(0.), p.set_data(9.)", names)
    assert names["p"].tolist() == 2


@pytest.mark.parametrize(
    "source",
    [
        "a = np.ones(2, np.float32)\ny = x * a\na[0] = 5\nz = x * a\ny + z",
        "y = x * 2\ny = 5\nz = x * y\ndel y\nz",
        "y = x * 2\ndef y(): return 4\nz = x * y()",
        "ys = [x * i for i in range(3)]\nlast = ys[-1]\nn = len(ys)",
        "y = x * 2\ndef get(): return y\nz = get()",
        "d = {}\nd['a'] = x * w\nz = d['a']",
        "class Box: pass\nbox = Box()\nbox.v = x * w\nz = box.v",
        "n = 0\ny = x\nwhile y.sum() < 50:\n    y = y * w\n    n += 1\nm = n * 2\nm",
        "k = float(x.sum())\nz = x * k\nk",
        "y = x * 2\nv = y.asnumpy()\nt = v.sum()\nv.tolist()",
        "print('a')\nprint(x.sum())\nprint('b')\nimport math\nprint(math.pi)",
        "np.random.seed(0)\na = np.random.rand()\nz = x * a\nprint(z)\nb = np.random.rand()",
        "it = iter([1, 2, 3])\na = next(it)\nz = x * a\nb = next(it)",
        "if w > 1:\n    z = x * 2\nelse:\n    z = x * 3\ns = f'{z.shape}'",
        "z: Tensor = x * 2\n(q := z + 1)",
        "try:\n    import no_such_module\nexcept ImportError:\n    k = 2\nz = x * k",
        "import io\nwith io.StringIO('7') as f:\n    k = int(f.read())\nz = x * k",
        "y = x * 2\nf = lambda: y + 1\nz = f()",
        "a = b = x * 2\na[0] = 0\nb",
        "α = x * 2\nif α.sum() > 1:\n\tα = α + 1  # é\nα",
        "total = 0\nfor v in x:\n    total = total + v\ntotal",
        "'only a string'",
        "pass",
        "# nothing",
    ],
)
def test_a_cell_does_what_python_does(names, source, capsys):
    def seen(value, namespace):
        shown = Tensor | np.ndarray | np.generic | int | float | str | list | dict
        kept = {name: each for name, each in namespace.items() if isinstance(each, shown) and name[0] != "_"}
        return repr(value), {name: repr(each) for name, each in kept.items()}, capsys.readouterr().out

    eager = names | {"x": Tensor([1.0, 2.0])}
    expected = seen(pynative_mode(source, eager), eager)
    assert seen(compiled(source, names).run().value, names) == expected


def test_functions_that_a_cell_assigns_can_be_called_afterwards(names):
    run("y = x * 2\nf = lambda t: t + y\ng = ops.sin if w > 0 else ops.cos", names)
    assert names["f"](1).tolist() == [3, 5]
    assert names["g"](Tensor(0.0)).tolist() == 0


def test_a_name_that_cannot_go_back_is_not_left_stale(names):
    names["z"] = names["t"] = "old"
    cell = compiled("if w > 0:\n    z = x\ny = x\nwhile y.sum() < 9:\n    t = y * 2\n    y = t", names)
    assert sorted(cell.run().removed) == ["t", "z"]
    assert "z" not in names and "t" not in names
    assert {each.name: each.is_loop_temporary for each in cell.cell.left_out} == {"z": False, "t": True}


@pytest.mark.parametrize("before", [{}, {"a": 7.0}, {"a": Tensor(7.0)}])
@pytest.mark.parametrize("start", ["a = 2.0", "a = Tensor(2.0)", "u = x * 1\na = np.float32(2)"])
def test_a_varying_name_set_in_the_cell(names, before, start):
    names.update(before)
    cell = compiled(start + "\nk = float(a)\ny = x * k if a else x\ny", names, varying=["a"])
    assert cell.run().value.tolist() == [2, 4]
    assert cell.run({"a": 5}).value.tolist() == [5, 10]
    assert cell.run({"a": 0}).value.tolist() == names["y"].tolist() == [1, 2]


def test_varying_inputs_and_gradients(names):
    names["n"] = 1
    cell = compiled("y = w\nfor i in range(n):\n    y = y * w\ny", names, varying=["w", "n"], grad=["w"])
    for w, n in [(2, 1), (2, 3), (3, 2), (0.5, 0)]:
        result = cell.run({"w": w, "n": n})
        assert (result.value.tolist(), result.grads["w"].tolist()) == (w ** (n + 1), (n + 1) * w**n)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("y = x * 2\ny.sum()", {"grad": ["y"]}, "`y`, which is not an input"),
        ("x.sum()", {"grad": ["nope"]}, "`nope`, which is not defined"),
        ("k = 2\nx.sum() * k", {"grad": ["k"]}, "`k`, which is a constant"),
        ("a = np.arange(2)\n(x * a).sum()", {"grad": ["a"]}, "the array `a`"),
        ("y = x * 2", {"grad": ["x"]}, "no result to differentiate"),
        ("y = w * 2\nw = Tensor(1.)\ny * w", {"grad": ["w"]}, "which `w`"),
        ("x.sum()", {"varying": ["nope"]}, "`nope`, which is not defined"),
        ("x.sum()", {"varying": ["w"]}, "does not use"),
        ("p = 'text'\nTensor(1.) * 2", {"varying": ["p"]}, "`p`, which is not an input"),
        ("y = x +", {}, "invalid syntax"),
        ("return x", {}, "'return' outside function"),
        ("def g(t):\n    yield t\n    yield t\nasync def h(t): pass\ny = h(x)", {}, "line"),
        ("if w > 0:\n    z = x\nz + 1", {}, "`z` is set on only some of the paths"),
    ],
)
def test_refusals(names, source, options, message):
    with pytest.raises(CompileError, match=message):
        compiled(source, names, **options)


def test_errors_keep_their_kind_and_cause(names):
    with pytest.raises(KeyError) as caught:
        run("k = 1\nraise KeyError('a') from ValueError('b')", names)
    assert isinstance(caught.value.__cause__, ValueError) and names["k"] == 1
    with pytest.raises(AssertionError, match="too big"):
        run("y = x * 2\nassert y.sum() < 1, 'too big'\ny", names)
    with pytest.raises(ValueError, match="no"):
        run("y = x * 2\nraise ValueError('no')", names)
    assert "y" not in names


@pytest.mark.parametrize("call", ["gcd(Tensor(1071), Tensor(462))", "g = gcd(Tensor(1071), Tensor(462))\ng"])
def test_tensors_built_in_a_call_are_inputs(names, call):
    cell = compiled(
        "def gcd(a, b):\n    while b != 0:\n        a, b = b, a % b\n    return a\n" + call, names
    )
    assert len(cell.compilation.graph.params) == 2 and "loop" in ops_of(cell)
    assert cell.run().value.tolist() == 21


def test_a_cell_that_is_compiled_again_with_ties_sets_up_once(names):
    source = """
        log.append("set up")
        y = x * 2
        part = x[:1] if w > 0 else y[1:]
        part[0] = 7
        x + y
    """
    names["log"] = []
    assert run(source, names) == [9, 6]
    assert names["log"] == ["set up"] and names["x"].tolist() == [7, 2]


def test_an_element_and_a_choice_that_go_back_still_share_their_storage(names):
    run("first = x[0]\ny = x * 2\npart = x[1:] if w > 0 else y[:1]\npart * 1", names)
    names["first"].add_(10)
    names["part"][0] = 7
    assert (names["x"].tolist(), names["y"].tolist()) == ([11, 7], [2, 4])


@pytest.mark.parametrize("slider", [2.0, Tensor(2.0)])
@pytest.mark.parametrize(
    "set_up, rate",
    [("", "a"), ("import math", "a"), ("a = a0\nimport math", "a"), ("def rate(r=a): return r", "rate()")],
)
def test_a_cell_with_sliders_follows_a_state_that_starts_as_a_parameter(set_up, rate, slider):
    names = {"p": Parameter([1.0, 2.0]), "a": slider, "a0": slider, "n": 1}
    cell = compiled(
        f"{set_up}\nh = p\nfor _ in range(n):\n    h = h * {rate}\np += 1\nh * 1", names, varying=["a", "n"]
    )
    assert cell.run({"a": 3.0, "n": 2}).value.tolist() == [9, 18]
    assert cell.run({"a": 3.0, "n": 0}).value.tolist() == [3, 4]
    assert names["h"] is names["p"]


@pytest.mark.parametrize("needing_ties", ["", "p += 1"])
@pytest.mark.parametrize("set_up", ["", "import math"])
def test_the_gradient_by_a_slider_includes_its_other_names_and_its_views(set_up, needing_ties):
    w = Tensor([3.0])
    names = {"w": w, "all_": [w], "first": w[:1], "p": Parameter([1.0]), "n": 1}
    source = (
        f"{set_up}\nh = p\nfor _ in range(n):\n    h = h * w\n{needing_ties}\n(h * all_[0] * first).sum()"
    )
    result = compiled(source, names, varying=["w", "n"], grad=["w"]).run({"w": 2.0, "n": 2})
    assert (result.value.tolist(), result.grads["w"].tolist()) == (2**4, [4 * 2**3])


def test_a_view_of_a_sliders_tensor_moves_with_it():
    w = Tensor([3.0])
    assert compiled("w * first", {"w": w, "first": w[:1]}, varying=["w"]).run({"w": 2.0}).value.tolist() == [
        4
    ]
