"""The known defects of cuDNN's pooling. docs/defects.md has the evidence for each."""

from conformance.cases.blended import BACKWARD, DIRECTIONS, FORWARD
from conformance.judging.defect import (
    BOTH,
    GARBLED,
    GRAPH,
    ILLEGAL_ADDRESS,
    RAW,
    UNWRITTEN,
    Defect,
    Severity,
    Symptom,
    is_16_bit,
    when,
)
from conformance.operations.pooling import causes, models

MAXIMA, AVERAGES = "max max_plain", "average_include_padding average_exclude_padding"
NHWC = "in=nhwc/out=nhwc"

DEFECTS = [
    Defect(
        "pool-unwritten",
        Severity.WRONG_VALUE,
        "Pooling leaves output unwritten, silently, once a plane times the window's width is 2^31.",
        "pool/max/forward/float32/1x1x1x9000000/window=1x1025/stride=1x1",
        RAW,
        when(f"{MAXIMA} {AVERAGES}", DIRECTIONS, causes.overflows),
        symptoms=[UNWRITTEN],
        extent=causes.skipped_outputs,
    ),
    Defect(
        "pool-kills-process",
        Severity.CRASH,
        "Where that plane times the threads per window is a multiple of 2^32, the process dies.",
        "pool/max/forward/float32/1x1x4096x4096/window=1x513/stride=1x1/padding=0x256",
        RAW,
        when(f"{MAXIMA} {AVERAGES}", DIRECTIONS, causes.wraps_to_zero),
        symptoms=[Symptom("crash", "killed by SIGFPE")],
    ),
    Defect(
        "pool-column-misread",
        Severity.WRONG_VALUE,
        "On such a plane, a written output can take its window's last column from elsewhere.",
        "pool/average_include_padding/forward/float32/1x1x12000000/window=249/stride=1/data=positive",
        RAW,
        causes.may_misread,
        models.column_misread,
    ),
    Defect(
        "pool-gradient-dropped",
        Severity.WRONG_VALUE,
        "On such a plane, plain max pooling's gradient leaves windows out, and reports success.",
        "pool/max_plain/backward/float32/1x1x32x320001/window=3x255/stride=1x1/padding=1x127",
        RAW,
        when("max_plain", BACKWARD, causes.overflows),
        models.windows_dropped,
    ),
    Defect(
        "pool-grid-limit",
        Severity.CRASH,
        "Pooling refuses some shapes with over 65,535 images, and its gradient as many channels.",
        "pool/average_include_padding/backward/float32/65536x1x1x40/window=1x33/stride=1x7",
        RAW,
        when(
            f"{MAXIMA} {AVERAGES}", DIRECTIONS, lambda c: max(c.shape[: 1 + c.is_gradient]) > 65535
        ),
        symptoms=[
            Symptom("refused", f"cudnnPooling{direction} returned CUDNN_STATUS_{status}")
            for direction in ("Forward", "Backward")
            for status in ("NOT_SUPPORTED", "EXECUTION_FAILED")
        ],
    ),
    Defect(
        "max-of-minus-infinity",
        Severity.WRONG_VALUE,
        "The maximum of a window of -inf is the type's lowest finite value.",
        "pool/max/forward/float32/1x1x2x2/window=2x2/data=minus_inf",
        BOTH,
        when(MAXIMA, FORWARD),
        models.lowest_for_minus_infinity,
    ),
    Defect(
        "max-gradient-lost",
        Severity.WRONG_VALUE,
        "In NHWC, or given cuDNN's own y, a window of -inf or the lowest float gets no gradient.",
        f"pool/max/backward/float32/2x8x9x11/window=3x3/stride=2x2/padding=1x1/{NHWC}/data=lowest",
        BOTH,
        when(MAXIMA, BACKWARD, lambda case: case["chained"] or causes.is_nhwc(case)),
        models.gradient_lost,
    ),
    Defect(
        "max-gradient-16-bit-sum",
        Severity.ACCURACY,
        "Plain max pooling's gradient adds in 16 bits; the deterministic one adds in float32.",
        "pool/max_plain/backward/float16/1x2x700/window=257/stride=5/padding=100",
        RAW,
        when("max_plain", BACKWARD, is_16_bit),
        models.short_accumulator,
        intermittent=True,
    ),
    Defect(
        "max-gradient-flushes",
        Severity.ACCURACY,
        "In float32, plain max pooling's gradient flushes subnormal values to 0.",
        "pool/max_plain/backward/float32/1x2x4x4x4/window=2x2x2/stride=1x1x1/dy=subnormal",
        RAW,
        when("max_plain", BACKWARD, lambda case: case.dtype == "float32"),
        models.flushes_subnormals,
        intermittent=True,
    ),
    Defect(
        "max-gradient-tie-order",
        Severity.WRONG_VALUE,
        "Where H lies inside W in memory, plain max pooling gives a tie to another maximum.",
        "pool/max_plain/backward/float32/2x3x7x40/window=2x33/stride=1x3/padding=1x5"
        "/in=transposed/out=transposed/data=ties",
        RAW,
        when("max_plain", BACKWARD, lambda case: case["out"] == "transposed"),
        models.ties_in_another_order,
    ),
    Defect(
        "average-overflows",
        Severity.WRONG_VALUE,
        "An average is infinite or NaN where the sum of its window overflows.",
        "pool/average_include_padding/forward/float32/1x1x2x2/window=2x2/data=huge",
        BOTH,
        when(AVERAGES, FORWARD),
        models.sum_overflows,
    ),
    Defect(
        "graph-pool-overrun",
        Severity.WRONG_VALUE,
        "The first engine for 2-D NHWC pooling takes bfloat16 for float32, and overruns memory.",
        f"pool/max/forward/bfloat16/1x8x4x4/window=2x2/unguarded/{NHWC}",
        GRAPH,
        when(f"{MAXIMA} {AVERAGES}", FORWARD, lambda c: causes.is_raw(c) and c.dtype == "bfloat16"),
        symptoms=GARBLED,
    ),
    Defect(
        "graph-pool-wide-window",
        Severity.CRASH,
        "That engine makes an illegal memory access for a window 257 wide.",
        f"pool/max/forward/float16/1x2x1x700/window=1x257/stride=1x5/padding=0x100/unguarded/{NHWC}",
        GRAPH,
        when(
            f"{MAXIMA} {AVERAGES}", FORWARD, lambda c: causes.is_raw(c) and max(c["window"]) > 255
        ),
        symptoms=[ILLEGAL_ADDRESS],
    ),
    Defect(
        "graph-pool-nan-option",
        Severity.WRONG_VALUE,
        "NHWC max pooling disregards its NaN option: one engine keeps NaN, and the other drops it.",
        f"pool/max/forward/float32/1x8x4x4x4/window=2x2x2/unguarded/{NHWC}/data=nan",
        GRAPH,
        when(MAXIMA, FORWARD, causes.is_raw),
        models.other_nan_option,
    ),
    Defect(
        "graph-pool-gradient-crash",
        Severity.CRASH,
        "The gradient of NHWC max pooling, given x and y but no index tensor, kills the process.",
        f"pool/max/backward/float16/2x8x7x7/window=3x3/stride=2x2/padding=1x1/unguarded/{NHWC}",
        GRAPH,
        when(MAXIMA, BACKWARD, causes.is_raw),
        symptoms=[Symptom("crash", "killed by SIGSEGV")],
    ),
]
