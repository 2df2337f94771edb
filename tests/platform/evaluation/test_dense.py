import json

import numpy as np
import pytest

from raycipe.evaluation.dense import best_ordered_sum
from tests.support.commands import run_json
from tests.support.real_data import real
from tests.support.scoring import needs_java

STEPS = {(10, 20): "crack the eggs into a bowl", (30, 50): "melt some butter in the pan"}


def annotations(file, videos):
    content = {
        id: {"duration": 100, "timestamps": list(steps), "sentences": list(steps.values())}
        for id, steps in videos.items()
    }
    file.write_text(json.dumps(content))
    return file


def dense_score(capsys, folder, videos, *references):
    results = {id: [{"timestamp": at, "sentence": text} for at, text in steps.items()] for id, steps in videos.items()}
    (folder / "found.json").write_text(json.dumps({"results": results}))
    files = ["--predictions", folder / "found.json", "--references", *references]
    return run_json(capsys, "score", "--protocol", "dense", "--no-meteor", *files)


def test_a_video_without_predictions_counts_as_empty(tmp_path, capsys):
    references = annotations(tmp_path / "test.json", {"a": STEPS, "b": STEPS})
    result = dense_score(capsys, tmp_path, {"a": STEPS}, references)
    expected = {"dense_cider": 500, "segment_precision": 50, "segment_recall": 50, "segment_f1": 50}
    assert result["metrics"] == pytest.approx(expected)
    assert result["missing"]["ids"] == ["b"]
    assert result["intervals"]["segment_f1"] == pytest.approx([0, 100])
    assert "equal_steps" in result["floors"]


def test_steps_may_agree_with_either_annotator(tmp_path, capsys):
    other = {(60, 90): "fry the eggs"}
    files = [annotations(tmp_path / f"val_{n}.json", {"a": steps}) for n, steps in enumerate([STEPS, other], 1)]
    assert dense_score(capsys, tmp_path, {"a": other}, files[0])["metrics"]["segment_f1"] == 0
    assert dense_score(capsys, tmp_path, {"a": other}, *files)["metrics"]["segment_f1"] == pytest.approx(100)


def test_a_matching_keeps_the_order():
    assert best_ordered_sum(np.array([[1, 5, 0], [4, 1, 2]])) == 7


@pytest.mark.slow
@needs_java
def test_the_figures_of_the_fields_scripts(tmp_path, capsys):
    predictions = real("youcook2_predictions/timechat_dense.json")
    official = json.loads(real("youcook2_official/youcookii_annotations_trainval.json").read_text())["database"]
    predicted = json.loads(predictions.read_text())
    videos = {id: official[id] for id in predicted.get("results", predicted)}
    (tmp_path / "official.json").write_text(json.dumps({"database": videos}))
    files = ["--predictions", predictions, "--references", tmp_path / "official.json"]
    expected = {"soda_c": 0.838, "dense_cider": 2.647, "dense_meteor": 1.043}
    expected |= {"segment_precision": 12.881, "segment_recall": 13.597, "segment_f1": 13.229}
    assert run_json(capsys, "score", "--protocol", "dense", *files)["metrics"] == pytest.approx(expected, abs=1e-3)
