"""The ways to train and decode faster that give up exactness."""

import dataclasses

import pytest
import torch
from torch.nn import functional

from raycipe.benchmarks.config import BenchmarkConfig
from raycipe.benchmarks.workloads import WORKLOADS
from raycipe_models.captioning.words import VID
from raycipe_models.cross_entropy import sampled_words, summed_cross_entropy
from raycipe_models.next_step.shortlist import FREQUENT, Shortlist
from raycipe_models.schedules import Clock
from raycipe_models.task import Decoding, generate


def tiny(name, words=60, **settings):
    workload = dataclasses.replace(WORKLOADS[name], width=8, vocabulary_size=words, ingredient_count=20, verb_count=5)
    config = BenchmarkConfig(preset="tiny").run_config(name)
    task = workload.model(config.task_type, config.model.model_copy(update=settings))
    return task, task.collate(workload.records(3, seed=0))


def test_a_sampled_softmax_keeps_the_targets_and_estimates_the_whole_denominator():
    torch.manual_seed(0)
    layer, hidden, targets = torch.nn.Linear(8, 2000), torch.randn(5, 8), torch.tensor([0, 1999, 700, 700, 31])
    sums = []
    for _ in range(200):
        rows, places = sampled_words(layer, targets, frequent=32)
        logits = functional.linear(hidden, *rows)
        assert len(rows.weight) < 250
        torch.testing.assert_close(logits[range(5), places], layer(hidden)[range(5), targets])
        sums.append(logits.exp().sum(1))
    torch.testing.assert_close(torch.stack(sums).mean(0), layer(hidden).exp().sum(1), rtol=0.04, atol=0)
    summed_cross_entropy(hidden, rows, places).backward()
    assert layer.weight.grad.any(1).sum() == len(rows.weight)


@pytest.mark.parametrize("copies", [False, True])
def test_only_training_samples_the_softmax(copies):
    clock, results = Clock(step=1, steps_per_epoch=1, total_steps=1), []
    for frequent in (None, 4):
        task, batch = tiny("gepsan", words=500, sampled_softmax=frequent, copy_ingredients=copies)
        with torch.no_grad():
            results.append((task.eval().validation_losses(batch), task.train().losses(batch, clock)["rec"].item()))
    (exact_validation, exact), (validation, sampled) = results
    assert validation == exact_validation
    assert sampled != exact
    assert sampled == pytest.approx(exact, rel=0.15)


@torch.no_grad()
def test_a_shortlist_has_exact_scores_and_the_best_word_of_a_low_rank_layer():
    torch.manual_seed(0)
    layer, hidden = torch.nn.Linear(64, 3001), torch.randn(200, 64)
    layer.weight.copy_(torch.randn(3001, 8) @ torch.randn(8, 64) + 0.05 * torch.randn(3001, 64))
    logits, exact = Shortlist(layer)(hidden), layer(hidden)
    scored = logits.isfinite()
    assert scored[:, :FREQUENT].all()
    assert scored.sum(1).max() < 1.1 * FREQUENT
    torch.testing.assert_close(logits[scored], exact[scored], atol=1e-3, rtol=1e-4)
    assert (exact.argmax(1) >= FREQUENT).float().mean() > 0.5
    assert (logits.argmax(1) == exact.argmax(1)).float().mean() > 0.97


@pytest.mark.parametrize("copies", [False, True])
@pytest.mark.parametrize("way", [{}, {"top_p": 0.9}, {"bfloat16": True}])
def test_gepsan_writes_the_same_from_a_shortlist_that_has_the_likely_words(copies, way):
    task, batch = tiny("gepsan", words=3000, copy_ingredients=copies, max_generated_words=3)
    with torch.no_grad():
        task.eval().decoder.output.bias[50:].fill_(-30)
    decoding = Decoding(samples=1, last_only=True, **way)
    assert generate(task, batch, dataclasses.replace(decoding, approximate=True)) == generate(task, batch, decoding)


def test_thinned_clips_keep_every_second_frame_at_its_position():
    task, batch = tiny("svpc")
    whole, thin = batch.clips, batch.clips.thinned()
    kept = (whole.kinds < VID) | (whole.positions % 2 == 1)
    assert torch.equal(torch.cat(thin.features)[thin.order], torch.cat(whole.features)[whole.order][kept])
    assert torch.equal(thin.layout.mask.sum(1) - 2, (whole.layout.mask.sum(1) - 1) // 2)
    written = generate(task.eval(), batch, Decoding(approximate=True))
    assert written == generate(task, dataclasses.replace(batch, clips=thin), Decoding())
