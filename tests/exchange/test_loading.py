"""A loaded model is a Cell like any other."""

import copy
import pickle
import xml.etree.ElementTree as ET

import numpy as np
import pytest
from exchange.runtime import Exported
from exchange.written import model_of, net_of, normal, saved

import msnb as ms
from msnb import nn, ops


class Block(nn.Cell):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(2, 2, 3, has_bias=True), nn.BatchNorm2d(2)

    def construct(self, x):
        return ops.relu(self.norm(self.conv(x))) + 0.5 * x


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.blocks, self.head = nn.SequentialCell(Block(), Block()), nn.Dense(2, 3)

    def construct(self, image):
        return self.head(self.blocks(image).mean((2, 3)))


X, LABELS = ms.Tensor(normal(4, 2, 5, 5)), ms.Tensor([0, 2, 1, 0], ms.int32)


@pytest.fixture
def pair(tmp_path):
    ms.set_seed(0)
    ms.export(
        net := Net(),
        ms.Tensor(shape=[None, 2, 5, 5], dtype=ms.float32),
        file_name=tmp_path / "net",
        file_format="ONNX",
    )
    return net, nn.GraphCell(ms.load(tmp_path / "net.onnx"))


def scopes_of(net, *inputs):
    return [*dict.fromkeys(node.scope for node in net.compile(*inputs).stages["parse"].nodes() if node.scope)]


def test_it_has_the_parameters_the_layers_and_the_inputs_of_the_original(pair):
    net, loaded = pair
    assert {p.name: p.requires_grad for p in loaded.get_parameters()} == {
        p.name: p.requires_grad for p in net.get_parameters()
    }
    assert {"Net/blocks/1/conv", "Net/blocks/0/norm", "Net/head"} <= set(scopes_of(loaded, X))
    assert loaded.compile(X).graph.params[0].name == "image"
    np.testing.assert_allclose(loaded(image=X).asnumpy(), net(X).asnumpy(), 1e-5)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_it_trains_as_the_original_does_and_can_be_saved_again(pair, is_compiled, tmp_path):
    def losses(net):
        step = nn.TrainOneStepCell(
            nn.WithLossCell(net, nn.CrossEntropyLoss()), nn.Momentum(net.trainable_params(), 0.1, 0.9)
        )
        return [(step.compile_and_run if is_compiled else step)(X, LABELS).item() for _ in range(3)]

    net, loaded = pair
    expected = losses(net)
    assert expected[-1] < expected[0]
    np.testing.assert_allclose(losses(loaded), expected, 1e-5)
    ms.save_checkpoint(loaded, str(tmp_path / "tuned.ckpt"))
    assert ms.load_param_into_net(fresh := Net(), ms.load_checkpoint(str(tmp_path / "tuned.ckpt"))) == (
        [],
        [],
    )
    np.testing.assert_allclose(fresh(X).asnumpy(), net(X).asnumpy(), 1e-4)
    again = Exported(tmp_path, loaded, X)
    again.agrees(net, X)
    assert again.operators.count("BatchNormalization") == 2


def test_the_tools_see_its_layers(pair):
    def rows(net):
        return [(row.path, row.shape, row.parameters, row.flops) for row in ms.layers(net, X)]

    assert rows(pair[1]) == rows(pair[0])


def test_each_cell_has_parameters_of_its_own(tmp_path):
    graph = ms.load(
        saved(tmp_path, "g (float x) => (float y, float v) { y = Mul(x, w) v = Identity(w) }", w=2)
    )
    first, second = nn.GraphCell(graph), nn.GraphCell(graph, {"w": ms.Tensor(5.0)})
    copies = [copy.deepcopy(first), pickle.loads(pickle.dumps(first))]
    first.w.add_(1)
    first(1.0)[1].add_(100)
    assert [net(1.0)[0].item() for net in (first, second, *copies, nn.GraphCell(graph))] == [3, 5, 2, 2, 2]
    assert first.compile_and_run(ms.Tensor(1.0))[0].item() == 3
    first.w = ms.Parameter(7.0, "w")
    assert first.compile_and_run(ms.Tensor(1.0))[0].item() == 7
    for given, message in (
        ({"b": ms.Tensor(1.0)}, "no Parameter of that name"),
        ({"w": ms.Tensor([1.0])}, r"is float32\[\]"),
    ):
        with pytest.raises(ValueError, match=message):
            nn.GraphCell(graph, given)


