"""An argument is honoured or refused. Those that can change no result are listed once, in docs/porting.md."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
API = "ops nn mint numpy dataset train experimental amp.py compiler/jit.py compiler/options.py".split()
CHECKS = ("flag(", "count(", "number(", "positive(")  # which, unlike `one_of` and `choice`, allow many values

# What a base class hands to every subclass, and what is there only to come first
FOR_OTHERS = """run_context grads_finite overflow global_step loss_scale pre_cond status state expr args
kwargs name allowed prim_name type_""".split()


def is_public(function):
    is_declared = any("method(" in ast.unparse(each) for each in function.decorator_list)
    return is_declared or function.name in ("__init__", "__call__", "__new__") or function.name[0] != "_"


def unread_in(function, attributes):
    """The parameters that its body does not use, or only checks."""
    body = [each for each in function.body if not ast.unparse(each).startswith(CHECKS)]
    used = {node.id for each in body for node in ast.walk(each) if isinstance(node, ast.Name)}
    decorators = " ".join(map(ast.unparse, function.decorator_list))
    if used & {"locals", "NotImplementedError"} or "overload" in decorators or "abstract" in decorators:
        return set()
    given = {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)} - {"self", "cls"}
    return given - used - (attributes if "prim_attr_register" in decorators else set())


def test_every_argument_is_read_or_is_listed_as_making_no_difference():
    section = (ROOT / "docs/porting.md").read_text().partition("### Arguments that make no difference")[2]
    listed, unread = {*re.findall(r"`(\w+)`", section.partition("\n#")[0]), *FOR_OTHERS}, set()
    for path in (path for part in API for path in [ROOT / "msnb" / part, *(ROOT / "msnb" / part).rglob("*")]):
        nodes = list(ast.walk(ast.parse(path.read_text()))) if path.suffix == ".py" else []
        attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        attributes |= {node.value for node in nodes if isinstance(node, ast.Constant)}
        owners = (node for node in nodes if isinstance(node, ast.Module | ast.ClassDef))
        for function in (
            each for owner in owners for each in owner.body if isinstance(each, ast.FunctionDef)
        ):
            if is_public(function):
                names = unread_in(function, attributes) - listed
                unread |= {f"{path.name}: {function.name}({name})" for name in names}
    assert unread == set()
