"""What holds for SVPC's variants and the baselines alike."""

import dataclasses

import pytest
import torch
from safetensors.torch import load, save

from raycipe_models.captioning.config import CaptionAssets
from raycipe_models.captioning.words import EOS
from raycipe_models.errors import UserError
from raycipe_models.records import Procedure, to_table
from raycipe_models.task import Decoding
from tests.support.captioning import (
    CLOCK,
    MODELS,
    build,
    captions,
    configured,
    corpus,
    fit,
    half_trained,
    scrambled,
    stream_info,
    table,
    total_loss,
    video,
    videos,
)

WITH_SPEECH = {"streams": ["video", "speech"], "speech_mentions": True, "shuffle_ingredients": True}
ONE_OF_EACH_KIND = ["vivt", "mart-i", "transformer-xl-i"]


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("v", 26_676_867),
        ("vi", 27_787_600),
        ("viv", 31_089_152),
        ("vivt", 40_143_024),
        ("mart", 25_480_325),
        ("transformer-xl", 12_481_155),
    ],
)
def test_the_paper_preset_has_the_papers_parameters(model, expected):
    kind, config = configured(model, "paper")
    words, verbs = [f"w{i}" for i in range(951)], [f"v{i}" for i in range(384)]
    with torch.device("meta"):
        task = kind(config, CaptionAssets(streams={"video": stream_info(3072)}, words=words, verbs=verbs))
    assert sum(p.numel() for p in task.parameters() if p.requires_grad) == expected


@pytest.mark.parametrize("model", MODELS)
def test_captions_do_not_depend_on_the_batch(model):
    task = half_trained(model)
    for beam in (1, 3):
        assert captions(task, videos(), beam) == [captions(task, [item], beam)[0] for item in videos()]


@pytest.mark.parametrize("model", MODELS)
def test_speech_mentions_and_shuffling_do_not_depend_on_the_batch(model):
    task = scrambled(model, **WITH_SPEECH)
    task.gumbel_noise = torch.zeros_like
    apart = sum(total_loss(task, task.collate(table([item]))) for item in videos())
    torch.testing.assert_close(total_loss(task, task.collate(table(videos()))), apart)


@pytest.mark.parametrize("model", MODELS)
def test_a_silent_step_without_ingredients_trains(model):
    task = build(model, **WITH_SPEECH)
    bare = video("bare", [], ["toast the bread"])
    bare.steps[0].streams, bare.steps[0].transcript = {}, None
    total_loss(task, task.collate(table([bare]), training=True)).backward()
    assert 0 < torch.nn.utils.clip_grad_norm_(task.parameters(), 1.0) < torch.inf


@pytest.mark.parametrize("model", MODELS)
def test_bfloat16_training_is_close_to_float32(model):
    task = build(model, dropout=0, **WITH_SPEECH)
    task.gumbel_noise = torch.zeros_like
    batch = task.collate(table(videos()), training=True)
    exact = task.losses(batch, CLOCK)
    was_deterministic = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(True)
    try:
        with torch.autocast("cpu", torch.bfloat16):
            rounded = task.losses(batch, CLOCK)
            assert all(captions(task, videos()[:2], beam=2))
        sum(rounded.values()).backward()
    finally:
        torch.use_deterministic_algorithms(was_deterministic)
    torch.testing.assert_close(rounded, exact, rtol=0.02, atol=0)
    assert all(p.grad.isfinite().all() for p in task.parameters())