def test_only_weights_are_trainable(tmp_path):
    text = """g (float[1, 2, 2, 2] x) => (float[] y) {
        a = BatchNormalization(x, g, b, m, v) c = Resize(a, , scales) d = Clip(c, low) e = Mul(d, val_1)
        f = MatMul(e, val_2) h = Add(f, val_3) i = Add(h, mask)
        j = Mul(i, temperature) y = Reshape(j, shape) }"""
    weights = dict.fromkeys("gbmv", [1, 2]) | {
        "scales": [1] * 4,
        "low": 0,
        "val_1": 0.5,
        "val_2": normal(2, 2),
    }
    weights |= {
        "val_3": [1, 2],
        "mask": [0, -np.inf],
        "temperature": 2,
        "shape": np.array([-1]),
        "unused": [1, 2],
    }
    net = net_of(tmp_path, text, **weights)
    assert [p.name for p in net.trainable_params()] == ["g", "b", "val_2", "val_3", "temperature"]
    assert [p.name for p in net.untrainable_params()] == ["m", "v"]


def from_pytorch(text, spaces=(), names=(), **weights):
    model = model_of(text, 21, "pytorch", **weights)
    for node, space in zip(model.graph.node, spaces):
        node.metadata_props.add(key="namespace", value=f": lib.Model/{space}/op: aten.op")
    for node, name in zip(model.graph.node, names):
        node.name = name
    return model


def test_pytorchs_names_give_layers_and_its_equal_weights_come_apart(tmp_path):
    text = "g (float[2] x) => (float[2] y) { v = Identity(w) a = Mul(x, w) b = Relu(a) y = Mul(b, v) }"
    names = [
        "Identity_0",
        "/layer1/layer1.0/scale/Mul",
        "/layer1/layer1.0/Relu",
        "/layer1/layer1.1/scale/Mul",
    ]
    net = net_of(tmp_path, from_pytorch(text, names=names, w=[1, 1]))
    assert scopes_of(net, ops.ones(2)) == ["model/layer1/0/scale", "model/layer1/0", "model/layer1/1/scale"]
    assert [p.name for p in net.trainable_params()] == ["w", "v"]


def test_dynamos_notes_give_layers_classes_and_buffers(tmp_path):
    text = """g (float[2] x) => (float[2] y) {
        a = Mul(x, "h.0.weight") b = Mul(a, "h.0.weight") y = Add(b, table) }"""
    spaces = [f"h: torch.nn.Sequential/h.{at}: lib.Scale" for at in (0, 1, 1)]
    model = from_pytorch(text, spaces, **{"h.0.weight": [1, 1], "table": [1, 2]})
    listed = "a: PARAMETER target='h.0.weight'\nb: PARAMETER target='h.1.weight'\nc: BUFFER target='table'"
    model.graph.metadata_props.add(key="pkg.torch.export.ExportedProgram.graph_signature", value=listed)
    net = net_of(tmp_path, model)
    assert {p.name: p.requires_grad for p in net.get_parameters()} == {
        "h.0.weight": True,
        "table": False,
        "h.1.weight": True,
    }
    calls = net.compile(ops.ones(2)).stages["parse"].body.nodes[-1].scope.calls
    assert [(call.name, call.class_name) for call in calls] == [
        ("Model", "Model"),
        ("h", "Sequential"),
        ("1", "Scale"),
    ]


def test_wrong_inputs_are_refused_by_name(pair):
    for inputs, kind, message in [
        ((), TypeError, r"Net takes \(image: float32\[\?, 2, 5, 5\]\), and was given 0"),
        ((X.int(),), TypeError, "`image` is float32.* and was given int32"),
        ((X[..., :4],), ValueError, "export the model with those axes dynamic"),
    ]:
        for run in pair[1], pair[1].compile_and_run:
            with pytest.raises(kind, match=message):
                run(*inputs)


