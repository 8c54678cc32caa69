"""A spoiled NumPy kernel under cuDNN's name: each signature excuses its own fault, and no other."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from conformance.cases import ids
from conformance.judging.checks import run_case
from conformance.operations.attention import randomness
from conformance.targets import numpy as kernels
from conformance.targets.base import ModuleTarget

EMPTY = "backward/float16/2x1x16x64/key_lengths=16x0"
LAYOUTS = "backward/float16/1x1x16x64/ragged/in=packed/out=bshd"
LOW = "data=very_negative"


@pytest.mark.parametrize(
    ("text", "output", "place", "value", "status"),
    [
        (EMPTY, 0, 1, np.nan, "known"),
        (EMPTY, 0, 0, np.nan, "fail"),
        (EMPTY, 0, 1, 777, "fail"),
        (LAYOUTS, 1, ..., 777, "known"),
        (LAYOUTS, 0, ..., 777, "fail"),
        (f"backward/float16/1x1x16x64/keys=64/{LOW}", 0, ..., np.nan, "known"),
        (f"backward/float16/1x1x16x64/keys=128/{LOW}", 0, ..., np.nan, "fail"),
        ("backward/float16/1x1x16x64/keys=64", 0, ..., np.nan, "fail"),
        (
            "backward/float16/1x1x16x64/keys=64/bias=1x1/data=masked_rows",
            0,
            (0, 0, 1),
            np.nan,
            "fail",
        ),
        (f"backward/float16/1x1x1x64/keys=128/{LOW}", 1, ..., np.nan, "known"),
        (f"backward/float16/1x1x1x64/keys=128/causal/{LOW}", 1, ..., np.nan, "fail"),
    ],
)
def test_a_signature_covers_only_what_was_measured(text, output, place, value, status):
    case, calls = ids.parse(f"attention/plain/{text}"), []

    def attention_backward(*arrays, out, **keywords):
        kernels.attention_backward(*arrays, out=out, **keywords)
        if not calls:  # the next call is the control's
            calls.append(out)
            out[output][place] = value

    functions = SimpleNamespace(attention=kernels.attention, attention_backward=attention_backward)
    assert run_case(case, ModuleTarget("cudnn", functions)).status == status


def test_a_dropout_that_could_not_be_told_from_none_is_declined():
    case = ids.parse("attention/plain/forward/float16/1x1x16x64/dropout=0.1")
    assert run_case(case, ModuleTarget("numpy", kernels)).status == "unsupported"


def mask_faults(name, shape, change=lambda mask: mask):
    """The masks are an H100's: of cuDNN and of PyTorch's flash kernel."""
    with np.load(Path(__file__).parents[2] / "data" / "dropout_masks.npz") as masks:
        case = ids.parse(f"attention/plain/forward/float16/{shape}")
        return [finding.text for finding in randomness.findings(case, change(masks[name]))]


def test_only_the_known_repeats_of_a_dropout_mask_are_excused():
    square = "1x2x128x64/dropout=0.25"
    assert mask_faults("flash", square) == []
    for name, shape in ("cudnn", square), ("decoding", "1x16x1x80/keys=383/dropout=0.1"):
        (known,) = mask_faults(name, shape)
        assert known.startswith(randomness.REPEATS)
    assert mask_faults("cudnn", square, lambda mask: mask[:, [0, 0]])[1].startswith("heads 1 apart")
    assert "keeps" in mask_faults("cudnn", square, lambda mask: mask | np.roll(mask, 3, 3))[1]
    (other,) = mask_faults("cudnn", square, lambda mask: np.roll(mask, 2, 2))
    assert other.startswith("queries 2 apart")
