"""A function's code with hooks in it. It keeps its file, lines and names, so tracebacks and debuggers agree.

x, a.b, a[i]        hooks.seen(x), and so on
f(x)                hooks.seen(hooks.callee(f)(x))
a[i] = x            hooks.target(a)[i] = x
a + b               hooks.operand(a) + hooks.operand(b)
a < b               hooks.compare(a, "Lt", b)
a += x              a = hooks.update(a, "iadd", x)
for x in a          for x in hooks.items(a)
*a                  *hooks.items(a)
"""

from __future__ import annotations
import __future__

import ast
import types
import warnings
from typing import Any

from msnb.frontend.objects import source
from msnb.frontend.objects.operators import OPERATORS, in_place
from msnb.frontend.objects.scopes import mangled

_HOOKS = "<hooks>"
"""A constant that the hooks' module takes the place of, so that the user's globals gain no name."""
_OUTER, _INNER = "<outer>", "<inner>"
_LEFT_AS_WRITTEN = "annotation", "returns", "pattern", "type_params"
_LISTS = ast.List, ast.ListComp, ast.Tuple


def _hook(name: str, *args: Any) -> ast.Call:
    given = [each if isinstance(each, ast.expr) else ast.Constant(each) for each in args]
    return ast.Call(ast.Attribute(ast.Constant(_HOOKS), name, ast.Load()), given, [])


class _Rewriter:
    """It makes a new tree, since the front end shares the one that it is given."""

    def __init__(self, class_name: str) -> None:
        self.class_name = class_name

    def visit(self, node: Any) -> Any:
        if isinstance(node, list):
            return [*map(self.visit, node)]
        if not isinstance(node, ast.AST):
            return node
        return ast.copy_location(getattr(self, f"_{type(node).__name__}", self.copied)(node), node)

    def copied(self, node: Any) -> Any:
        fields = {k: v if k in _LEFT_AS_WRITTEN else self.visit(v) for k, v in ast.iter_fields(node)}
        return ast.copy_location(type(node)(**fields), node)

    def _ClassDef(self, node: ast.ClassDef) -> Any:
        return _Rewriter(node.name).copied(node)

    def _Name(self, node: Any) -> Any:
        return _hook("seen", self.copied(node)) if isinstance(node.ctx, ast.Load) else self.copied(node)

    def _Attribute(self, node: ast.Attribute) -> Any:
        is_dtype = node.attr == "dtype" and isinstance(node.ctx, ast.Load)
        if node.attr in ("real", "imag") and isinstance(node.ctx, ast.Store):
            return ast.Attribute(_hook("target", self.visit(node.value)), node.attr, ast.Store())
        return _hook("dtype_of", self.visit(node.value)) if is_dtype else self._Name(node)

    def _Subscript(self, node: ast.Subscript) -> Any:
        made = self.copied(node)
        is_joining = getattr(node.value, "attr", getattr(node.value, "id", "")) in ("r_", "c_")
        if isinstance(node.ctx, ast.Store) or is_joining:
            made.value = _hook("target", made.value)
        return _hook("seen", made) if isinstance(node.ctx, ast.Load) else made

    def _Starred(self, node: ast.Starred) -> Any:
        made = self.copied(node)
        if isinstance(node.ctx, ast.Load):
            made.value = _hook("items", made.value)
        return made

    def _Call(self, node: ast.Call) -> Any:
        made = self.copied(node)
        made.func = _hook("callee", made.func)
        return _hook("seen", made)

    def _BinOp(self, node: ast.BinOp) -> Any:
        """A hook applies it only where a list of tensors may meet an array. Formatting is told by its `%`."""
        has_a_list = isinstance(node.left, _LISTS) or isinstance(node.right, _LISTS)
        if isinstance(node.op, ast.Mod) or not has_a_list and not isinstance(node.op, ast.MatMult):
            is_text = isinstance(node.left, ast.Constant) and isinstance(node.left.value, str)
            right = _hook("looked_into", self.visit(node.right)) if is_text else self.operand(node.right)
            return ast.BinOp(self.operand(node.left), node.op, right)
        return _hook(
            "binary", self.visit(node.left), OPERATORS[type(node.op)].__name__, self.visit(node.right)
        )

    def _UnaryOp(self, node: ast.UnaryOp) -> Any:
        is_a_test = isinstance(node.op, ast.Not)
        return self.copied(node) if is_a_test else ast.UnaryOp(node.op, self.operand(node.operand))

    def operand(self, node: ast.expr) -> Any:
        made = self.visit(node)
        if isinstance(node, ast.Constant) or isinstance(made, ast.BinOp):  # whose operands have the hook
            return made
        is_seen = isinstance(made, ast.Call) and getattr(made.func, "attr", "") == "seen"
        return ast.copy_location(_hook("operand", made.args[0] if is_seen else made), node)

    def _Compare(self, node: ast.Compare) -> Any:
        made = self.copied(node)
        sides = [made.left, *made.comparators]
        if all(isinstance(op, ast.Is | ast.IsNot) for op in node.ops):
            return made
        if len(sides) > 2:  # a chain may stop early, so Python has to run it
            made.left, *made.comparators = (_hook("unwritten", side) for side in sides)
            return made
        return _hook("compare", sides[0], type(node.ops[0]).__name__, sides[1])

    def _FormattedValue(self, node: ast.FormattedValue) -> Any:
        made = self.copied(node)
        made.value = _hook("looked_into", made.value)
        return made

    def _Match(self, node: ast.Match) -> Any:
        made = self.copied(node)
        parts = (part for case in node.cases for part in ast.walk(case.pattern) if part is not case.pattern)
        if any(isinstance(part, ast.MatchValue) for part in parts):
            made.subject = _hook("matched", made.subject)
        return made

    def _AugAssign(self, node: ast.AugAssign) -> Any:
        target, change = node.target, (in_place(OPERATORS[type(node.op)]).__name__, self.visit(node.value))
        if isinstance(target, ast.Name):
            old = ast.copy_location(ast.Name(target.id, ast.Load()), target)
            return ast.Assign([self.copied(target)], _hook("update", old, *change))
        if isinstance(target, ast.Subscript):
            read = _hook("updating_item", self.visit(target.value), self.visit(target.slice))
        else:
            attribute = mangled(target.attr, self.class_name)
            read = _hook("updating_attribute", self.visit(target.value), attribute)
        return ast.Expr(ast.Call(read, _hook("", *change).args, []))

    def _For(self, node: Any) -> Any:
        made = self.copied(node)
        if not getattr(node, "is_async", False):
            made.iter = ast.copy_location(_hook("items", made.iter), node.iter)
        return made

    _comprehension = _For


