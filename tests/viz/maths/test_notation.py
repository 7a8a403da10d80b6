"""How equations are written: as a textbook has them, in the user's names."""

import base64
import json
import re
import shutil
import subprocess
import sys
import zlib

import numpy as np
import pytest

import msnb as ms
from msnb import Parameter, Tensor, nn, ops, viz
from msnb.notebook import graph_mode
from msnb.primitives.elementwise import FLOATS, elementwise
from msnb.viz.maths import page, systems

ODD_NAMES = [
    "a%b",
    "a\\b",
    "<b>&",
    "a b_c^d",
    "{x}~#$",
    "é_λ",
    "x'\"",
    "}\\end{align*}",
    "x\ny",
    "a.",
    ".",
    "_",
    "1",
]


def compiled(source, grad="", **more):
    names = {name: Tensor(2.0) for name in "a b alpha x_0 y_hat learning_rate theta".split()}
    names |= {"x": ops.ones(3), "v": ops.ones(2), "W": ops.ones((2, 3)), "X": ops.ones((4, 3))}
    return graph_mode(source, {"ms": ms, "ops": ops, "np": np} | names | more, grad=grad.split()).compilation


def lines(*args, **more):
    """The LaTeX, without what only sets type."""
    text = re.sub(
        r"\\(mathrm|text|left|right)\b|\\,|\\quad|\\\\(\[2ex\])?$|&",
        "",
        compiled(*args, **more).latex(),
        flags=re.M,
    )
    return [re.sub(r"[{} ]", "", line) for line in text.splitlines()]


@pytest.mark.parametrize(
    "source, grad, expected",
    [
        ("z = alpha * x_0 + y_hat / learning_rate", "", [r"z=\alphax_0+\frac\haty\mathitlearning\_rate"]),
        ("z = a - (b - 1) * (a + b) - (a + 1)", "", ["z=a-(b-1)(a+b)-(a+1)"]),
        ("z = (-a) ** b + (a * b) ** alpha + a ** (b + 1)", "", [r"z=(-a)^b+(ab)^\alpha+a^b+1"]),
        ("z = a * b\nz = ops.sin(z) ** 2", "", ["z_1=ab", "z_2=sin^2(z_1)"]),
        ("h = a * b\ns = ops.sin(h)\ns * a", "a",
         [r"\barh=\barscos(h)", r"\frac\partialL\partiala=s+\barhb"]),
        ("a * ops.sin(a * b)", "b", [r"\frac\partialL\partialb=a^2cos(ab)"]),
        ("z = W @ x\nz @ v", "W x",
         [r"L=z^\topv", r"\frac\partialL\partialW=\barzx^\top", r"\frac\partialL\partialx=W^\top\barz"]),
        ("z = X @ W.T + v\n(z * z).mean()", "v",
         [r"L=\frac18\sum_i,jz_ij^2", r"\frac\partialL\partialv_j=\sum_i\barz_ij"]),
        ("h = ops.relu(x)\n(h * h).sum()", "x", [r"\frac\partialL\partialx=\barh\odot\mathbf1[x>0]"]),
        ("z = a if a > b else b * b", "", [r"z=\begincasesaifa>b\\b^2otherwise\endcases"]),
        ("for i in range(8):\n    theta = theta * a\ntheta", "a",
         [r"\theta_0=\theta", r"fork=0,\dots,7", r"\theta_k+1=\theta_ka", r"fork=7,\dots,0",
          r"\frac\partialL\partiala=\sum_k=0^7\bar\theta_k+1\theta_k"]),
        ("while a < 9:\n    a = a * b\n    if a > 5:\n        break\na", "b",
         [r"fork=0,1,\dotswhilea_k<9,stoppingoncea_k+1>5(npasses)"]),
        ("z = ms.jvp(lambda x: ops.sin(x) * x, (a,), (b,))[1]", "", [r"\doty=\dotasin(a)+\dotaacos(a)"]),
    ],
)  # fmt: skip
def test_it_reads_as_a_textbook(source, grad, expected):
    found = lines(source, grad)
    assert [line for line in expected if line not in found] == [], found


def test_a_model_is_written_by_layer():
    class Net(nn.Cell):
        def __init__(self):
            super().__init__()
            self.fc1, self.norm = nn.Dense(3, 5), nn.LayerNorm((5,))

        def construct(self, x):
            return ops.softmax(self.norm(self.fc1(x)))

    found = lines("net(X)[0, 0]", "net", net=Net())
    assert r"z_fc1=XW_fc1^\top+b_fc1" in found and r"\frac\partialL\partialW_fc1=\barz_fc1^\topX" in found
    assert any(line.startswith(r"z_norm=layer\_norm(z_fc1,\gamma_norm,\beta_norm") for line in found)
    assert not re.search("broadcast|cast|Load|push|saved|reached", "".join(found))


