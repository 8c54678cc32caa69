"""Going from storage to working precision, and back."""

from typing import Any

import numpy as np


def load(array: Any) -> Any:
    return array.astype(np.float64 if array.dtype == np.float64 else np.float32)


def store(result: Any, alpha: float, beta: float, out: Any) -> Any:
    """Set `out` to `alpha * result + beta * out`. With beta = 0, `out` is not read."""
    result = alpha * result + beta * load(out) if beta else alpha * result
    out[...] = np.clip(np.rint(result), -128, 127) if out.dtype == np.int8 else result
    return out
