"""The rows of the Formula tab, and the same as LaTeX. The page's side is extension/static/formula.js."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from msnb.backends.stages import Role
from msnb.compiler.compilation import Compilation
from msnb.frontend.program import deep_stack
from msnb.ir import dtypes
from msnb.ir.graph import Node
from msnb.viz.history import History
from msnb.viz.maths import pieces as p
from msnb.viz.maths.algebra import NO, YES
from msnb.viz.maths.names import Names
from msnb.viz.maths.notation import Notation, function_name, partial
from msnb.viz.maths.pieces import Piece
from msnb.viz.maths.reading import Unwritable, pass_of
from msnb.viz.maths.systems import System, derivatives_in, systems_of
from msnb.viz.maths.terms import (
    Apply,
    At,
    Equation,
    Guard,
    Recurrence,
    Statement,
    Term,
    dtype_of,
    operands,
    shape_of,
    variable,
)

MOST_ROWS = 400
"""In one section. Those in the middle are left out."""

_SAY_WHICH = ("call", "custom_grad")
"""Their notation tells their results apart."""

MOST_GIVEN = 12
LINE = 64
"""Letters, about, in a line of LaTeX."""


@dataclass
class Row:
    """An equation, or with no `left` a line of words. It may be broken between the pieces of `right`."""

    left: Piece | None
    right: list[Piece]
    nodes: Sequence[Node] = ()
    depth: int = 0  # the loops around it
    is_answer: bool = False


@dataclass
class Section:
    title: Piece
    rows: list[Row]
    legend: list[Piece] = field(default_factory=list)
    is_derivative: bool = False


class _Writer:
    def __init__(self, system: System, compilation: Compilation, is_alone: bool) -> None:
        self.system, self.is_alone = system, is_alone
        self.notation = Notation(Names(system), derivatives_in(compilation))

    def sections(self, closes: bool) -> Iterator[Section]:
        system, write = self.system, self.notation.write
        title = "Definition" if system.is_recursive else "Forward" if system.role else "Equations"
        if system.is_unwritable:
            note = p.words("It uses a chain rule as a function of its own, and is not written out.")
            yield Section(self.title(title), [Row(None, [note])])
            return
        yield Section(self.title(title), [*self.rows(system.forward), *self.definition()], self.given())
        if system.role is Role.GRADIENT:
            any_ = p.italic(next(self.notation.names.letters("vqa")))
            slope = partial(write(system.results[0]), any_)
            legend = [p.row(p.accented(any_, "bar"), p.words(" means "), slope)]
            yield Section(self.title("Chain rule, backwards"), [*self.rows(system.chain)], legend, True)
        elif system.role:
            legend = [p.words("A dot marks a rate of change. Those of the inputs are given.")]
            yield Section(self.title("Chain rule, forwards"), [*self.rows(system.chain)], legend, True)
        if closes and system.put_together:
            yield Section(self.title("Closed form"), [*self.rows(system.closed_form())], is_derivative=True)

    def title(self, words: str) -> Piece:
        return (
            p.words(words) if self.is_alone else p.row(p.words(f"{words}: "), function_name(self.system.name))
        )

    def call(self) -> Piece:
        """A recursive function, with its parameters."""
        inputs = (self.notation.write(variable(each)) for each in self.system.inputs)
        return p.row(function_name(self.system.name), p.fenced(p.listed(inputs)))

    def definition(self) -> list[Row]:
        results = self.system.results
        if not self.system.is_recursive or len(results) < 2:
            return []
        return [Row(self.call(), [p.row(p.sign("="), p.listed(map(self.notation.write, results)))])]

    def given(self) -> list[Piece]:
        """The sizes of the inputs that are no scalars."""
        given = [variable(each) for each in self.notation.names.given if shape_of(each)]
        by_type = defaultdict(list)
        for each in given[:MOST_GIVEN]:
            by_type[each.type].append(each)
        made = [
            p.row(p.listed(map(self.notation.write, alike)), p.sign("∈"), _space_of(alike[0]))
            for alike in by_type.values()
        ]
        return made + [p.glyph("…")] * (len(given) > MOST_GIVEN)

    def rows(self, statements: Sequence[Statement], depth: int = 0) -> Iterator[Row]:
        for _, group in itertools.groupby(statements, _call_of):
            first, *others = group
            if isinstance(first, Recurrence):
                yield Row(None, [*self.heading(first), *self.guard(first.guard)], [first.loop.node], depth)
                yield from self.rows(first.body, depth + 1)
            elif first.right != Apply("unset", (), first.right.type):
                yield self.row(first, [each for each in others if isinstance(each, Equation)], depth)

    def row(self, equation: Equation, others: Sequence[Equation], depth: int) -> Row:
        """`others` are the further results of the same call."""
        notation, left, right = self.notation, equation.left, equation.right
        at = notation.indices_for(right)
        name = p.listed(notation.write(each.left, at) for each in (equation, *others))
        if self.system.is_recursive and self.system.results == [left] and at is None:
            name = self.call()
        is_answer = left in self.system.answers
        if is_answer and self.system.role is Role.GRADIENT and left.symbol.of:
            name = partial(
                notation.write(self.system.results[0]), notation.write(variable(left.symbol.of), at)
            )
        first, *rest = notation.summands(right, at) if operands(right, "add") else [notation.write(right, at)]
        if isinstance(right, Apply) and right.part and not others and right.op not in _SAY_WHICH:
            first = notation.which_result(right, first)
        equals = p.sign(
            {"written": "←", "random": "∼"}.get(right.op if isinstance(right, Apply) else "", "=")
        )
        return Row(
            name, [p.row(equals, first), *rest, *self.guard(equation.guard)], equation.nodes, depth, is_answer
        )

    def guard(self, guard: Guard) -> list[Piece]:
        conditions = (p.at_least(p.Binds.RELATION, self.notation.write(each)) for each in guard)
        return [p.row(p.WIDE, p.words("if "), p.listed(conditions, p.words(" and ")))] if guard else []

    def heading(self, recurrence: Recurrence) -> list[Piece]:
        loop, write = recurrence.loop, self.notation.write
        start = p.row(p.words("for "), write(pass_of(loop)), p.sign("="))
        ends = [p.digits("0"), p.glyph("…"), self.notation.last_pass(loop)]
        made = [p.row(start, p.listed(ends[::-1] if recurrence.is_backward else ends))]
        if loop.count or recurrence not in _recurrences(self.system.forward):
            return made
        made = [p.row(start, p.listed([p.digits("0"), p.digits("1"), p.glyph("…")]))]
        made += [p.row(p.words(" while "), write(loop.condition))] if loop.condition != YES else []
        made += [p.row(p.words(", stopping once "), write(loop.until))] if loop.until != NO else []
        return [*made, p.row(p.WIDE, p.fenced(p.row(write(pass_of(loop, At.LAST)), p.words(" passes"))))]


def _recurrences(statements: Sequence[Statement]) -> list[Recurrence]:
    loops = [each for each in statements if isinstance(each, Recurrence)]
    return loops + [inner for each in loops for inner in _recurrences(each.body)]


def _space_of(term: Term) -> Piece:
    dtype = dtype_of(term)
    numbers = "ℂ" if dtypes.is_complex(dtype) else "ℝ" if dtypes.is_float(dtype) else "ℤ"
    sizes = (p.glyph("?") if size is None else p.digits(str(size)) for size in shape_of(term))
    return p.scripted(p.glyph(numbers), above=p.listed(sizes, p.glyph("×")))


def _call_of(statement: Statement) -> object:
    """The same for equations that take the results of one node."""
    if isinstance(statement, Equation) and statement.nodes:
        right: Term = (operands(statement.right, "written") or [statement.right])[0]
        if isinstance(right, Apply) and right.part is not None and right.op not in _SAY_WHICH:
            return statement.nodes[0]
    return id(statement)


def _shortened(section: Section) -> Section:
    if (extra := len(section.rows) - MOST_ROWS) > 0:
        gap = Row(None, [p.words(f"({extra:,} more equations are left out here)")])
        section.rows[MOST_ROWS // 2 : -MOST_ROWS // 2] = [gap]
    return section


class Latex(str):
    """LaTeX source, for the packages amsmath and amssymb. In a notebook it displays typeset."""

    def _repr_latex_(self) -> str:
        return str(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


class Page:
    """With `closes` it has the closed forms, for which SymPy has to be imported."""

    @deep_stack()
    def __init__(self, compilation: Compilation, closes: bool) -> None:
        self.sections: list[Section] = []
        self.lacks_closed_form, self.problem = False, ""
        try:
            systems = systems_of(compilation)
        except Unwritable as error:
            self.problem = f"This graph is not written as equations. {error}"
            return
        written = [[*_Writer(each, compilation, len(systems) == 1).sections(closes)] for each in systems]
        for sections in {"".join(map(_block, each)): each for each in written}.values():  # each only once
            self.sections += map(_shortened, sections)
        self.lacks_closed_form = not closes and any(
            each.put_together for each in systems if not each.is_unwritable
        )
        if not any(section.rows for section in self.sections):
            self.problem = "This graph computes nothing that has an equation."

    def latex(self) -> Latex:
        if self.problem:
            raise ValueError(self.problem)
        blocks = map(_block, self.sections)
        return Latex("\\begin{align*}\n" + " \\\\[2ex]\n".join(blocks) + "\n\\end{align*}")

    def scene(self, history: History) -> dict[str, Any]:
        if self.problem:
            return {"formula": [], "problem": self.problem}

        def facts(row: Row) -> dict[str, Any]:
            nodes = [node for node in row.nodes if node.source.file in history.files]
            first = history.places(nodes[:1])
            return {
                "left": row.left and row.left.tree,
                "right": [each.tree for each in row.right],
                "depth": row.depth,
                "answer": row.is_answer,
                "uids": [node.uid for node in row.nodes],
                "at": first + [place for place in history.places(nodes) if place not in first],
            }

        sections = [
            {
                "title": section.title.tree,
                "legend": [each.tree for each in section.legend],
                "derivative": section.is_derivative,
                "rows": [*map(facts, section.rows)],
            }
            for section in self.sections
        ]
        return {"formula": sections, "latex": self.latex(), "lacks_closed_form": self.lacks_closed_form}


def _block(section: Section) -> str:
    title = replace(section.title, latex=section.title.latex.replace(r"\text{", r"\textbf{", 1))
    heading = Row(None, [title, *(p.row(p.WIDE, each) for each in section.legend)], depth=-1)
    return " \\\\\n".join(line for row in (heading, *section.rows) for line in _lines(row))


def _lines(row: Row) -> list[str]:
    indent = r"\quad " * (row.depth + (row.left is None))
    lines, width = [f"{row.left.latex.strip()} &" if row.left else f"& {indent}"], 0.0
    for piece in row.right:
        if width and width + piece.width > LINE:
            lines.append(r"&\qquad {}")
            width = 0
        lines[-1] += piece.latex
        width += piece.width
    return [line.replace("  ", " ") for line in lines]
