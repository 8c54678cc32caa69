"""The known defects of cuDNN's convolution. docs/defects.md has the evidence for each."""

import math

from conformance.judging import defect
from conformance.judging.defect import (
    DEFAULTS,
    GARBLED,
    NEWER,
    RAW,
    STRAY_WRITE,
    Defect,
    Severity,
    Symptom,
)
from conformance.operations.convolution import bounds, causes, models
from conformance.operations.convolution.causes import meets
from cudnn_ctypes._internal.calls import convolution_hazards as hazards

_FORWARD, _DATA, _FILTER = (
    f"convolution/plain/{direction}"
    for direction in ("forward", "backward_data", "backward_filter")
)
_MISALIGNED_ADDRESS = Symptom("crash", "sticky CUDA error 716")
_ILLEGAL_ADDRESS = Symptom("crash", "sticky CUDA error 700")
_EXECUTE = "cudnnBackendExecute returned CUDNN_STATUS_BAD_PARAM"
_WRONG_ONLY = (defect.WRONG, defect.UNWRITTEN)  # with beta, a wrong value may be the old one

DEFECTS = [
    Defect(
        "convolution-far-padding",
        Severity.WRONG_VALUE,
        "The input gradient is wrong, on the first choice, with padding of over 16 strides.",
        f"{_DATA}/float32/2x16x5/filters=12/window=3/padding=18/dilation=9/tf32/engine=76,default",
        RAW,
        meets(hazards.FAR_PADDING),
        symptoms=_WRONG_ONLY,
        control=causes.padded_nearer,
    ),
    Defect(
        "convolution-lopsided-padding",
        Severity.WRONG_VALUE,
        "Some gradient engines take the padding of an axis's start for its end too.",
        f"{_FILTER}/float32/1x4x6x6/filters=4/window=3/padding=1/padding_after=2/engine=1,default",
        RAW,
        meets(hazards.LOPSIDED_PADDING),
        symptoms=[*GARBLED, _ILLEGAL_ADDRESS],
        control=causes.padded_alike,
    ),
    Defect(
        "convolution-odd-groups",
        Severity.WRONG_VALUE,
        "With an odd number of groups of 4, the filter gradient writes one group past its output.",
        f"{_FILTER}/float16/2x12x6x6/filters=12/window=3/padding=1/groups=3/in=nhwc/out=nhwc"
        "/engine=9,default",
        RAW,
        meets(hazards.ODD_GROUPS),
        symptoms=[STRAY_WRITE],
        extent=lambda case: math.prod(case.tensors["out"].shape) // case["groups"],
        control=causes.with_one_more_group,
    ),
    Defect(
        "convolution-odd-groups-read",
        Severity.WRONG_VALUE,
        "With an odd number of groups of 4 filters, dx reads past a dy of one pixel.",
        f"{_DATA}/float16/1x97x1x2/filters=388/window=3x1/stride=2/padding=1x0/groups=97"
        "/engine=23,default",
        RAW,
        meets(hazards.ODD_GROUPS_READ),
        symptoms=_WRONG_ONLY,
        control=causes.with_one_more_group,
    ),
    Defect(
        "convolution-short-copy",
        Severity.WRONG_VALUE,
        "Compiled engines are wrong on an NCHW input whose size is no multiple of 128 bytes.",
        f"{_FORWARD}/float16/3x16x33x17/filters=16/window=5/padding=2/engine=72,default",
        RAW,
        causes.has_short_copy,
        symptoms=GARBLED,
        control=causes.channels_last,
        seen_on=NEWER,
    ),
    Defect(
        "convolution-compiled-strides",
        Severity.WRONG_VALUE,
        "Compiled engines accept tensors that have gaps or another order, and take them as packed.",
        f"{_DATA}/float32/2x8x1x256/filters=8/window=1/tf32/in=nhwc/out=spaced/w=nhwc/engine=78,default",
        RAW,
        causes.has_strides_for_compiled,
        symptoms=GARBLED,
        control=causes.channels_last,
    ),
    Defect(
        "convolution-compiled-blend",
        Severity.WRONG_VALUE,
        "Where a convolution is one matrix product, compiled engines get alpha and beta wrong.",
        f"{_DATA}/float32/1x33x3x3/filters=3/window=1/in=nhwc/out=nhwc/beta=1/engine=77,default",
        RAW,
        causes.has_blend_for_compiled,
        symptoms=_WRONG_ONLY,
        control=lambda case: case.but(alpha=1.0, beta=0.0),
    ),
    Defect(
        "convolution-long-stride",
        Severity.WRONG_VALUE,
        "Compiled engines accept a stride of over 8, and are wrong with it.",
        f"{_FILTER}/float16/3x32x6x3/filters=8/window=1x2/stride=10x1/in=nhwc/out=nhwc"
        "/engine=70,default",
        RAW,
        causes.has_long_stride,
        symptoms=_WRONG_ONLY,
        control=causes.with_short_strides,
    ),
    Defect(
        "convolution-unit-plane",
        Severity.WRONG_VALUE,
        "With a bias, compiled engines leave most of an NCHW output of 1x1 images unwritten.",
        f"{_FORWARD}/float32/13x192x1x1/filters=16/window=3/stride=2/padding=1/bias/engine=52,default",
        RAW,
        causes.has_unit_plane,
        symptoms=[*GARBLED, _MISALIGNED_ADDRESS],
        control=lambda case: case.but((1, *case.shape[1:])),
    ),
    Defect(
        "convolution-one-pixel",
        Severity.WRONG_VALUE,
        "A compiled engine's filter gradient is wrong where x, w and y all have one pixel.",
        f"{_FILTER}/float32/13x184x1x1/filters=32/window=1/tf32/in=nhwc/out=nhwc/engine=69,default",
        RAW,
        causes.has_one_pixel,
        symptoms=_WRONG_ONLY,
        control=causes.with_two_pixels,
        is_slow=True,
        seen_on=NEWER,
    ),
    Defect(
        "convolution-narrow-pixels",
        Severity.WRONG_VALUE,
        "With 4 bytes of channels, a compiled engine gets some taps of the filter gradient wrong.",
        f"{_FILTER}/float32/12x1x7x5/filters=13/window=5x3/padding=0x1/in=nhwc/out=nhwc"
        "/engine=69,default",
        RAW,
        causes.has_narrow_pixels,
        symptoms=_WRONG_ONLY,
        control=causes.with_wide_pixels,
        is_slow=True,
        seen_on=NEWER,
    ),
    Defect(
        "convolution-winograd-padding",
        Severity.WRONG_VALUE,
        "Winograd's input gradient is wrong where the padding is as wide as a 5x5 window.",
        f"{_DATA}/bfloat16/23x1x1x31/filters=32/window=5/padding=6/in=stepped/out=stepped/w=nchw"
        "/engine=7,default",
        RAW,
        causes.pads_past_the_window,
        symptoms=[*_WRONG_ONLY, Symptom("unrepeatable")],
        control=causes.padded_within_the_window,
    ),
    Defect(
        "convolution-lone-filters",
        Severity.WRONG_VALUE,
        "In 1-D NHWC, an FFT engine's filter gradient is wrong with one filter in each group.",
        f"{_FILTER}/float32/3x80x23/filters=5/window=1/groups=5/in=nhwc/out=nhwc/engine=4,default",
        RAW,
        causes.has_lone_filters,
        symptoms=_WRONG_ONLY,
        control=causes.packed,
    ),
    Defect(
        "convolution-transposed-gradient",
        Severity.WRONG_VALUE,
        "With a stride, the input gradient is wrong in a tensor whose axes lie in reverse order.",
        f"{_DATA}/float16/1x8x5x3/filters=3/window=3/stride=2/padding=1/out=transposed/w=nchw"
        "/alpha=2/engine=58,default",
        RAW,
        meets(hazards.TRANSPOSED_GRADIENT),
        symptoms=_WRONG_ONLY,
        control=causes.packed,
    ),
    Defect(
        "convolution-row-gaps",
        Severity.WRONG_VALUE,
        "On single rows or columns, an FFT engine's filter gradient reads the gaps between rows.",
        f"{_FILTER}/float32/1x1x4x2/filters=1/window=1x2/in=sliced/out=stepped/w=nhwc/alpha=0"
        "/beta=-1/engine=4,default",
        RAW,
        causes.has_gapped_rows,
        symptoms=_WRONG_ONLY,
        control=causes.packed,
    ),
    Defect(
        "convolution-filter-layout",
        Severity.WRONG_VALUE,
        "Filters that are packed in another order than NCHW or NHWC are accepted, and misread.",
        f"{_FORWARD}/float32/1x4x5x5/filters=6/window=3/w=transposed/engine=0,default",
        RAW,
        causes.has_reordered_filters,
        symptoms=_WRONG_ONLY,
        control=causes.packed,
    ),
    Defect(
        "convolution-bias-stride",
        Severity.WRONG_VALUE,
        "The stride of a bias is disregarded.",
        f"{_FORWARD}/float32/1x4x5x5/filters=6/window=3/bias/in=stepped/w=nchw/engine=0,default",
        RAW,
        causes.has_gapped_bias,
        symptoms=_WRONG_ONLY,
        control=causes.packed,
    ),
    Defect(
        "convolution-texture-knob",
        Severity.WRONG_VALUE,
        "With the knob use_tex, a filter gradient is wrong in bfloat16, and in 3-D in float16.",
        f"{_FILTER}/bfloat16/2x8x4x4/filters=8/window=3/engine=1,use_tex=1",
        RAW,
        causes.reads_through_textures,
        symptoms=GARBLED,
        control=causes.without_textures,
    ),
    Defect(
        "convolution-misaligned-gradient",
        Severity.CRASH,
        "A filter gradient dies on misaligned tensors, though their alignment is declared.",
        f"{_FILTER}/float32/2x64x33x131/filters=64/window=3/stride=2/padding=1x0/groups=4"
        "/in=offset_nhwc/out=offset_nhwc/engine=67,default",
        RAW,
        causes.has_misaligned_gradient,
        symptoms=[_MISALIGNED_ADDRESS],
        seen_on=NEWER,
    ),
    Defect(
        "convolution-misaligned-bias",
        Severity.CRASH,
        "With a bias, engines plan for misaligned tensors, and then refuse them or die.",
        f"{_FORWARD}/float16/2x256x1x1/filters=264/window=1/bias/in=offset/out=offset/engine=39,default",
        RAW,
        causes.has_misaligned_bias,
        symptoms=[_MISALIGNED_ADDRESS, Symptom("refused", f"{_EXECUTE}_MISALIGNED_POINTER")],
    ),
    Defect(
        "convolution-tile-knob",
        Severity.CRASH,
        "In float64, tile sizes that an engine lists kill the process, or fail at the launch.",
        f"{_FORWARD}/float64/2x8x4x4/filters=8/window=3/engine=2,tile_size=5,use_tex=0",
        RAW,
        causes.has_unlisted_tile,
        symptoms=[Symptom("crash", "killed by SIGSEGV"), Symptom("refused", _EXECUTE)],
    ),
    Defect(
        "convolution-short-workspace",
        Severity.CRASH,
        "The fused legacy call refuses the workspace that cuDNN asked for.",
        f"{_FORWARD}/float16/1x256x3x2/filters=512/window=2/padding=1/groups=8/bias/activation=relu"
        "/engine=legacy_gemm",
        RAW,
        lambda case: (
            case["bias"] and case["engine"] in ("legacy_gemm", "legacy_implicit_precomp_gemm")
        ),
        symptoms=[
            Symptom(
                "refused",
                "cudnnConvolutionBiasActivationForward returned CUDNN_STATUS_BAD_PARAM: workSpace",
            )
        ],
    ),
    Defect(
        "convolution-hidden-fft",
        Severity.ACCURACY,
        "Some engines use an FFT, and no numerical note says so.",
        f"{_FORWARD}/float32/2x16x100/filters=16/window=3/padding=1/engine=4,default",
        RAW,
        meets(hazards.HIDDEN_FFT),
        models.with_note("FFT"),
        tolerance=models.tolerance_with("FFT"),
    ),
    Defect(
        "convolution-hidden-winograd",
        Severity.ACCURACY,
        "A filter gradient's engine uses Winograd's method, and no numerical note says so.",
        f"{_FILTER}/float32/2x16x9x11/filters=32/window=3/padding=1/engine=17,default",
        RAW,
        meets(hazards.HIDDEN_WINOGRAD),
        models.with_note("WINOGRAD"),
        tolerance=models.tolerance_with("WINOGRAD"),
    ),
    Defect(
        "convolution-narrow-sums",
        Severity.ACCURACY,
        "Some gradient engines store partial sums in 16 bits, and no numerical note says so.",
        f"{_DATA}/float16/8x32x12x12/filters=32/window=3/padding=1/data=positive/engine=2,default",
        RAW,
        lambda case: meets(hazards.NARROW_SUMS)(case) and bounds.tolerance(case, ()) is None,
        models.stores_partial_sums,
    ),
    Defect(
        "convolution-nudged-bias",
        Severity.ACCURACY,
        "TF32 engines add half a TF32 unit to the bias, on 16-bit data too.",
        f"{_FORWARD}/float16/2x16x9x11/filters=32/window=3/padding=1/bias/engine=26,default",
        RAW,
        meets(hazards.NUDGED_BIAS, hazards.NUDGED_LEGACY_BIAS),
        models.nudges_the_bias,
        tolerance=models.nudged_tolerance,
    ),
    Defect(
        "convolution-rounds-twice",
        Severity.ACCURACY,
        "In 16 bits, many engines round the scaled sum before they add beta times the old output.",
        f"{_FORWARD}/float16/2x16x5x5/filters=32/window=3/in=nhwc/out=nhwc/alpha=-1.7/beta=0.6"
        "/engine=1,default",
        (*RAW, *DEFAULTS),
        lambda c: defect.is_16_bit(c) and c["beta"] != 0 and bounds.tolerance(c, ()) is None,
        models.stores_before_blending,
    ),
]
