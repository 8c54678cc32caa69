"""The one table of known defects. docs/defects.md has the evidence for each."""

from collections.abc import Callable

from conformance.case import Case
from conformance.defects import causes, models
from conformance.defects.signature import Defect, Severity

# The array functions keep their users from some defects, so those must not show through them.
RAW = ("cudnn",)
LEGACY = ("cudnn", "cudnn-arrays", "cudnn-bind")
GRAPH = ("cudnn-graph",)
BOTH = (*LEGACY, *GRAPH)
FORWARD, BACKWARD, EITHER = (False,), (True,), (False, True)
MAXIMA, AVERAGES = "max max_plain", "average_include_padding average_exclude_padding"
SOFTMAXES = "accurate fast log"
GARBLED = ("wrong", "unwritten", "stray-write", "unrepeatable")
NHWC = "in=nhwc/out=nhwc"


def when(
    modes: str, directions: tuple[bool, ...], also: Callable[[Case], object] = lambda case: True
) -> Callable[[Case], bool]:
    names = frozenset(modes.split())
    return lambda case: case.mode in names and case.backward in directions and bool(also(case))


TABLE = [
    Defect(
        "pool-unwritten",
        Severity.WRONG_VALUE,
        "Pooling leaves output unwritten, silently, once a plane times the window's width is 2^31.",
        "pool/max/forward/float32/1x1x1x9000000/window=1x1025/stride=1x1",
        RAW,
        when(f"{MAXIMA} {AVERAGES}", EITHER, causes.overflows),
        symptoms=["unwritten"],
        extent=causes.skipped_outputs,
    ),
    Defect(
        "pool-kills-process",
        Severity.CRASH,
        "Where that plane times the threads per window is a multiple of 2^32, the process dies.",
        "pool/max/forward/float32/1x1x4096x4096/window=1x513/stride=1x1/padding=0x256",
        RAW,
        when(f"{MAXIMA} {AVERAGES}", EITHER, causes.wraps_to_zero),
        symptoms=["crash: killed by SIGFPE"],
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
        when(f"{MAXIMA} {AVERAGES}", EITHER, lambda c: max(c.shape[: 1 + c.backward]) > 65535),
        symptoms=[
            f"refused: cudnnPooling{direction} returned CUDNN_STATUS_{status}"
            for direction in ("Forward", "Backward")
            for status in ("NOT_SUPPORTED", "EXECUTION_FAILED")
        ],
    ),
    Defect(
        "activation-size-limit",
        Severity.CRASH,
        "An activation fails at its launch just under the limit of 2^31 elements.",
        "activation/relu/forward/float16/1x1x1x2147483647/inplace",
        RAW,
        lambda case: case.operation.name == "activation" and case.cost > 2**31 - 2**20,
        symptoms=["refused: cudnnActivationForward returned CUDNN_STATUS_EXECUTION_FAILED"],
    ),
    Defect(
        "softmax-mixed-layouts",
        Severity.WRONG_VALUE,
        "Softmax gives wrong values, silently, where its output's strides are not its input's.",
        "softmax/accurate/forward/float32/2x5x3x7/axis=instance/out=nhwc",
        RAW,
        when(SOFTMAXES, EITHER, causes.has_mixed_strides),
        symptoms=GARBLED,
        control=causes.packed,
    ),
    Defect(
        "softmax-5d-unwritten",
        Severity.WRONG_VALUE,
        "Softmax over the channels of a 5-D NHWC tensor can leave most of its output unwritten.",
        f"softmax/accurate/forward/float64/2x5x2x3x4/{NHWC}",
        RAW,
        when(SOFTMAXES, EITHER, causes.is_5d_nhwc),
        symptoms=["unwritten"],
        extent=lambda case: case.cost - case.shape[case["axis"]],  # it writes at least one row
        control=causes.packed,
    ),
    Defect(
        "softmax-batch-stride",
        Severity.WRONG_VALUE,
        "Softmax by instance disregards the stride of N where the only gaps are between images.",
        "softmax/accurate/forward/float32/5x40x1x1/axis=instance/in=spaced/out=spaced",
        RAW,
        when(SOFTMAXES, EITHER, causes.has_spaced_instances),
        symptoms=["wrong", "unwritten", "stray-write"],
        control=causes.packed,
    ),
    Defect(
        "softmax-rounds-twice",
        Severity.ACCURACY,
        "In 16 bits, softmax rounds its exponentials before it divides them: up to 1.5 ULP.",
        "softmax/accurate/forward/float16/2x129x1x3",
        LEGACY,
        when("accurate fast", FORWARD, causes.is_16_bit),
        models.rounds_twice,
    ),
    Defect(
        "log-softmax-cancels",
        Severity.WRONG_VALUE,
        "Log softmax has an absolute error that grows with the row's maximum.",
        "softmax/log/forward/float32/4x6x5x7/data=shifted",
        LEGACY,
        when("log", FORWARD),
        models.log_softmax_cancels,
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
        "In NHWC, a window whose maximum is -inf or the lowest float passes on no gradient.",
        f"pool/max/backward/float32/2x8x9x11/window=3x3/stride=2x2/padding=1x1/{NHWC}/data=lowest",
        LEGACY,
        when(
            MAXIMA, BACKWARD, lambda case: "nhwc" in (case["in"], case["out"]) or case.shape[1] == 1
        ),
        models.gradient_lost,
    ),
    Defect(
        "max-gradient-16-bit-sum",
        Severity.ACCURACY,
        "Plain max pooling's gradient adds in 16 bits; the deterministic one adds in float32.",
        "pool/max_plain/backward/float16/1x2x700/window=257/stride=5/padding=100",
        RAW,
        when("max_plain", BACKWARD, causes.is_16_bit),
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
        "elu-cancels",
        Severity.WRONG_VALUE,
        "ELU loses all relative accuracy just below 0; its absolute error stays near 1e-7.",
        "activation/elu/forward/float32/1x1x1x64/data=small",
        BOTH,
        when("elu", FORWARD),
        models.elu_cancels,
    ),
    Defect(
        "elu-gradient-sign",
        Severity.WRONG_VALUE,
        "ELU's gradient goes by the sign of y, so it is wrong for an alpha that is not positive.",
        "activation/elu/backward/float32/1x1x1x64/coef=-0.5",
        RAW,
        when("elu", BACKWARD, lambda case: case["coef"][0] <= 0),
        models.elu_goes_by_y,
    ),
    Defect(
        "early-zero",
        Severity.ACCURACY,
        "Sigmoid and swish are 0 below -88.72 (in float64, -709.78), where the result is not.",
        "activation/sigmoid/forward/float32/1x1x1x256/data=tails",
        BOTH,
        when("sigmoid swish", EITHER),
        models.early_zero,
    ),
    Defect(
        "swish-nan",
        Severity.WRONG_VALUE,
        "Swish is NaN at -inf, and its gradient at both infinities.",
        "activation/swish/forward/float32/1x1x1x1/data=minus_inf",
        BOTH,
        when("swish", EITHER),
        models.nan_at_infinity,
    ),
    Defect(
        "swish-gradient-cancels",
        Severity.WRONG_VALUE,
        "Swish's gradient loses accuracy as x grows, and from 2^24 on in float32 it is 0, not 1.",
        "activation/swish/backward/float32/1x1x1x64/data=wide",
        BOTH,
        when("swish", BACKWARD),
        models.swish_gradient_cancels,
    ),
    Defect(
        "graph-tanh",
        Severity.ACCURACY,
        "The graph API's tanh is the hardware's approximation: over 100 ULP in float32.",
        "activation/tanh/forward/float32/1x1x1x64",
        GRAPH,
        when("tanh", EITHER, lambda case: case.dtype == "float32"),
        models.approximate_tanh,
        symptoms=["example"],
    ),
    Defect(
        "graph-exp",
        Severity.ACCURACY,
        "The graph API's exp, also within sigmoid and swish, is up to 64 ULP off in float32.",
        "activation/exp/forward/float32/1x1x1x64/data=tails",
        GRAPH,
        when("exp sigmoid swish softplus", EITHER, lambda case: case.dtype == "float32"),
        models.fast_exp,
    ),
    Defect(
        "graph-softplus",
        Severity.WRONG_VALUE,
        "The graph API's softplus loses its left tail: the absolute error stays near 1e-7.",
        "activation/softplus/forward/float32/1x1x1x64/data=tails",
        GRAPH,
        when("softplus", FORWARD),
        models.softplus_cancels,
    ),
    Defect(
        "graph-softplus-gradient",
        Severity.ACCURACY,
        "The gradient of the graph API's softplus is 0 below -88.72, like its sigmoid.",
        "activation/softplus/backward/bfloat16/1x1x1x256/data=tails",
        GRAPH,
        when("softplus", BACKWARD),
        models.early_zero,
    ),
    Defect(
        "graph-gelu",
        Severity.WRONG_VALUE,
        "The graph API's GELU and its gradient lose their left tail, and are 0 below -5.6.",
        "activation/gelu/forward/float32/1x1x1x256/data=tails",
        GRAPH,
        when("gelu", EITHER),
        models.gelu_cancels,
    ),
    Defect(
        "graph-gelu-nan",
        Severity.WRONG_VALUE,
        "The graph API's GELU is NaN at -inf, and its gradient at both infinities.",
        "activation/gelu/forward/float32/1x1x1x1/data=minus_inf",
        GRAPH,
        when("gelu", EITHER),
        models.nan_at_infinity,
    ),
    Defect(
        "graph-kinks",
        Severity.WRONG_VALUE,
        "At clipped ReLU's ceiling and ELU's 0, the graph API's gradient is 0 and alpha, not 1.",
        "activation/clipped_relu/backward/float32/1x1x1x64/data=ties",
        GRAPH,
        when("clipped_relu elu", BACKWARD),
        models.other_side_of_the_kink,
    ),
    Defect(
        "graph-pool-overrun",
        Severity.WRONG_VALUE,
        "The first engine for 2-D NHWC pooling takes bfloat16 for float32, and overruns memory.",
        f"pool/max/forward/bfloat16/1x8x4x4/window=2x2/unguarded/{NHWC}",
        GRAPH,
        when(f"{MAXIMA} {AVERAGES}", FORWARD, lambda c: c["unguarded"] and c.dtype == "bfloat16"),
        symptoms=GARBLED,
    ),
    Defect(
        "graph-pool-wide-window",
        Severity.CRASH,
        "That engine makes an illegal memory access for a window 257 wide.",
        f"pool/max/forward/float16/1x2x1x700/window=1x257/stride=1x5/padding=0x100/unguarded/{NHWC}",
        GRAPH,
        when(f"{MAXIMA} {AVERAGES}", FORWARD, lambda c: c["unguarded"] and max(c["window"]) > 255),
        symptoms=["crash: sticky CUDA error 700"],
    ),
    Defect(
        "graph-pool-nan-option",
        Severity.WRONG_VALUE,
        "NHWC max pooling disregards its NaN option: one engine keeps NaN, and the other drops it.",
        f"pool/max/forward/float32/1x8x4x4x4/window=2x2x2/unguarded/{NHWC}/data=nan",
        GRAPH,
        when(MAXIMA, FORWARD, lambda case: case["unguarded"]),
        models.other_nan_option,
    ),
    Defect(
        "graph-pool-gradient-crash",
        Severity.CRASH,
        "The gradient of NHWC max pooling, given x and y but no index tensor, kills the process.",
        f"pool/max/backward/float16/2x8x7x7/window=3x3/stride=2x2/padding=1x1/unguarded/{NHWC}",
        GRAPH,
        when(MAXIMA, BACKWARD, lambda case: case["unguarded"]),
        symptoms=["crash: killed by SIGSEGV"],
    ),
]
