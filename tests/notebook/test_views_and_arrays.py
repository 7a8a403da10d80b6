"""Views and NumPy arrays in graph cells. What the notebook holds afterwards is compared with NumPy."""

import numpy as np
import pytest

import msnb as ms
from msnb import Parameter, Tensor
from msnb.notebook import graph_check, graph_debug, graph_mode, graph_profile

START = [[1.0, 2.0], [3.0, 4.0]]


def notebook(make=Tensor):
    x = make(START)
    return {"np": np, "Tensor": Tensor, "x": x, "row": x[0], "turned": x.T, "w": Tensor(2.0)}


def held(names):
    return {name: np.asarray(names[name]).tolist() for name in ("x", "row", "turned", "y") if name in names}


def grads(source, names, wrt):
    found = graph_mode(source, names, grad=wrt.split()).run().grads
    return [found[name].tolist() for name in wrt.split()]


@pytest.mark.parametrize("make", [Tensor, Parameter])
@pytest.mark.parametrize(
    "cell, later",
    [
        ("row[0] = w", ""),
        ("x[0, 0] = w\ny = row * 1", ""),
        ("turned[1] = w", ""),
        ("y = x[1]", "y[0] = 7"),
        ("y = x[1]", "x[1, 0] = 7"),
        ("y = row[1:]\ny[0] = w", "y[0] = 7"),
        ("for y in x:\n    y[1] = w", "y[0] = 7"),
        ("y = x[0] if w < 1 else x[1]", "y[0] = 7"),
        ("while x.sum() < 30:\n    row[:] = row * w", ""),
    ],
)
def test_views_are_shared_between_cells(cell, later, make):
    names, plain = notebook(make), notebook(np.array) | {"w": 2.0}
    graph_mode(cell, names).run()
    exec(later, names)
    exec(f"{cell}\n{later}", plain)
    assert held(names) == held(plain)


@pytest.mark.parametrize("make", [Tensor, Parameter])
@pytest.mark.parametrize(
    "cell, slope",
    [
        ("(row * row).sum()", [[2, 4], [0, 0]]),
        ("(turned * turned).sum()", [[2, 4], [6, 8]]),
        ("(row * x[1]).sum()", [[3, 4], [1, 2]]),
        ("y = Tensor(row)\n(y * y).sum()", [[2, 4], [0, 0]]),
        ("row", [[1, 1], [0, 0]]),
    ],
)
def test_the_gradient_by_a_base_includes_its_views_from_earlier_cells(cell, slope, make):
    names = notebook(make)
    assert grads(cell, names, "x") == grads(cell, names, "x") == [slope]


def test_the_gradient_through_a_write_to_a_view():
    assert grads("row.mul_(w)\n(x * x).sum()", notebook(), "x w") == [[[8, 16], [6, 8]], 20]


def test_the_gradient_by_a_view():
    assert grads("(row * row).sum()", notebook(), "row") == [[2, 4]]


@pytest.mark.parametrize("cell, wrt", [("(x * x).sum()", "row"), ("(row * row).sum()", "x row")])
def test_no_zeros_for_a_view_whose_base_stands_in_its_place(cell, wrt):
    with pytest.raises(ms.CompileError, match="a view of what the cell's graph reads"):
        grads(cell, notebook(), wrt)


def test_each_move_of_a_slider_writes_through_a_view_from_the_same_start():
    names = notebook()
    cell = graph_mode("row.mul_(w)\nx.sum()", names, varying=["w"])
    assert [cell.run({"w": w}).value.tolist() for w in (10, 20)] == [37, 67]
    assert names["turned"].tolist() == [[20, 3], [40, 4]]


def scale_a_column(part, x):
    part.mul_(part)
    x.T[1] = x[0] * 2
    return (x * x).sum() + part.sum()


@pytest.mark.parametrize("tool", [graph_check, graph_debug, graph_profile])
@pytest.mark.parametrize("part", ["row", "turned", "x[0, 1]"])
def test_tools_leave_what_is_written_through_a_view_alone(tool, part):
    names, other = notebook(), Tensor(START)
    result = tool(scale_a_column, eval(part, names), other)
    assert held(names) == held(notebook()) and other.tolist() == START
    assert tool is not graph_check or all(finding.ok for finding in result.findings)


@pytest.mark.parametrize(
    "cell, slope, afterwards",
    [
        ("(a * a).sum()", [2, 4], [1, 2]),
        ("(row * a).sum()", [1, 2], [1, 2]),
        ("(a * same).sum()", [2, 4], [1, 2]),
        ("a[0] = 3\n(a * a).sum()", [0, 4], [3, 2]),
        ("a = np.array([3.0, 4.0])\n(a * a).sum()", [6, 8], [3, 4]),
        ("w * w", [0, 0], [1, 2]),
    ],
)
def test_the_gradient_by_a_float_array(cell, slope, afterwards):
    array = np.array([1.0, 2.0])
    names = notebook() | {"a": array, "same": array}
    gradient = graph_mode(cell, names, grad=["a"]).run().grads["a"]
    assert (gradient.tolist(), gradient.dtype) == (slope, ms.float64)
    assert type(names["a"]) is np.ndarray and names["a"].tolist() == afterwards and names["same"] is array


def test_an_array_stays_an_array_when_its_cell_is_refused():
    names = {"a": np.ones(2), "counts": np.arange(2)}
    with pytest.raises(ms.CompileError, match="the array `counts`"):
        graph_mode("(a * counts).sum()", names, grad=["a", "counts"])
    assert type(names["a"]) is np.ndarray
