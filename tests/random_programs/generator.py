"""Random programs that always end: branches, loops, early exits, calls, recursion, state and prints."""

from hypothesis import strategies as st


class Writer:
    def __init__(self, draw):
        self.draw = draw
        self.budget = self.pick(range(2, 9))  # statements left
        self.count = 0

    def pick(self, options):
        return options[self.draw(st.integers(0, len(options) - 1))]

    def fresh(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def constant(self):
        return self.pick(["0.37", "-0.61", "0.83", "1.0", "0.0", "-1.29"])

    def term(self):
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
        kinds = ["assign", "write", "print", "count", "store", "exit", "root"]
        kinds += ["if", "if", "while", "for", "exit"] * (depth < 3 and self.budget > 0)
        kind, name, target = self.pick(kinds), self.pick("ab"), self.pick(["self.p", "self.q"])
        if kind in ("if", "while", "for"):
            return getattr(self, f"{kind}_statement")(depth + 1, in_loop, calls)
        if kind == "exit":
            return [f"if {self.condition()}:", *indented([self.exit(in_loop, calls)])]
        if kind == "root":  # NaN on the path that does not use it, which must not reach any gradient
            return ["r = ops.sqrt(a) * b", "if a > 0.2:", f"    {name} = ops.sin(r)"]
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
        ending = [self.exit(in_loop, calls)] if self.pick([False, False, True]) else []
        return indented([*self.block(depth, in_loop, calls), *ending])

    def otherwise(self, depth, in_loop, calls):
        return ["else:", *self.arm(depth, in_loop, calls)] if self.pick([False, False, True]) else []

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
        i, is_long = self.fresh("i"), depth == 1 and not calls and self.pick([False, False, False, True])
        head = [f"for {i} in range({18 if is_long else self.pick(['2', 'n', 'n, 0, -1'])}):"]
        head += [f"    a = ops.sin(a + {i})"] if self.pick([False, True]) else []
        body = self.block(2 if is_long else depth, True, calls)
        return [*head, *indented(body), *self.otherwise(depth, in_loop, calls)]

    def function(self, name, calls, first=()):
        start = ["a, b, k = x * 1, y * 1, 0", "box, v = [x * y], ops.stack([x * 1, y * 1])", *first]
        body = [
            *start,
            *self.block(0, False, calls),
            "return ops.sin(a + v[0]) * b + box[0] * self.p + v[1] * k",
        ]
        return [f"def {name}(self, x, y, n):", *indented(body)]

    def program(self):
        kind, lines, calls = self.pick(["alone", "alone", "helper", "recursive"]), [], []
        if kind != "alone":
            calls, rest, self.budget = ["self.helper(a, b, n)"], self.budget // 2, (self.budget + 1) // 2
            recursion = [
                "if n > 0:",
                f"    {self.pick('ab')} = ops.sin(self.helper(b, {self.expression([])}, n - 1))",
            ]
            lines = self.function("helper", [], recursion if kind == "recursive" else [])
            self.budget = rest
        lines += self.function(
            "construct", calls, [f"b = ops.tanh({call})" for call in calls if self.pick([1, 0])]
        )
        return "\n".join(["class Net(Base):", *indented(lines), ""])


def indented(lines):
    return [f"    {line}" for line in lines]


@st.composite
def programs(draw):
    return Writer(draw).program()


_NUMBERS = st.sampled_from([0.31, -0.73, 1.17, -1.43, 0.057])
inputs = st.tuples(_NUMBERS, _NUMBERS, st.sampled_from([2, 1, 0]), _NUMBERS, _NUMBERS)
"""x, y, n, and the Parameters p and q."""
