"""Imported once by the process that workers are forked from, so that each starts at once."""

import cuda.bindings.driver  # noqa: F401

import conformance.cli
import conformance.runner
import conformance.sweep
import conformance.targets.cudnn  # noqa: F401
