"""Faults that attention kernels have had, or could have."""

import numpy as np
from planted_faults import BOTH, HALVES, planted

from conformance.targets.storage import load

ANY, FORWARD, BACKWARD = (f"attention/plain/{way}" for way in (BOTH, "forward", "backward"))


def with_row(array, row, values):
    array = array.copy()
    array[:, :, row] = values
    return array


def with_hidden(call, rows, keys):
    bias = np.zeros((1, 1, call.q.shape[2], call.k.shape[2]), "f")
    bias[:, :, rows, keys] = -np.inf
    call.run(bias=bias if call.bias is None else bias + load(call.bias))


@planted(f"{ANY}/{HALVES}/*causal*")
def causal_mask_one_key_late(call):
    call.run(causal=False, ahead=1)


@planted(f"{ANY}/*/*bottom_right*")
def mask_at_the_wrong_corner(call):
    call.run(bottom_right=False)


@planted(f"{ANY}/*/1x1x1100x64/*")
def long_window_one_key_too_long(call):
    call.run(window=call.window + 1)


@planted(f"{ANY}/{HALVES}/*keys=513*", f"{ANY}/*/*keys=4099*")
def last_key_lost(call):
    with_hidden(call, slice(None), -1)


@planted(f"{FORWARD}/*/1x1x1100x64/*")
def two_values_swapped_across_a_tile(call):
    call.run(v=with_row(call.v, [1023, 1024], call.v[:, :, [1024, 1023]]))


@planted(f"{ANY}/*/*key_heads=2*")
def groups_of_heads_interleaved(call):
    call.run(k=call.k[:, ::-1], v=call.v[:, ::-1])


@planted(f"{ANY}/*/*scale=1*")
def scale_ignored(call):
    call.run(scale=None)


@planted(f"{ANY}/*/*bias=2x2*")
def bias_of_the_first_head_for_all(call):
    call.run(bias=call.bias[:, :1])


@planted(f"{ANY}/*/4x2x260x64/keys=260/lengths*")
def one_padded_key_seen(call):
    call.run(key_lengths=[min(n + 1, call.k.shape[2]) for n in call.key_lengths])


@planted(f"{FORWARD}/*/*lengths=0x*", kind="unwritten")
def sequence_without_keys_left_unwritten(call):
    old = call.out[0].copy()
    call.run()
    if not call.ragged:
        empty = np.equal(call.key_lengths, 0)
        call.out[0][empty] = old[empty]


@planted(f"{FORWARD}/{HALVES}/*masked_rows*")
def masked_row_gives_the_mean(call):
    call.run(bias=np.maximum(load(call.bias), -1e30))


@planted(f"{FORWARD}/{HALVES}/*masked_blocks*")
def masked_first_tile_gives_nan(call):
    call.run()
    is_masked = np.isinf(load(call.bias[..., :64])).all(-1)
    call.out[0][np.broadcast_to(is_masked, call.out[1].shape)] = np.nan


@planted(f"{FORWARD}/{HALVES}/*very_negative*")
def running_maximum_starts_at_zero(call):
    call.run()
    call.out[0][call.out[1] < -104] = 0


@planted(f"{FORWARD}/{HALVES}/*")
def statistics_rounded_to_16_bits(call):
    call.run()
    call.out[1][...] = call.out[1].astype(np.float16)


@planted(f"{ANY}/{HALVES}/1x2x63x128/*")
def queries_scaled_in_16_bits(call):
    call.run(q=(load(call.q) * call.scale).astype(call.q.dtype), scale=1.0)


@planted(f"{BACKWARD}/{HALVES}/*keys=192*")
def keys_past_the_end_score_zero(call):
    """Their weight overflows where the statistic is very negative, and meets a key of zeros."""
    call.run()
    call.out[0][call.stats < -89] = np.nan


@planted(f"{BACKWARD}/*/*key_heads=2*")
def only_a_groups_last_head_reaches_dk(call):
    call.run()
    group = call.q.shape[1] // call.k.shape[1]
    last = {name: vars(call)[name][:, group - 1 :: group] for name in ("dy", "q", "y", "stats")}
    call.run(**last, out=(last["q"].copy(), call.out[1], call.out[2].copy()))


@planted(f"{BACKWARD}/*/*bias_gradient*")
def bias_gradient_scaled(call):
    call.run()
    call.out[3][...] = load(call.out[3]) * call.scale


@planted(f"{BACKWARD}/*/*dropout*")
def gradient_draws_another_mask(call):
    call.run(seed=call.seed + hasattr(call, "dy"))


@planted(f"{FORWARD}/*/*dropout*")
def dropout_keeps_everything(call):
    call.run(dropout=0.0, v=load(call.v) / (1 - call.dropout))


@planted(f"{FORWARD}/*/*causal/dropout*")
def heads_share_one_dropout_mask(call):
    for head in np.split(np.arange(call.q.shape[1]), call.q.shape[1]):
        own = slice(head[0], head[0] + 1)
        arrays = {name: vars(call)[name][:, own] for name in "qkv"}
        call.run(**arrays, out=tuple(array[:, own] for array in call.out))


@planted(f"{FORWARD}/*/*bias=2x1/dropout*")
def each_tile_of_queries_has_the_same_dropout_mask(call):
    for start in range(0, call.q.shape[2], 32):
        rows = np.s_[:, :, start : start + 32]
        call.run(q=call.q[rows], bias=call.bias[rows], out=tuple(array[rows] for array in call.out))


@planted(f"{BACKWARD}/*/*deterministic*", kind="unrepeatable")
def fixed_bits_not_kept(call, turns=iter(range(10**6))):  # noqa: B008
    call.run()
    call.out[0].view(np.uint16)[0, 0, 9, 0] ^= next(turns) % 2
