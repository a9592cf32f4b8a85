"""Video-3D LLM's inference through the API, beside transformers reading all the frames for each query."""

import copy
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from unittest.mock import patch

import torch
from common import median_seconds, row, scratch
from torch import Tensor
from transformers import Qwen2Config, Qwen2ForCausalLM

import deixis
from deixis.engine import runtime
from deixis.engine.models import Models
from deixis.engine.scene.opening import open_scene
from deixis.engine.video3d import turns
from deixis.engine.video3d.config import settings_in
from deixis.engine.video3d.watcher import Watcher

QUESTION = "What is next to the sofa?"


def reset_peak_memory() -> None:
    if torch.cuda.is_available():
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()


def report_peak_memory(label: str) -> None:
    if torch.cuda.is_available():
        row(f"{label}: peak memory allocated", f"{torch.cuda.max_memory_allocated() / 1e9:.1f} GB")
        row(f"{label}: peak memory reserved", f"{torch.cuda.max_memory_reserved() / 1e9:.1f} GB")


class Baseline:
    """transformers' Qwen2 on the same weights. The images and positions are on the device before the clock starts."""

    def __init__(self, predictor: Watcher, checkpoint_directory: Path) -> None:
        self.model = predictor._model
        self._objects = predictor._objects
        backbone = self.model.backbone
        self._pixels = runtime.pixels(predictor._footage.pictures, (backbone.grid.side,) * 2)
        self._positions = predictor._from_origin(predictor._footage.places)
        with torch.device("meta"):
            self.qwen = Qwen2ForCausalLM(Qwen2Config(**settings_in(checkpoint_directory))).eval()
        weights = backbone.language.state_dict(prefix="model.") | backbone.lm_head.state_dict(prefix="lm_head.")
        self.qwen.load_state_dict(weights, assign=True)
        self.qwen.model.rotary_emb = type(self.qwen.model.rotary_emb)(self.qwen.config).to(backbone.device)

    def embed_prompt(self, turn: turns.Turn) -> Tensor:
        model = self.model
        backbone = model.backbone
        video = backbone.framed(model.placed(backbone.tokens(backbone.patches(self._pixels)), self._positions))
        start = torch.cat([backbone.embed(turns.opening_of(turn)), video])
        return torch.cat([start, model.embedded([turn], turns.packed([turn], len(start)), self._objects)])[None]

    def compute_state(self, turn: turns.Turn) -> Tensor:
        """The hidden state at `<ground>`."""
        embeddings = self.embed_prompt(turn).to(self.qwen.dtype)
        return self.qwen.model(inputs_embeds=embeddings, use_cache=False).last_hidden_state[:, -1].float()

    def compute_scores(self, turn: turns.Turn) -> Tensor:
        model = self.model
        keys = model.grounding.keys(model.object_features(self._objects.looks, self._objects.centres))
        return model.grounding(self.compute_state(turn), keys)[0].cpu()

    def time_generation(self, embeddings: Tensor, token_count: int) -> float:
        options = {"min_new_tokens": token_count, "max_new_tokens": token_count, "do_sample": False, "pad_token_id": 0}
        return median_seconds(lambda: self.qwen.generate(inputs_embeds=embeddings, **options).cpu(), 3)

    def convert_to_float32(self) -> Baseline:
        reference = copy.copy(self)
        reference.qwen = copy.deepcopy(self.qwen).float()
        return reference


