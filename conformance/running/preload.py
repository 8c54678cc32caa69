"""Imported once by the process that workers are forked from, so that each starts at once."""

import cuda.bindings.driver  # noqa: F401

import conformance.running.sweep  # noqa: F401  (and with it the runner)
from conformance.operations import OPERATIONS

for operation in OPERATIONS.values():
    operation.part("with_cudnn")
