"""The problems of the default run, as ids without the operation and the direction."""

_NHWC = "in=nhwc/out=nhwc"
_ONE = "engine=0,default"  # the heuristics offer a batch norm some twenty settings of this engine
_SAMPLED = "engine=sampled"  # all their settings would take up to half a minute to compile

# These run on the graph API's engines.
COMPILED = [
    f"batch/float16/3x32x7x5/running/{_NHWC}/{_SAMPLED}",
    f"batch/float32/4x8x3x5/running/{_NHWC}/{_ONE}",
    f"batch/bfloat16/2x24x15x15/{_NHWC}/{_ONE}",
    f"batch/float32/3x12x9x7/{_ONE}",
    f"batch/float16/1x16x1x1/{_NHWC}/{_ONE}",
    f"batch/float16/8x64x28x28/running/{_NHWC}/{_ONE}",
    "batch/float32/3x8x5x7/inference",
    f"batch/float16/3x32x7x5/inference/{_NHWC}",
    f"instance/float32/3x8x7x5/{_NHWC}",
    "instance/float16/2x16x9x8",
    "instance/float32/3x5x6x7",
    f"instance/bfloat16/2x3x11x5/{_NHWC}",
    "instance/float16/2x3x3x4x5",
    "instance/float32/3x5x1x1",
    "instance/float32/2x3x65x127",
    "instance/float16/2x5x33/inference",
    *(
        f"{mode}/{problem}"
        for mode in ("layer", "rms")
        for problem in (
            *("float32/9x1", "float32/17x7", "float32/2x5x3x11/axes=2", "float16/13x33"),
            *("float16/2x5x129/wide_scale", "bfloat16/3x3x1025", "bfloat16/1031x24/wide_scale"),
            *("float32/3x20011", "float32/11x40/inference"),
        )
    ),
    *(
        f"{mode}/{problem}/{_SAMPLED}"
        for mode, problems in {
            "layer": ("float16/9x768", "float16/67x4096", "bfloat16/9x512/inference"),
            "rms": ("float32/9x256", "bfloat16/10x128"),
        }.items()
        for problem in problems
    ),
    "layer/float16/9x72/no_bias",
    "layer/float32/9x31/inference/no_bias",
]
# The shapes for the legacy calls.
BATCHES = [
    *("1x9x1x1", "1x8", "5x9", "67x16", "3x8x1x1", "1x8x3x1", "3x9x11", "2x8x3x4x5", "4x3x5x7"),
    *("3x32x7x5", "2x12x16x16", "2x130x3x3", "7x8x33x2", "8x32x28x28"),
]
# Layouts, alignments and dtypes that the array functions must stage or work around. Where cuDNN's
# own kernels might fault, the target `cudnn` gets only the plainest algorithm, or no engine.
AWKWARD = [
    *(
        f"batch/{dtype}/3x8x5x4/running/{how}/engine=legacy_spatial"
        for dtype in ("float16", "float32")
        for how in (
            *(f"misaligned={name}" for name in ("scale", "bias", "mean", "dscale", "all")),
            *(f"in={name}/out={name}" for name in ("sliced", "spaced")),
        )
    ),
    *(
        f"{mode}/{dtype}/3x8x5x12/{how}/engine=precompiled"
        for mode, dtype in (("instance", "float16"), ("layer", "bfloat16"), ("rms", "float32"))
        for how in (
            *("misaligned=scale", "misaligned=all", "in=offset/out=offset", "in=nhwc/out=stepped"),
            *("in=reversed/out=sliced", "in=broadcast"),
        )
    ),
    "batch/float32/3x8x5x4/running/in=reversed/out=nhwc/engine=precompiled",
    "batch/float32/70001x3/inference/engine=precompiled",
    "instance/float64/3x5x6x7/engine=precompiled",
]
HUGE = [
    f"batch/float16/32x256x56x56/running/{_NHWC}/{_ONE}",
    "instance/bfloat16/16x128x128x128",
    f"layer/bfloat16/8192x4096/{_SAMPLED}",
    f"rms/bfloat16/8192x4096/{_SAMPLED}",
]
