"""A plain NumPy implementation of the six array functions, and the model for your own target.

It computes in float32, or in float64 for float64 data, and rounds once at the end. It shares no
code with the references.
"""

from conformance.targets.numpy.activations import activation, activation_backward
from conformance.targets.numpy.pooling import pool, pool_backward
from conformance.targets.numpy.softmaxes import softmax, softmax_backward

__all__ = [
    "activation",
    "activation_backward",
    "pool",
    "pool_backward",
    "softmax",
    "softmax_backward",
]
