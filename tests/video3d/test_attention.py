"""Packed attention with a prefix, and batched decoding, against each sample as a sequence of its own."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from deixis.engine import runtime
from deixis.engine.progress import silent
from deixis.engine.video3d import kernels
from deixis.engine.video3d.attention import SHARED, Plan
from deixis.engine.video3d.generation import _Decoder, generate_tokens
from deixis.engine.video3d.loading import load_backbone


@given(st.integers(0, 40), st.integers(1, 9), st.lists(st.integers(1, 300), min_size=1, max_size=5))
def test_each_sample_attends_as_if_it_were_alone(prefix_length, shared_count, lengths):
    torch.manual_seed(0)
    device = runtime.device()
    owners = np.repeat(np.arange(SHARED, len(lengths)), [prefix_length + shared_count, *lengths])
    query = torch.randn(1, 6, len(owners), 8, device=device)
    key, value = torch.randn(2, 1, 2, len(owners), 8, device=device)
    prefix = torch.cat([key, value])[None, :, :, :prefix_length] if prefix_length else None
    plan = Plan(owners[prefix_length:], device, prefix)
    output = plan.compute_attention(*(tensor[:, :, prefix_length:] for tensor in (query, key, value)), 0)
    for sample_index in range(len(lengths)):
        rows = np.flatnonzero(np.isin(owners, (SHARED, sample_index)))
        inputs = (tensor[:, :, rows] for tensor in (query, key, value))
        expected = F.scaled_dot_product_attention(*inputs, is_causal=True, enable_gqa=True).transpose(1, 2).flatten(2)
        new_rows = rows[prefix_length:] - prefix_length
        torch.testing.assert_close(output[:, new_rows], expected[:, prefix_length:], atol=1e-4, rtol=0)
        assert plan.positions[new_rows].tolist() == list(range(prefix_length, len(rows)))


def test_the_unfused_kernel_matches_the_fused_one():
    torch.manual_seed(0)
    query, key, value = torch.randn(3, 2, 2, 10, 8, device=runtime.device())
    bias = kernels.build_bias(torch.ones(5, 10, dtype=torch.bool, device=query.device).tril(), torch.float32, 2)
    torch.testing.assert_close(
        kernels.compute_unfused_attention(query, key, value, bias),
        kernels.compute_partial_attention(query, key, value, bias),
    )


@pytest.mark.parametrize("seed", range(3))
@torch.inference_mode()
def test_batched_decoding_matches_recomputing_each_sequence_when_samples_stop_at_different_steps(llava, seed):
    backbone = load_backbone(str(llava), silent, torch.float32)
    rng = np.random.default_rng(seed)
    prefix_ids = rng.integers(256, size=20).tolist()
    prompts = [rng.integers(256, size=length).tolist() for length in (1, 7, 3, 12)]

    def compute_logits(token_ids, context, sample_indices=None):
        return backbone.lm_head(backbone.language.norm(backbone.run(backbone.embed(token_ids), context)))

    def recompute_reply(prompt):
        token_ids = [*prefix_ids, *prompt]
        for _ in range(10):
            token_ids.append(int(compute_logits(token_ids, backbone.following(None, len(token_ids)))[-1].argmax()))
        return token_ids[-10:]

    full_replies = [recompute_reply(prompt) for prompt in prompts]
    stop_id = 260
    stop_steps = torch.tensor([3, 99, 1, 6], device=backbone.device)
    step = torch.zeros((), device=backbone.device)

    def compute_logits_with_stops(token_ids, context, sample_indices):
        logits = compute_logits(token_ids, context)
        logits[:, stop_id] = torch.where(step.add_(1) == stop_steps[sample_indices], torch.inf, -torch.inf)
        return logits

    lengths = [len(prompt) for prompt in prompts]
    prefix = backbone.prefill(backbone.embed(prefix_ids))
    plan = Plan(np.repeat(np.arange(len(prompts)), lengths), backbone.device, prefix, keep=True)
    logits = compute_logits(np.concatenate(prompts), plan)[np.cumsum(lengths) - 1]
    *_, replies = generate_tokens(logits, plan, 10, stop_id, compute_logits_with_stops)
    assert replies == [reply[:length] for reply, length in zip(full_replies, stop_steps.tolist(), strict=True)]


@torch.inference_mode()
def test_a_decoding_step_never_reads_a_value_on_the_host(llava):
    """A CUDA graph cannot contain such a read. On the meta device, which holds no values, it is an error too."""
    backbone = load_backbone(str(llava), silent, torch.float32).to("meta")
    plan = Plan(np.array([0, 0, 1]), backbone.device, backbone.prefill(backbone.embed([1, 2, 3])), keep=True)
    backbone.run(backbone.embed([4, 5, 6]), plan)

    def compute_logits(token_ids, context, _):
        return backbone.lm_head(backbone.run(backbone.embed(token_ids), context))

    decoder = _Decoder(plan, torch.zeros(2, dtype=torch.long, device="meta"), 4, compute_logits)
    assert decoder.decode_next_tokens().shape == (2,)
