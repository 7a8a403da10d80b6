"""Random programs that always end.

All may have branches, loops, early exits, calls, recursion, state and prints. Each also has a few FEATURES,
and not all of them, so that those it has meet often.

    x, y, a, b, e   0-d tensors          k        a Python int       self.p, self.q   0-d Parameters
    u, v, r         vectors              n        an integer tensor  self.g           a vector Parameter
    m               a matrix             w, z     NumPy arrays       t                a number or a tensor
    xs, ys          one list that grows  log      a list of pairs
"""

import random
from typing import NamedTuple

import numpy as np

FEATURES = "views", "numpy", "arrays", "numbers", "try", "unused", "lists"

CONSTANTS = {
    "SINGLE": np.array(0.75, np.float32),
    "SINGLES": np.array([0.5, -1.25], np.float32),
    "HALVES": np.array([1.5, -0.25], np.float16),
    "COUNTS": np.array([1, -2], np.int32),
}
"""Tensors for numbers to meet."""

TERMS = {
    "views": ["r[1]", "r.sum()", "m[k % 2, 1]", "m.T[0, 1]", "u[0]", "self.g[1]", "(r * m[1]).sum()", "e"],
    "numpy": [
        "np.cos(a)", "np.dot(v, np.sin(v))", "np.mean(v)", "np.where(v > 0.113, v, b).sum()",
        "np.maximum(a, 0.213)", "np.max(np.stack([a, b + 0.013]))", "np.cumsum(v)[1]", "np.multiply(b, 0.3)",
        "np.trace(np.outer(v, u))", "np.concatenate([v, self.g])[k % 4]", "np.sum(np.tanh(self.g))",
    ],
    "arrays": [
        "(a * w[1])", "(w @ v)", "(w * v).sum()", "(b * z.mean())", "(a + w.std())", "v[z % 2].sum()",
        "np.dot(v, w)", "(b * (z / 4)[k % 2])", "(a + np.sin(w).max())",
    ],
    "numbers": ["(v * t).sum()", "(t - v)[1]", "(v + t * 2)[0]"],
    "lists": [
        "xs[-1]", "xs[0]", "ys[k % len(xs)]", "xs[-1 - n % len(xs)]", "sum(xs)", "ops.stack(xs).sum()",
        "(a * len(xs))", "sum(each * b for each in xs[-2:])", "(log[-1][1][0] if log else b)",
        "np.mean(np.stack(xs))",
    ],
}  # fmt: skip

