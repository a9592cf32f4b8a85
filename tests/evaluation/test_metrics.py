"""Our scores of Video-3D LLM's prediction files, against what its own code gives."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import deixis
from deixis.engine.evaluation.scoring import score_run
from deixis.engine.evaluation.text_metrics import cleaned, has_meteor
from deixis.engine.scene.box import iou
from tests.conftest import shared
from tests.evaluation.office import write_lines

BOUNDS = st.tuples(*[st.floats(-3, 3)] * 3, *[st.floats(0.1, 3)] * 3)


@pytest.fixture
def golden():
    return json.loads(shared("golden/video3d/metrics.json").read_text())


def run_of(tmp_path, dataset, lines):
    return write_lines(
        tmp_path / "run.jsonl",
        [{"dataset": dataset, "sample_id": at, "prompt": "", **line} for at, line in enumerate(lines)],
    )


def percent(scores):
    return pytest.approx({name: 100 * value for name, value in scores.items()}, abs=1e-4)


def by_subset(summary):
    return {"all": summary["metrics"], **{name: subset["metrics"] for name, subset in summary["subsets"].items()}}


def test_scanrefer(golden, tmp_path):
    items, expected = golden["scanrefer"]["items"], golden["scanrefer"]["scores"]
    lines = [
        {"pred_response": one["prediction"], "gt_response": one["reference"], "question_type": one["question_type"]}
        for one in items
    ]
    assert by_subset(deixis.score(run_of(tmp_path, "scanrefer", lines))) == {
        name: percent(one) for name, one in expected.items()
    }
    assert [iou(one["prediction"], one["reference"]) for one in items] == pytest.approx(
        [one["iou"] for one in items], abs=1e-12
    )


def test_multi3drefer(golden, tmp_path):
    multi = golden["multi3drefer"]
    lines = [
        {
            "scores": one["scores"],
            "objects": multi["proposals"],
            "gt_response": one["references"],
            "question_type": one["question_type"],
        }
        for one in multi["items"]
    ]
    scored = score_run(run_of(tmp_path, "multi3drefer", lines))
    assert by_subset(scored.summary()) == {name: percent(one) for name, one in multi["scores"].items()}
    assert scored.scores["f1@0.25"].tolist() == pytest.approx([one["f1@0.25"] for one in multi["items"]])


def test_sqa3d(golden, tmp_path):
    items = golden["sqa3d"]["items"]
    lines = [
        {"pred_response": one["prediction"], "gt_response": one["reference"], "question_type": one["question_type"]}
        for one in items
    ]
    expected = {name: percent({"em": value}) for name, value in golden["sqa3d"]["scores"].items()}
    assert by_subset(deixis.score(run_of(tmp_path, "sqa3d", lines))) == expected
    assert [cleaned(one["prediction"]) for one in items] == [one["cleaned_prediction"] for one in items]


@pytest.mark.parametrize("dataset", ["scanqa", "scan2cap"])
def test_text_metrics(golden, tmp_path, dataset):
    items, expected = golden[dataset]["items"], dict(golden[dataset]["scores"])
    scored = score_run(
        run_of(
            tmp_path, dataset, [{"pred_response": one["prediction"], "gt_response": one["references"]} for one in items]
        )
    )
    expected |= {
        "rouge-l": expected.pop("rouge_l"),
        **{f"bleu-{n}": value for n, value in enumerate(expected.pop("bleu"), 1)},
    }
    expected = {name: value for name, value in expected.items() if name != "meteor" or has_meteor()}
    assert {name: value for name, value in scored.summary()["metrics"].items() if "@" not in name} == percent(expected)
    assert scored.words["cider"][1].tolist() == pytest.approx([one["cider"] for one in items])


@given(BOUNDS, BOUNDS)
def test_overlap_is_symmetric_and_agrees_with_the_corners(a, b):
    (a_low, a_high), (b_low, b_high) = (
        (np.subtract(one[:3], np.divide(one[3:], 2)), np.add(one[:3], np.divide(one[3:], 2))) for one in (a, b)
    )
    shared_volume = (np.minimum(a_high, b_high) - np.maximum(a_low, b_low)).clip(0).prod()
    assert (
        iou(a, b)
        == pytest.approx(iou(b, a))
        == pytest.approx(shared_volume / (np.prod(a[3:]) + np.prod(b[3:]) - shared_volume), abs=1e-4)
    )