def with_hooks(function: types.FunctionType, hooks: types.ModuleType) -> types.CodeType | None:
    """Code that can take the place of the function's own. None if its source is not to be had."""
    code = function.__code__
    try:
        listing, node, class_name = source.find(function)
    except source.NoSourceError:
        return None
    module = ast.fix_missing_locations(_in_its_scopes(_Rewriter(class_name).copied(node), code, class_name))
    flags = code.co_flags & __future__.annotations.compiler_flag
    with warnings.catch_warnings(action="ignore"):  # the user has had them once
        made = compile(module, code.co_filename, "exec", flags, dont_inherit=True)
    for _ in range(3 if class_name else 2):
        made = [each for each in made.co_consts if isinstance(each, types.CodeType)][-1]
    if made.co_freevars != code.co_freevars:  # an import hook has changed it
        return None
    made = _finished(made, made.co_qualname, code.co_qualname, hooks, listing)
    return source.note_rewritten(made.replace(co_name=code.co_name), listing, code)


def _in_its_scopes(node: Any, code: types.CodeType, class_name: str) -> ast.Module:
    """A function around it has its free variables, and a class around it mangles its private names."""
    if not isinstance(node, ast.Lambda):
        node.name = _INNER
    inside: Any = ast.copy_location(ast.Expr(node), node) if isinstance(node, ast.Lambda) else node
    module: Any = ast.parse("def outer():\n class Class: pass")
    [outer] = module.body
    [cls] = outer.body
    outer.name, cls.name, cls.body = _OUTER, class_name, [inside]
    outer.args.args = [*map(ast.arg, code.co_freevars)]
    is_global = class_name not in code.co_freevars
    outer.body = [*[ast.Global([class_name])] * is_global, cls] if class_name else [inside]
    return ast.Module([outer], [])


def _finished(
    code: types.CodeType, ours: str, theirs: str, hooks: Any, listing: source.Listing
) -> types.CodeType:
    """With the hooks put in, and with `theirs` for `ours` at the start of each qualified name."""

    def constant(value: Any) -> Any:
        if isinstance(value, types.CodeType):
            return source.note_rewritten(_finished(value, ours, theirs, hooks, listing), listing)
        if not isinstance(value, str):
            return value
        if value == _HOOKS:
            return hooks
        return theirs + value.removeprefix(ours) if value.startswith(f"{ours}.") else value

    name = theirs + code.co_qualname.removeprefix(ours)
    return code.replace(co_consts=tuple(map(constant, code.co_consts)), co_qualname=name)
