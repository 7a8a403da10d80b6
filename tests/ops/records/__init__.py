"""One record for each public name. `kit.py` says how to write one, and `test_records.py` what it checks."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
