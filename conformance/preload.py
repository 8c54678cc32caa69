"""Imported once by the process that workers are forked from, so that each starts at once."""

import cuda.bindings.driver  # noqa: F401

import conformance.runner
import conformance.sweep
import conformance.targets.cudnn
import conformance.worker_loop  # noqa: F401
