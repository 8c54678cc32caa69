"""Attention's reference against PyTorch, how tight its bounds are, and what its ids refuse."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from conformance.cases import ids
from conformance.errors import UsageError
from conformance.operations.attention import geometry, reference, table

USUAL_TOLERANCE = 2e-2


def parse(text):
    return ids.parse(f"attention/plain/{text}")


def estimates(case, inputs=None):
    with np.errstate(all="ignore"):
        compute = reference.backward if case.is_gradient else reference.forward
        return compute(case, inputs or case.operation.inputs(case))


def allowed(case, queries, keys):
    """The mask, key by key, from the words of the manual."""
    ahead, shift = 0 if case["causal"] else case["ahead"], (keys - queries) * case["bottom_right"]

    def sees(own, key):
        is_late = ahead is not None and key > own + ahead
        return not is_late and not (case["window"] and key <= own - case["window"])

    rows = [[sees(query + shift, key) for key in range(keys)] for query in range(queries)]
    return np.array(rows, bool).reshape(queries, keys)


@pytest.mark.parametrize(
    "text",
    [
        "2x4x9x8/keys=13/key_heads=2/value_size=16/scale=0.7",
        "1x2x13x8/keys=9/causal/data=peaked",
        "1x2x13x8/keys=9/causal/bottom_right",
        "1x1x12x8/keys=17/window=3/ahead=2/bottom_right/data=edges",
        "2x3x7x8/keys=70/bias=1x3/bias_gradient/data=masked_rows",
        "2x3x7x8/keys=9/bias=2x1/bias_gradient/dropout=0.25",
        "3x2x7x8/causal/bottom_right/lengths=7x0x3/key_lengths=2x5x7",
        "3x2x7x8/window=2/ragged/in=bshd/out=bshd/lengths=7x1x3/key_lengths=6x0x7",
    ],
)
@np.errstate(all="ignore")
def test_the_reference_agrees_with_torch_in_float64(text, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(reference, "BLOCK_SCORES", 1)
    monkeypatch.setattr(reference, "LEAST_ROWS", 4)
    case = parse(f"backward/float16/{text}")
    inputs = {name: array.astype(float) for name, array in case.operation.inputs(case).items()}
    if case["dropout"]:
        inputs["kept"] = np.random.default_rng(0).random(inputs["kept"].shape) > 0.25
    leaves = {n: torch.tensor(a, requires_grad=True) for n, a in inputs.items() if n != "kept"}
    y, stats = torch.zeros_like(leaves["y"]), np.zeros(inputs["stats"].shape)
    for number, entry, queries, keys in geometry.sequences(case):
        q = leaves["q"][entry, :, queries]
        k, v = (leaves[name][entry, :, keys] for name in "kv")
        k, v = (tensor.repeat_interleave(len(q) // len(tensor), 0) for tensor in (k, v))
        bias = torch.tensor(np.where(allowed(case, q.shape[1], k.shape[1]), 0, -np.inf))
        bias = bias + leaves["bias"][number % case["bias"][0]] if case["bias"] else bias
        scores = q @ k.mT * geometry.scale(case) + bias
        is_blind = scores.isinf().all(-1, keepdim=True)
        p = scores.masked_fill(is_blind, 0).softmax(-1).masked_fill(is_blind, 0)
        p = p * torch.tensor(inputs["kept"][number]) / 0.75 if case["dropout"] else p
        y[entry, :, queries], stats[entry, :, queries] = p @ v, scores.detach().logsumexp(-1)
        if not case["dropout"]:
            attend = torch.nn.functional.scaled_dot_product_attention
            assert torch.allclose(p @ v, attend(q, k, v, bias, scale=geometry.scale(case)))
    y.backward(leaves["dy"])
    found = reference.forward(case, inputs)
    found |= estimates(case, inputs | {"y": y.detach().numpy(), "stats": stats})
    wanted = {"out": y.detach(), "stats": stats} | {n: leaves[n[1:]].grad for n in case.outputs}
    for name, values in wanted.items():  # a value far under its allowance is given as 0
        is_snapped = (found[name].value == 0) & (abs(np.asarray(values)) < found[name].error / 999)
        assert_allclose(found[name].value, np.where(is_snapped, 0, values), atol=1e-12, rtol=1e-10)


@pytest.mark.parametrize("direction", geometry.DIRECTIONS)
@pytest.mark.parametrize("text", ["2x4x512x64", "2x4x512x64/causal", "1x2x1024x128/causal"])
def test_on_ordinary_data_each_bound_is_five_times_as_tight_as_is_usual(direction, text):
    case = parse(f"{direction}/float16/{text}")
    for name, (value, error, *_) in estimates(case).items():
        bound = error + case.tensors[name].format.ulp(abs(value) + error) / 2
        # Under a causal mask, the first keys' gradients add up the weights of many short rows.
        least = 0.995 if case["causal"] and name in ("dk", "dv") else 1
        assert np.mean(bound <= USUAL_TOLERANCE / 5) >= least, name
        assert np.median(bound) < USUAL_TOLERANCE / 20, name


def test_a_winning_key_gives_exactly_its_value_and_every_key_wins_once():
    case = parse("forward/float16/1x1x1000x64/data=winner")
    inputs = case.operation.inputs(case)
    y = case.format.rounded(estimates(case)["out"].value)
    assert sorted(y[0, 0].tolist()) == sorted(inputs["v"][0, 0].tolist())


def test_the_references_memory_does_not_grow_with_the_scores():
    def peak(length):
        tracemalloc.start()
        estimates(parse(f"backward/float16/1x1x{length}x8"))
        bytes_used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return bytes_used

    assert peak(3000) < 2 * peak(750)  # of 16 times as many scores


def test_a_ragged_tensors_offsets_count_its_own_elements():
    case = parse("forward/float16/2x3x9x8/value_size=16/ragged/in=packed/out=bshd/lengths=2x9")
    rows = dict(zip(table.ROWS, table.inputs(case)["table"][:, :3].tolist(), strict=True))
    assert (rows["q"], rows["v"]) == ([0, 2 * 72, 11 * 72], [0, 9 * 144, 18 * 144])
    assert (rows["out"], rows["stats"]) == ([0, 2 * 48, 11 * 48], [0, 6, 33])


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("forward/float32/1x1x8x8", "the dtype must be float16 or bfloat16"),
        ("forward/float16/1x8x8", "the shape is that of q"),
        ("forward/float16/1x3x8x8/key_heads=2", "key_heads must divide the heads"),
        ("forward/float16/1x1x8x8/keys=0", "must be at least 1"),
        ("forward/float16/1x1x99999x64", r"its reference costs 2\^41.8, and the limit is 2\^37"),
        ("forward/float16/2x1x8x8/lengths=3", "one value for each entry"),
        ("forward/float16/1x1x8x8/key_lengths=9", "fits the shape"),
        ("forward/float16/4x1x8x8/bias=2x1", "each either 1 or as in the shape"),
        ("forward/float16/1x1x8x8/dropout=1", "dropout must be from 0 to under 1"),
        ("forward/float16/1x1x8x8/scale=0", "scale must be positive"),
        ("forward/float16/1x1x8x8/data=masked_rows", "this needs a bias"),
        ("forward/float16/1x1x8x8/deterministic", "deterministic is not for the forward"),
        ("forward/float16/1x1x8x8/bottom_right", "needs causal, window or ahead"),
        ("forward/float16/1x1x8x8/ragged", "bshd or packed"),
        ("forward/float16/1x1x8x8/engine=legacy_fft", "no legacy call"),
    ],
)
def test_an_id_that_makes_no_sense_is_refused_by_name(text, reason):
    with pytest.raises(UsageError, match=reason):
        parse(text)


def test_an_id_has_one_spelling():
    long = parse("forward/float16/1x2x8x16/ahead=0/key_heads=2/value_size=16")
    assert long.id == "attention/plain/forward/float16/1x2x8x16/keys=8/causal"