def test_an_error_names_the_node(tmp_path):
    net = net_of(
        tmp_path,
        "g (float[N] x, int64 at) => (float y) { [mix] a = MatMul(x, w) [pick] y = Gather(a, at) }",
        w=normal(2, 3),
    )
    for run in net, net.compile_and_run:
        with pytest.raises(
            ValueError, match=r"(?s)the MatMul node `mix`: cannot multiply.*a = MatMul\(x, w\)"
        ):
            run(ops.ones(5), ms.Tensor(0))
        with pytest.raises(IndexError, match=r"model.onnx, line 3, in pick"):
            run(ops.ones(2), ms.Tensor(3))


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ("own.Magic(x)", "own.Magic node `odd`: msnb has no such operator"),
        ("Relu<later=1>(x)", "does not know its attribute `later`"),
        ("Cast<to=17>(x)", "no tensors of float8e4m3fn"),
        ('DepthToSpace<blocksize=1, mode="new">(x)', "does not know the `mode` 'new'"),
    ],
)
def test_what_msnb_lacks_is_drawn_and_fails_only_when_run(node, cause, tmp_path):
    text = f"""g (float[1, 1, 2, 2] x) => (float[] y) {{
        [odd] a = {node} s = Shape(a) b = Expand(x, s) y = MatMul(b, w) }}"""
    net, x = net_of(tmp_path, text, w=normal(2, 3)), ops.ones((1, 1, 2, 2))
    assert node.split("(")[0].split("<")[0] in net.compile(x).graph.to_dot()
    for run in net, net.compile_and_run, ms.jit(ms.grad(net)):
        with pytest.raises(NotImplementedError, match=cause):
            run(x)


def test_what_msnb_lacks_does_no_harm_in_a_branch_that_is_not_taken(tmp_path):
    text = """g (float x, bool c) => (float y) { unused = own.Magic(x) y = If(c) <
        then_branch = p () => (float a) { a = own.Magic(x) },
        else_branch = q () => (float b) { b = Neg(x) }> }"""
    net = net_of(tmp_path, text)
    for run in net, net.compile_and_run:
        assert run(ms.Tensor(2.0), ms.Tensor(False)).item() == -2
        with pytest.raises(NotImplementedError, match="own.Magic"):
            run(ms.Tensor(2.0), ms.Tensor(True))


def test_a_function_that_calls_itself_is_an_error(tmp_path):
    text = """g (float x) => (float y) { y = own.F(x) }
        <domain: "own", opset_import: ["own": 1]> F (p) => (r) { q = own.F(p) r = own.F(q) }"""
    graph = ms.load(saved(tmp_path, text))
    for run in nn.GraphCell(graph), nn.GraphCell(graph.for_drawing()).compile:
        with pytest.raises(ValueError, match="Does one call itself"):
            run(ms.Tensor(1.0))


def test_names_from_the_file_stay_text(tmp_path):
    odd = "</script><b onload=\"x\">&\\N{a}\nraise SystemExit #\r'''\u2028\x1b"
    model = model_of(
        "g (float[2] x) => (float[2] y) { a = Mul(x, construct) b = Mul(a, w) y = Add(b, bprop) }",
        construct=[1, 2],
        w=[3, 4],
        bprop=[5, 6],
    )
    graph = model.graph
    graph.input[0].name = graph.node[0].input[0] = f"x{odd}"
    graph.initializer[1].name = graph.node[1].input[1] = f"w{odd}"
    graph.node[0].name = f"/{odd.replace('/', '')}/Mul{odd}"
    graph.node[1].metadata_props.add(key="namespace", value=f": {odd}/{odd}: {odd}/op: aten.op")
    net, x = net_of(tmp_path, model), ops.ones(2)
    assert net(x).tolist() == [8, 14] and all(net.compile_and_run(x).tolist() == [8, 14] for _ in range(60))
    compiled = net.compile(x)
    compile(compiled.code, "code", "exec")
    assert "\nraise SystemExit" not in compiled.code and "<b onload" not in compiled.to_html()
    assert not [each for each in ET.fromstring(compiled.graph.to_svg()).iter() if each.tag.endswith("}b")]
    assert len(ms.ir.parse(str(compiled.graph)).params) == len(compiled.graph.params)


def test_other_formats_are_refused_with_the_way_to_go():
    with pytest.raises(NotImplementedError, match='file_format="ONNX"'):
        ms.load("net.mindir")
    with pytest.raises(ValueError, match="load_checkpoint"):
        ms.load("net.ckpt")
    with pytest.raises(TypeError, match="what `msnb.load` gives"):
        nn.GraphCell("net.onnx")
