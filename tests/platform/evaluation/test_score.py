import json
import subprocess
import sys

import pytest

from raycipe.cli.main import main
from raycipe.errors import UserError
from raycipe.evaluation.floors import RANDOM, READ_OUT, REPEAT
from raycipe.evaluation.options import Scoring
from raycipe.evaluation.score import score
from tests.support.real_data import real
from tests.support.scoring import annotation_file, needs_java, prediction_file

QUICK = Scoring(meteor=False, resamples=200)
STEPS = ["crack the egg into a bowl", "heat olive oil in a pan", "fry the egg with salt"]
TEST = {f"test{index}": STEPS[index % 2 :] for index in range(12)}
VAL = {f"val{index}": STEPS for index in range(20)}


@pytest.fixture
def references(tmp_path):
    return [
        annotation_file(tmp_path / "train.json", {"train0": ["heat the pan", "then fry it"]}, ["pan"]),
        annotation_file(tmp_path / "val.json", VAL),
        annotation_file(tmp_path / "test.json", TEST),
    ]


@pytest.fixture
def run(tmp_path, references):
    def run(videos, given=references, **options):
        return score(prediction_file(tmp_path / "p.json", videos), given, **{"scoring": QUICK} | options)

    return run


@needs_java
def test_the_published_vivt_row(capsys):
    files = sorted(map(str, real("youcook2_ingredients").glob("bosselut_*anet_format.json")))
    predictions = str(real("youcook2_predictions/vivt.json"))
    assert main(["score", "--predictions", predictions, "--references", *files, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    expected = {"bleu1": 49.36, "bleu4": 12.08, "meteor": 21.55, "cider": 77.26, "rouge_l": 39.94}
    expected |= {"ingredient_recall": 35.52, "ingredient_precision": 51.52, "ingredient_f1": 42.05}
    expected |= {"repetition4": 6.03}
    assert {name: result["metrics"][name] for name in expected} == pytest.approx(expected, abs=0.006)
    assert (result["examples"], result["split"], result["warnings"]) == (329, "test", [])


def test_examples_are_videos_or_steps(run):
    paragraph, step = run(TEST), run(TEST, protocol="step")
    assert (paragraph.protocol, paragraph.examples, step.protocol, step.examples) == (
        "paragraph",
        12,
        "step",
        30,
    )
    assert (step.metrics["ing"], step.metrics["verb"], step.settings["verb_list"]["size"]) == (100, 100, 1)
    assert step.settings["ingredient_list"]["size"] == 4
    assert "CIDEr-D" in paragraph.warnings[0]


def test_the_split_is_the_first_held_out_one_that_is_predicted(run):
    assert run(VAL | {"test0": STEPS}).split == "val"
    assert run({"val0": STEPS, "val1": STEPS, "test0": STEPS}).split == "val"
    both = run(VAL | TEST)
    assert (both.split, both.extra.count, both.missing.count) == ("test", 20, 0)
    assert "--split" in both.notes[-1]
    assert run(VAL | TEST, split="val").examples == 20
    with pytest.raises(UserError, match="no split 'dev'"):
        run(TEST, split="dev")


def test_a_missing_video_scores_as_empty_and_ids_are_named(run):
    rest = {f"v_{id}": steps for id, steps in TEST.items() if id != "test3"}
    result = run(rest | {"stranger": STEPS})
    assert (result.missing.ids, result.extra.ids) == (["test3"], ["stranger"])
    assert "test3" in result.warnings[0]
    assert "stranger" in result.warnings[1]
    assert result.metrics == run(rest | {"test3": ["", ""]}).metrics
    assert result.metrics["rouge_l"] == pytest.approx(1100 / 12)


def test_another_number_of_steps_is_reported(run):
    assert "more or fewer steps" in run(TEST | {"test0": STEPS[:1]}, protocol="step").warnings[0]


@pytest.mark.parametrize(
    ("videos", "split", "message"),
    [({"x": STEPS}, None, "no id of"), (VAL, "test", "no id of"), (TEST | {"v_test0": STEPS}, None, "twice")],
)
def test_unusable_ids(run, videos, split, message):
    with pytest.raises(UserError, match=message):
        run(videos, split=split)


def test_floors_are_those_that_the_files_allow(run, tmp_path):
    assert set(run(TEST).floors) == {RANDOM, REPEAT, READ_OUT}
    bare = run(TEST, annotation_file(tmp_path / "bare.json", TEST, []), protocol="step")
    assert set(bare.floors) == {REPEAT}
    assert {"ing", "verb"}.isdisjoint(bare.metrics)
    for name in (RANDOM, READ_OUT, "true earlier steps", "--verbs", "--ingredient-list"):
        assert name in " ".join(bare.notes)


def test_floors_score_as_their_sentences_would(run, tmp_path):
    truth = annotation_file(tmp_path / "one.json", {"a": STEPS[:2]})
    written = {
        REPEAT: ["add egg olive oil salt", STEPS[0]],
        READ_OUT: ["add egg to the pan", "add olive oil and salt to the pan"],
    }
    for floor, sentences in written.items():
        result = run({"a": sentences}, truth, protocol="step")
        assert result.floors[floor] == result.metrics


def test_word_lists_from_files(run, tmp_path):
    (tmp_path / "verbs.txt").write_text("Crack\nfry\n")
    (tmp_path / "names.txt").write_text("bowl\n")
    scoring = Scoring(meteor=False, verbs=tmp_path / "verbs.txt", ingredient_list=tmp_path / "names.txt")
    result = run({id: ["fry"] * len(steps) for id, steps in TEST.items()}, protocol="step", scoring=scoring)
    assert (result.metrics["verb"], result.metrics["ing"]) == pytest.approx((200 / 3, 0))
    assert result.settings["verb_list"]["source"].endswith("verbs.txt")


def test_paragraph_references_give_the_same_overlap(run, references, tmp_path):
    paragraphs = tmp_path / "test_para.json"
    paragraphs.write_text(json.dumps({id: " ".join(steps) for id, steps in TEST.items()}))
    videos = dict.fromkeys(TEST, STEPS[:2])
    alone, full = run(videos, [references[0], paragraphs]), run(videos)
    assert alone.metrics == {name: value for name, value in full.metrics.items() if "ingredient" not in name}
    assert alone.floors == {}
    assert run(videos, [paragraphs, *references]).metrics == full.metrics
    with pytest.raises(UserError, match="whole paragraphs"):
        run(videos, paragraphs, protocol="step")


def test_official_annotations_and_videos_without_sentences(run, tmp_path):
    def video(subset, sentences):
        return {
            "subset": subset,
            "annotations": [{"segment": [0, 1.5], "sentence": text} for text in sentences],
        }

    database = {"a": video("validation", STEPS), "b": video("validation", [""]), "c": video("testing", [""])}
    (tmp_path / "official.json").write_text(json.dumps({"database": database}))
    result = run({"a": STEPS}, tmp_path / "official.json")
    assert (result.split, result.examples) == ("val", 1)
    assert "left out: b" in result.warnings[0]
    with pytest.raises(UserError, match="have no sentences"):
        run({"c": STEPS}, tmp_path / "official.json")


def test_the_interval_resamples_whole_videos(run, tmp_path):
    videos = {str(index): STEPS * 5 for index in range(100)}
    half = {id: steps if int(id) % 2 else ["x"] * 15 for id, steps in videos.items()}
    result = run(half, annotation_file(tmp_path / "all.json", videos), protocol="step")
    # A share of 100 videos has a standard error of 5 points; one of 1,500 steps would have 1.3.
    assert result.intervals["rouge_l"] == pytest.approx((40.2, 59.8), abs=2)


def test_a_comparison_is_paired(run, tmp_path):
    uneven = {id: ["salt"] * index + steps for index, (id, steps) in enumerate(TEST.items())}
    worse = {id: [*steps, "x"] for id, steps in uneven.items()}
    result = run(uneven, against=prediction_file(tmp_path / "worse.json", worse))
    difference = result.comparison.differences["rouge_l"]
    assert 0 < difference.interval[0] < difference.value < difference.interval[1]
    assert difference.p_value < 0.05
    assert result.intervals["rouge_l"][0] < result.comparison.metrics["rouge_l"]
    same = run(uneven, against=tmp_path / "p.json").comparison.differences["cider"]
    assert (same.value, same.interval, same.p_value) == (0, (0, 0), 1)


def test_the_oracle_is_labelled_and_has_a_curve(tmp_path, references, capsys):
    lines = [
        {"id": id, "sentences": ["x"] * len(steps), "samples": [["x", step[:8], step] for step in steps]}
        for id, steps in TEST.items()
    ]
    (tmp_path / "k.jsonl").write_text("\n".join(map(json.dumps, lines)))
    other = prediction_file(tmp_path / "p.json", TEST)
    result = score(tmp_path / "k.jsonl", references, protocol="step", against=other, scoring=QUICK)
    first, second, third = (result.oracle_curve[k]["oracle_rouge_l"] for k in (1, 2, 3))
    assert 0 == first < second < third == result.metrics["oracle_rouge_l"]
    assert "oracle_bleu4" in result.floors[RANDOM]
    assert "oracle_bleu4" not in result.comparison.differences

    arguments = ["--predictions", tmp_path / "k.jsonl", "--references", *references, "--against", other]
    assert main(["score", *map(str, arguments), "--no-meteor", "--resamples", "0"]) == 0
    text = capsys.readouterr().out
    assert all(part in text for part in ("best of 3 (oracle)", "floor: random", "difference"))


def test_scoring_imports_neither_ray_nor_torch():
    program = "import sys, raycipe.evaluation.score; sys.exit(bool({'ray', 'torch'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
