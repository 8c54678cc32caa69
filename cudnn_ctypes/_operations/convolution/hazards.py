"""Convolutions that an engine accepts and then gets wrong. docs/defects.md has the evidence."""

from cudnn_ctypes._operations.convolution.calls import Problem


def avoids(problem: Problem, engine: str) -> bool:
    return False
