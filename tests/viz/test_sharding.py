"""What the sharding tab and the fusion stage are given to show."""

import json
import sys

import pytest

import msnb as ms
from msnb import Tensor, nn, ops, viz
from msnb.viz import sharding
from msnb.viz.pictures.composing import draw
from msnb.viz.pictures.drawing import Style


@pytest.fixture(autouse=True)
def reset():
    yield
    ms.reset_auto_parallel_context()


def mlp(devices, layers=1):
    """Megatron's split, compiled from shapes alone."""
    ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel", device_num=devices)
    first, second = (
        ops.MatMul().shard(((1, 1), (1, devices))),
        ops.MatMul().shard(((1, devices), (devices, 1))),
    )

    def net(x, w1, w2):
        for _ in [None] * layers:
            hidden = ops.relu(first(x, w1))
            x = second(hidden, w2)
        return x

    shapes = (16, 32), (32, 2048), (2048, 32)
    return ms.explain(net, *(Tensor(shape=shape, dtype=ms.float32) for shape in shapes))


def plan_scene(explorer, **more):
    request = {"op": "scene", "stage": explorer.stage, "view": "shard", "changes": False, **more}
    return json.loads(json.dumps(explorer.answer(request)))["plan"]


def test_rows_come_in_program_order_with_their_traffic():
    plan = plan_scene(viz.Explorer(mlp(4), "shard"))
    titles = ["Inputs and Parameters", "MatMul", "relu", "MatMul", "AllReduce", "Results"]
    assert [row["title"] for row in plan["rows"]] == titles
    assert plan["rows"][4]["bytes"] == plan["totals"]["traffic"] == 2 * (4 - 1) * 16 * 32 * 4
    assert plan["rows"][3]["results"][0]["reduce"] == "sum"


def test_another_strategy_changes_the_plan_and_the_graph_but_not_the_compilation():
    compilation = mlp(4)
    explorer, before = viz.Explorer(compilation, "shard"), str(compilation.plan)
    by_batch = [[each.uid, [[4, 1], [1, 1]]] for each in compilation.plan.operators if each.name == "MatMul"]
    plan = plan_scene(explorer, strategies=by_batch)
    assert plan["totals"]["traffic"] == 0 < plan["original"]["traffic"]
    text = explorer.scene({"stage": explorer.stage, "view": "text", "changes": False, "strategies": by_batch})
    assert "float32[4, 2048]" in str(text) and "AllReduce" not in str(text)
    assert str(compilation.plan) == before


def test_a_scene_does_not_grow_with_the_devices_or_the_program():
    explorer = viz.Explorer(mlp(1024, layers=20), "shard")
    assert len(json.dumps(explorer.mimebundle())) < 250_000
    pages = [plan_scene(explorer, page=page) for page in range(plan_scene(explorer)["pages"])]
    assert len(pages) == 2 and all(len(page["rows"]) <= sharding.ROWS_A_PAGE + 1 for page in pages)
    assert sum(row["title"] == "AllReduce" for page in pages for row in page["rows"]) == 20
    assert len(plan_scene(explorer, collectives=True)["rows"]) == 20


def test_other_front_ends_get_the_plan_as_text_and_the_graph_of_a_device():
    bundle = viz.Explorer(mlp(4), "shard").mimebundle()
    assert "AllReduce in 1 group of 4" in bundle["text/plain"]
    assert "sum among 4 devices" in bundle["image/svg+xml"].replace("\xa0", " ")


def test_pictures_open_on_the_users_own_program():
    explorer = viz.Explorer(mlp(4))
    names = [step.name for step in explorer.steps]
    assert names[explorer.stage + 1 :] == ["shard", "fuse"]
    assert explorer.payload([])["views"]["code"] == names.index("fuse")


def test_an_unsharded_graph_has_no_plan_to_show():
    compilation = ms.explain(ops.sin, Tensor(1.0))
    assert "shard" not in viz.Explorer(compilation).payload([])["views"]
    with pytest.raises(ValueError, match="not sharded"):
        viz.Explorer(compilation, "shard")


def test_a_fused_group_is_a_box_with_its_code():
    compilation = ms.explain(lambda x: ops.tanh(x @ x + 1).sum(), ops.ones((128, 128)))
    diagram = draw(compilation.stages["fuse"], Style())
    [group] = [box for box in diagram.root.walk() if box.kind == "fused"]
    assert [box.node.op for box in group.leaves()] == ["add", "tanh", "sum"]
    assert ("sum", "return") in {
        (edge.tail.node.op, edge.head.title) for edge in diagram.edges if edge.tail.node
    }
    code = viz.Explorer(compilation).answer({"op": "code", "uid": group.node.uid})
    assert "np.tanh" in code["numpy"] and "@" not in code["numpy"] and "fadd" in code["llvm"]


class Block(nn.Cell):
    def __init__(self):
        super().__init__()
        self.layers = nn.SequentialCell(nn.Dense(8, 16), nn.ReLU(), nn.Dense(16, 4, has_bias=False))
        self.twice, self.tanh = nn.Dense(4, 4), ops.Tanh()

    def construct(self, x):
        return self.twice(self.twice(self.tanh(self.layers(x))) * 2).sum()


def what_runs(plan):
    return [(each.name, each.strategy) for each in plan.operators], plan.cost, plan.traffic, plan.memory


@pytest.mark.parametrize(
    "mode, shape, transform, every",
    [
        ("semi_auto_parallel", (8, 8), ms.jit, 1),
        ("auto_parallel", (2, 4, 8), ms.jit, 9),
        ("auto_parallel", (8, 8), lambda net: ms.grad(net, None, net.trainable_params()), 9),
        ("data_parallel", (8, 8), ms.jit, 9),
    ],
)
def test_the_code_that_the_tab_gives_makes_the_plan_that_it_shows(monkeypatch, mode, shape, transform, every):
    def start():
        ms.set_auto_parallel_context(parallel_mode=mode, device_num=4, strategies=None)
        monkeypatch.setitem(vars(sys.modules["__main__"]), "net", net := Block())
        net.tanh.shard(((1,) * len(shape),))
        return net, lambda: ms.explain(transform(net), ops.ones(shape))

    lines = []
    listed = start()[1]().plan.operators
    for index, strategy in [(i, s) for i, each in enumerate(listed) for s in each.alternatives()][::every]:
        net, compile = start()
        uid = (before := compile()).plan.operators[index].uid
        [line] = plan_scene(viz.Explorer(before, "shard"), strategies=[[uid, strategy]])["code"]
        exec(line, {"net": net})
        assert what_runs(compile().plan) == what_runs(before.plan.with_strategy(uid, strategy)), line
        lines.append(line)
    if every == 1:
        assert (
            "net.layers[0].matmul.shard(((1, 2), (2, 2)))" in lines and "net.tanh.shard(((4, 1),))" in lines
        )
        assert not any("twice.matmul" in line for line in lines)  # which would change both calls


def test_a_strategy_for_all_axes_of_a_denses_input_changes_no_result():
    dense, x = nn.Dense(4, 6), ops.arange(16.0).reshape(2, 2, 4)
    expected = x.asnumpy() @ dense.weight.asnumpy().T + dense.bias.asnumpy()
    ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel", device_num=4)
    dense.matmul.shard(((1, 2, 2), (1, 2)))
    assert ms.jit(dense)(x).asnumpy() == pytest.approx(expected, abs=1e-4)


def test_the_contexts_strategies_are_checked():
    with pytest.raises(ValueError, match="a dict from operators' keys"):
        ms.set_auto_parallel_context(strategies={"f: relu": (4, 1)})