@pytest.mark.parametrize("model", ONE_OF_EACH_KIND)
def test_losses_never_read_a_value_back_from_the_device(model):
    # Meta tensors have no values, so `.item()`, `nonzero` or a tensor left behind would fail.
    task = build(model, **WITH_SPEECH)
    batch = task.collate(table(videos()), training=True).to(torch.device("meta"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("raycipe_models.captioning.blocks.torch.autocast", lambda *_, **__: torch.enable_grad())
        assert total_loss(task.to("meta"), batch).shape == ()


@pytest.mark.parametrize("model", ONE_OF_EACH_KIND)
def test_dropout_zero_leaves_no_dropout(model):
    def twice(task):
        task.gumbel_noise = torch.zeros_like
        batch = task.collate(table(videos()), training=True)
        return {total_loss(task, batch).item() for _ in range(2)}

    assert len(twice(build(model, dropout=0, **WITH_SPEECH))) == 1
    assert len(twice(build(model, **WITH_SPEECH))) == 2


@pytest.mark.parametrize("model", ONE_OF_EACH_KIND)
def test_a_saved_model_writes_the_same(model):
    task = build(model, **WITH_SPEECH)
    kind = type(task)
    config = kind.config_type.model_validate_json(task.config.model_dump_json())
    loaded = kind(config, kind.assets_type.model_validate_json(task.assets.model_dump_json()))
    loaded.load_state_dict(load(save(task.state_dict())))
    assert captions(loaded, videos()) == captions(task, videos())


@pytest.mark.parametrize("model", ONE_OF_EACH_KIND)
def test_every_step_gets_a_caption(model):
    task = build(model, max_words=2, **WITH_SPEECH)
    long = video("long", [" ", *(f"spice number {i}" for i in range(150))], [""] * 70)
    empty = Procedure("empty", [], ["salt"])
    assert [len(steps) for steps in captions(task, [empty, long, videos()[1]])] == [0, 70, 1]
    assert captions(task, [empty]) == [[]]
    assert task.collate(table([long]), training=True).steps.size == 12


def test_the_end_penalty_keeps_sentences_going():
    def lengths(penalty):
        task = build("v", max_words=5, collapse_repeats=False, end_penalty=penalty)
        task.head.words.bias.data[EOS] = 20
        return {len(sentence.split()) for video in captions(task, videos()) for sentence in video}

    assert (lengths(0), lengths(40)) == ({0}, {6})


def test_a_beam_may_be_wider_than_the_vocabulary():
    written = captions(scrambled("vi", max_words=2), videos(), beam=50)
    assert [len(steps) for steps in written] == [3, 1, 5, 2]
    assert "[" not in str([sentence for steps in written for sentence in steps])[1:]


@pytest.mark.parametrize("model", ["vivt", "mart-i"])
def test_an_ingredient_outside_the_vocabulary_is_copied(model):
    seen = video("seen", ["onion", "sumac"], ["chop the onion", "add sumac and stir"])
    task = fit(build(model, dropout=0), [seen], 60)
    unseen = dataclasses.replace(seen, ingredients=["onion", "Jalapeño"])
    assert "jalapeño" not in task.vocabulary
    assert captions(task, [unseen]) == [["chop the onion", "add jalapeño and stir"]]


def test_repeated_words_are_collapsed_on_request():
    def stutter(**settings):
        task = build("v", max_words=2, **settings)
        with torch.no_grad():
            task.head.words.bias[task.vocabulary.ids["salt"]] = 10
            task.head.words.bias[task.vocabulary.ids["[UNK]"]] = 20
        return captions(task, videos())[1]

    assert stutter() == ["salt"]
    assert stutter(collapse_repeats=False) == ["salt salt salt"]


@pytest.mark.parametrize("model", ["vi", "vivt", "mart"])
def test_validation_loss_is_the_unsmoothed_loss_of_words_and_ends(model):
    task = scrambled(model, label_smoothing=0, max_words=20)
    batch = task.collate(table(videos()))
    total, count = task.validation_losses(batch)["caption_nll"]
    assert total == pytest.approx(task.losses(batch, CLOCK)["caption"].item())
    assert count == sum(len(step.tokens) + 1 for item in videos() for step in item.steps)


def test_mistakes_are_named():
    task = build("vi")
    with pytest.raises(UserError, match="reads the stream 'video'"):
        task.collate(to_table(videos(), {"speech": 6}))
    with pytest.raises(UserError, match="width 10, but these have 7"):
        task.collate(to_table([Procedure("other", [])], {"video": 7}))
    with pytest.raises(UserError, match="at least 1"):
        task.generate(task.collate(table(videos())), Decoding(beam=0))
    with pytest.raises(UserError, match="variant vi has no simulator"):
        task.material_states(table(videos()))
    with pytest.raises(UserError, match="no stream 'audio'"):
        build("v", streams=["audio"])
    with pytest.raises(UserError, match="min_word_count"):
        build("v", min_word_count=99)


@pytest.mark.parametrize("model", ONE_OF_EACH_KIND)
def test_standardised_features_lose_their_offset_and_scale(model):
    mean, std = [float(number) for number in range(10)], [0.5, 4.0] * 5
    moved = videos()
    for step in (step for item in moved for step in item.steps if "video" in step.streams):
        step.streams["video"] = (step.streams["video"] * std + mean).astype("f4")
    data = corpus(streams={"video": stream_info(10).model_copy(update={"mean": mean, "std": std})})

    def loss(task, procedures):
        return task.eval().validation_losses(task.collate(table(procedures)))["caption_nll"][0]

    expected = pytest.approx(loss(build(model), videos()), rel=1e-6)
    assert loss(build(model, data, standardize_features=True), moved) == expected
    assert loss(build(model, data), moved) != expected
