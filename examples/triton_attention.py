"""A Triton attention, forward only, as a target. From this folder:

cudnn-conformance run 'attention/plain/forward/*' --target triton_attention

`attention` has no keyword for a bias, a window, dropout or a length for each sequence, so the
suite reports the cases that need one as unsupported.
"""

import triton
import triton.language as tl

ARRAYS = "torch"
DTYPES = ["float16", "bfloat16"]

TILE = 32  # queries in a program, and keys in a step
LARGEST_SIZE = 128


def attention(q, k, v, *, scale, causal, out):
    (batch, heads, queries, size), (_, key_heads, keys, value_size) = q.shape, v.shape
    if max(size, value_size) > LARGEST_SIZE:
        raise NotImplementedError(f"a head's size is at most {LARGEST_SIZE}")
    y, stats = out
    kernel[(batch * heads * triton.cdiv(queries, TILE),)](
        *(q, k, v, y, stats),
        *(*q.stride(), *k.stride(), *v.stride(), *y.stride(), *stats.stride()),
        *(heads, heads // key_heads, queries, keys, size, value_size),
        0 if causal else keys,
        scale,
        TILE=TILE,
        WIDTH=64 if max(size, value_size) <= 64 else LARGEST_SIZE,
    )


@triton.jit
def tile(start, rows, row_step, row_count, columns, column_step, column_count):
    """The addresses of a tile of a matrix, and which of them are within it."""
    addresses = start + rows[:, None].to(tl.int64) * row_step
    addresses += columns[None, :].to(tl.int64) * column_step
    return addresses, (rows[:, None] < row_count) & (columns[None, :] < column_count)


# The suite tries many shapes. This way the kernel compiles once for each dtype and width.
@triton.jit(do_not_specialize=range(31))
def kernel(
    q, k, v, y, stats,
    q_entry, q_head, q_row, q_column,
    k_entry, k_head, k_row, k_column,
    v_entry, v_head, v_row, v_column,
    y_entry, y_head, y_row, y_column,
    stats_entry, stats_head, stats_row,
    heads, group, queries, keys, size, value_size,
    ahead,  # how many keys past its own a query sees
    scale,
    TILE: tl.constexpr,
    WIDTH: tl.constexpr,
):  # fmt: skip
    tiles = tl.cdiv(queries, TILE)
    first = tl.program_id(0) % tiles * TILE
    matrix = (tl.program_id(0) // tiles).to(tl.int64)
    entry, head = matrix // heads, matrix % heads
    q += entry * q_entry + head * q_head
    k += entry * k_entry + head // group * k_head
    v += entry * v_entry + head // group * v_head
    y += entry * y_entry + head * y_head
    stats += entry * stats_entry + head * stats_head
    rows, columns = first + tl.arange(0, TILE), tl.arange(0, WIDTH)

    q_at, q_mask = tile(q, rows, q_row, queries, columns, q_column, size)
    q_tile = tl.load(q_at, q_mask, 0.0)
    top = tl.full([TILE], -float("inf"), tl.float32)
    total = tl.zeros([TILE], tl.float32)
    sums = tl.zeros([TILE, WIDTH], tl.float32)
    for start in range(0, tl.minimum(keys, first + TILE + ahead), TILE):
        key_rows = start + tl.arange(0, TILE)
        k_at, k_mask = tile(k, columns, k_column, size, key_rows, k_row, keys)
        v_at, v_mask = tile(v, key_rows, v_row, keys, columns, v_column, value_size)
        scores = tl.dot(q_tile, tl.load(k_at, k_mask, 0.0)) * scale
        scores = tl.where(key_rows[None, :] < keys, scores, -float("inf"))
        scores = tl.where(key_rows[None, :] <= rows[:, None] + ahead, scores, -float("inf"))
        # Every query sees key 0, so its maximum is finite from the first step on.
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, shrink = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        total = total * shrink + tl.sum(weights, 1)
        sums *= shrink[:, None]
        sums = tl.dot(weights.to(q_tile.dtype), tl.load(v_at, v_mask, 0.0), sums)
        top = new_top

    y_at, y_mask = tile(y, rows, y_row, queries, columns, y_column, value_size)
    tl.store(y_at, sums / total[:, None], y_mask)
    tl.store(stats + rows.to(tl.int64) * stats_row, top + tl.log(total), rows < queries)
