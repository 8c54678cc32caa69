"""The known defects of cuDNN's attention. docs/defects.md has the evidence for each."""

from conformance.judging.defect import (
    GARBLED,
    ILLEGAL_ADDRESS,
    MISALIGNED_ADDRESS,
    NEWER,
    OLDER,
    RAW,
    STRAY_WRITE,
    UNWRITTEN,
    WRONG,
    Defect,
    Severity,
    Symptom,
)
from conformance.operations.attention import causes, models, randomness

_FORWARD, _BACKWARD = "attention/plain/forward", "attention/plain/backward"
_RAGGED = "ragged/in=bshd/out=bshd"


def _in(tensor: str) -> list[Symptom]:
    return [symptom._replace(tensor=tensor) for symptom in (WRONG, UNWRITTEN)]


DEFECTS = [
    Defect(
        "attention-dropout-repeats",
        Severity.ACCURACY,
        "Dropout keeps the right share, but four queries at a time get the very same mask.",
        f"{_FORWARD}/float16/1x1x64x64/dropout=0.5/data=flat/engine=2,kernel_cfg=7",
        RAW,
        lambda case: bool(case["dropout"]),
        symptoms=[Symptom("wrong", randomness.REPEATS)],
    ),
    Defect(
        "attention-nan-gradient",
        Severity.WRONG_VALUE,
        "Where the keys end within a tile, dq is NaN for a row whose scores are all below -89.",
        f"{_BACKWARD}/bfloat16/1x1x64x64/keys=64/data=very_negative/engine=6,kernel_cfg=26",
        RAW,
        causes.ends_within_a_tile,
        models.nan_in_dq,
        fixed_in="9.26",
    ),
    Defect(
        "attention-one-query-nan",
        Severity.WRONG_VALUE,
        "With one query whose scores are all below -89, dk and dv are NaN.",
        f"{_BACKWARD}/float16/1x1x1x128/keys=512/value_size=16/in=bshd/data=very_negative"
        "/engine=6,kernel_cfg=26",
        RAW,
        causes.has_one_query_on_whole_tiles,
        models.nan_in_dk_and_dv,
        seen_on=NEWER,
    ),
    Defect(
        "attention-empty-sequence",
        Severity.WRONG_VALUE,
        "A sequence with no keys gets no output or a NaN dq, and one with no queries no dk or dv.",
        f"{_FORWARD}/float16/2x1x16x64/key_lengths=16x0/engine=2,kernel_cfg=7",
        RAW,
        causes.has_empty_sequence,
        models.nan_in_empty_sequences,
        symptoms=[UNWRITTEN],
        extent=causes.outputs_of_empty_sequences,
        control=causes.with_no_empty_sequence,
    ),
    Defect(
        "attention-lowest-row",
        Severity.WRONG_VALUE,
        "A row that is masked by bfloat16's lowest value gets the statistic -inf.",
        f"{_FORWARD}/bfloat16/1x1x16x64/bias=1x1/data=lowest_rows/engine=2,kernel_cfg=7",
        RAW,
        lambda case: not case.is_gradient and bool(case["bias"]),
        models.overflows_in_base_2,
    ),
    Defect(
        "attention-ragged-wide-heads",
        Severity.WRONG_VALUE,
        "A ragged batch's gradients are wrong with heads of 256 for q and k, and of 128 for v.",
        f"{_BACKWARD}/bfloat16/2x2x128x256/value_size=128/{_RAGGED}/lengths=128x64"
        "/key_lengths=128x64/engine=6,kernel_cfg=26",
        RAW,
        causes.has_ragged_wide_heads,
        symptoms=GARBLED,
        control=causes.padded,
        fixed_in="9.25",
    ),
    Defect(
        "attention-ragged-layouts",
        Severity.WRONG_VALUE,
        "In a ragged batch, dk and dv are misplaced unless they have the strides of k and v.",
        f"{_BACKWARD}/float16/2x1x64x64/ragged/in=packed/out=bshd/lengths=64x32/key_lengths=64x32",
        RAW,
        lambda case: case.is_gradient and case["ragged"] and case["in"] != case["out"],
        symptoms=[STRAY_WRITE, *_in("dk"), *_in("dv")],
        control=lambda case: case.but(out=case["in"]),
        seen_on=OLDER,
    ),
    Defect(
        "attention-ragged-statistics",
        Severity.WRONG_VALUE,
        "With one query in a ragged batch, only the first head of each group gets its statistic.",
        f"{_FORWARD}/float16/1x4x1x72/keys=63/key_heads=2/causal/{_RAGGED}/engine=1,kernel_cfg=3",
        RAW,
        causes.has_ragged_groups_of_one_query,
        symptoms=[UNWRITTEN._replace(tensor="stats")],
        extent=lambda case: case.shape[0] * case.shape[1],
        control=lambda case: case.but(key_heads=None),
    ),
    Defect(
        "attention-statistics-layout",
        Severity.WRONG_VALUE,
        "A gradient's engine takes the statistics as packed, whatever their strides.",
        f"{_BACKWARD}/float16/1x2x32x64/stats=bshd/engine=7,kernel_cfg=26",
        RAW,
        lambda case: case.is_gradient and case["stats"] == "bshd",
        symptoms=[WRONG],
        control=lambda case: case.but(stats=None),
    ),
    Defect(
        "attention-misaligned",
        Severity.WRONG_VALUE,
        "Engines accept tensors or strides that are off 16 bytes, and are wrong or die on them.",
        f"{_FORWARD}/float16/1x2x32x64/in=gapped/engine=2,kernel_cfg=7",
        RAW,
        causes.is_misaligned,
        symptoms=[*GARBLED, MISALIGNED_ADDRESS],
        control=lambda case: case.but(in_="bhsd", out="bhsd", y=None),
    ),
    Defect(
        "attention-split-keys",
        Severity.WRONG_VALUE,
        "The first choice for one query and many keys can vary, or give 0 for scores below -89.",
        f"{_FORWARD}/float16/1x3x1x80/keys=383/dropout=0.1/in=bshd/out=bshd/data=very_negative"
        "/engine=1,kernel_cfg=35",
        RAW,
        causes.splits_the_keys,
        models.loses_a_negative_row,
        symptoms=[Symptom("unrepeatable")],
        intermittent=True,
    ),
    Defect(
        "attention-one-query-dropout",
        Severity.CRASH,
        "Dropout on one query and over 256 keys can make an illegal memory access.",
        f"{_FORWARD}/float16/3x1x1x40/keys=320/dropout=0.1/engine=1,kernel_cfg=35",
        RAW,
        causes.has_dropout_on_one_query,
        symptoms=[ILLEGAL_ADDRESS],
        is_slow=True,
        seen_on=NEWER,
    ),
]
