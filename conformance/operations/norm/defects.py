"""The known defects of cuDNN's normalization. docs/defects.md has the evidence for each."""

from conformance.cases.case import Case
from conformance.judging.defect import MISALIGNED_ADDRESS, RAW, Defect, Severity


def _has_misaligned_bias(case: Case) -> bool:
    is_training = case.mode == "batch" and not (case.is_gradient or case["inference"])
    is_persistent = case["engine"] == "legacy_spatial_persistent" and case["in"] == "nhwc"
    is_misaligned = "bias" in case.tensors and case.tensors["bias"].layout == "offset"
    return is_training and is_persistent and is_misaligned and case.dtype == "float16"


DEFECTS = [
    Defect(
        "norm-misaligned-bias",
        Severity.CRASH,
        "Training a float16 NHWC batch norm dies on a bias that is one element off.",
        "norm/batch/forward/float16/3x32x15x15/in=nhwc/out=nhwc/misaligned=bias"
        "/engine=legacy_spatial_persistent",
        RAW,
        _has_misaligned_bias,
        symptoms=[MISALIGNED_ADDRESS],
    ),
]
