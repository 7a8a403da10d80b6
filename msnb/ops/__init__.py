"""MindSpore's operations, as functions and as classes. Importing a file declares those that it defines."""

import importlib
import pkgutil
from typing import Any

from msnb.compiler.transforms import jacobians, taylor
from msnb.compiler.transforms.grad import GradOperation, grad, value_and_grad
from msnb.ops.declaring import missing_name, names_in, publish
from msnb.ops.primitive import Primitive, PrimitiveWithCheck, PrimitiveWithInfer, prim_attr_register

for _module in pkgutil.walk_packages(__path__, "msnb.ops."):
    importlib.import_module(_module.name)

publish("ops", GradOperation=GradOperation, grad=grad, value_and_grad=value_and_grad)
publish("ops", **{name: getattr(each, name) for each in (jacobians, taylor) for name in each.__all__})
publish(
    "ops", Primitive=Primitive, PrimitiveWithCheck=PrimitiveWithCheck, PrimitiveWithInfer=PrimitiveWithInfer
)
publish("ops", prim_attr_register=prim_attr_register)

globals().update(names_in("ops"))
__all__ = [*names_in("ops")]


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name, __all__)
