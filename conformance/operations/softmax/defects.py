"""The known defects of cuDNN's softmax. docs/defects.md has the evidence for each."""

from conformance.cases.blended import DIRECTIONS, FORWARD
from conformance.judging.defect import (
    DEFAULTS,
    GARBLED,
    RAW,
    STRAY_WRITE,
    UNWRITTEN,
    WRONG,
    Defect,
    Severity,
    is_16_bit,
    when,
)
from conformance.operations.softmax import causes, models

SOFTMAXES = "accurate fast log"

DEFECTS = [
    Defect(
        "softmax-mixed-layouts",
        Severity.WRONG_VALUE,
        "Softmax gives wrong values, silently, where its output's strides are not its input's.",
        "softmax/accurate/forward/float32/2x5x3x7/axis=instance/out=nhwc",
        RAW,
        when(SOFTMAXES, DIRECTIONS, causes.has_mixed_strides),
        symptoms=GARBLED,
        control=causes.packed,
    ),
    Defect(
        "softmax-5d-unwritten",
        Severity.WRONG_VALUE,
        "Softmax over the channels of a 5-D NHWC tensor can leave most of its output unwritten.",
        "softmax/accurate/forward/float64/2x5x2x3x4/in=nhwc/out=nhwc",
        RAW,
        when(SOFTMAXES, DIRECTIONS, causes.is_5d_nhwc),
        symptoms=[UNWRITTEN],
        extent=lambda case: case.cost - case.shape[case["axis"]],  # it writes at least one row
        control=causes.packed,
    ),
    Defect(
        "softmax-batch-stride",
        Severity.WRONG_VALUE,
        "Softmax by instance disregards the stride of N where the only gaps are between images.",
        "softmax/accurate/forward/float32/5x40x1x1/axis=instance/in=spaced/out=spaced",
        RAW,
        when(SOFTMAXES, DIRECTIONS, causes.has_spaced_instances),
        symptoms=[WRONG, UNWRITTEN, STRAY_WRITE],
        control=causes.packed,
    ),
    Defect(
        "softmax-rounds-twice",
        Severity.ACCURACY,
        "In 16 bits, softmax rounds its exponentials before it divides them: up to 1.5 ULP.",
        "softmax/accurate/forward/float16/2x129x1x3",
        (*RAW, *DEFAULTS),
        when("accurate fast", FORWARD, is_16_bit),
        models.rounds_twice,
    ),
    Defect(
        "fast-softmax-range",
        Severity.WRONG_VALUE,
        "In float16, fast softmax is infinite above x = 11 and 0 below -17, whatever the row.",
        "softmax/fast/forward/float16/2x3x1x7/data=tails",
        RAW,
        when("fast", FORWARD, is_16_bit),
        models.exponentials_out_of_range,
    ),
    Defect(
        "softmax-masked-row",
        Severity.WRONG_VALUE,
        "A float32 row of the lowest value, as attention masks it, sums to as little as a half.",
        "softmax/accurate/forward/float32/1x3x1x1/data=all_lowest",
        RAW,
        when("accurate", FORWARD, lambda c: c.dtype == "float32" and causes.has_short_rows(c)),
        models.padding_counts,
    ),
    Defect(
        "softmax-minus-infinity-row",
        Severity.WRONG_VALUE,
        "A row of -inf gives 0, and in log softmax -inf, where other lengths and dtypes give NaN.",
        "softmax/accurate/forward/float32/1x3x1x1/data=minus_inf",
        RAW,
        when("accurate log", FORWARD, causes.has_short_rows),
        models.nothing_for_minus_infinity,
    ),
    Defect(
        "log-softmax-cancels",
        Severity.WRONG_VALUE,
        "Log softmax has an absolute error that grows with the row's maximum.",
        "softmax/log/forward/float32/4x6x5x7/data=shifted",
        RAW,
        when("log", FORWARD),
        models.log_softmax_cancels,
    ),
]
