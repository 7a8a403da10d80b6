"""MindSpore's operations, as functions and as classes. Importing a file declares those that it defines."""

import importlib
import pkgutil
from typing import Any

from msnb.compiler.transforms import jacobians, taylor
from msnb.compiler.transforms.grad import GradOperation, grad, value_and_grad
from msnb.ops.declaring import missing_name, publish
from msnb.ops.declaring.names import SPELLINGS
from msnb.ops.primitive import Primitive, PrimitiveWithCheck, PrimitiveWithInfer, prim_attr_register

for _module in pkgutil.walk_packages(__path__, "msnb.ops."):
    importlib.import_module(_module.name)

publish("ops", GradOperation=GradOperation, grad=grad, value_and_grad=value_and_grad)
publish("ops", **{name: getattr(each, name) for each in (jacobians, taylor) for name in each.__all__})
publish(
    "ops", Primitive=Primitive, PrimitiveWithCheck=PrimitiveWithCheck, PrimitiveWithInfer=PrimitiveWithInfer
)
publish("ops", prim_attr_register=prim_attr_register)

__all__ = sorted(SPELLINGS["ops"])
# What the declarations have not made yet, as most operator classes, is made when it is first used.
globals().update({name: each.value for name, each in SPELLINGS["ops"].items() if "value" in vars(each)})


def __getattr__(name: str) -> Any:
    if name not in SPELLINGS["ops"]:
        raise missing_name(__name__, name, __all__)
    return globals().setdefault(name, SPELLINGS["ops"][name].value)


def __dir__() -> list[str]:
    return __all__
