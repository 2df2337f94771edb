import json

import pytest

from raycipe.errors import UserError
from raycipe.evaluation.examples import pair_steps
from raycipe.evaluation.options import Scoring
from raycipe.evaluation.score import score
from raycipe_models.records import Procedure, Step
from tests.support.datasets import make_dataset

TRUE = [("crack the eggs", 10, 20), ("melt some butter", 30, 40), ("serve it hot", 50, 60)]


def scored(tmp_path, predicted, references=None, **options):
    if references is None:
        references = tmp_path / "truth.csv"
        references.write_text("sentence,start,end,video\n" + "".join(f"{s},{a},{b},v\n" for s, a, b in TRUE))
    steps = [{"sentence": sentence, "timestamp": times} for sentence, *times in predicted]
    (tmp_path / "mine.json").write_text(json.dumps({"results": {"v": steps}}))
    return score(tmp_path / "mine.json", references, scoring=Scoring(meteor=False), store=tmp_path, **options)


def test_the_largest_overlap_wins_and_no_step_is_used_twice():
    assert pair_steps([(0, 12), (12, 40), (70, 80)], [(10, 20), (30, 40), (50, 60)]) == {1: 1, 0: 0}


@pytest.mark.parametrize("from_dataset", [False, True])
def test_detected_steps_are_paired_by_overlap(tmp_path, from_dataset):
    steps = [Step(sentence, start=start, end=end) for sentence, start, end in TRUE]
    videos = [Procedure("v", steps, split="test"), Procedure("w", steps, split="train")]
    references = str(make_dataset(tmp_path, videos).root) if from_dataset else None
    detected = [("hello there", 0, 8), ("crack the eggs", 12, 20), ("zz", 22, 28), ("serve it hot", 57, 70)]
    result = scored(tmp_path, detected, references, protocol="step")
    assert result.settings["pairing"] == "time"
    found = [result.metrics[name] for name in ("rouge_l", "step_precision", "step_recall", "step_iou")]
    assert found == pytest.approx([200 / 3, 25, 100 / 3, 100 * (0.8 + 0.15) / 3])
    assert scored(tmp_path, detected, references, protocol="step", pair="position").metrics["rouge_l"] == 0


def test_surplus_steps_count_against_a_paragraph(tmp_path):
    assert scored(tmp_path, [*TRUE, ("hello there", 0, 5)]).metrics["bleu1"] == pytest.approx(900 / 11)


def test_true_times_and_placeholders_are_paired_by_position(tmp_path):
    for predicted in (TRUE, [(s, 0, 1) for s, _, _ in TRUE], [(s, 0, 0) for s, _, _ in TRUE]):
        result = scored(tmp_path, predicted, protocol="step")
        assert (result.settings["pairing"], result.metrics["rouge_l"]) == ("position", pytest.approx(100))
    with pytest.raises(UserError, match="without times"):
        scored(tmp_path, predicted, pair="time")
