"""What the node tests leave out: old opsets, unknown sizes, rare settings, control flow, and gradients."""

import numpy as np
import pytest
from exchange.written import agrees_with_onnxruntime, net_of, normal, saved

import msnb as ms

IMAGES = [normal(2, 4, 7, 6)], [normal(1, 4, 5, 9)]

ON_IMAGES = {  # an opset, the nodes that give `y` of `x`, and the weights
    "old softmax": (11, "y = Softmax(x)", {}),
    "old log softmax": (11, "y = LogSoftmax<axis=2>(x)", {}),
    "old slice": (9, "y = Slice<starts=[1, -4], ends=[100, -1], axes=[1, 3]>(x)", {}),
    "old pad": (9, "y = Pad<pads=[0, 0, 1, -1, 0, 0, 2, 1], value=3.0>(x)", {}),
    "old clip": (9, "y = Clip<min=-0.5>(x)", {}),
    "old split": (11, "a, y = Split<axis=1, split=[1, 3]>(x)", {}),
    "old axes": (
        11,
        "a = ReduceSum<axes=[1]>(x) b = Squeeze<axes=[1]>(a) y = Unsqueeze<axes=[-1, 0]>(b)",
        {},
    ),
    "old top": (9, "y, at = TopK<k=2>(x)", {}),
    "old dropout": (9, "y = Dropout<ratio=0.3>(x)", {}),
    "upsample": (9, 'y = Upsample<mode="linear">(x, s)', {"s": [1, 1, 2, 1.5]}),
    "old resize": (10, "y = Resize(x, s)", {"s": [1, 1, 2, 3]}),
    "nearest": (
        19,
        'y = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, , s)',
        {"s": [1, 1, 0.6, 1.2]},
    ),
    "resize": (19, 'y = Resize<mode="cubic">(x, , s)', {"s": [1, 1, 0.7, 1.3]}),
    "antialias": (
        19,
        'y = Resize<mode="linear", antialias=1, axes=[2, 3]>(x, , , n)',
        {"n": np.array([3, 4])},
    ),
    "same": (21, 'y = Conv<auto_pad="SAME_LOWER", strides=[2, 3], group=2>(x, w)', {"w": normal(6, 2, 2, 3)}),
    "transposed": (
        21,
        """y = ConvTranspose<strides=[2, 3], pads=[1, 0, 0, 2], output_padding=[1, 0],
        dilations=[2, 1]>(x, w, b)""",
        {"w": normal(4, 3, 2, 3), "b": normal(3)},
    ),
    "transposed same": (
        21,
        'y = ConvTranspose<auto_pad="SAME_LOWER", strides=[2, 2]>(x, w)',
        {"w": normal(4, 1, 3, 3)},
    ),
    "max pool": (
        21,
        "y = MaxPool<kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 1], ceil_mode=1>(x)",
        {},
    ),
    "its indices": (21, "a, i = MaxPool<kernel_shape=[2, 2], storage_order=1>(x) y = Cast<to=1>(i)", {}),
    "mean pool": (21, 'y = AveragePool<kernel_shape=[3, 2], strides=[2, 2], auto_pad="SAME_UPPER">(x)', {}),
    "dilated pool": (21, "y = AveragePool<kernel_shape=[2, 2], dilations=[2, 1], pads=[1, 1, 0, 1]>(x)", {}),
    "backwards": (
        21,
        "y = Slice(x, a, b, c, d)",
        dict(zip("abcd", np.array([[-99, 99], [-99, -99], [2, 3], [-1, -2]]))),
    ),
    "kept sizes": (21, "y = Reshape(x, s)", {"s": np.array([0, 2, 2, -1])}),
    "sizes": (
        21,
        """s = Shape(x) h = Gather(s, two) m = Neg(h) q = Div(m, two) n = Neg(q) u = Unsqueeze(n, zero)
        t = Concat<axis=0>(u, ones) y = Expand(x, t)""",
        {"two": np.array(2), "zero": np.array([0]), "ones": np.array([1, 1, 1, 1])},
    ),
    "quantized": (
        21,
        "q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z)",
        {"s": [0.1, 0.01, 1, 2], "z": np.int8([0, 5, -3, 1])},
    ),
    "by its definition": (21, "y = MeanVarianceNormalization(x)", {}),
}


@pytest.mark.parametrize("name", ON_IMAGES)
def test_an_operator_on_images_of_any_size(name, tmp_path):
    opset, nodes, weights = ON_IMAGES[name]
    text = f"g (float[N, 4, H, W] x) => (float[] y) {{ {nodes} }}"
    agrees_with_onnxruntime(saved(tmp_path, text, opset, **weights), *IMAGES)


def test_the_first_opsets_broadcast_from_an_axis(tmp_path):
    net = net_of(
        tmp_path, "g (float[2, 3, 3] x) => (float[] y) { y = Add<broadcast=1, axis=1>(x, b) }", 6, b=[1, 2, 3]
    )
    assert net(ms.ops.zeros((2, 3, 3)))[0].tolist() == [[1] * 3, [2] * 3, [3] * 3]


@pytest.mark.parametrize(
    ("operator", "gates", "settings"),
    [
        ("RNN", 1, 'activations=["Relu", "LeakyRelu"], activation_alpha=[0.3]'),
        ("GRU", 3, "linear_before_reset=1"),
        ("GRU", 3, "clip=0.5"),
        ("LSTM", 4, "input_forget=1"),
    ],
)
def test_a_recurrent_layer_goes_both_ways_over_each_length(operator, gates, settings, tmp_path):
    text = f"""g (float[T, 2, 3] x, int32[2] n) => (float[] y, float[] h) {{
        y, h = {operator}<hidden_size=2, direction="bidirectional", {settings}>(x, w, r, b, n, start) }}"""
    weights = {"w": normal(2, 2 * gates, 3), "r": normal(2, 2 * gates, 2), "b": normal(2, 4 * gates)}
    path = saved(tmp_path, text, start=normal(2, 2, 2), **weights)
    agrees_with_onnxruntime(path, [normal(4, 2, 3), np.int32([4, 2])])


