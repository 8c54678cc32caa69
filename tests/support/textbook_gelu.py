"""A user's target: GELU by the textbook's formula, whose negative tail cancels."""

import math

import numpy as np

from conformance.targets.storage import load, store

_erf = np.vectorize(math.erf, otypes=[float])


def activation(x, mode, *, alpha, beta, out):
    if mode != "gelu":
        raise NotImplementedError("only GELU is written")
    x = load(x)
    store(x / 2 * (1 + _erf(x / math.sqrt(2)).astype(x.dtype)), alpha, beta, out)
