"""Python's expressions."""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from msnb.core.data import Array
from msnb.core.errors import OperandError
from msnb.core.growing import growing_in
from msnb.core.operands import Opaque, Operand, value_in
from msnb.core.parameter import Parameter
from msnb.frontend.calls import arrays, attributes, calls, compile_time, guises, lists, protocols
from msnb.frontend.objects import prelude
from msnb.frontend.objects.operators import OPERATORS
from msnb.frontend.objects.origins import is_plain_object
from msnb.frontend.objects.places import MISSING, Conflict, Entry
from msnb.frontend.objects.scopes import Names, Scope, bound_names
from msnb.frontend.paths import control
from msnb.frontend.paths.trace import Frame, Trace
from msnb.frontend.syntax import comprehensions, definitions, statements
from msnb.ir.graph import Const, Node

LONGEST_NAME = 24


def evaluate(frame: Frame, node: ast.expr, is_used: bool = True) -> Any:
    if isinstance(node, ast.Constant):
        return node.value
    value = _HANDLERS.get(type(node), statements.unsupported)(frame, node)
    frame.at(node)
    if frame.trace.heap.successors:
        value = arrays.latest(frame.trace, value)
    if is_used:
        frame.trace.checked(value)
    return value if isinstance(node, ast.Name) else frame.trace.heap.notice(value)


class Naming:
    """A `with` block in which a primitive that refuses its operands learns what the user called them."""

    def __init__(
        self, frame: Frame, written: Sequence[tuple[ast.expr, Any]], names_first: bool = False
    ) -> None:
        self.frame, self.written, self.names_first = frame, written, names_first

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, OperandError) and error.names is None and not self.frame.code.is_library:
            texts = {
                id(v): ast.unparse(node) for node, v in self.written if not isinstance(node, ast.Constant)
            }
            names = [texts.get(id(operand)) or _own_name(operand) for operand in error.operands]
            if self.names_first and names:
                names[0] = ast.unparse(self.written[0][0])
            error.names = names


def _own_name(operand: Any) -> str | None:
    if isinstance(operand, Parameter):
        return getattr(operand, "name", None)
    return value.name if (value := value_in(operand)) else None


# Conditions. Each is a bool, or a Tensor or Number that stands for one.


def condition(frame: Frame, node: ast.expr) -> Any:
    """Whether an expression is true. In `a and b`, only the truth of each part has to agree."""
    trace = frame.trace
    if isinstance(node, ast.BoolOp):
        tests = [functools.partial(condition, frame, part) for part in node.values]
        return (all_of if isinstance(node.op, ast.And) else any_of)(trace, tests)
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return protocols.negation(condition(frame, node.operand))
    value = evaluate(frame, node)
    with Naming(frame, [(node, value)]):
        return protocols.truth(trace, value)


def all_of(trace: Trace, tests: Sequence[Callable[[], Any]]) -> Any:
    if len(tests) <= 1:
        return not tests or tests[0]()
    return control.branch(trace, tests[0](), lambda: all_of(trace, tests[1:]), lambda: False)


def any_of(trace: Trace, tests: Sequence[Callable[[], Any]]) -> Any:
    if len(tests) == 1:
        return tests[0]()
    return control.branch(trace, tests[0](), lambda: True, lambda: any_of(trace, tests[1:]))


def _bool_op(frame: Frame, node: ast.BoolOp, index: int = 0) -> Any:
    value = evaluate(frame, node.values[index])
    if index == len(node.values) - 1:
        return value
    arms = [lambda: _bool_op(frame, node, index + 1), lambda: value]
    with Naming(frame, [(node.values[index], value)]):
        holds = protocols.truth(frame.trace, value)
    return control.branch(frame.trace, holds, *(arms if isinstance(node.op, ast.And) else reversed(arms)))


def _if_expression(frame: Frame, node: ast.IfExp) -> Any:
    holds = condition(frame, node.test)
    frame.at(node)
    return control.branch(
        frame.trace, holds, lambda: evaluate(frame, node.body), lambda: evaluate(frame, node.orelse)
    )


# Operators