def test_shape_arithmetic_adds_no_node_where_sizes_are_known(tmp_path):
    text = """g (float[N, 6] x) => (float[] y) {
        s = Shape(x) n = Gather(s, zero) m = Gather(s, one) half = Div(m, two)
        a = Unsqueeze(n, first) b = Unsqueeze(half, first) t = Concat<axis=0>(a, b, pair)
        y = Reshape(x, t) }"""
    numbers = {"zero": 0, "one": 1, "two": 2, "first": [0], "pair": [2]}
    net = net_of(tmp_path, text, **{name: np.array(each) for name, each in numbers.items()})
    assert [node.op for node in net.compile(ms.Tensor(normal(4, 6))).stages["parse"].nodes()] == [
        "reshape",
        "return",
    ]
    [result] = net.compile(ms.Tensor(shape=[None, 6], dtype=ms.float32)).graph.result_types
    assert result.shape == (None, 3, 2)


POWER = """g (float x, int64 n) => (float y, float[] steps) {
    one = Constant<value=float {1}>()
    y, steps = Loop(n, , one) <body = b (int64 i, bool on, float before)
        => (bool on, float after, float seen) {
        after = Mul(before, x) k = Cast<to=1>(i) seen = Add(after, k) }> }"""

HALVING = """g (float[N] x) => (float[] y, float[] all) {
    yes = Constant<value=bool {1}>() empty = SequenceEmpty()
    y, items = Loop(, yes, x, empty) <body = b (int64 i, bool on, float[] a, seq(float[]) s)
        => (bool more, float[] c, seq(float[]) t) {
        total = ReduceSum<keepdims=0>(a) is_large = Greater(total, ten) more = Greater(total, one)
        c = If(is_large) <
            then_branch = p () => (float[] root) { root = Sqrt(a) },
            else_branch = q () => (float[] less) { less = Mul(a, rate) }>
        t = SequenceInsert(s, c) }>
    all = ConcatFromSequence<axis=0, new_axis=1>(items) }"""


def test_a_loop_with_a_count_and_its_derivatives(tmp_path):
    net = agrees_with_onnxruntime(saved(tmp_path, POWER), *([np.float32(1.5), n] for n in (1, 4)))
    assert (
        net(ms.Tensor(1.5), ms.Tensor(0))[1].shape
        == net.compile_and_run(ms.Tensor(1.5), ms.Tensor(0))[1].shape
        == (0,)
    )
    curvature = ms.grad(ms.grad(lambda x, n: net(x, n)[0]))
    for function in curvature, ms.jit(curvature):
        assert function(ms.Tensor(1.5), ms.Tensor(4)).item() == 12 * 1.5**2


def test_a_long_loop_stays_a_loop(tmp_path):
    net = net_of(tmp_path, POWER)
    graph = net.compile(ms.Tensor(1.0), ms.Tensor(5000, const_arg=True)).stages["parse"]
    assert len(graph.nodes()) < 60


def test_a_while_with_a_branch_and_a_sequence(tmp_path):
    path = saved(tmp_path, HALVING, ten=10, one=1, rate=0.5)
    net = agrees_with_onnxruntime(path, [np.float32([400, 9])], [np.float32([0.25])])
    slope = ms.grad(lambda x: net(x)[1].sum(), 0, [net.rate])
    for function in slope, ms.jit(slope):  # x * (r + r**2 + r**3)
        by_x, [by_rate] = function(ms.Tensor([3.0]))
        assert (by_x.item(), by_rate.item()) == (0.875, 3 * 2.75)


def test_a_scan_along_other_axes_and_backwards(tmp_path):
    text = """g (float[2] start, float[2, T] x) => (float[] last, float[] y) {
        last, y = Scan(start, x) <num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1],
            scan_output_axes=[-1], body = b (float[2] s, float[2] row) => (float[2] t, float[2] u) {
                a = Tanh(s) t = Add(a, row) u = Neg(t) }> }"""
    agrees_with_onnxruntime(saved(tmp_path, text), [normal(2), normal(2, 3)], [normal(2), normal(2, 40)])


def test_the_models_own_functions_take_attributes_and_are_layers(tmp_path):
    text = """g (float[N] x) => (float[] y) { a = own.Twice<slope=0.5>(x) y = own.Twice<slope=0.1>(a) }
        <domain: "own", opset_import: ["": 21, "own": 1]> Twice <slope> (p) => (r) {
            q = own.Leaky<s: float = @slope>(p) r = Add(q, q) }
        <domain: "own", opset_import: ["": 21]> Leaky <s> (p)
        => (r) { r = LeakyRelu<alpha: float = @s>(p) }"""
    net = agrees_with_onnxruntime(saved(tmp_path, text), [normal(5)])
    assert "model/Twice/Leaky" in {
        node.scope for node in net.compile(ms.Tensor(normal(5))).whole_graph.nodes()
    }


def test_a_log_softmax_near_zero_keeps_its_digits_and_its_gradient(tmp_path):
    net = net_of(tmp_path, "g (float[2] x) => (float[2] y) { y = LogSoftmax(x) }")
    value, slope = ms.value_and_grad(lambda x: net(x)[0])(ms.Tensor([20.0, 0.0]))
    np.testing.assert_allclose([value.item(), *slope.tolist()], np.exp(-20) * np.array([-1, 1, -1]), 1e-5)
