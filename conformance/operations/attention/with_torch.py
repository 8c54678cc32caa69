"""Attention for the PyTorch targets, on the fused kernel that PyTorch would pick.

Each sequence is a call of its own, and a mask that PyTorch lacks becomes a bias.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend

from conformance.operations.attention.with_numpy import Settings
from conformance.targets.torch import decline, store

_BIAS_ALIGNMENT = 16  # elements in a row, for the memory-efficient kernel


def _fused(own: list[Any], bias: Any, share: float, causal: bool, scale: Any) -> Any:
    """The output and the statistics, which `scaled_dot_product_attention` would keep to itself."""
    (q, k, v), aten = own, torch.ops.aten
    is_grouped = q.shape[1] != k.shape[1]
    given = q, k, v, bias, share, causal
    choice = SDPBackend(aten._fused_sdp_choice(*given, scale=scale, enable_gqa=is_grouped))
    decline(choice in (SDPBackend.MATH, SDPBackend.ERROR), "fused kernel for this attention")
    if q.is_cpu:
        kernel = aten._scaled_dot_product_flash_attention_for_cpu
        return kernel(q, k, v, share, causal, attn_mask=bias, scale=scale)
    if choice == SDPBackend.FLASH_ATTENTION:
        decline(q.shape[3] % 8, "flash kernel for such a size, without a padded copy")
        return aten._scaled_dot_product_flash_attention(q, k, v, share, causal, scale=scale)[:2]
    name = "cudnn" if choice == SDPBackend.CUDNN_ATTENTION else "efficient"
    kernel = getattr(aten, f"_scaled_dot_product_{name}_attention")
    return kernel(q, k, v, bias, True, share, causal, scale=scale)[:2]


def _calls(tensors: list[Tensor], settings: Settings) -> Iterator[tuple[Any, ...]]:
    """For each call: where its queries and keys lie, its q, k and v, and its two outputs."""
    q, k, _ = tensors
    parts: list[tuple[slice, ...]] = [(slice(None), slice(q.shape[2]), slice(k.shape[2]))]
    if settings.lengths or settings.key_lengths:
        parts = [(slice(entry, entry + 1), *rows) for entry, *rows in settings.sequences(q, k)]
    torch.manual_seed(settings.seed)
    for number, (entries, queries, keys) in enumerate(parts):
        of_queries, of_keys = (entries, slice(None), queries), (entries, slice(None), keys)
        places = of_queries, of_keys, of_keys
        own = [t[at].detach().requires_grad_() for t, at in zip(tensors, places, strict=True)]
        decline(not all(tensor.numel() for tensor in own), "fused kernel for an empty sequence")
        bias, causal = _bias(settings, own, number if len(parts) > 1 else None)
        yield places, own, *_fused(own, bias, settings.dropout, causal, settings.scale)


def _bias(settings: Settings, own: list[Any], number: int | None) -> Any:
    """A sequence's bias, and whether PyTorch's own causal mask serves."""
    (*leading, queries, _), keys = own[0].shape, own[1].shape[2]
    is_banded = settings.window or settings.ahead is not None or settings.bottom_right
    if settings.bias is None and not is_banded:
        return None, settings.causal
    bias = own[0].new_zeros((1, 1, queries, keys)) if settings.bias is None else settings.bias
    bias = bias if number is None else bias[number % len(bias)][None]
    hidden = torch.from_numpy(settings.hidden(np.arange(queries), queries, keys))
    values = bias[..., :queries, :keys].masked_fill(hidden.to(bias.device), -math.inf)
    room = own[0].new_empty((*values.shape[:3], keys + -keys % _BIAS_ALIGNMENT))
    return room[..., :keys].copy_(values).expand(*leading, -1, -1), False


def attention(q: Tensor, k: Tensor, v: Tensor, *, out: Any, **keywords: Any) -> None:
    for (at, *_), _, y, stats in _calls([q, k, v], Settings(**keywords)):
        store(y, out[0][at])
        store(stats.flatten(2)[..., : y.shape[2]], out[1][at])


def attention_backward(
    dy: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    y: Tensor,
    stats: Tensor,
    *,
    deterministic: bool,
    out: Any,
    **keywords: Any,
) -> None:
    decline(len(out) > 3 or deterministic, "fused kernel here for a bias's gradient or fixed bits")
    for places, own, its_y, its_stats in _calls([q, k, v], Settings(**keywords)):
        at = places[0]
        its_y.data.copy_(y[at])  # the gradient is to start from the case's own
        its_stats.data.flatten(2)[..., : its_y.shape[2]].copy_(stats[at])
        gradients = torch.autograd.grad(its_y, own, dy[at])
        for gradient, tensor, place in zip(gradients, out, places, strict=True):
            store(gradient, tensor[place])
