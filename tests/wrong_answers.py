"""Plausible wrong answers to the lessons' exercises, by the number of the lesson and of the exercise.

Each is the solution with one text replaced by another, and then some words of the hint that it must get.
`ALL` stands for the whole solution.
"""

# ruff: noqa: E501

ALL = None
ENDLESS = "was still running"

WRONG = {
    (1, 1): [("60", "300", "that is the result"), ("60", "900", "how many times"), ("60", "324", "how many")],
    (1, 2): [(ALL, "numbers_trained = 64 * 74", "a bias"), (ALL, "numbers_trained = 4", "Count the numbers")],
    (2, 1): [("= 6", "= 7", "a Tensor in them"), ("= 6", "= 2", "unroll"), ("= 3", "= 5", "simplify and cse")],
    (2, 2): [("range(3)", "range(2)", "not the eighth"), (ALL, "def eighth_power(x):\n    return x**8", "pow")],
    (2, 3): [
        ("x * w", "x * 0.5", "any `x` and `w`"),
        ("e / (e + 1)", "e / e + 1", "values differ"),
        ("e / (e + 1)", "ops.sigmoid(x * w)", "its graph has"),
        ("ops.exp", "ops.epx", "Line 2, in decompiled\n    e = ops.epx(x * w)"),
        ("ops.exp", "exp", "spelled"),
    ],
    (3, 1): [("ifs = 1", "ifs = 4", "need the value of `x`"), ("loops = 2", "loops = 3", "unroll")],
    (3, 2): [
        ("n // 2", "n / 2", "divide with `//`"),
        ("steps = 0", "steps = 1", "yours says 9"),
        ("3 * n + 1", "3 * n", ENDLESS),
    ],
    (3, 3): [("x > 1", "x >= 1", "yours says 7.5"), ("total + x", "x", "yours says 1")],
    (4, 1): [("= 5", "= 2", "each use"), ("end = 2", "end = 1", "unless a write")],
    (4, 2): [
        (ALL, "def swap(a, b):\n    a, b = b, a", "became 1 and 2"),
        (ALL, "def swap(a, b):\n    ops.assign(a, 2.0)\n    ops.assign(b, 1.0)", "7 and -3 became"),
    ],
    (4, 3): [(" 72,", "", "whatever the other"), (ALL, "possible_results = 27", "give a set")],
    (5, 1): [
        (" + 1", "", "How many times"),
        ("d_m * b + 1", "d_m * a + 1", "through the product"),
        ("d_b = d_m * a", "d_b = d_m * b", "by b is a"),
        ("d_e * e", "d_e * m", "its output"),
        ("d_e * e", "d_e * ee", "Line 5, in backward\n    d_m = d_e * ee"),
        ("d_e = 1", "d_e = ...", "Not tried"),
    ],
    (5, 2): [("False", "True", "`tripling`"), ("True", "False", "`squaring`"), ("False", "'False'", "no quotes")],
    (5, 3): [("20", "2", "what did `p` hold"), ("12", "75", "None flows")],
    (6, 1): [
        ("e_dot + a_dot", "e_dot", "`e` alone"),
        ("a_dot * b + a * b_dot", "a_dot * b_dot", "two terms"),
        ("m_dot * e", "m_dot", "its output times"),
    ],
    (6, 2): [
        ("[1]", "", "only one of them"),
        ("[1]", "[0]", "tangent of the gradient"),
        ("ms.jvp(ms.grad(f), x, v)[1]", "ms.hessian(f)(x) @ v", "builds all of H"),
    ],
    (6, 3): [("range(n)", "range(n + 1)", "it gives 5"), ("math.factorial(k)", "max(k, 1)", "0.333")],
    (7, 1): [
        ("reversed(steps)", "steps", "for sin(x * w)"),
        ("in step.parents", "in dict(step.parents).items()", "for x * x + w"),
        ("gradients[result]", "gradients[steps[-1]]", "not used"),
    ],
    (7, 2): [
        ("-out", "out", "slopes of divide"),
        ("out * out", "x.value**2", "slopes of tanh"),
        ("(x, 1", "(x.value, 1", "not its number"),
        ('Var(out, "tanh", [(x, 1 - out * out)])', "out", "return a Var"),
    ],
    (7, 3): [
        ("if step.parents", "if True", "must keep the tangent"),
        ("in step.parents)", "in step.parents[:1])", "all parents"),
        ("tangents[result]", "tangents[step]", "that of `result`"),
    ],
    (7, 4): [
        (".sum(", ".mean(", "Add up"),
        ("axis=0", "axis=-1", "to (2, 3), it gives the shape"),
        (", keepdims=True", "", "to (3, 1, 3)"),
    ],
    (8, 1): [
        ("scores.max()", "scores[-1]", "[-500, -300, -900]"),
        ("scores.max()", "scores.mean()", "not 900"),
        ("ops.log(ops.exp(shifted).sum()) - shifted[label]", "-ops.log(ops.softmax(shifted)[label] + 1e-9)", "not 900"),
    ],
    (8, 2): [("8", "7", "count from 1"), ("8", "9", "does not count"), ("8", "10", "an infinity")],
    (8, 3): [
        ("ops.where(p > 0, p, 1.0)", "p + 1e-9", "the gradient is"),
        ("ops.where(p > 0, p, 1.0)", "p[:2]", "at [0.0, 0.25, 0.75]"),
    ],
    (9, 1): [
        ("time - y / vy", "time + y / vy", "the last step"),
        ("time - y / vy", "2 * speed * ops.sin(angle) / GRAVITY", "Keep the simulation"),
    ],
    (9, 2): [("0.005", "3", "it lands at"), ("/ slope", "* 0", ENDLESS)],
    (9, 3): [
        (" - (0.5 - depth) / (rate * ops.sqrt(depth))", "", "the last step"),
        ("rate * ops.sqrt(depth), time", "rate * depth, time", "it takes 2.93 s"),
        (ALL, "def time_to_half(rate):\n    return (2 - 2**0.5) / rate", "Take steps"),
    ],
    (10, 1): [("(6, 2))", "(6, 2)).to_dense()", "give a RowTensor"), ("(6, 2)", "(7, 2)", "whole `table`"), ("100.0", "1.0", "own weight")],
    (10, 2): [("d_out * b", "b", "is 6 and 8"), ("d_out * a / out, d_out * b / out", "2 * a, 2 * b", "5 and -12")],
    (10, 3): [(": d_out", ": ops.ones_like(x)", "unchanged"), (": d_out", ": 2 * out", "unchanged"), ("np.round", "np.floor", "still round")],
    (11, 1): [(" - (x**3 + x - a) / (3 * x**2 + 1)", "", "take part"), ("x - (", "x + (", "Newton subtracts")],
    (11, 2): [("x * x) / 2", "x * x)", "halved"), ("(points + 1) / 2", "points + 1", "move the points")],
    (11, 3): [
        ("np.linalg.norm", "np.sum", "add their squares"),
        (".asnumpy())", ".asnumpy()) ** 2", "the variance"),
        ("ms.grad(f)(x).asnumpy()", "differences(f, x)", "one gradient"),
        ("ms.grad(f)", "ms.grad(sag)", "any `f`"),
    ],
    (12, 1): [("3", "2", "dtype"), ("3", "4", "mutable")],
    (12, 2): [("+= 1", "+= 2", "means are wrong"), ('Parameter(Tensor(0.0), name="count", requires_grad=False)', "0.0", "compiled again")],
    (12, 3): [
        ("[None, 3]", "[1, None]", "Checking your answer raised"),
        ("matrix.sum(axis=1)", "matrix[:, 0] * 3", "sums are wrong"),
        (ALL, "def row_sums(matrix):\n    return matrix.sum(axis=1)", "not compiled"),
    ],
    (13, 1): [("3 * 3", "3 * 3 + 16", "no bias"), (" + 10", "", "a bias for each")],
    (13, 2): [("argmax", "argmin", "score highest"), ("axis=1", "axis=0", "for each image"), ("False", "True", "it changed")],
    (13, 3): [
        (" nn.ReLU(),", "", "follow each"),
        ("3), nn.ReLU(), nn.MaxPool2d(2, 2)", "3, stride=2), nn.ReLU()", "follow each"),
        ("16, 3)", "16, 5)", "trainable numbers"),
    ],
    (14, 1): [("20", "2", "all twenty"), ("nn.Tanh", "nn.Identity", "no activation"), ("nn.Tanh", "nn.Sigmoid", "gradient")],
    (14, 2): [(" * 4", "", "4 bytes"), (" * 4", " * 4 * 512", "whole batch")],
    (14, 3): [("out * out", "x * x", "gradients differ"), ("dout * (", "(", "gradients differ")],
    (15, 1): [("round(layers**0.5)", "layers**0.5", "whole number"), ("round(layers**0.5)", "layers // 2", "not the best")],
    (15, 2): [
        ("(d_y)[0]", "(d_y)", "gives a tuple"),
        ("(inner(x))", "(x)", "at `inner(x)`"),
        (ALL, "def two_stage_gradient(f, g, x):\n    return ms.grad(lambda x: g(f(x)))(x)", "run twice"),
        (ALL, "def two_stage_gradient(f, g, x):\n    return ms.vjp(f, x)[1](ms.grad(g)(f(x)))[0]", "only when"),
    ],
    (16, 1): [
        ("a + b", "a * b", "changed the result"),
        ('Term("mul",', "Term(_,", "rewrites more"),
        ('Term("exp", [b])', "Term(_, [b])", "rewrites more"),
        ("ops.exp(a + b)", 'Term("exp", [a + b])', 'Line 5, in merge_exps\n    return Term("exp", [a + b])'),
    ],
    (16, 2): [
        ("ops.log1p(a)", "a", "`log(a + 1)` from"),
        ("            return", "            return a if term.inputs[0].inputs[1] is a else", "`log(1 + a)` from"),
        (" | [Constant(1), a]", "", "comes first"),
        ("[Constant(1), a]", "[Constant(), a]", "`log(2 + a)`"),
        ('Term("add",', "Term(_,", "`log(1 - a)`"),
        ('Term("log",', "Term(_,", "`sqrt(a + 1)`"),
        ("[a, Constant(1)]", "[a, 1]", "`Constant(1)` rather than `1`"),
    ],
    (16, 3): [("1.0, 1e8", "1e8, 1.0", "7 digits"), ("1e8", "1e39", "finite")],
    (17, 1): [("44", "40", "five nodes"), (", 4", ", 8", "fused loop")],
    (17, 2): [
        ("(total / x.size) ** 2", "total / x.size", "not the variance"),
        ("squares / x.size - (total / x.size) ** 2", "ops.sqrt(squares / x.size - (total / x.size) ** 2)", "not the variance"),
        ("x.size", "1e6", "the size of `x`"),
        (ALL, "def variance(x):\n    return ((x - x.mean()) ** 2).mean()", "share a loop"),
    ],
    (17, 3): [
        ("return largest", "return angle", "60 degrees"),
        ("return largest", "return largest * 0 + np.pi / 3", "50 steps"),
        ("    return", "        if angle > 4:\n            print(angle)\n    return", "printed"),
    ],
    (18, 1): [(" * 4", "", "4 bytes"), ("2 * 3 * ", "", "three terms")],
    (18, 2): [
        ("((2, 1), (1, 2)), ((2, 2), (2, 1))", "((2, 2), (2, 1)), ((2, 1), (1, 2))", "by columns"),
        ("((2, 2), (2, 1))", "((2, 1), (1, 2))", "stay where it is"),
        (ALL, "first, second = COLUMNS, INNER", "cut the rows"),
    ],
    (18, 3): [
        ("ROWS", "INNER", "there is still"),
        ("ROWS", "((1, 1), (1, 1))", "a different part"),
        ("ROWS", "((2, 1), (1, 1))", "a different part"),
        (ALL, "def scores(x, w):\n    return product(x, w)", "only the strategy"),
    ],
}  # fmt: skip
