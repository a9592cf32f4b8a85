"""Any chat model that transformers can run."""

from collections.abc import Sequence
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from deixis.engine import hub, runtime
from deixis.engine.errors import ModelError
from deixis.engine.progress import Report

Turns = list[dict[str, str]]
_BATCH = 16


class Chat:
    def __init__(self, name: str, report: Report) -> None:
        """`name` is a model's folder, or its name on the hub."""
        folder = Path(name).expanduser()
        folder = folder if folder.is_dir() else hub.whole_model(name, "rephrases", report)
        self._model = runtime.load(AutoModelForCausalLM, folder, runtime.fast_dtype(), trust_remote_code=False)
        self._tokenizer = AutoTokenizer.from_pretrained(folder, padding_side="left", trust_remote_code=False)
        self._tokenizer.pad_token = self._tokenizer.pad_token or self._tokenizer.eos_token
        if not self._tokenizer.chat_template:
            raise ModelError(f"{name} is not a chat model: it has no chat template.")

    @torch.inference_mode()
    def __call__(self, conversations: Sequence[Turns]) -> list[str]:
        """One line of the next turn of each, decoded greedily, and at most about twice as long as the last turn."""
        replies: list[str] = []
        for start in range(0, len(conversations), _BATCH):
            few = conversations[start : start + _BATCH]
            inputs = self._tokenizer.apply_chat_template(
                few, add_generation_prompt=True, padding=True, return_dict=True, return_tensors="pt"
            ).to(runtime.device())
            most = 2 * max(len(self._tokenizer.encode(turns[-1]["content"])) for turns in few) + 8
            tokens = self._model.generate(
                **inputs,
                max_new_tokens=most,
                do_sample=False,
                stop_strings=["\n"],
                tokenizer=self._tokenizer,
                pad_token_id=self._tokenizer.pad_token_id,
            )
            replies += self._tokenizer.batch_decode(tokens[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        return replies
