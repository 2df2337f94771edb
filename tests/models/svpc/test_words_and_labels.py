import json
from collections import Counter

import numpy as np
import pytest
import torch

from raycipe_models.captioning.batch import _name_words
from raycipe_models.captioning.words import (
    SPECIALS,
    action_verbs,
    caption_words,
    mentioned_actions,
    mentioned_materials,
)
from raycipe_models.corpus import Counts
from raycipe_models.errors import UserError
from raycipe_models.text.tokens import tokenize
from tests.support.captioning import VERBS, build, corpus, scrambled, table, video, videos
from tests.support.real_data import real


def shipped(name):
    return json.loads(real(f"youcook2_ingredients/{name}.json").read_bytes())


@pytest.fixture(scope="module")
def training_videos():
    return list(shipped("bosselut_yc2_train_anet_format").values())


def test_the_real_vocabulary_has_951_words(training_videos):
    words = Counter(t for item in training_videos for sentence in item["sentences"] for t in tokenize(sentence))
    assert len(caption_words(Counts(words=words), 4)) == 951


def test_the_material_rule_gives_the_shipped_labels(training_videos):
    for item in training_videos:
        for sentence, row in zip(item["sentences"], item["alignment"], strict=True):
            assert mentioned_materials(sentence, item["ingredients"]) == np.flatnonzero(row).tolist()


def test_the_action_rule_nearly_gives_the_shipped_labels(training_videos):
    verbs = frozenset(shipped("bosselut_verb_vocab"))
    pairs = [
        (set(mentioned_actions(sentence, verbs)), set(actions))
        for item in training_videos
        for sentence, actions in zip(item["sentences"], item["action"], strict=True)
    ]
    hits = sum(len(ours & theirs) for ours, theirs in pairs)
    assert hits / sum(len(ours) for ours, _ in pairs) > 0.97
    assert hits / sum(len(theirs) for _, theirs in pairs) > 0.997
    assert np.mean([ours == theirs for ours, theirs in pairs]) > 0.925


def test_the_rules_ignore_case_punctuation_and_inflection():
    verbs = frozenset(["fry", "chop", "slice", "mash", "boil", "add", "ad"])
    sentence = "Fried, chopped and slicing; mashes, boils (added) fries."
    assert mentioned_actions(sentence, verbs) == ["fry", "chop", "slice", "mash", "boil", "add"]
    assert mentioned_materials("Boil the EGGS", ["Egg", "", "ham", "oil"]) == [0, 3]


def test_words_are_counted_without_case():
    assert caption_words(Counts(words={"Add": 1, "add": 1, "the": 3, "rare": 1}), 2) == [
        *SPECIALS,
        "the",
        "add",
    ]


def test_the_verb_list_comes_from_the_best_source():
    openers = {"the": 9, "whisk": 2}
    labelled = Counts(opening_words=openers, actions={"Fry": 2, "fry": 1, "bake": 5})
    assert action_verbs(corpus(counts=labelled)) == list(VERBS)
    assert action_verbs(corpus(counts=labelled, verbs=())) == ["bake", "fry"]
    assert action_verbs(corpus(counts=Counts(opening_words=openers), verbs=())) == ["whisk"]
    with pytest.raises(UserError, match="no verbs"):
        action_verbs(corpus(verbs=()))


def test_tables_start_from_the_given_vectors():
    def vectors(words, width):
        return np.array([[np.nan if word == "the" else len(word)] * width for word in words])

    task = build("vivt", corpus(word_vectors=vectors))
    ids = task.vocabulary.ids
    for words in (task.materials.table, task.decoder.embedding.table):
        assert words.weight[ids["onion"]].tolist() == [5] * 16
        assert 0.2 < words.weight[[ids["the"], ids["[BOS]"]]].std() < 0.6
    for simulator in (task.simulator, task.resimulator.simulator):
        assert simulator.actions.weight[:, 0].tolist() == [len(verb) for verb in VERBS]


def test_shipped_labels_win_even_when_empty():
    item = video("labelled", ["onion", "salt"], ["chop the onion"] * 3)
    item.steps[0].materials, item.steps[0].actions = [1], ["Fry", "unlisted"]
    item.steps[1].materials, item.steps[1].actions = [], []
    labels = build("viv").collate(table([item])).labels
    assert labels.materials.tolist() == [[False, True], [False, False], [True, False]]
    assert labels.actions.nonzero().tolist() == [[0, VERBS.index("fry")], [2, VERBS.index("chop")]]


@pytest.mark.parametrize("training", [True, False])
def test_shuffling_depends_on_seed_and_id_and_labels_follow(training):
    def collated(items, seed=1, shuffle=True):
        return build("viv", shuffle_ingredients=shuffle).collate(table(items), training=training, seed=seed)

    batch, plain = collated(videos()), collated(videos(), shuffle=False)
    order = batch.materials.orders[0]
    assert order != plain.materials.orders[0] == sorted(order)
    assert order == collated(videos()[::-1]).materials.orders[-1]
    assert order != collated(videos(), seed=2).materials.orders[0]
    assert torch.equal(batch.labels.materials[:3], plain.labels.materials[:3, order])


def test_shuffled_states_come_back_in_the_records_order():
    shuffling, item = scrambled("viv", shuffle_ingredients=True), videos()[0]
    order = shuffling.collate(table([item])).materials.orders[0]
    assert order != np.argsort(order).tolist()
    (shuffled,) = shuffling.material_states(table([item]))
    item.ingredients = [item.ingredients[index] for index in order]
    (by_hand,) = scrambled("viv").material_states(table([item]))
    np.testing.assert_array_equal(shuffled.raw[order], by_hand.raw)
    np.testing.assert_array_equal(shuffled.states[:, order], by_hand.states)
    np.testing.assert_array_equal(shuffled.selection[:, order], by_hand.selection)


@pytest.mark.parametrize("name", ["olive  oil ", "", "cannot boil", "baker's yeast", "salt, fine", "jalapeño", "2 oz."])
def test_ingredient_names_are_cut_as_the_tokeniser_cuts_them(name):
    assert _name_words(name) == tokenize(name)
