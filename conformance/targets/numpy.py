"""A plain NumPy implementation of every operation's functions, and the model for your own target.

It computes in float32, or in float64 for float64 data, and rounds once at the end. Each function
is in its operation's `with_numpy`, and shares no code with the reference.
"""

from conformance.targets import functions_of

FUNCTIONS = functions_of("with_numpy")
__all__ = list(FUNCTIONS)
globals().update(FUNCTIONS)
