"""The sharding tab and the fusion stage, as a user drives them."""

import nbformat
import pytest
from playwright.sync_api import expect

import msnb as ms
from msnb import ops, viz

CELLS = [
    """%load_ext msnb
import msnb as ms
from msnb import Tensor, ops
x, w = ops.ones((16, 32)), ops.ones((32, 8))
matmul = ops.MatMul().shard(((1, 4), (4, 1)))""",
    """%%graph_mode --devices 4 --show shard
ops.ReLU().shard(((1, 1),))(matmul(x, w))""",
    """wide = ops.MatMul().shard(((32, 1), (1, 32)))
big = Tensor(shape=(1024, 1024), dtype=ms.float32)
def f(a, b, cube):
    return wide(a, b), ops.matmul(cube, cube)
%shard_plan --devices 1024 f(big, big, Tensor(shape=(1024,) * 3, dtype=ms.float32))""",
    """%%graph_mode
ops.tanh(ops.ones((4096, 16)) @ x + 1).sum()""",
]
BY_BATCH = "((4, 1), (1, 1))"


@pytest.fixture(scope="module")
def nb(module_lab):
    return module_lab.open(CELLS)


def card(explorer, title):
    return explorer.locator(f'.msnb-card:has(header > b:text-is("{title}"))').first


def by_inner_dimension():
    ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel", device_num=4)
    try:
        matmul = ops.MatMul().shard(((1, 4), (4, 1)))
        return viz.Explorer(
            ms.explain(lambda x, w: matmul(x, w), ops.ones((16, 32)), ops.ones((32, 8))), "shard"
        )
    finally:
        ms.reset_auto_parallel_context()


def test_a_dropdown_changes_the_plan_and_its_cost(nb):
    explorer = nb.explorer(1)
    expect(card(explorer, "MatMul").locator(".msnb-tile")).to_have_text([*"01230123", "Σ 0–3"])
    expect(card(explorer, "AllReduce")).to_contain_text("3.07 kB in all")  # 2 × 3 × 16 × 8 × 4 bytes
    expect(card(explorer, "AllReduce").locator(".msnb-groups")).to_have_text("1 group of 4:{0–3}")
    explorer.get_by_label("Strategy of MatMul").select_option(label=BY_BATCH)
    expect(card(explorer, "AllGather")).to_contain_text("1.54 kB in all")
    expect(explorer.locator('[data-total="traffic"]')).to_contain_text("384 B ▼ was 768 B")
    explorer.get_by_label("Strategy of ReLU").select_option(label="((4, 1),)")
    expect(explorer.locator('[data-total="traffic"]')).to_contain_text("no collectives")
    explorer.get_by_role("button", name="Its graph").click()
    expect(explorer.locator("g.node", has_text="matmul")).to_contain_text("float32[4, 8]")
    explorer.get_by_role("tab", name="Sharding").click()
    explorer.get_by_role("button", name="Reset").click()
    expect(card(explorer, "AllReduce")).to_be_visible()


def test_one_of_1024_devices_can_be_followed(nb):
    explorer = nb.explorer(2)
    explorer.get_by_label("Device", exact=True).press_sequentially("517")
    matmul = card(explorer, "MatMul")
    expect(matmul.locator(".msnb-own")).to_have_text(["512–543", "5,37,…,997", "517"])
    expect(matmul).to_contain_text("517 has [512:544, 160:192]")
    assert explorer.locator(".msnb-tile").count() < 400


def test_a_long_list_of_strategies_is_fetched_when_it_is_needed(nb):
    dropdown = nb.explorer(2).get_by_label("Strategy of matmul", exact=True)
    expect(dropdown.locator("option")).to_have_count(1)
    dropdown.focus()
    expect(dropdown.locator("option")).to_have_count(1001)  # up to 10 halvings among 4 sizes: 14 choose 4


def test_a_fused_group_shows_its_code(nb):
    explorer = nb.explorer(3)
    expect(explorer.locator("g.cluster", has_text="fused")).to_have_count(0)
    explorer.get_by_role("button", name="fuse", exact=True).click()
    expect(explorer.locator("g.cluster")).to_contain_text("fused")
    explorer.locator("g.node", has_text="tanh").click()
    expect(explorer.locator(".msnb-code")).to_contain_text("np.tanh")
    expect(explorer.locator(".msnb-code")).to_contain_text("fadd")


def test_a_saved_plan_shows_without_a_kernel(lab):
    cell = nbformat.v4.new_code_cell(
        "", outputs=[nbformat.v4.new_output("display_data", by_inner_dimension().mimebundle())]
    )
    explorer = lab.open([cell], run=False).explorer(0)
    explorer.get_by_label("Strategy of MatMul").select_option(label=BY_BATCH)
    expect(explorer.locator(".msnb-status")).to_contain_text("running kernel")
    expect(explorer.get_by_label("Strategy of MatMul")).to_have_value("[[1,4],[4,1]]")
    explorer.get_by_role("button", name="Its graph").click()
    expect(explorer.locator("g.node", has_text="AllReduce")).to_be_visible()


def test_the_dropdowns_of_an_exported_page_work(page, tmp_path):
    (path := tmp_path / "plan.html").write_text(by_inner_dimension().to_html(), encoding="utf-8")
    page.goto(path.as_uri())
    page.get_by_label("Strategy of MatMul").select_option(label=BY_BATCH)
    expect(page.locator('[data-total="traffic"]')).to_contain_text("0 B ▼ was 768 B")
