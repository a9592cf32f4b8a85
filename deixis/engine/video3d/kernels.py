"""Fused attention kernels, and attention computed in two parts that are merged by their softmax normalisers.

Tensors are (batch, heads, rows, head width). The query heads that share a key head are folded into its rows, so that
every kernel supports grouped-query attention and reads each key once.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from deixis.engine import runtime

_ALIGNMENT = 8
"""CUDA's kernels need the head width, and the row stride of a bias, to be multiples of this."""
_SHAPE_INDEPENDENT_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
"""cuDNN builds an execution plan for each new shape, which takes longer than the attention."""


class PartialAttention(NamedTuple):
    """Attention over a subset of the keys."""

    output: Tensor
    log_sum_exp: Tensor
    """(batch, heads, rows): the logarithm of the softmax denominator."""


def fold_query_groups(query: Tensor, group_size: int) -> Tensor:
    """(batch, heads, tokens, width) to (batch, heads / group_size, tokens * group_size, width)."""
    return query.unflatten(1, (-1, group_size)).transpose(2, 3).flatten(2, 3)


def unfold_query_groups(output: Tensor, group_size: int) -> Tensor:
    """(batch, key heads, tokens * group_size, width) to (batch, tokens, heads * width)."""
    return output.unflatten(2, (-1, group_size)).transpose(1, 2).flatten(2)


def build_bias(mask: Tensor, dtype: torch.dtype, group_size: int) -> Tensor:
    """The additive form of a (..., tokens, keys) `mask`, with a row for each folded query."""
    key_count = mask.shape[-1]
    rows = F.pad(mask, (0, -key_count % _ALIGNMENT)).repeat_interleave(group_size, dim=-2)
    return torch.zeros_like(rows, dtype=dtype).masked_fill_(~rows, -torch.inf)[..., :key_count]


def compute_masked_attention(query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
    """Differentiable attention, for lengths that differ from call to call."""
    with sdpa_kernel(_SHAPE_INDEPENDENT_BACKENDS):
        return F.scaled_dot_product_attention(query, key, value, bias)


def compute_partial_attention(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None = None
) -> PartialAttention:
    """For inference. The operators behind `scaled_dot_product_attention` return the normaliser that it discards."""
    operators = torch.ops.aten
    row_count, head_width = query.shape[2:]
    if bias is not None:
        bias = bias.expand(*query.shape[:3], -1)
    if query.is_cpu:
        output, log_sum_exp = operators._scaled_dot_product_flash_attention_for_cpu(query, key, value, attn_mask=bias)
    elif not query.is_cuda or head_width % _ALIGNMENT:
        return compute_unfused_attention(query, key, value, bias)
    elif bias is None and query.dtype == runtime.fast_dtype() == torch.bfloat16:
        output, log_sum_exp, *_ = operators._scaled_dot_product_flash_attention(query, key, value)
    else:
        output, log_sum_exp, *_ = operators._scaled_dot_product_efficient_attention(query, key, value, bias, True)
    return PartialAttention(output, log_sum_exp[..., :row_count])


def compute_unfused_attention(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None) -> PartialAttention:
    """`compute_partial_attention` for devices and head widths that have no fused kernel."""
    scores = query.float() @ key.float().mT * query.shape[-1] ** -0.5
    if bias is not None:
        scores += bias
    return PartialAttention(scores.softmax(dim=-1).to(value.dtype) @ value, scores.logsumexp(dim=-1))


def merge_attention(first: PartialAttention, second: PartialAttention) -> Tensor:
    """The attention over the union of two disjoint sets of keys."""
    second_weight = (second.log_sum_exp - first.log_sum_exp).sigmoid()
    return torch.lerp(first.output, second.output, second_weight[..., None].to(first.output.dtype))
