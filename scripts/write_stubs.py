"""Writes the stubs through which a type checker sees what the declarations make. `make api` runs it."""

import inspect
import re
from inspect import Parameter
from pathlib import Path

import msnb.mint
import msnb.numpy
from msnb.ops.declaring import forms
from msnb.ops.declaring.names import MODULES, SPELLINGS

PACKAGE = Path(msnb.__file__).parent

HEADER = """\
# Written by `make api` from the declarations. Do not edit.
import builtins
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from msnb.core.data import Array
from msnb.core.row_tensor import RowTensor
from msnb.core.tensor import Axes, DTypeLike, Integer, Numeric, Size as _Size, Sizes
from msnb.core.tensor import Tensor, TensorLike, TensorOrTuple, Tensors
from msnb.ir import dtypes
"""


def parameters_of(signature, words):
    """Each other word for a parameter is one more keyword, so the parameter itself need not be given."""
    listed, is_optional = [], False
    for each in signature.parameters.values():
        is_optional = is_optional and each.kind is not each.KEYWORD_ONLY
        is_optional |= each.default is not each.empty or each.name in words.values()
        is_variadic = each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        listed.append(each.replace(default=... if is_optional and not is_variadic else each.empty))
    for word in sorted(words.keys() - signature.parameters.keys()):
        annotation = signature.parameters[words[word]].annotation
        listed.append(Parameter(word, Parameter.KEYWORD_ONLY, default=..., annotation=annotation))
    return sorted(listed, key=lambda each: each.kind is each.VAR_KEYWORD)


def definition(name, function, words=None, is_method=False):
    signature = inspect.signature(function)
    listed = parameters_of(signature, words or {})
    if is_method:
        listed[0] = listed[0].replace(name="self", annotation=Parameter.empty)
    text = str(signature.replace(parameters=listed)).replace("'", "").replace("Ellipsis", "...")
    return f"def {name}{text}: ..."


def lines_for(spelling):
    name, value, form = spelling.name, spelling.value, spelling.form
    if form is forms.as_operator:
        members = [each for each in ("__init__", "__call__") if each in vars(value)]
        return [f"class {name}(Primitive):"] + [
            f"    {definition(each, vars(value)[each], is_method=True)}" for each in members
        ]
    if form is forms.as_property:
        return ["@property", definition(name, value.fget, is_method=True)]
    if form in (forms.as_function, forms.as_in_place_method, forms.as_ufunc):
        words = {} if form is forms.as_ufunc else forms.other_words(spelling)
        return [definition(name, value, words, is_method=spelling.namespace == "Tensor")]
    if getattr(value, "__name__", name) != name:
        return [f"{name} = {value.__name__}"]
    if hasattr(value, "__name__"):
        return [f"from {value.__module__} import {name} as {name}"]
    kind = type(value)
    if kind.__module__ == "builtins":
        return [f"{name}: {'None' if value is None else kind.__name__}"]
    return [f"import {kind.__module__}", f"{name}: {kind.__module__}.{kind.__name__}"]


def body_of(namespace):
    spellings = SPELLINGS[namespace]
    text = "".join(f"{line}\n" for _, each in sorted(spellings.items()) for line in lines_for(each))
    text = re.sub(r"^(import .*\n)(?=(?:.*\n)*?\1)", "", text, flags=re.M)
    # A name such as `Tensor.int` or `ops.Size` hides the type of that name.
    for hidden in {"bool", "float", "int", "slice"} & spellings.keys():
        text = re.sub(rf"(?<!def )\b{hidden}\b", f"builtins.{hidden}", text)
    return re.sub(r"(?<!class )\bSize\b", "_Size", text)


def module_stub(namespace):
    imports = "from msnb.ops.random import Seed\nfrom msnb.ops.sparse.tensors import COOTensor, CSRTensor\n"
    imports += "from msnb.ops.distributed import CommHandle\n" * (namespace == "ops")
    imports += "from msnb.numpy import fft as fft\n" * (namespace == "numpy")
    for name in ("distributed", "linalg", "nn", "optim", "special") if namespace == "mint" else ():
        imports += f"from msnb.mint import {name} as {name}\n"
    return f"{HEADER}{imports}\n{body_of(namespace)}"


def methods_stub():
    body = re.sub(r"\bSeed\b", "object", body_of("Tensor"))  # the core cannot know of a Generator
    body = re.sub(r"\b(COO|CSR)Tensor\b", "Any", body)
    members = "".join(f"    {line}\n" for line in body.splitlines())
    return f"{HEADER}from msnb.core.operands import Operand\n\nclass WithMethods(Operand):\n{members}"


def stubs():
    """The text of each stub, by its path."""
    found = {PACKAGE / "core" / "methods.pyi": methods_stub()}
    for namespace in "ops", "mint", "functional", "linalg", "special", "numpy", "fft":
        path = PACKAGE.parent.joinpath(*MODULES[namespace].split("."))
        found[path / "__init__.pyi" if path.is_dir() else path.with_suffix(".pyi")] = module_stub(namespace)
    return found


if __name__ == "__main__":
    for path, text in stubs().items():
        path.write_text(text, encoding="utf-8")
