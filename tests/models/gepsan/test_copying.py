import copy

import pytest
import torch

from raycipe.data.corpus import corpus_of
from raycipe.serving.model import load
from raycipe_models.gepsan.task import Gepsan
from raycipe_models.next_step.batch import UNKNOWN
from raycipe_models.next_step.decoder import Nucleus
from raycipe_models.records import from_table, to_table
from raycipe_models.task import Decoding
from tests.support.datasets import sample_dataset
from tests.support.training import tiny_config, train_tiny

COPYING = {"model.copy_ingredients": True, "model.hide_ingredients": 0.2, "train.precision": "float32"}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return sample_dataset(tmp_path_factory.mktemp("store"), 100)


@pytest.fixture(scope="module")
def trained(dataset):
    store = dataset.root.parent.parent
    settings = COPYING | {"train.epochs": 20, "validation.every_steps": 999}
    return load(train_tiny(store, dataset, **settings).model, store).task


@pytest.fixture
def recipes(dataset):
    return from_table(dataset.pieces("train")[0].read(["text"]).slice(0, 4))


def collate(task, recipes, **options):
    return task.collate(to_table(recipes, {"text": 64}), **options)


def generate(task, recipes, **decoding):
    with torch.no_grad():
        return task.generate(collate(task, recipes), Decoding(**decoding))


def test_a_listed_word_outside_the_vocabulary_is_written(trained, recipes):
    for recipe in recipes:
        recipe.ingredients = ["zorblax", "quux"]
    words = {
        word for steps in generate(trained, recipes, samples=3) for step in steps for word in step.sentence.split()
    }
    assert words & {"zorblax", "quux"}


def test_output_depends_neither_on_the_sentences_nor_on_the_batch(trained, recipes):
    recipes[1].ingredients = []
    recipes[2].ingredients.append("zorblax paste")
    together = generate(trained, recipes, samples=2)
    for step in (step for recipe in recipes for step in recipe.steps):
        step.sentence, step.tokens = "", []
    assert [generate(trained, [recipe], samples=2)[0] for recipe in recipes] == together
    assert [steps[-1] for steps in generate(trained, recipes, samples=2, last_only=True)] == [s[-1] for s in together]


def test_a_steps_own_features_do_not_reach_its_prediction(trained, recipes):
    def state():
        with torch.no_grad():
            _, history, listing = trained._encode(collate(trained, recipes[:1]))
        return torch.cat([history, listing.cues.flatten(1)], dim=1)

    before = state()
    recipes[0].steps[2] = recipes[1].steps[0]
    assert torch.equal(state()[:3], before[:3])
    assert not torch.allclose(state()[3], before[3])


def test_training_scores_a_sentence_as_decoding_does(trained, recipes, monkeypatch):
    """Teacher forcing and word-by-word decoding build the pointer's inputs in different ways."""
    from raycipe_models.next_step.decoder import _Copier

    seen, probabilities = [], _Copier.probabilities
    monkeypatch.setattr(_Copier, "probabilities", lambda *a: seen.append(probabilities(*a)) or seen[-1])
    recipe = recipes[0]
    recipe.steps = recipe.steps[:1]
    recipe.steps[0].tokens = generate(trained, [recipe])[0][0].sentence.split()
    assert set(recipe.steps[0].tokens) & set(" ".join(recipe.ingredients).split())
    with torch.no_grad():
        loss, _ = trained.validation_losses(collate(trained, [recipe]))["prior_nll"]
    # Decoding takes <start> as given, and adds the little that the vocabulary has for a listed word.
    assert loss == pytest.approx(-sum(float(position.max().log()) for position in seen), abs=0.1)


def test_labels_mark_the_listed_words_that_a_step_names(dataset, recipes):
    task = Gepsan.create(tiny_config(dataset, **COPYING).model, corpus_of(dataset))
    recipe = recipes[0]
    recipe.ingredients, recipe.steps = ["zomato", "salt and pepper", "olive oil"], recipe.steps[:2]
    recipe.steps[0].tokens, recipe.steps[1].tokens = ["Zomatoes", "and", "oil"], ["pepper", "zomato"]
    batch = collate(task, [recipe])
    assert batch.slots.mentions.int().tolist() == [[0, 1, 0, 0, 0, 1], [0, 1, 0, 1, 0, 0]]
    assert batch.slots.continues.int().tolist() == [[0, 0, 0, 1, 0, 1]]
    assert batch.slots.extra_words[0] == "zomato"
    assert {UNKNOWN, len(task.words)} <= set(batch.sentences.targets.tolist())


def test_lists_are_hidden_only_in_training(dataset, recipes):
    config = tiny_config(dataset, **COPYING | {"model.hide_ingredients": 1})
    task = Gepsan.create(config.model, corpus_of(dataset))
    assert not any(collate(task, recipes, training=True).ingredient_ids)
    assert all(collate(task, recipes).ingredient_ids)


def test_the_packed_path_of_a_gpu_equals_the_segments_of_a_cpu(trained, recipes):
    recipes[0].steps[1].tokens *= 3
    sentences, decoder = collate(trained, recipes).sentences, copy.deepcopy(trained.decoder)
    first = torch.randn(len(sentences.steps), 2, trained.config.word_width)
    torch.testing.assert_close(decoder._packed(first, sentences), decoder._in_segments(first[None], sentences))


def test_the_nucleus_keeps_the_word_that_crosses_p_and_no_more():
    uniforms = torch.linspace(0.0005, 0.9995, 1000)[:, None]
    drawing = torch.ones(1000, dtype=torch.bool)
    probabilities = torch.tensor([0.05, 0.6, 0.25, 0.1]).expand(1000, -1)
    chosen = Nucleus(0.8, drawing, uniforms).choose(probabilities, torch.arange(1000), 0)
    assert chosen.bincount(minlength=4).tolist() == [0, 706, 294, 0]
    assert Nucleus(0.8, ~drawing, uniforms).choose(probabilities, torch.arange(1000), 0).unique().tolist() == [1]
