import os
import subprocess
import sys
import time

import psutil
import pytest

from raycipe.evaluation import meteor as meteor_module
from raycipe.evaluation.examples import Prediction
from raycipe.evaluation.meteor import Meteor
from raycipe.evaluation.score import score
from tests.support.scoring import (
    annotated_by_several,
    annotation_file,
    needs_java,
    pair_scores,
    prediction_file,
    scores,
)

TRUTHS = [
    "Add the salt and pepper , then add more salt .",
    "Fry the onions in olive_oil ( about 5 minutes ) .",
    "Serve with <unk> and butter .",
]
HYPOTHESES = ["Add the salt and stir .", "Fry the onion in oil until soft .", "Serve with butter ."]
AWKWARD = [
    "",
    "?!",
    "a\nb\r\nc\x85d\u2028e",
    "|||",
    "x ||| SCORE ||| y",
    "EVAL",
    "加盐 😀 ملح",
    "\ud800 \x00",
]


@pytest.fixture(scope="module")
def meteor():
    with Meteor() as process:
        yield process


def test_check_values():
    ingredients = ["salt", "pepper", "onion", "onions", "oil", "olive_oil", "butter"]
    verbs = ["add", "fry", "serve", "stir", "butter"]
    found = pair_scores(TRUTHS, HYPOTHESES, ingredients=ingredients, verbs=verbs)
    expected = {"bleu1": 36.587, "bleu4": 17.479, "ing": 50, "verb": 100}
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-3)


@needs_java
def test_meteor_check_values(meteor):
    found = pair_scores(TRUTHS, HYPOTHESES, meteor=meteor, sentence_average=True)
    assert (found["meteor"], found["sentence_meteor"]) == pytest.approx((20.637, 20.814), abs=1e-3)


@needs_java
def test_the_best_of_several_references_counts(meteor):
    video = annotated_by_several("a", ["boil some rice", "fry the egg", "serve"])
    assert scores([video], [Prediction("a", ["fry the egg"])], meteor=meteor)["meteor"] == pytest.approx(100)


@needs_java
def test_added_statistics_give_the_jars_own_total_with_perfect_matches_among_them(meteor):
    pairs = list(zip(["fry the egg", "salt it", "serve hot"], ["fry the egg", "add salt", "serve hot"], strict=True))
    rows = meteor._ask([f"SCORE ||| {truth} ||| {text}" for truth, text in pairs], 3, 23)
    total = meteor._ask(["EVAL ||| " + " ||| ".join(" ".join(map(str, row)) for row in rows)], 4, 1)[-1, 0]
    assert pair_scores(*zip(*pairs, strict=True), meteor=meteor)["meteor"] == pytest.approx(100 * total)


@needs_java
@pytest.mark.parametrize("protocol", ["step", "paragraph"])
@pytest.mark.parametrize("caption", AWKWARD, ids=ascii)
def test_an_awkward_caption_shifts_no_other(meteor, protocol, caption):
    options = {"protocol": protocol, "meteor": meteor, "sentence_average": True}
    plain = pair_scores(["boil rice", *TRUTHS], ["zzz", *HYPOTHESES], **options)
    as_hypothesis = pair_scores(["boil rice", *TRUTHS], [caption, *HYPOTHESES], **options)
    as_truth = pair_scores([f"{caption} .", *TRUTHS], ["zzz", *HYPOTHESES], **options)
    for name in ("sentence_meteor", "sentence_bleu1", "rouge_l", "cider"):
        assert as_hypothesis[name] == pytest.approx(plain[name]) == as_truth[name]


def fake_java(folder, monkeypatch, script):
    (folder / "java").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "java").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


def scored(folder):
    videos = {"a": ["fry the egg"]}
    return score(prediction_file(folder / "p.json", videos), annotation_file(folder / "test.json", videos))


def test_without_java_the_other_metrics_come_with_advice(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    result = scored(tmp_path)
    assert result.metrics["rouge_l"] == pytest.approx(100)
    assert not any("meteor" in metrics for metrics in (result.metrics, *result.floors.values()))
    assert "install a Java runtime" in result.warnings[0]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo no runtime >&2; exit 1", "no runtime"),
        ("echo nonsense; sleep 600", "answered 'nonsense"),
        (f"read line; echo {' '.join('0' * 23)}; read line", "ended early"),
        ("sleep 600", "no answer"),
    ],
)
def test_a_failing_java_costs_only_meteor(tmp_path, monkeypatch, script, cause):
    fake_java(tmp_path, monkeypatch, script)
    if cause == "no answer":
        monkeypatch.setattr(meteor_module, "PATIENCE_SECONDS", 0.2)
    before = psutil.Process().children()
    result = scored(tmp_path)
    assert "meteor" not in result.metrics
    assert cause in result.warnings[0]
    assert set(psutil.Process().children()) <= set(before)


def test_a_stuck_java_ends_when_its_parent_is_killed(tmp_path, monkeypatch):
    os.mkfifo(tmp_path / "pid")
    fake_java(tmp_path, monkeypatch, f"echo $$ > '{tmp_path}/pid'; exec sleep 600")
    program = "from raycipe.evaluation.meteor import Meteor; Meteor()"
    with subprocess.Popen([sys.executable, "-c", program]) as parent:
        java = psutil.Process(int((tmp_path / "pid").read_text()))
        parent.kill()

    def ended():
        try:
            return java.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    deadline = time.monotonic() + 60
    while not ended() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert ended()