def _name(frame: Frame, node: ast.Name) -> Any:
    trace, place = frame.trace, frame.scope.place_of(node.id)
    value = place.get() if frame.code.is_library else trace.heap.read(place)
    if isinstance(value, Conflict):
        frame.at(node)
        return value.resolved()
    if value is not MISSING:
        return value
    frame.at(node)
    if isinstance(place.owner, Scope) and "__qualname__" in place.owner.names.local:  # as in `size = size`
        return _name(frame.within(place.owner.parent), node)  # type: ignore[arg-type]
    if isinstance(place.owner, Scope):
        raise UnboundLocalError(f"the local variable `{node.id}` is used before it is set")
    if not isinstance(place, Entry) or not hasattr(builtins, node.id):
        raise NameError(f"name '{node.id}' is not defined")
    return getattr(builtins, node.id)


def _binary(frame: Frame, node: ast.BinOp) -> Any:
    left, right = evaluate(frame, node.left), evaluate(frame, node.right)
    frame.at(node)
    written, nodes = [(node.left, left), (node.right, right)], frame.trace.region.nodes
    start = len(nodes)
    with Naming(frame, written):
        result = guises.operate(frame.trace, OPERATORS[type(node.op)], left, right)
    for expression, operand in written if not frame.code.is_library else ():
        if type(operand) is np.ndarray and operand.ndim:
            _name_constant(nodes[start:], operand, expression)
    return result


def _name_constant(nodes: Sequence[Node], array: Array, expression: ast.expr) -> None:
    """NumPy has already computed `1 - y`. Pictures and formulas should still call the constant that."""
    constants = (value for node in nodes for value in node.inputs if isinstance(value, Const))
    for constant in (each for each in constants if not each.name and np.shape(each.data) == array.shape):
        text = ast.unparse(expression).replace("np.", "")
        if len(text) <= LONGEST_NAME:
            constant.name = (
                f"({text})" if isinstance(expression, ast.BinOp | ast.Compare | ast.UnaryOp) else text
            )


def _unary(frame: Frame, node: ast.UnaryOp) -> Any:
    if isinstance(node.op, ast.Not):
        return protocols.as_python_bool(condition(frame, node))
    value = evaluate(frame, node.operand)
    frame.at(node)
    with Naming(frame, [(node.operand, value)]):
        return guises.operate(frame.trace, OPERATORS[type(node.op)], value)


def _compare(frame: Frame, node: ast.Compare, index: int = 0, left: Any = MISSING) -> Any:
    trace, op = frame.trace, node.ops[index]
    left = evaluate(frame, node.left) if left is MISSING else left
    right = evaluate(frame, node.comparators[index])
    frame.at(node)
    with Naming(frame, [([node.left, *node.comparators][index], left), (node.comparators[index], right)]):
        if isinstance(op, ast.Is | ast.IsNot):
            result = protocols.identical(trace, left, right)
        elif isinstance(op, ast.In | ast.NotIn):
            result = protocols.contains(trace, right, left)
        else:
            result = guises.operate(trace, OPERATORS[type(op)], left, right)
        result = protocols.negation(result) if isinstance(op, ast.IsNot | ast.NotIn) else result
        if index == len(node.ops) - 1:
            return result
        holds = protocols.truth(trace, result)
    return control.branch(trace, holds, lambda: _compare(frame, node, index + 1, right), lambda: result)


def _attribute(frame: Frame, node: ast.Attribute) -> Any:
    owner = evaluate(frame, node.value)
    frame.at(node)
    return guises.part_of(frame.trace, attributes.get_attribute, owner, frame.mangled(node.attr))


def _subscript(frame: Frame, node: ast.Subscript) -> Any:
    owner, key = evaluate(frame, node.value), evaluate(frame, node.slice)
    frame.at(node)
    with Naming(frame, [(node.value, owner)]):
        return guises.part_of(frame.trace, protocols.get_item, owner, key)


def _slice(frame: Frame, node: ast.Slice) -> slice:
    return slice(*(part and evaluate(frame, part) for part in (node.lower, node.upper, node.step)))


def _named(frame: Frame, node: ast.NamedExpr) -> Any:
    value = evaluate(frame, node.value)
    statements.assign(frame, node.target, value)
    return value


# Calls


