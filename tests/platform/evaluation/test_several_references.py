import pytest

from raycipe.data.options import PrepareConfig
from raycipe.data.preparation.prepare import prepare
from raycipe.data.resplit import resplit
from raycipe.evaluation.options import Scoring
from raycipe.evaluation.score import score
from tests.support.video_files import write

QUICK = Scoring(meteor=False, resamples=0)
FIRST = {"timestamps": [[0, 10], [10, 20]], "sentences": ["peel two onions", "fry them gently"]}
SECOND = {"timestamps": [[0, 1], [2, 9], [11, 21]], "sentences": ["hello", "skin the shallots", "brown in butter"]}


def sets(folder, names=("val_1.json", "val_2.json")):
    return [write(folder / names[0], {"a": FIRST, "b": FIRST}), write(folder / names[1], {"a": SECOND})]


def predictions(folder, steps):
    return write(folder / "p.json", {"a": steps, "b": FIRST["sentences"]})


@pytest.mark.parametrize("names", [("val_1.json", "val_2.json"), ("ann.json", "ben.json")])
@pytest.mark.parametrize(("protocol", "said"), [("paragraph", SECOND["sentences"]), ("step", SECOND["sentences"][1:])])
def test_either_annotators_words_are_right(tmp_path, names, protocol, said):
    files, file = sets(tmp_path, names), predictions(tmp_path, said)
    result = score(file, files, protocol=protocol, scoring=QUICK)
    assert (result.videos, result.metrics["rouge_l"], result.metrics["bleu2"]) == pytest.approx((2, 100, 100))
    assert "1 video(s) have several sets" in result.notes[0]
    assert ("1 step(s) of those have no partner" in result.notes[1]) == (protocol == "step")
    alone = score(file, files, protocol=protocol, scoring=QUICK, split=names[0])
    assert alone.metrics["rouge_l"] == pytest.approx(50)


def test_detected_steps_may_agree_with_either_annotator(tmp_path):
    steps = [{"timestamp": span, "sentence": text} for span, text in zip(*SECOND.values(), strict=True)]
    first, second = sets(tmp_path)
    write(first, {"a": FIRST})
    metrics = score(write(tmp_path / "p.json", {"a": steps}), [first, second], protocol="step", scoring=QUICK).metrics
    assert (metrics["step_precision"], metrics["step_iou"], metrics["rouge_l"]) == pytest.approx((100, 100, 100))


@pytest.mark.parametrize("protocol", ["paragraph", "step"])
def test_a_dataset_keeps_both_sets_and_scores_as_the_files_do(tmp_path, protocol):
    files, file = sets(tmp_path), predictions(tmp_path, ["skin two shallots", "fry in butter"])
    dataset = prepare(PrepareConfig(sources=tuple(map(str, reversed(files))), encoder="hashing", workers=0))
    assert (dataset.size("val"), dataset.manifest.dropped.counts) == (2, {})
    assert dataset.manifest.adjusted.counts == {"other_references_kept_for_scoring": 1}
    expected = score(file, files, protocol=protocol, scoring=QUICK).metrics
    for name in (dataset.name, resplit(dataset, "moved", {"a": "test", "b": "test"}).name):
        assert score(file, name, protocol=protocol, scoring=QUICK).metrics == expected
