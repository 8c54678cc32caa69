"""Where the legacy call is wrong. docs/defects.md has the evidence."""


def gives_wrong_values(mode: str, direction: str) -> bool:
    """Whether some inputs, near 0 or very large, need a repair."""
    return mode == "swish" or (mode, direction) == ("elu", "forward")


def garbles_gradient(mode: str, coef: float | None) -> bool:
    """ELU's gradient goes by the sign of y, so it needs a positive alpha."""
    return mode == "elu" and (coef or 0) <= 0
