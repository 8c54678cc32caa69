"""The operations. Each is one folder, and is found here by being one."""

import importlib
import os
import pkgutil

from conformance.cases.operation import Operation

# It names more packages, outside this one. Worker processes inherit it.
VARIABLE = "CUDNN_CONFORMANCE_OPERATIONS"

_PACKAGES = [f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__)]
_PACKAGES += os.environ.get(VARIABLE, "").replace(",", " ").split()
_FOUND: list[Operation] = [importlib.import_module(name).OPERATION for name in _PACKAGES]

OPERATIONS = {operation.name: operation for operation in _FOUND}
DEFECTS = {defect.name: defect for operation in _FOUND for defect in operation.defects}
