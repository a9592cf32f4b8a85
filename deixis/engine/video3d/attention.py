"""Attention in a packed sequence: many samples follow the same shared tokens, and none attends to another."""

import itertools
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from deixis.engine.video3d import kernels

SHARED = -1
_BLOCK_SIZES = {"cuda": 512}
_DEFAULT_BLOCK_SIZE = 96
"""Samples are attended in blocks of about this many tokens, so that the cost is not quadratic in their number."""

type Prefix = Tensor
"""(layers, 2, key heads, tokens, head width): keys and values that every later token attends to. Never modified."""


class AttentionContext(Protocol):
    """What the language model needs to know about the tokens of one forward pass."""

    positions: Tensor

    def compute_attention(self, query: Tensor, key: Tensor, value: Tensor, layer_index: int) -> Tensor:
        """(1, tokens, heads * head width), from three tensors of shape (1, heads, tokens, head width)."""


class _Block(NamedTuple):
    start: int
    end: int
    mask: Tensor
    """(end - start, keys). The keys are the shared tokens before `start`, then the block's tokens."""


def get_prefix_length(prefix: Prefix | None) -> int:
    return 0 if prefix is None else prefix.shape[3]


class Plan:
    """The attention pattern of one forward pass. The prefix is read in place, never concatenated to the new keys."""

    def __init__(
        self, owners: np.ndarray, device: torch.device, prefix: Prefix | None = None, keep: bool = False
    ) -> None:
        """`owners` has the sample index of each token after `prefix`, or SHARED for the leading ones.

        With `keep`, each layer's new keys and values are appended to `key_values`.
        """
        self.owners = owners
        self.prefix = prefix
        self.shared_count = int((owners == SHARED).sum())
        self.key_values: list[Tensor] = []
        self._keep = keep
        self._biases: list[Tensor] = []

        order = np.argsort(owners, kind="stable")
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(owners)) - np.searchsorted(owners[order], owners[order])
        positions = get_prefix_length(prefix) + ranks + self.shared_count * (owners != SHARED)
        self.positions = torch.from_numpy(positions).to(device)

        block_size = _BLOCK_SIZES.get(device.type, _DEFAULT_BLOCK_SIZE)
        sample_starts = np.flatnonzero(np.diff(owners, prepend=SHARED))
        _, first_samples = np.unique((sample_starts - self.shared_count) // block_size, return_index=True)
        block_starts = sample_starts[first_samples].tolist()
        if prefix is not None:  # The shared tokens are then few, and join the first block.
            block_starts[:1] = [0]
        device_owners = torch.from_numpy(owners).to(device)
        boundaries = itertools.pairwise([*block_starts, len(owners)])
        self._blocks = [self._build_block(device_owners, start, end) for start, end in boundaries]

    def compute_attention(self, query: Tensor, key: Tensor, value: Tensor, layer_index: int) -> Tensor:
        query = query.to(value.dtype)
        key_values = torch.cat([key.to(value.dtype), value])
        if self._keep:
            self.key_values.append(key_values)
        group_size = query.shape[1] // key.shape[1]
        if not self._biases:
            self._biases = [kernels.build_bias(block.mask, value.dtype, group_size) for block in self._blocks]
        outputs = []
        if self.prefix is None:
            keys, values = key_values[:, :, : self.shared_count].split(1)
            shared_queries = query[:, :, : self.shared_count]
            output = F.scaled_dot_product_attention(shared_queries, keys, values, is_causal=True, enable_gqa=True)
            outputs.append(output.transpose(1, 2).flatten(2))
        for block, bias in zip(self._blocks, self._biases, strict=True):
            queries = kernels.fold_query_groups(query[:, :, block.start : block.end], group_size)
            keys, values = self._select_keys(key_values, block).split(1)
            if self.prefix is None:
                output = kernels.compute_masked_attention(queries, keys, values, bias)
            else:
                output = kernels.merge_attention(
                    kernels.compute_partial_attention(queries, *self.prefix[layer_index].split(1)),
                    kernels.compute_partial_attention(queries, keys, values, bias),
                )
            outputs.append(kernels.unfold_query_groups(output, group_size))
        return outputs[0] if len(outputs) == 1 else torch.cat(outputs, dim=1)

    def _build_block(self, owners: Tensor, start: int, end: int) -> _Block:
        indices = torch.arange(end, device=owners.device)
        queries = indices[start:, None]
        keys = torch.cat([indices[: min(self.shared_count, start)], indices[start:]])
        same_sample = (owners[keys] == SHARED) | (owners[keys] == owners[queries])
        return _Block(start, end, (keys <= queries) & same_sample)

    def _select_keys(self, key_values: Tensor, block: _Block) -> Tensor:
        if block.start <= self.shared_count:
            return key_values[:, :, : block.end]
        return torch.cat([key_values[:, :, : self.shared_count], key_values[:, :, block.start : block.end]], dim=2)