ALWAYS_FAILS = [
    "b = v[2] * 1", "box[3]", "k = 1 // 0", "v + ops.stack([a, b, a])", "{}['key']", "raise ValueError(1)",
    "v[5] = a",
]  # fmt: skip
MAY_FAIL = [
    "b = ops.sin(v[n - 1])",
    "v[n - 1]",
    "_ = 7 // (n - 3)",
    "v[n - 1] = ops.sin(a)",
    "_ = 6 % (k - 3)",
]


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.features = self.random.sample(FEATURES, self.pick([1, 2, 2, 3]))
        self.budget = self.pick(range(3, 9))  # statements left
        self.count = 0
        self.partner = self.pick(["a", "v", "v", *CONSTANTS])  # `t` has its type, when it is a tensor
        self.is_recursive = False

    def pick(self, options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

    def fresh(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def constant(self):
        return self.pick(["0.37", "-0.61", "0.83", "1.0", "0.0", "-1.29"])

    def term(self):
        extra = [term for feature in self.features for term in TERMS.get(feature, ())]
        if "numbers" in self.features and self.chance(0.02):  # its value depends on the shape of `t`
            return "(a + t).sum()"
        if extra and self.chance(0.4):
            return self.pick(extra)
        return self.pick(["a", "b", "x", "self.p", "self.q", "box[0]", "v[k % 2]", "(a * k)"])

    def expression(self, calls):
        """Always a new tensor, never a bare Parameter, and small enough not to blow up in a loop."""
        forms = [
            lambda: f"ops.sin({self.term()} + {self.term()})",
            lambda: f"ops.tanh({self.term()} * {self.term()})",
            lambda: f"ops.tanh({self.term()}) * {self.constant()} - {self.constant()}",
            lambda: f"(a * 0.5 if {self.comparison()} else ops.sin({self.term()}))",
            lambda: f"max(ops.sin(a + 0.1), ops.tanh({self.term()}))",
            *[lambda call=call: f"ops.sin({self.term()} + {call})" for call in calls],
        ]
        return self.pick(forms)()

    def comparison(self):
        return f"{self.term()} {self.pick('<>')} {self.pick(['0.113', '-0.271', '0.619', 'b * 0.9 + 0.07'])}"

    def condition(self):
        forms = [
            self.comparison,
            self.comparison,
            lambda: f"{self.comparison()} {self.pick(['and', 'or', 'and not'])} {self.comparison()}",
            lambda: f"k % {self.pick('23')} == {self.pick('01')}",
            *[lambda: f"w[{self.pick('01')}] > 0.213"] * ("arrays" in self.features),
        ]
        return self.pick(forms)()

    def block(self, depth, in_loop, calls):
        lines = []
        for _ in range(self.pick([1, 2, 3])):
            lines += self.statement(depth, in_loop, calls)
            if self.budget <= 0:
                break
        return lines

    def statement(self, depth, in_loop, calls):
        self.budget -= 1
        own = [feature for feature in self.features if feature != "try" or depth < 3]
        if own and self.chance(0.45):
            return getattr(self, f"{self.pick(own)}_statement")(depth, in_loop, calls)
        kinds = ["assign", "write", "print", "count", "store", "exit", "root"]
        kinds += ["if", "if", "while", "for", "exit"] * (depth < 3 and self.budget > 0)
        kind, name, target = self.pick(kinds), self.pick("ab"), self.pick(["self.p", "self.q"])
        if kind in ("if", "while", "for"):
            return getattr(self, f"{kind}_statement")(depth + 1, in_loop, calls)
        if kind == "exit":
            return [f"if {self.condition()}:", *indented([self.exit(in_loop, calls)])]
        if kind == "root":  # NaN on the path that does not use it, which must not reach any gradient
            return ["root = ops.sqrt(a) * b", "if a > 0.2:", f"    {name} = ops.sin(root)"]
        if kind == "count":
            return [self.pick(["k += 1", "k = (k * 2 + 1) % 5"])]
        value = self.expression(calls)
        return {
            "assign": [self.pick([f"{name} = {value}", f"a, b = b, {value}"])],
            "write": [f"{target} {self.pick(['=', '+=', '*='])} {value}"],
            "print": [f"print('{self.fresh('at')}', k, {self.pick([value, target])})"],
            "store": [f"{self.pick(['box[0]', 'v[0]', 'v[k % 2]'])} = {value}"],
        }[kind]

    def exit(self, in_loop, calls):
        return self.pick(["break", "continue"] * in_loop + [None]) or f"return {self.expression(calls)}"

    def arm(self, depth, in_loop, calls):
        ending = [self.exit(in_loop, calls)] if self.chance(1 / 3) else []
        return indented([*self.block(depth, in_loop, calls), *ending])

    def otherwise(self, depth, in_loop, calls):
        return ["else:", *self.arm(depth, in_loop, calls)] if self.chance(1 / 3) else []

    def if_statement(self, depth, in_loop, calls):
        return [
            f"if {self.condition()}:",
            *self.arm(depth, in_loop, calls),
            *self.otherwise(depth, in_loop, calls),
        ]

    def while_statement(self, depth, in_loop, calls):
        i = self.fresh("i")
        head = self.pick(
            [
                [f"{i} = n", f"while {i} > 0:", f"    {i} = {i} - 1"],
                [f"{i} = 0", f"while {i} < 3 and ({self.condition()}):", f"    {i} += 1"],
                [f"{i} = 0", f"while {i} < 2:", f"    {i} += 1"],
                [f"{i} = n", "while True:", f"    {i} = {i} - 1", f"    if {i} < 0:", "        break"],
                [f"{i} = n", f"while ({i} := {i} - 1) > -1:"],
            ]
        )
        return [*head, *indented(self.block(depth, True, calls)), *self.otherwise(depth, in_loop, calls)]

    def for_statement(self, depth, in_loop, calls):
        i, is_long = self.fresh("i"), depth == 1 and not calls and self.chance(1 / 4)
        head = [f"for {i} in range({18 if is_long else self.pick(['2', 'n', 'n, 0, -1'])}):"]
        head += [f"    a = ops.sin(a + {i})"] if self.chance(1 / 2) else []
        body = self.block(2 if is_long else depth, True, calls)
        return [*head, *indented(body), *self.otherwise(depth, in_loop, calls)]

    # One kind of statement for each feature

    def vector(self):
        """Storage that can be written. A recursion may not change its arguments."""
        views = ["m[0]", "m[k % 2]", "m[n % 2]", "m.T[1]", "m[:, 0]", "flat[1:3]", "v", "v[::-1]"]
        return self.pick([*views, "self.g[::-1]", *["u", "u[::-1]"] * (not self.is_recursive)])

    def choice(self):
        """Afterwards only the run knows what `r` shares its storage with."""
        changes = ["r = self.g", "r = ops.sin(r)", "v, r = r, v", "v = r", "m = m.T", "m = m * 1"]
        change = self.pick([f"r = {self.vector()}", *changes])
        head = self.pick([f"if {self.comparison()}:", "for _ in range(n):"])
        return [head, *indented([change, *[f"{self.pick('rv')}[0] = ops.sin(r[1])"] * self.chance(0.3)])]

    def views_statement(self, depth, in_loop, calls):
        target, value = self.pick(["r", self.vector()]), self.expression(calls)
        forms = [
            [f"r = {self.vector()}"],
            [f"r = {self.vector()} if {self.condition()} else {self.pick([self.vector(), 'ops.sin(r)'])}"],
            [self.pick(["r = ops.sin(r)", "v, r = r, v", "v += a", "e = m[1, 0]", "r = m[1][::-1]"])],
            [f"{target}.{self.pick(['add_', 'sub_', 'copy_'])}({value})"],
            [f"{target}.mul_(ops.tanh({self.vector()}))"],
            [f"{target}[{self.pick(['0', 'k % 2', ':', '1:'])}] {self.pick(['=', '+='])} {value}"],
            [f"{target}.copy_({self.pick(['r', self.vector()])})"],
            [f"{self.pick(['m[0, 1]', 'r[0]', 'a', 'self.p', 'self.g', 'e'])}.add_({value})"],
            [self.pick(["m[0, 0], m[1, 1] = m[1, 1], m[0, 0]", "m.T.copy_(m)", "m = ops.sin(m.T)"])],
            [f"for row in {self.pick(['m', 'm.T'])}:", f"    row.mul_(ops.tanh({self.term()}))"],
        ]
        return (self.choice() if self.chance(0.4) else []) + self.pick(forms)

    def numpy_statement(self, depth, in_loop, calls):
        forms = [
            f"{self.pick('ab')} = np.{self.pick(['sin', 'tanh'])}({self.pick(TERMS['numpy'])})",
            f"v = np.tanh(np.stack([{self.term()}, {self.term()}]))",
            f"v = np.where(v > {self.term()} + 0.017, np.sin(v), u)",
        ]
        return [self.pick(forms)]

    def arrays_statement(self, depth, in_loop, calls):
        writes = ["w[0] = 0.83", "w *= 0.5", "w[k % 2] += 0.25", "w[::-1][0] -= 0.5"]
        reads = [
            "w = w * 0.5",
            "z = z + 1",
            "v = ops.sin(w * v)",
            f"a = ops.sin({self.pick(TERMS['arrays'])})",
        ]
        return [self.pick(reads + writes * (not self.is_recursive))]

    def number(self):
        return self.pick(["0", "2", "-1"] + ["0.1", "0.5", "-1.29"] * (self.partner != "COUNTS"))

    def numbers_statement(self, depth, in_loop, calls):
        tensor = self.partner if self.partner in CONSTANTS else f"ops.sin({self.partner})"
        forms = [
            [f"t = {self.number()} if {self.condition()} else {tensor}"],
            [f"if {self.condition()}:", f"    t = t + {tensor}"],
            ["for _ in range(n):", f"    t += {tensor}"],
            [self.pick([f"t = {self.number()}", "t = 1 - t", f"t = {tensor} - t"])],
        ]
        return self.pick(forms)

    def lists_statement(self, depth, in_loop, calls):
        name, value = self.pick(["xs", "xs", "ys"]), self.expression(calls)
        append = self.pick([f"{name}.append({value})", f"{name} += [{value}, b * 1]", "xs.append(a)"])
        over = self.pick(["enumerate(xs)", "zip(range(3), reversed(xs))", "enumerate(xs[1::2])"])
        forms = [
            [append],
            [f"if {self.condition()}:", f"    {append}"],
            [f"for _ in range({self.pick(['n', 'n', 2 if depth or calls else 17])}):", f"    {append}"],
            [f"log.append((k, v * {self.term()}))"],
            ["if len(xs) > 1:", f"    {self.pick(['a = ops.sin(xs.pop())', 'xs.pop(0)', 'del xs[-1]'])}"],
            [f"xs[{self.pick(['-1', 'k % len(xs)'])}] = {value}"],
            [self.pick(["xs = xs[-2:]", "xs = [ops.sin(each) for each in xs]", "xs = ys = xs + [b * 1]"])],
            [f"for at, each in {over}:", "    b = ops.sin(b + each * at)"],
        ]
        return self.pick(forms[:3]) + self.pick(forms)

    def try_statement(self, depth, in_loop, calls):
        def block():
            return indented(self.block(depth + 1, in_loop, calls))

        risk = self.pick(self.pick([ALWAYS_FAILS, MAY_FAIL]))
        lines = ["try:", *(block() if self.chance(0.6) else []), f"    {risk}", "    a = ops.sin(a + 1)"]
        lines += ["except (LookupError, ArithmeticError, ValueError):", *block()]
        lines += ["else:", "    b = ops.sin(b + 1)"] * self.chance(0.3)
        return lines + ["finally:", f"    self.q += {self.expression([])}"] * self.chance(0.3)

    def unused_statement(self, depth, in_loop, calls):
        values = [self.expression(calls), "ops.sqrt(a - 9) * b", "v[::-1]", "v[n % 2]", *calls, *calls]
        return [self.pick(["", f"{self.fresh('unused')} = "]) + self.pick(values)]

    # The whole

    def function(self, name, calls, first=()):
        start = ["a, b, k = x * 1, y * 1, 0", "box, v = [x * y], ops.stack([x * 1, y * 1])"]
        result = "ops.sin(a + v[0]) * b + box[0] * self.p + v[1] * k"
        if "views" in self.features:
            start += ["m = ops.stack([v, v * u])", "flat = m.view(4)", f"r, e = {self.vector()}, x * 2"]
            result += " + (m * r)[1, 0] + m[0, 0] * m[0, 1] + m[1, 1] * r[1] + e"
        if "numbers" in self.features:
            start += [f"t = {self.number()}"]
            result += " + (v * t).sum()"
        if "lists" in self.features:
            start += ["xs = ys = [x * 0.5]", "log = []"]
            result += " + ops.sin(ops.stack(xs)).sum() + sum([pair[1] * pair[0] for pair in log], v)[1]"
        body = [*start, *first, *self.block(0, False, calls), f"return {result}"]
        return [f"def {name}(self, x, y, n, u, w, z):", *indented(body)]

    def program(self):
        kind, lines, calls = self.pick(["alone", "alone", "alone", "helper", "recursive"]), [], []
        if kind != "alone":
            calls = [f"self.helper(a, b, n, {self.pick('uv')}, w, z)"]
            rest, self.budget, self.is_recursive = (
                self.budget // 2,
                (self.budget + 1) // 2,
                kind == "recursive",
            )
            recursion = [
                "if n > 0:",
                f"    {self.pick('ab')} = ops.sin(self.helper(b, {self.expression([])}, n - 1, u, w, z))",
            ]
            lines = self.function("helper", [], recursion if self.is_recursive else [])
            self.budget, self.is_recursive = rest, False
        first = [f"b = ops.tanh({call})" for call in calls if self.chance(1 / 2)]
        lines += self.function("construct", calls, first)
        return "\n".join(["class Net(Base):", *indented(lines), ""])


def indented(lines):
    return [f"    {line}" for line in lines]


def program(seed):
    return Writer(seed).program()


class Inputs(NamedTuple):
    x: float
    y: float
    n: int
    u: list
    w: list
    z: list
    p: float
    q: float
    g: list


def inputs(seed):
    """Two sets, which take a loop over `n` a different number of times."""
    source = random.Random(f"inputs {seed}")

    def number():
        return round(source.uniform(-1.5, 1.5), 5)

    def pair():
        return [number(), number()]

    return [
        Inputs(number(), number(), n, pair(), pair(), source.sample(range(4), 2), number(), number(), pair())
        for n in source.sample(range(4 if source.random() < 0.3 else 3), 2)
    ]