@torch.inference_mode()
def measure_inference(
    checkpoint_directory: Path, dataset: Path, texts: Sequence[str], frame_count: int, profile: Callable[..., None]
) -> None:
    """`dataset` has one scene. `profile(label, function)` is offered each measured operation."""
    model_name = str(checkpoint_directory)
    sampling = deixis.Sampling(frame_count)
    (scene_path,) = dataset.glob("scenes/*.h5")
    models = Models()

    def answer_new_scene() -> deixis.Session:
        with scratch():
            session = deixis.Session(open_scene(scene_path), sampling, models=models)
            session.ask(texts[0], task="ground", model=model_name)
        return session

    reset_peak_memory()
    row("Loading the model, to its first answer", f"{median_seconds(answer_new_scene, 1):.1f} s")
    row("A new scene to its first answer", f"{median_seconds(answer_new_scene):.2f} s")
    profile("new scene", answer_new_scene)

    session = deixis.Session(open_scene(scene_path), sampling, models=models)
    pending_texts = iter(texts)

    def ground_next_text() -> None:
        session.ask(next(pending_texts), task="ground", model=model_name)

    ground_next_text()
    row("Frames read", str(len(session.frames().order)))
    row("A further grounding query", f"{1000 * median_seconds(ground_next_text, 50):.1f} ms")
    profile("query", ground_next_text)

    def time_tokens() -> list[float]:
        timestamps: list[float] = []
        session.ask(
            QUESTION, task="question", model=model_name, on_words=lambda _: timestamps.append(time.perf_counter())
        )
        return timestamps

    replies = [time_tokens() for _ in range(5)]
    token_count = len(replies[0])
    rate = statistics.median((token_count - 1) / (timestamps[-1] - timestamps[0]) for timestamps in replies)
    row(f"Decoding {token_count} tokens", f"{rate:.0f} tokens/s")
    profile("decoding", time_tokens)

    def evaluate_dataset() -> int:
        with scratch() as directory, patch("deixis.engine.evaluation.running.Models", lambda: models):
            return deixis.evaluate(dataset, None, directory / "run.jsonl", model=model_name, sampling=sampling)["count"]

    start_time = time.perf_counter()
    case_count = evaluate_dataset()
    row(f"eval of {case_count} queries", f"{case_count / (time.perf_counter() - start_time):.0f} queries/s")
    report_peak_memory("Inference")
    profile("eval", evaluate_dataset)

    predictor = session._experts.get(model_name, "ground")
    baseline = Baseline(predictor, checkpoint_directory)
    grounding_turns = [predictor._turn("ground", text, None, None) for text in texts[:64]]
    question_turn = predictor._turn("question", QUESTION, None, None)
    baseline.compute_scores(grounding_turns[0])
    seconds = median_seconds(lambda: baseline.compute_scores(grounding_turns[0]))
    row("Baseline: a grounding query", f"{1000 * seconds:.0f} ms")
    embeddings = baseline.embed_prompt(question_turn)
    seconds = baseline.time_generation(embeddings, token_count) - baseline.time_generation(embeddings, 1)
    row("Baseline: decoding with generate", f"{(token_count - 1) / seconds:.0f} tokens/s")
    _compare_outputs(predictor, baseline, grounding_turns, question_turn)


def _compare_outputs(
    predictor: Watcher, baseline: Baseline, grounding_turns: list[turns.Turn], question_turn: turns.Turn
) -> None:
    """Both paths against transformers in float32. The baseline's own error is the tolerance of its precision."""
    model = predictor._model
    reference = baseline.convert_to_float32()
    indices = [0, len(grounding_turns) // 2, len(grounding_turns) - 1]
    expected = torch.cat([reference.compute_state(grounding_turns[index]) for index in indices])

    def read_turns(batch: list[turns.Turn]) -> object:
        return model.read(batch, predictor._objects, None, predictor._prefix)

    states = {
        "baseline": torch.cat([baseline.compute_state(grounding_turns[index]) for index in indices]),
        "one query": torch.cat([read_turns([grounding_turns[index]]).asked for index in indices]),
        "a batch": read_turns(grounding_turns).asked[indices],
    }
    errors = {name: float((state - expected).norm() / expected.norm()) for name, state in states.items()}
    for name, error in errors.items():
        row(f"Relative error of the state at <ground>, {name}", f"{error:.2g}")
    assert max(errors.values()) <= 2 * errors["baseline"] + 1e-4, errors

    batch = [question_turn, *grounding_turns[:3]]
    *_, graph_ids = model.generate(read_turns(batch), 32)
    with patch("deixis.engine.video3d.generation._EAGER_STEP_COUNT", -1):
        *_, eager_ids = model.generate(read_turns(batch), 32)
    assert graph_ids == eager_ids
    token_ids = torch.tensor(graph_ids[0], device=model.backbone.device)
    embeddings = torch.cat([baseline.embed_prompt(question_turn), model.backbone.embed(token_ids[None, :-1])], dim=1)
    logits = reference.qwen(inputs_embeds=embeddings.float(), logits_to_keep=len(token_ids)).logits[0]
    baseline_logits = baseline.qwen(inputs_embeds=embeddings, logits_to_keep=len(token_ids)).logits[0]
    shortfall = float((logits.amax(dim=1) - logits.gather(1, token_ids[:, None])[:, 0]).max())
    tolerance = float((logits - baseline_logits).abs().max())
    row("Largest logit gap from a decoded token to float32's best", f"{shortfall:.2g}")
    row("Largest logit error of the baseline", f"{tolerance:.2g}")
    assert shortfall <= 2 * tolerance + 1e-4
