import dataclasses
import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from raycipe.benchmarks import machine, models, training, waits, workloads
from raycipe.benchmarks.config import SHORTCUT_CASES, BenchmarkConfig, Case
from raycipe.benchmarks.models import GenerationStep, count_flops
from raycipe.benchmarks.processes import usage_of
from raycipe.benchmarks.run import benchmark
from raycipe.benchmarks.workloads import WORKLOADS
from raycipe.cli.main import main
from raycipe.errors import Terminated, UserError
from raycipe.storage.store import open_store
from tests.support.tiny_encoders import save_bert

FULL_SIZE = dict(WORKLOADS)


@pytest.fixture(autouse=True)
def small_and_brief(monkeypatch):
    for name, workload in FULL_SIZE.items():
        small = dataclasses.replace(workload, width=8, vocabulary_size=60, ingredient_count=20, verb_count=5)
        monkeypatch.setitem(WORKLOADS, name, small)
    monkeypatch.setattr(models, "ROUND_SECONDS", 0)
    monkeypatch.setitem(machine._PEAK_SIDE, "cpu", 64)


def built(workload, preset):
    config = BenchmarkConfig(preset=preset).run_config(workload.task)
    return workload.model(config.task_type, config.model)


@pytest.mark.parametrize(("name", "parameters"), [("gepsan", 50_616_027), ("svpc", 40_143_024)])
def test_the_models_have_the_papers_sizes(name, parameters):
    with torch.device("meta"):
        task = built(FULL_SIZE[name], "paper")
    assert sum(weight.numel() for weight in task.parameters()) == parameters


def test_records_have_the_measured_lengths_and_batches_differ():
    videos = WORKLOADS["svpc"].procedures(200, seed=0)
    steps = [step for video in videos for step in video.steps]
    assert len(steps) / len(videos) == pytest.approx(7.7, rel=0.03)
    assert np.mean([len(step.tokens) for step in steps]) == pytest.approx(8.8, rel=0.03)
    assert np.mean([len(step.streams["video"]) for step in steps]) == pytest.approx(40.3, rel=0.03)
    first, again, other = (WORKLOADS["gepsan"].records(5, seed) for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.parametrize("name", FULL_SIZE)
def test_untrained_models_write_sentences_of_real_lengths(name):
    workload = WORKLOADS[name]
    generation = GenerationStep(built(workload, "tiny"), workload, "float32")
    generation(generation.prepare(workload.records(8, seed=0)))
    real = workloads.lengths_at(workload.words, np.linspace(0, 1, 1000)).mean()
    assert generation.mean_words == pytest.approx(real, rel=0.05)


def test_the_operations_of_a_fused_lstm_are_counted():
    lstm = torch.nn.LSTM(16, 32)
    assert count_flops(lambda: lstm(torch.zeros(5, 3, 16))) == 2 * 5 * 3 * (16 + 32) * 4 * 32


def test_a_ratio_is_the_median_of_the_rounds():
    case = Case.of_rounds("a", "b", "recipes/s", [(4, 2), (9, 3), (1, 4)])
    assert (case.ratio, case.spread, case.speed, case.baseline_speed) == (2, (0.25, 3), 4, 3)


@pytest.mark.parametrize("name", SHORTCUT_CASES)
def test_a_shortcut_is_timed_against_the_exact_way(name):
    (case,) = benchmark(name, preset="tiny", batch_size=2, device="cpu", repeats=1).cases
    assert (case.name, case.baseline) == (name, "the exact way")
    assert case.ratio == pytest.approx(case.speed / case.baseline_speed)


def test_prepare_is_timed_against_floating_point_and_leaves_nothing(monkeypatch, tmp_path):
    save_bert(tmp_path / "bert")
    monkeypatch.setattr(waits, "DEFAULT_ENCODER", str(tmp_path / "bert"))
    (case,) = benchmark("prepare", tmp_path / "store", recipes=10, repeats=1).cases
    assert (case.precision, case.baseline, case.details["recipes"]) == ("int8", "--no-int8", 10)
    assert not list(open_store(tmp_path / "store").root.files())


def test_the_command_reports_both_precisions(monkeypatch, capsys):
    monkeypatch.setattr(models, "uses_bfloat16", lambda *_: True)
    flags = ["benchmark", "--preset", "tiny", "--batch-size", "2", "--device", "cpu", "--repeats", "2"]
    assert main([*flags, "--case", "gepsan-train", "--case", "svpc-generate", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert {case["name"]: case["precision"] for case in result["cases"]} == {
        "svpc-generate": "bfloat16",
        "svpc-generate-float32": "float32",
        "gepsan-train": "bfloat16",
        "gepsan-train-float32": "float32",
    }
    for case in result["cases"]:
        assert 0 < case["spread"][0] <= case["ratio"] <= case["spread"][1]
        assert case["ratio"] == pytest.approx(case["speed"] / case["baseline_speed"])
    assert result["hardware"]["threads"] == 1


def test_a_model_case_runs_where_only_pytorch_is_installed():
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['ray', 'boto3', 'botocore', 'nltk', 'psutil', 'transformers']));"
        "from raycipe.cli.main import main;"
        "main('benchmark --case svpc-generate --preset tiny --batch-size 1 --repeats 1 --device cpu'.split());"
        "main('benchmark --case overhead'.split())"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "matrix-product peak" in done.stdout
    assert "the case overhead needs Ray" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cases": "svpc"}, "unknown case 'svpc'; choose from: svpc-train"),
        ({"device": "cuda:99"}, "no device 'cuda:99'"),
        ({"repeats": 0}, "repeats"),
        ({"cases": "input", "preset": "huge"}, "unknown preset"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(UserError, match=message):
        benchmark(**arguments)


@pytest.mark.parametrize(
    ("workers_do", "error", "message"),
    [(lambda stop: None, UserError, "ended at step 0 of 4"), (lambda stop: stop.set(), Terminated, None)],
)
def test_a_run_that_is_cut_short_gives_no_figure(monkeypatch, tmp_path, workers_do, error, message):
    monkeypatch.setattr(training, "_WORKLOAD", WORKLOADS["gepsan"])
    monkeypatch.setattr(training, "place", lambda config: None)
    monkeypatch.setattr(training, "fit_on_workers", lambda job, placement, stop: workers_do(stop))
    options = BenchmarkConfig(preset="tiny", recipes=10, batch_size=5, repeats=1)
    with pytest.raises(error, match=message):
        training.TrainingCases(options, open_store(tmp_path)).scaling()


def test_usage_includes_the_memory_of_a_grandchild():
    grandchild = "import time; held = b'x' * 100_000_000; time.sleep(1.2)"
    child = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {grandchild!r}])"
    assert usage_of([sys.executable, "-c", child], os.environ).peak_bytes > 100_000_000
    with pytest.raises(UserError, match="out of flour"):
        usage_of([sys.executable, "-c", "raise SystemExit('out of flour')"], os.environ)
