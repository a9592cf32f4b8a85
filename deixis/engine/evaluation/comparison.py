"""Two runs on the same cases: what was fixed, what broke, and whether the difference is more than chance."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from deixis.engine.errors import DeixisError
from deixis.engine.evaluation.scoring import CAPTION_METRIC, Scored

_MIN_INTERVAL_SCENES = 3
_MIN_RELIABLE_SCENES = 10
_CANDIDATE_NAMES = {"true": "true objects", "proposed": "proposals"}


@dataclass(frozen=True, eq=False)
class Comparison:
    """Arrays follow the new run's cases."""

    old: Scored
    positions: np.ndarray
    """Each case's position among the old run's, or -1."""
    change: np.ndarray
    """In its value; NaN where there is nothing to compare."""
    scenes: np.ndarray
    notes: list[str]
    """The reasons why the difference may not be one between the two models."""

    def summary(self, among: np.ndarray | slice = slice(None)) -> dict[str, Any]:
        """Return the difference in points, with its 95% confidence interval."""
        change = self.change[among]
        is_compared = ~np.isnan(change)
        scene_indices = np.unique(self.scenes[among][is_compared], return_inverse=True)[1]
        sums = 100 * np.bincount(scene_indices, change[is_compared])
        counts = np.bincount(scene_indices)
        return {
            "count": int(is_compared.sum()),
            "scenes": len(counts),
            "fixed": int((change > 0).sum()),
            "broke": int((change < 0).sum()),
            "difference": float(sums.sum() / max(counts.sum(), 1)),
            "interval": compute_interval(sums, counts),
        }


def compute_interval(sums: np.ndarray, counts: np.ndarray) -> list[float] | None:
    """Return the cluster-robust 95% t interval of the mean, from each scene's `sums` and case `counts`.

    Cases of one scene are correlated. Unlike a bootstrap, the t interval widens as it should for few scenes.
    """
    scene_count = len(counts)
    if scene_count < _MIN_INTERVAL_SCENES:
        return None
    from scipy.special import stdtrit

    mean = sums.sum() / counts.sum()
    variance = scene_count / (scene_count - 1) * np.sum((sums - mean * counts) ** 2) / counts.sum() ** 2
    margin = stdtrit(scene_count - 1, 0.975) * np.sqrt(variance)
    return [float(mean - margin), float(mean + margin)]


def compare_runs(new: Scored, old: Scored) -> Comparison:
    old_indices = {(case.id, case.text): index for index, case in enumerate(old.cases)}
    positions = np.array([old_indices.get((case.id, case.text), -1) for case in new.cases])
    is_common = positions >= 0
    if not is_common.any():
        raise DeixisError(
            f"{new.run.path} and {old.run.path} have no case in common. Give --annotations, if their ids differ."
        )
    notes = []
    if None not in (kinds := (new.candidate_kind, old.candidate_kind)) and kinds[0] != kinds[1]:
        new_name, old_name = (_CANDIDATE_NAMES[str(kind)] for kind in kinds)
        notes.append(
            f"The runs are not comparable: {new.run.path.name} selects among {new_name}, "
            f"and {old.run.path.name} among {old_name}."
        )

    new_values = new.values
    old_values = old.values
    is_caption = np.isnan(new.values) & is_common
    if is_caption.sum() == is_common.sum():
        new_values, old_values = (scored.words[CAPTION_METRIC][1] for scored in (new, old))
        notes.append(f"The difference is in {CAPTION_METRIC}. A caption that scores higher counts as fixed.")
    elif is_caption.any():
        notes.append("Captions are not in the difference. Compare them with `--task caption`.")
    if "acc@0.5" in new.scores.keys() & old.scores.keys() and new.has_true_ids != old.has_true_ids:
        new_values, old_values = (
            np.where(np.isnan(scored.scores["acc@0.5"]), scored.values, scored.scores["acc@0.5"])
            for scored in (new, old)
        )
    change = np.where(is_common, new_values - old_values[positions], np.nan)

    if (common_count := int(is_common.sum())) < max(len(new.cases), len(old.cases)):
        notes.append(
            f"The runs have {len(new.cases):,} and {len(old.cases):,} cases. "
            f"Only the {common_count:,} in both are compared."
        )
    if missing_count := sum(old.predictions[position] is None for position in positions[is_common]):
        notes.append(f"Cases that {old.run.path.name} has no prediction for, which count as wrong: {missing_count:,}.")
    notes += [f"{old.run.path.name}: {note}" for note in old.notes if note not in new.notes]
    scenes = np.unique([case.scene for case in new.cases], return_inverse=True)[1]
    if not any(case.scene for case in new.cases):
        notes.append(f"{new.run.path.name} does not name its scenes, which the interval needs. Give --annotations.")
    elif (scene_count := len(set(scenes[~np.isnan(change)]))) < _MIN_RELIABLE_SCENES:
        notes.append(
            f"The comparison has only {scene_count} scene{'s' * (scene_count != 1)}, too few to tell a difference from "
            f"chance reliably. That takes at least {_MIN_RELIABLE_SCENES}."
        )
    return Comparison(old, positions, change, scenes, notes)


def format_difference(summary: dict[str, Any]) -> str:
    difference = f"{summary['difference']:+.1f} points"
    if not summary["interval"]:
        return f"{difference} (no interval)"
    low, high = summary["interval"]
    return f"{difference} (95% interval {low:+.1f} to {high:+.1f}, over {summary['scenes']:,} scenes)"
