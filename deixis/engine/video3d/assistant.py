"""Questions about one scene, for the backbone as it was published: with no 3D encoding and none of our training."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from deixis.engine import cache, runtime
from deixis.engine.objects.crops import Crop
from deixis.engine.progress import Report, silent
from deixis.engine.scene import Scene
from deixis.engine.video3d.attention import AttentionContext, Plan, Prefix
from deixis.engine.video3d.backbone import Backbone
from deixis.engine.video3d.footage import frame_patches, kept_prefix, patches_of, tokens_of
from deixis.engine.video3d.generation import generate_tokens
from deixis.engine.video3d.prompts import MAX_FRAMES, Prompt

_REVISION = 1


class Assistant:
    """The language model's view of a scene. A view is a frame's position, or a crop."""

    def __init__(self, scene: Scene, backbone: Backbone, report: Report) -> None:
        self._scene, self._backbone, self._report = scene, backbone, report
        self._prefix: tuple[list[int], Prefix] | None = None

    def prefix(self, chosen: Sequence[int]) -> Prefix:
        """What the model makes of the chosen frames, in the order that they were taken."""
        frames, known = sorted(chosen[:MAX_FRAMES]), self._prefix

        def tokens() -> Tensor:
            encoded = runtime.in_lanes(self._encode, frames, "Encoding frames", self._report)
            return torch.stack(encoded) if encoded else torch.zeros(0)

        if known is None or known[0] != frames:
            entry = self._entry("prefix", frames)
            self._prefix = known = frames, kept_prefix(entry, tokens, self._backbone, self._report)
        return known[1]

    def reply(
        self, prompt: Prompt, views: Sequence[int | Crop], chosen: Sequence[int], on_words: Callable[[str], None]
    ) -> str:
        """Answer from `views` alone or, if there are none, from the prefix of all the chosen frames.

        A model this small loses one object among thirty frames, so a question about an object gets only its views.
        """
        pictures = [self._encode(view) for view in views]
        return reply(self._backbone, prompt, pictures, None if views else self.prefix(chosen), on_words)

    def _encode(self, view: int | Crop) -> Tensor:
        def compute() -> cache.Arrays:
            scene, backbone = self._scene, self._backbone
            patches = (
                patches_of(view.read(scene), backbone)
                if isinstance(view, Crop)
                else frame_patches(scene, view, backbone)
            )
            return {"tokens": runtime.to_numpy(tokens_of(patches[None], backbone)[0])}

        return torch.from_numpy(cache.arrays(self._entry("tokens", view), compute)["tokens"])

    def _entry(self, kind: str, *key: object) -> Path:
        return cache.entry(kind, _REVISION, self._scene.key, self._backbone.key, self._backbone.dtype, *key)


@torch.inference_mode()
def replies(
    backbone: Backbone, prompts: Sequence[Prompt], prefix: Prefix, on_words: Callable[[str], None] = silent
) -> list[str]:
    """To several prompts at once, about what the prefix holds. `on_words` follows the first."""
    turns = [
        [*backbone.words(one.request).ids, *backbone.markup(backbone.CLOSING), *backbone.words(one.opening).ids]
        for one in prompts
    ]
    lengths = [len(turn) for turn in turns]
    plan = Plan(np.repeat(np.arange(len(turns)), lengths), backbone.device, prefix, keep=True)

    def compute_logits(
        token_ids: Tensor, context: AttentionContext, _: object = None, rows: np.ndarray | slice = slice(None)
    ) -> Tensor:
        return backbone.lm_head(backbone.language.norm(backbone.run(backbone.embed(token_ids), context)[rows]))

    first_logits = compute_logits(torch.from_numpy(np.concatenate(turns)), plan, rows=np.cumsum(lengths) - 1)
    max_token_count = max(prompt.most_tokens for prompt in prompts)
    trimmed = [(one.opening.strip(), False) for one in prompts]
    for ids in generate_tokens(first_logits, plan, max_token_count, backbone.stop_id, compute_logits):
        trimmed = [one.trim(backbone.tokenizer.decode(own).strip()) for one, own in zip(prompts, ids, strict=True)]
        on_words(trimmed[0][0])
        if all(finished for _, finished in trimmed):
            break
    return [words for words, _ in trimmed]


@torch.inference_mode()
def reply(
    backbone: Backbone,
    prompt: Prompt,
    pictures: Sequence[Tensor],
    prefix: Prefix | None,
    on_words: Callable[[str], None],
) -> str:
    """Answer about some encoded pictures or, if there are none, about what the prefix holds."""
    if prefix is None:
        opening = backbone.embed(backbone.markup(backbone.OPENING))
        prefix = backbone.prefill(torch.cat([opening, backbone.framed(torch.stack(list(pictures)))]))
    return replies(backbone, [prompt], prefix, on_words)[0]


def caption(backbone: Backbone, picture: Image.Image, prompt: Prompt) -> str:
    return reply(backbone, prompt, list(tokens_of(patches_of(picture, backbone)[None], backbone)), None, silent)
