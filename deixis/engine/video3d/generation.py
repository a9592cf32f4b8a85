"""Greedy decoding of a batch of samples, with a preallocated key-value cache. On CUDA, a step is one graph replay."""

import functools
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from deixis.engine.video3d import kernels
from deixis.engine.video3d.attention import SHARED, AttentionContext, Plan

_EAGER_STEP_COUNT = 2
"""Capturing a graph costs about as much as this many steps, which many answers do not exceed."""

type LogitsFunction = Callable[[Tensor, AttentionContext, Tensor], Tensor]
"""The next logits, from the last token ids, their context and their sample indices. It must stay on the device."""


@torch.inference_mode()
def generate_tokens(
    logits: Tensor, plan: Plan, max_token_count: int, stop_id: int, compute_logits: LogitsFunction
) -> Iterator[list[list[int]]]:
    """Continue each sample of the finished pass `plan` from its `logits`, yielding every sample's ids at each step."""
    replies: list[list[int]] = [[] for _ in logits]
    sample_indices = np.arange(len(logits))
    active = np.ones(len(logits), bool)
    token_ids = logits.argmax(dim=-1)
    decoder = None
    for step in range(1, max_token_count + 1):
        host_ids = token_ids.cpu().numpy()
        active &= host_ids != stop_id
        if not active.any():
            return
        for sample_index, token_id in zip(sample_indices[active], host_ids[active].tolist(), strict=True):
            replies[sample_index].append(token_id)
        yield replies
        if step == max_token_count:
            return
        decoder = decoder or _Decoder(plan, token_ids, max_token_count, compute_logits)
        # A GPU computes finished samples at no extra cost, and its graph needs fixed shapes.
        if not logits.is_cuda and 2 * active.sum() <= len(active):
            decoder.select_samples(torch.from_numpy(active))
            sample_indices = sample_indices[active]
            active = active[active]
        token_ids = decoder.decode_next_tokens()


class _Decoder:
    """An `AttentionContext` with one new token for each sample. A step changes only the contents of its tensors."""

    def __init__(self, plan: Plan, token_ids: Tensor, step_count: int, compute_logits: LogitsFunction) -> None:
        device = token_ids.device
        key_values = torch.stack(plan.key_values)
        self._prefix = key_values[:, :, :, : plan.shared_count] if plan.prefix is None else plan.prefix
        first_index = plan.shared_count if plan.prefix is None else 0
        sample_rows = [
            np.flatnonzero(np.isin(plan.owners, (SHARED, sample_index)))[first_index:]
            for sample_index in range(len(token_ids))
        ]
        # Samples are padded on the left, so that all write to the same slot.
        prompt_length = max(map(len, sample_rows))
        padded_rows = [np.pad(rows, (prompt_length - len(rows), 0), constant_values=-1) for rows in sample_rows]
        row_indices = torch.from_numpy(np.stack(padded_rows)).to(device)
        self._cache = F.pad(key_values[:, :, :, row_indices].transpose(2, 3), (0, 0, 0, step_count)).contiguous()
        """(layers, 2, samples, key heads, slots, head width)."""
        self._mask = F.pad(row_indices >= 0, (0, step_count))
        self._slot = torch.tensor([prompt_length], device=device)
        self._bias: Tensor | None = None
        self.positions = self._mask.sum(dim=1) + self._prefix.shape[3]
        self._token_ids = token_ids.clone()
        self._sample_indices = torch.arange(len(token_ids), device=device)
        self._compute_logits = compute_logits
        self._finished_step_count = 0
        self._graph: torch.cuda.CUDAGraph | None = None

    def compute_attention(self, query: Tensor, key: Tensor, value: Tensor, layer_index: int) -> Tensor:
        sample_count = query.shape[2]
        group_size = query.shape[1] // key.shape[1]
        if self._bias is None:
            self._bias = kernels.build_bias(self._mask[:, None, None], value.dtype, group_size)
        cache = self._cache[layer_index]
        cache.index_copy_(3, self._slot, torch.cat([key, value]).transpose(1, 2)[:, :, :, None])
        queries = kernels.fold_query_groups(query, group_size)

        def split_samples(folded: Tensor) -> Tensor:
            return folded[0].unflatten(1, (sample_count, group_size)).transpose(0, 1)

        over_prefix = kernels.compute_partial_attention(queries, *self._prefix[layer_index].split(1))
        over_cache = kernels.compute_partial_attention(split_samples(queries), cache[0], cache[1], self._bias)
        output = kernels.merge_attention(kernels.PartialAttention(*map(split_samples, over_prefix)), over_cache)
        return output.reshape(1, sample_count, -1)

    def select_samples(self, keep_mask: Tensor) -> None:
        self._cache = self._cache[:, :, keep_mask]
        self._mask = self._mask[keep_mask]
        self.positions = self.positions[keep_mask]
        self._token_ids = self._token_ids[keep_mask]
        self._sample_indices = self._sample_indices[keep_mask]

    def decode_next_tokens(self) -> Tensor:
        """The next token id of each sample."""
        if self._token_ids.is_cuda and self._finished_step_count == _EAGER_STEP_COUNT:
            self._graph = _get_graph_recorder().capture_graph(self._run_step)
        if self._graph:
            self._graph.replay()
        else:
            self._run_step()
        self._finished_step_count += 1
        return self._token_ids

    def _run_step(self) -> None:
        self._mask.index_fill_(1, self._slot, True)
        self._bias = None
        self._token_ids.copy_(self._compute_logits(self._token_ids, self, self._sample_indices).argmax(dim=-1))
        self._slot += 1
        self.positions += 1


class _GraphRecorder:
    """Captures every graph on one stream and into one memory pool, so that memory does not grow with each answer."""

    def __init__(self) -> None:
        self._stream = torch.cuda.Stream()
        self._last_graph: torch.cuda.CUDAGraph | None = None
        """Keeps the pool alive."""

    def capture_graph(self, run_step: Callable[[], None]) -> torch.cuda.CUDAGraph:
        """`run_step` is recorded, not executed. `torch.cuda.graph` would also empty the allocator's cache."""
        graph = torch.cuda.CUDAGraph()
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            graph.capture_begin(self._last_graph.pool() if self._last_graph else None, "thread_local")
            try:
                run_step()
            finally:
                graph.capture_end()
        self._last_graph = graph
        return graph


@functools.cache
def _get_graph_recorder() -> _GraphRecorder:
    return _GraphRecorder()