def test_no_stack_or_flag_shows():
    def gcd(a, b):
        return a if b == 0 else gcd(b, a % b)

    assert r"\mathitgcd(a,b)=\begincasesaifb=0\\\mathitgcd(b,amodb)otherwise\endcases" in lines(
        "gcd(a, b)", gcd=gcd
    )
    found = lines("y, back = ms.vjp(lambda x: x * x, x)\nback(x)[0]")
    assert r"\frac\partialL\partialx=2v\odotx" in found and "pop" not in "".join(found)


def test_the_users_rule_is_not_passed_off_as_a_derivative():
    class Odd(nn.Cell):
        def construct(self, x):
            return x * x

        def bprop(self, x, out, dout):
            return (7 * dout,)

    assert r"\frac\partialL\partialx=bprop(x,\bary)" in lines("y = odd(x)\ny.sum()", "x", odd=Odd())


def test_a_new_primitive_needs_no_notation():
    twice = elementwise(
        "doubled_sine", lambda x: 2 * np.sin(x), lambda g, out, x: 2 * g * ops.cos(x), takes=FLOATS
    )
    found = lines("twice(a)", "a", twice=twice)
    assert r"L=doubled\_sine(a)" in found and r"\frac\partialL\partiala=2cos(a)" in found


def test_a_closed_form_is_simplified_only_while_it_is_small():
    assert lines("h = (a * a - 1) / (a - 1)\nh * h", "a")[-2] in (
        r"\frac\partialL\partiala=2a+2",
        r"\frac\partialL\partiala=2(a+1)",
    )
    assert "(a+b+1)^999" in lines("(a + b + 1) ** 1000 / (a - b) ** 77", "a")[-2]
    assert "Closed" not in compiled("".join(["a = ops.sin(a) * a + b / a\n"] * 12) + "a", "b").latex()


def with_odd_names():
    weights = [Parameter(ops.ones(2), name=name) for name in ODD_NAMES]
    return compiled("ops.stack([w * w[0] for w in weights]).sum() * a", "a", weights=weights)


def test_names_stay_text():
    explorer = viz.Explorer(with_odd_names(), "formula")
    scene = explorer.scene(explorer.request_for())
    assert json.dumps(["name", "<b>&"]) in json.dumps(scene["formula"])
    assert scene["latex"].count(r"\end{align*}") == 1 and not re.search(r"(?<!\\)[%#$]", scene["latex"])


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(tmp_path):
    programs = [
        ("z = x\nwhile z.sum() < 9:\n    z = z * a if z[0] > 1 else z + abs(z) ** 0.5\nz.max()", "a x"),
        (
            "z = ops.layer_norm(X, (3,), x, x).T[1:, 0] // 2 + ops.randn(2) * 1e-9\n"
            "z = z + Tensor([[1.0, 2.0], [3.0, 4.0]])\nz",
            "x",
        ),
        ("ops.sigmoid(theta) * ops.erf(y_hat) * ops.relu(alpha) % learning_rate", "theta y_hat"),
    ]
    sources = [with_odd_names().latex(), *(compiled(*each, Tensor=Tensor).latex() for each in programs)]
    start = r"\documentclass{article}\usepackage{amsmath,amssymb}\begin{document}"
    (tmp_path / "all.tex").write_text("\n".join([start, *sources, r"\end{document}"]), encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "all.tex"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert ran.returncode == 0, ran.stdout[-1500:]


def test_limits_are_stated(monkeypatch):
    long = compiled("".join(f"h{i} = a * {i + 2}\n" for i in range(10)))
    monkeypatch.setattr(page, "MOST_ROWS", 4)
    assert "6 more equations are left out" in long.latex()
    monkeypatch.setattr(systems, "MOST_NODES", 5)
    with pytest.raises(ValueError, match="11 nodes, and the limit is 5"):
        long.latex()


def test_a_cell_that_is_only_shown_does_not_import_sympy(monkeypatch):
    monkeypatch.setitem(sys.modules, "sympy", None)
    scenes = viz.Explorer(compiled("a * ops.sin(a)", "a")).mimebundle()[viz.MIME_TYPE]["scenes"]
    scene = json.loads(zlib.decompress(base64.b64decode(scenes["0 formula"])))
    assert len(scene["formula"]) == 2 and scene["lacks_closed_form"]


def test_an_array_that_numpy_has_computed_is_written_as_the_user_wrote_it():
    text = " ".join(lines("((1 - labels) * x).sum()", "x", labels=np.array([1.0, 0.0, 1.0])))
    assert "labels)" in text and "0, 1, 0" not in text
