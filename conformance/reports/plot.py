"""A sweep's error against its input, with the bound drawn in. Needs the `html` extra."""

import io
import math
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from conformance.reports import ulp
from conformance.results import Binade, Sweep
from conformance.system.files import write_atomically
from conformance.text import printable

_WITHIN, _BEYOND, _BOUND = "#2a6fb0", "#c62828", "#333333"
_LINEAR_UP_TO = 4.0  # ULP; logarithmic from there, so that 0, 0.5 and 2^24 all show
_HIGHEST = 2.0**32  # larger errors are drawn at the top edge


def save_plot(sweep: Sweep, path: Path) -> None:
    """Write the plot as a PNG file."""
    write_atomically(path, plot_png(sweep))


def plot_png(sweep: Sweep) -> bytes:
    image = io.BytesIO()
    draw(sweep).savefig(image, format="png", dpi=150, metadata={"Software": None})
    return image.getvalue()


def draw(sweep: Sweep) -> Figure:
    """Draw the worst error of each binade: negative inputs on the left, positive on the right."""
    figure = Figure(figsize=(9.6, 3.6))
    figure.subplots_adjust(left=0.08, right=0.985, top=0.86, bottom=0.15, wspace=0.03)
    left, right = figure.subplots(1, 2, sharey=True)
    heights = [h for b in sweep.binades for h in (b.error, b.bound) if math.isfinite(h)]
    top = min(max([1.0, *heights]), _HIGHEST)
    top *= 4 if top > 64 else 1.5
    _scale_errors(left, top)
    for axes, sign in (left, -1), (right, 1):
        side = [b for b in sweep.binades if math.copysign(1, b.start) == sign]
        _draw_side(axes, sorted(side, key=lambda b: abs(b.start)), sign, top)

    lines = {line.get_label(): line for line in [*left.lines, *right.lines]}
    figure.legend(handles=lines.values(), loc="upper right", ncols=4, frameon=False, fontsize=9)
    title = printable(sweep.result.id)
    figure.text(0.08, 0.93, title, weight="bold", fontsize=11, parse_math=False)
    figure.supxlabel("input, by binade", fontsize=10)
    return figure


def _scale_errors(axes: Axes, top: float) -> None:
    axes.set_yscale("symlog", base=2, linthresh=_LINEAR_UP_TO, linscale=3 if top > 2**12 else 1)
    ticks = [0, 1, 2, 4, *(2**n for n in range(8, 35, 4))]
    if top <= 2**12:
        ticks = [0, *(2**n for n in range(-1 if top < 16 else 0, 13))]
    axes.set_yticks(ticks, [ulp(t) if t < 1000 else f"$2^{{{math.log2(t):.0f}}}$" for t in ticks])
    axes.set_ylim(-0.04 * min(top, _LINEAR_UP_TO), top)
    axes.set_ylabel("worst error, in ULP")


def _draw_side(axes: Axes, binades: list[Binade], sign: int, top: float) -> None:
    exponents = [math.log2(abs(b.start)) for b in binades if 0 < abs(b.start) < math.inf] or [0]
    # The subnormals stand just below the normal binades, and infinity and NaN just above.
    low, high = exponents[0] - 1, exponents[-1] + 1
    starts, errors, bounds = np.reshape([(b.start, b.error, b.bound) for b in binades], (-1, 3)).T
    x = np.log2(np.clip(np.abs(starts), 2.0**low, 2.0 ** min(high, 1023)))

    axes.step(x, np.minimum(bounds, top), where="mid", color=_BOUND, lw=1, ls="--", label="bound")
    within, on_scale = errors <= bounds, errors <= top
    for chosen, color, marker, label in (
        (within, _WITHIN, "o", "within the bound"),
        (~within & on_scale, _BEYOND, "X", "beyond it"),
        (~within & ~on_scale, _BEYOND, "^", "off the scale"),
    ):
        if chosen.any():
            size = (3 if len(x) > 64 else 4) + (1.5 if color == _BEYOND else 0)
            y = np.fmin(errors[chosen], top)
            axes.plot(x[chosen], y, marker, c=color, ms=size, mew=0, label=label, clip_on=False)

    # Activations bend near 1, so those binades get more room than the hundreds far from it.
    axes.set_xscale("asinh", linear_width=12)
    ticks = [n for n in (-100, -32, -10, 0, 10, 32, 100) if low <= n <= high]
    ticks += [-5, 5] if 16 < high - low < 64 else []
    minus = "-" if sign < 0 else ""
    axes.set_xticks(ticks, [f"${minus}2^{{{n}}}$" if n else f"${minus}1$" for n in ticks])
    axes.minorticks_off()
    margin = 0.04 * (high - low)
    axes.set_xlim(*(low - margin, high + margin)[::sign])
    axes.grid(color="#e6e6e6")
    axes.tick_params(which="both", length=0, labelsize=9)
    axes.spines[:].set_visible(False)
