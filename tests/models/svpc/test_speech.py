import pytest
import torch

from raycipe_models.captioning.speech import mention_features
from tests.support.captioning import build, captions, fit, scrambled, table, video, videos

SPEECH = {"streams": ["speech"], "speech_mentions": True}


def test_mentions_ignore_case_and_inflection():
    transcripts = ["Chopping ONIONS, then some oil", "", "a little olive oil"]
    features = mention_features(transcripts, ["onion", "olive oil", "salt", ""])
    share, noun, phrase, onset, before, after, left, right, earlier, later, never, silent = features.T
    assert share.tolist() == [[1, 0, 0], [0.5, 0, 1], [0, 0, 0], [0, 0, 0]]
    assert (noun[1].tolist(), phrase[1].tolist()) == ([1, 0, 1], [0, 0, 1])
    assert onset[0, 0] > onset[1, 0] > 0
    assert (before[1].tolist(), after[1].tolist()) == ([0, 0.5, 0], [0, 1, 0])
    assert left[2].tolist() == right[0].tolist() == share[1].tolist()
    assert (earlier[0].tolist(), later[1].tolist()) == ([0, 1, 1], [1, 1, 0])
    assert (never[:, 0].tolist(), silent[0].tolist()) == ([0, 0, 1, 1], [0, 1, 0])


def test_heard_words_are_matched_by_stem():
    task, item = build("v", **SPEECH), video("one", [], ["toast"])
    item.steps[0].transcript = "Chopping one egg... unk"
    heard = task.collate(table([item])).speech.heard[0].nonzero()[:, 0]
    assert sorted(task.vocabulary.words[index] for index in heard.tolist()) == ["chop", "eggs"]


def test_the_option_needs_the_speech_stream():
    assert build("vivt", speech_mentions=True).state_dict().keys() == build("vivt").state_dict().keys()


@pytest.mark.parametrize("model", ["v", "vivt", "mart-i"])
@pytest.mark.parametrize("mentions", [True, False])
def test_transcripts_count_only_with_the_option(model, mentions):
    task, silenced = scrambled(model, streams=["speech"], speech_mentions=mentions), videos()
    silenced[0].steps[0].transcript = None
    heard, unheard = (task.teacher_forced(task.collate(table(items))).logs for items in (videos(), silenced))
    assert torch.equal(heard, unheard) != mentions


def test_the_spoken_ingredient_is_selected_and_copied():
    def spoken(ingredients, index):
        item = video("same features", ingredients, [f"add {ingredients[index]}"])
        item.steps[0].transcript = f"in goes some {ingredients[index]}"
        return item

    task = fit(build("viv", dropout=0, **SPEECH), [spoken(["sumac", "yuzu", "zest"], i) for i in range(3)], 60)
    unseen = [spoken(["mace", "dill", "miso"], i) for i in range(3)]
    assert captions(task, unseen) == [["add mace"], ["add dill"], ["add miso"]]
    assert [states.selection[0].argmax() for states in task.material_states(table(unseen))] == [0, 1, 2]
