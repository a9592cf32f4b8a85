"""SynFormer3D's course: its model, its lessons and its validation, for the trainer to run."""

from collections import Counter, defaultdict
from pathlib import Path

import msgspec
import torch
from torch import Tensor, nn

from deixis.engine import cache
from deixis.engine.checkpoints import checkpoint
from deixis.engine.errors import DeixisError
from deixis.engine.notes import emit_note
from deixis.engine.progress import Report
from deixis.engine.synformer3d.config import Card
from deixis.engine.synformer3d.layers import Layer
from deixis.engine.synformer3d.model import SynFormer3D
from deixis.engine.synformer3d.objectives import Kind, Lesson, Objective
from deixis.engine.synvl3d.manifest import libraries_for
from deixis.engine.training.corpus import Corpus, load_corpora
from deixis.engine.training.recipe import SynFormerRecipe
from deixis.engine.training.synformer3d.dealing import DEAL, MAX_TRAINING_TOKENS, Dealer
from deixis.engine.training.synformer3d.replay import ReplaySampler
from deixis.engine.training.synformer3d.specimens import Specimens
from deixis.engine.training.timetable import Timetable

_USUAL: dict[Kind, float] = {"ground": 0.7, "question": 0.15, "caption": 0.15}
"""The shares of the tasks that there are texts for, where a recipe gives none."""
_SAMPLED = 30_000
"""Texts, from which the words that the model can write are gathered."""


class SynFormerCourse:
    def __init__(self, recipe: SynFormerRecipe, report: Report) -> None:
        corpora = load_corpora(recipe)
        self.corpora = corpora
        self.digest = cache.digest([corpus.digest for corpus in corpora])
        usual = {kind: share for kind, share in _USUAL.items() if corpora[0].texts.get(("train", kind))}
        recipe = msgspec.structs.replace(recipe, tasks=recipe.tasks or usual or _USUAL)
        self._timetable: Timetable[Kind] = Timetable(recipe.tasks, recipe.steps, corpora)
        self._model = _model(recipe, corpora, report)
        for corpus in corpora:
            _report_long_texts(corpus, self._model)
        self.module: nn.Module = Objective(self._model, recipe.weights)
        libraries = [path for corpus in corpora for path in libraries_for(corpus.folder / "scenes/any")]
        specimens = Specimens(list(dict.fromkeys(libraries)), report)
        self._dealer = Dealer(recipe, corpora, self._model, specimens)
        self._replay = ReplaySampler(recipe, self._model, specimens) if recipe.replay else None
        # Data without plurals would teach that any unfamiliar wording means one object, which replay cannot undo.
        self._existence_only = bool(recipe.replay) and not any(
            len(description.targets) > 1
            for corpus in self._dealer.sources("train", "ground", True) or corpora
            for descriptions in corpus.texts.get(("train", "ground"), {}).values()
            for description in descriptions
        )

    def lesson(self, step: int, lane: int) -> Lesson:
        lesson = self._dealer.lesson("train", *self._timetable[step], lane)
        replay_batch = self._replay.sample_batch(step, lane) if self._replay else None
        return lesson._replace(replay=replay_batch, existence_only=self._existence_only)

    def examination(self) -> dict[str, list[Lesson]]:
        found = defaultdict(list)
        for kind in self._timetable.tasks:
            for number in range(DEAL * (1 + (kind == "ground")) if self._dealer.sources("validation", kind) else 0):
                found[str(kind)].append(self._dealer.lesson("validation", kind, number, 0)._replace(synthetic=None))
        return found

    def rates(self) -> dict[nn.Parameter, float]:
        """The pretrained text encoder learns at a tenth of the rate."""
        return dict.fromkeys(self._model.encoder.bert.parameters(), 0.1)

    def matrices(self) -> set[nn.Parameter]:
        layers = (one for name, one in self._model.named_modules() if isinstance(one, Layer) and ".bert." not in name)
        return {weight for layer in layers for weight in layer.parameters() if weight.ndim == 2}

    def save(self, folder: Path, state: dict[str, Tensor]) -> None:
        self._model.save(folder, {name.removeprefix("model."): value for name, value in state.items()})


def _report_long_texts(corpus: Corpus, model: SynFormer3D) -> None:
    """Emit a note if the user's queries or questions will be truncated. Generated ones are not checked."""
    if corpus.is_generated:
        return
    texts = [
        description.text
        for task in ("ground", "question")
        for descriptions in corpus.texts.get(("train", task), {}).values()
        for description in descriptions
        if len(description.text) > MAX_TRAINING_TOKENS - 2
    ]
    if count := sum(len(encoding) > MAX_TRAINING_TOKENS for encoding in model.tokenizer.encode_batch_fast(texts)):
        emit_note(
            f"{corpus.file}: training reads only the first {MAX_TRAINING_TOKENS} tokens of a text. "
            f"Texts that are longer: {count:,}."
        )


def _model(recipe: SynFormerRecipe, corpora: list[Corpus], report: Report) -> SynFormer3D:
    """New, or a checkpoint's with any new words and answers added to its lists."""
    start = checkpoint(recipe.start_from, report) if recipe.start_from else None
    card = start.card if start else Card("synformer3d", recipe.network)  # type: ignore[arg-type]
    if not isinstance(card, Card):
        raise DeixisError(f"{recipe.start_from} is not a SynFormer3D.")
    card = msgspec.structs.replace(card, senses=recipe.senses or card.senses)

    def texts(corpus: Corpus, *kinds: str) -> list:
        return [one for kind in kinds for own in corpus.texts.get(("train", kind), {}).values() for one in own]

    torch.manual_seed(recipe.seed)
    model, tasks = SynFormer3D(card, report), [kind for kind, share in recipe.tasks.items() if share]
    answers = Counter(
        one.answers[0] for c in corpora for one in texts(c, "question") if one.answers and "question" in tasks
    )
    samples = (every[:: len(every) // _SAMPLED + 1] for every in (texts(c, "pretrain", "caption") for c in corpora))
    encodings = model.tokenizer.encode_batch_fast([one.text for sample in samples for one in sample])
    model.lexicon.make_exact()
    if start:
        model.restore(start.folder)
    model.extend(
        {piece for one in encodings for piece in one.ids},
        [one for one, _ in answers.most_common(recipe.answers)],
        tasks,
    )
    return model