def arguments(
    frame: Frame, positional: Sequence[ast.expr], keywords: Sequence[ast.keyword]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    args, kwargs = tuple(_items(frame, positional)), dict[str, Any]()
    for keyword in keywords:
        value = evaluate(frame, keyword.value)
        for name, item in [(keyword.arg, value)] if keyword.arg else protocols.pairs(frame.trace, value):
            if name in kwargs:
                raise TypeError(f"got multiple values for keyword argument '{name}'")
            kwargs[name] = item
    return args, kwargs


def _call(frame: Frame, node: ast.Call) -> Any:
    trace, written = frame.trace, list[tuple[ast.expr, Any]]()
    if isinstance(node.func, ast.Attribute):
        owner = evaluate(frame, node.func.value)
        frame.at(node.func)
        written.append((node.func.value, owner))
        function = trace.checked(attributes.method_of(trace, owner, frame.mangled(node.func.attr)))
    else:
        function = trace.callee(frame, node.func, evaluate)
    if trace.may_unroll and (function is print or compile_time.is_exception(function)):
        trace.messages.update(map(frame.code.span, node.args))
    if (
        function is zip
        and len(node.args) == 1
        and isinstance(node.args[0], ast.Starred)
        and not node.keywords
    ):
        return _unzip(frame, node, evaluate(frame, node.args[0].value))
    if node.args and isinstance(node.args[0], ast.GeneratorExp) and any(function is f for f in _CONSUMERS):
        first = trace.heap.notice(_elements(frame, node.args[0], consumer=function))
        rest, kwargs = arguments(frame, node.args[1:], node.keywords)
        args = first, *rest
    else:
        args, kwargs = arguments(frame, node.args, node.keywords)
    frame.at(node)
    if function is super and not args:
        args = _name(frame, ast.copy_location(ast.Name("__class__"), node)), frame.first_argument
    if not any(isinstance(each, ast.Starred) for each in node.args):
        written += zip(node.args, args)
    with Naming(frame, written):
        if isinstance(node.func, ast.Attribute) and trace.heap.guises.may_be_an_array(owner):
            return guises.call_method(trace, owner, node.func.attr, args, kwargs)
        return guises.call(trace, function, args, kwargs)


def _unzip(frame: Frame, node: ast.Call, items: Any) -> Any:
    frame.at(node)
    if (result := lists.unzipped(frame.trace, items)) is not MISSING:
        return result
    return calls.call(frame.trace, zip, tuple(protocols.iterate(frame.trace, items)), {})


# Displays and comprehensions

_CONSUMERS = sum, min, max, list, tuple, sorted, any, all
"""These take a generator's items at once. So one whose length a tensor decides can be made a list first."""


def _display(frame: Frame, node: ast.List | ast.Tuple) -> list[Any]:
    trace, items = frame.trace, list[Any]()
    for each in node.elts:
        value = evaluate(frame, each.value if isinstance(each, ast.Starred) else each)
        more = value if isinstance(each, ast.Starred) else [value]
        if growing_in(items) or prelude.has_unknown_length(more):
            lists.extend(trace, trace.heap.notice(items), more)
        else:
            items += protocols.iterate(trace, more) if more is value else more
    return items


def _items(frame: Frame, nodes: Sequence[ast.expr]) -> list[Any]:
    items: list[Any] = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            items += protocols.iterate(frame.trace, evaluate(frame, node.value))
        else:
            items.append(evaluate(frame, node))
    return items


def _dict(frame: Frame, node: ast.Dict) -> dict[Any, Any]:
    made: dict[Any, Any] = {}
    for key, value in zip(node.keys, node.values):
        if key is None:
            made.update(protocols.pairs(frame.trace, evaluate(frame, value)))
        else:
            made.update([(_key(frame, evaluate(frame, key)), evaluate(frame, value))])
    return made


def _key(frame: Frame, key: Any) -> Any:
    if isinstance(key, Opaque):
        raise frame.trace.error("a key must be known at compile time, and this one depends on a tensor")
    return key


def _comprehension(
    frame: Frame, node: Any, element: Callable[[Frame], Any], consumer: Any = None
) -> Iterable[Any]:
    """Its items, computed as they are asked for. Only the first iterable is evaluated at once.

    `consumer` is the built-in that is about to take them, if there is one.
    """
    trace = frame.trace
    targets = bound_names([clause.target for clause in node.generators])[0]
    outer = frame.scope.captured() if isinstance(node, ast.GeneratorExp) else frame.scope
    inner = frame.within(
        trace.heap.notice(Scope(Names(outer.names.globals, targets | {comprehensions.RESULT}), outer))
    )

    def run(index: int, iterable: Any, outer_passes: Sequence[tuple[Any, int, Any]] = ()) -> Iterator[Any]:
        clause = node.generators[index]
        for number, item in enumerate(protocols.iterate(trace, iterable), 1):
            trace.count_statement()
            statements.assign(inner, clause.target, item)
            passes = [*outer_passes, (clause.target, number, clause.target)]
            what = "which items a comprehension keeps"
            if all(protocols.static_truth(trace, condition(inner, test), what) for test in clause.ifs):
                if index + 1 < len(node.generators):
                    yield from run(index + 1, evaluate(inner, node.generators[index + 1].iter), passes)
                else:
                    with contextlib.ExitStack() as stack:  # closed before the consumer's nodes are made
                        for each in passes:
                            stack.enter_context(inner.in_pass(*each))
                        made = element(inner)
                    yield made

    iterable = evaluate(frame, node.generators[0].iter)
    if consumer and prelude.has_unknown_length(iterable):
        return comprehensions.collected(inner, node, iterable, consumer)
    return run(0, iterable)


def _elements(
    frame: Frame, node: ast.ListComp | ast.SetComp | ast.GeneratorExp, consumer: Any = None
) -> Iterable[Any]:
    return _comprehension(frame, node, lambda inner: evaluate(inner, node.elt), consumer)


def _dict_comprehension(frame: Frame, node: ast.DictComp) -> dict[Any, Any]:
    return dict(
        _comprehension(
            frame, node, lambda inner: (_key(inner, evaluate(inner, node.key)), evaluate(inner, node.value))
        )
    )


# f-strings


_CONVERSIONS = {"": format, "!s": str, "!r": repr, "!a": ascii}


def _joined(frame: Frame, node: ast.JoinedStr) -> Any:
    """One call of `str.format`, so that a string with tensors in it is one Python node."""
    template, values = "", []
    for part in node.values:
        if isinstance(part, ast.FormattedValue):
            value = evaluate(frame, part.value)
            spec = evaluate(frame, part.format_spec) if part.format_spec else ""
            conversion = f"!{chr(part.conversion)}" if part.conversion > 0 else ""
            if is_plain_object(value) and not isinstance(value, Operand):  # the user's `__str__` runs here
                value = calls.call(
                    frame.trace, _CONVERSIONS[conversion], (value, *[spec] * (not conversion)), {}
                )
                spec, conversion = spec if conversion else "", ""
            values += [value, spec]
            template += "{" + conversion + ":{}}"
        else:
            template += evaluate(frame, part).replace("{", "{{").replace("}", "}}")
    frame.at(node)
    return calls.call(frame.trace, template.format, tuple(values), {})


_HANDLERS: dict[type, Callable[[Frame, Any], Any]] = {
    ast.Name: _name, ast.Attribute: _attribute, ast.Subscript: _subscript, ast.Slice: _slice, ast.Call: _call,
    ast.BinOp: _binary, ast.UnaryOp: _unary, ast.Compare: _compare, ast.BoolOp: _bool_op,
    ast.IfExp: _if_expression, ast.NamedExpr: _named, ast.JoinedStr: _joined, ast.Dict: _dict,
    ast.Lambda: lambda frame, node: definitions.make_function(frame, node),
    ast.Tuple: lambda frame, node: tuple(_display(frame, node)),
    ast.List: _display,
    ast.Set: lambda frame, node: {_key(frame, item) for item in _items(frame, node.elts)},
    ast.ListComp: lambda frame, node: list(_elements(frame, node, consumer=list)),
    ast.SetComp: lambda frame, node: {_key(frame, item) for item in _elements(frame, node)},
    ast.GeneratorExp: _elements,
    ast.DictComp: _dict_comprehension,
}  # fmt: skip
