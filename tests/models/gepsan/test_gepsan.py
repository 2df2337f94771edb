import copy

import numpy as np
import pytest
import torch

from raycipe.data.corpus import corpus_of
from raycipe.serving.model import load
from raycipe.training.config import RunConfig
from raycipe.training.group import Group
from raycipe.training.update import Updater
from raycipe_models.corpus import Corpus, Counts, StreamInfo
from raycipe_models.gepsan.task import Gepsan
from raycipe_models.records import from_table, to_table
from raycipe_models.schedules import Clock, OptimConfig
from raycipe_models.task import Decoding
from tests.reference import gepsan as reference
from tests.support.datasets import sample_dataset
from tests.support.training import tiny_config, train_tiny

CLOCK = Clock(step=2, steps_per_epoch=4, total_steps=12)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return sample_dataset(tmp_path_factory.mktemp("store"), 100)


@pytest.fixture(scope="module")
def trained(dataset):
    store = dataset.root.parent.parent
    return load(train_tiny(store, dataset, **{"train.epochs": 12, "validation.every_steps": 99}).model, store).task


@pytest.fixture
def recipes(dataset):
    return from_table(dataset.pieces("train")[0].read(["text"]).slice(0, 5))


def table(recipes):
    return to_table(recipes, {"text": 64})


def generate(task, recipes, **decoding):
    with torch.no_grad():
        return task.generate(task.collate(table(recipes)), Decoding(**decoding))


def test_paper_preset_has_the_papers_parameters():
    counts = Counts(words={f"w{i}": 10 for i in range(31_000)}, ingredients={f"i{i}": 10 for i in range(4_000)})
    corpus = Corpus(counts, {"text": StreamInfo(width=768, mean=[0] * 768, std=[1] * 768)})
    with torch.device("meta"):
        task = Gepsan.create(RunConfig.load(overrides={"preset": "paper"}).model, corpus)
    assert (len(task.words), len(task.ingredients)) == (30_171, 3_769)
    assert sum(p.numel() for p in task.parameters() if p.requires_grad) == 50_616_027


@pytest.mark.parametrize("step", [0, 17_300, 17_303, 60_000, 117_300, 200_000])
def test_paper_preset_anneals_and_warms_up_as_published(step):
    config, clock = RunConfig.load(overrides={"preset": "paper"}), Clock(step, 17_300, 865_000)
    final, schedule = Gepsan.schedules(config.model)["beta"]
    assert schedule.value(final, clock) == pytest.approx(np.clip(0.2 * (step - 17_300) / 100_000, 1e-5, 0.2))
    assert config.optim.lr_at(clock) == pytest.approx(1e-4 * min(step / 17_300, 1))


@pytest.mark.parametrize("every_word", [False, True])
@pytest.mark.parametrize("accumulate", [1, 3])
def test_batch_equals_the_plain_version(dataset, recipes, accumulate, every_word, monkeypatch):
    sizes = {"dropout": 0, "layers": 2, "decoder_layers": 2, "min_word_count": 5, "max_target_tokens": 20}
    sizes |= {"condition_every_word": every_word, "alpha": 3, "beta": 0.2}
    torch.manual_seed(0)
    task = Gepsan.create(tiny_config(dataset, model=sizes).model, corpus_of(dataset))
    recipes[0].steps[1].tokens *= 6  # cut short, and spanning three of the decoder's segments
    recipes[1].ingredients = []
    recipes[2].steps = recipes[2].steps[:1]
    recipes[3].steps[0].streams["text"] = np.concatenate([step.streams["text"] for step in recipes[3].steps])
    noise = torch.randn(task.config.latent)
    monkeypatch.setattr(Gepsan, "latent_noise", lambda self, like: noise.expand_as(like))

    plain = copy.deepcopy(task)
    expected = reference.losses(plain, recipes, noise)
    (expected["pred"] + expected["rec"] + 3 * expected["aux"] + 0.1 * expected["kl"]).backward()
    losses = Updater(task, OptimConfig(), Group(), accumulate=accumulate).backward(table(recipes), CLOCK, 0)

    for name, loss in expected.items():
        torch.testing.assert_close(losses[name], loss.detach())
    for (name, ours), theirs in zip(task.named_parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, atol=2e-5, rtol=1e-4, msg=name)


def test_running_statistics_move_once_an_update_as_batch_norm_does(dataset, recipes):
    task = Gepsan.create(tiny_config(dataset).model, corpus_of(dataset))
    plain = copy.deepcopy(task.ingredient_encoder)
    plain.norm(plain.linear(task.collate(table(recipes)).ingredients))
    Updater(task, OptimConfig(), Group(), accumulate=2).backward(table(recipes), CLOCK, 0)
    torch.testing.assert_close(task.ingredient_encoder.norm.state_dict(), plain.norm.state_dict())


@pytest.mark.parametrize("every_word", [False, True])
def test_decoding_equals_the_plain_version(trained, recipes, every_word):
    weights = trained.state_dict()
    trained = Gepsan(trained.config.model_copy(update={"condition_every_word": every_word}), trained.assets).eval()
    trained.load_state_dict(weights)
    with torch.no_grad():
        expected = [reference.single_predictions(trained, recipe) for recipe in recipes]
    assert [[step.sentence for step in steps] for steps in generate(trained, recipes)] == expected
    assert any(sentence for sentences in expected for sentence in sentences)


def test_a_later_step_changes_no_earlier_prediction(trained, recipes):
    def contexts():
        with torch.no_grad():
            return trained._encode(trained.collate(table(recipes[:1])))[1]

    before, written = contexts(), generate(trained, recipes[:1], samples=3)[0]
    recipes[0].steps[2] = recipes[1].steps[0]
    assert torch.equal(contexts()[:3], before[:3])
    assert not torch.allclose(contexts()[3], before[3])
    assert generate(trained, recipes[:1], samples=3)[0][:3] == written[:3]


def test_samples_depend_on_the_seed_and_not_on_the_batch(trained, recipes):
    trained = copy.deepcopy(trained)
    trained.head[0].weight.data[:, : trained.config.latent] *= 8  # so briefly trained, it hardly heeds the latent
    together = generate(trained, recipes, samples=4)
    assert [generate(trained, [recipe], samples=4)[0] for recipe in recipes] == together
    assert [step.samples[:2] for step in together[0]] == [s.samples for s in generate(trained, recipes, samples=2)[0]]
    assert generate(trained, recipes, samples=4, seed=1) != together


def test_a_step_without_features_is_masked(trained, recipes):
    recipes[0].steps[1].streams = {}
    batch = trained.collate(table(recipes[:1]), training=True)
    with torch.no_grad():
        before = trained.losses(batch, CLOCK)["rec"], trained._encode(batch)[1]
        batch.features[1] += 100
        torch.testing.assert_close((trained.losses(batch, CLOCK)["rec"], trained._encode(batch)[1]), before)
    assert 1 not in batch.sentences.steps
    assert len(generate(trained, recipes[:1])[0]) == len(recipes[0].steps)


def test_a_batch_with_nothing_to_learn_has_zero_loss(dataset, recipes):
    for step in recipes[0].steps:
        step.streams = {}
    task = Gepsan.create(tiny_config(dataset).model, corpus_of(dataset))
    assert Updater(task, OptimConfig(), Group()).backward(table(recipes[:1]), CLOCK, 0)["total"] == 0
