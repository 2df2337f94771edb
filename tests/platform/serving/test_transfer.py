import shutil
from unittest import mock

import numpy as np
import pytest

import raycipe
from raycipe.crossval import folds
from raycipe.data.options import PrepareConfig
from raycipe.data.preparation.prepare import prepare
from raycipe.errors import UserError
from raycipe.evaluation.evaluate import Generation, evaluate
from raycipe.evaluation.options import Scoring
from raycipe.serving.bridge import Bridge
from raycipe.serving.bridging import TransferConfig, bridge_for
from raycipe.serving.model import load
from raycipe.serving.zero_shot import zero_shot
from raycipe_models.corpus import StreamInfo
from raycipe_models.encoders.hashing import HashingFrameEncoder
from tests.support.commands import run, run_json
from tests.support.datasets import sample_dataset
from tests.support.footage import scenes, write_video
from tests.support.stills import COLOURS, write_stills
from tests.support.training import train_tiny

SENTENCES = list(COLOURS)


@pytest.fixture(scope="module", autouse=True)
def aligned_encoder():
    """The weightless frame encoder, taught to see a colour as its sentence, with a gap between the modalities."""

    def encode_frames(self, frames):
        distances = np.abs(frames.mean((1, 2))[:, None] - np.array(list(COLOURS.values()))).sum(-1)
        return self.encode([SENTENCES[index] for index in distances.argmin(1)]) * 0.5 + 0.05

    with mock.patch.object(HashingFrameEncoder, "_encode_frames", encode_frames):
        yield


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    return write_stills(tmp_path_factory.mktemp("stills")).parent


@pytest.fixture(scope="module")
def made(tmp_path_factory, pictures, aligned_encoder):
    """`cheap` is trained on another text encoder than the frames', and `aligned` on theirs."""
    store = tmp_path_factory.mktemp("store")
    for name, encoder in ("cheap", "hashing"), ("aligned", "hashing-frames"):
        options = {"name": name, "encoder": encoder, "frame_encoder": "hashing", "workers": 0}
        dataset = prepare(PrepareConfig(sources=(str(pictures),), **options), store)
        train_tiny(store, dataset, register=name, **{"train.epochs": 50, "validation.every_steps": 999})
    return store


@pytest.fixture
def store(made, tmp_path):
    return shutil.copytree(made, tmp_path / "default-store")


def score(model, data, step=None, **options):
    generation = Generation(streams=["video"], workers=0, **options)
    return evaluate(model, data, generation=generation, scoring=Scoring(meteor=False, resamples=0, step=step))


@pytest.mark.parametrize(("model", "method"), [("cheap", "memory"), ("aligned", "memory"), ("aligned", "swap")])
def test_a_text_model_captions_stills_and_anticipates_from_them(store, model, method):
    ref = zero_shot(model, model, TransferConfig(method=method)).ref
    assert (ref, load(ref).version.lineage.parent) == (f"{model}-{method}:1", f"{model}:1")
    assert score(ref, model, observed=True).metrics["rouge_l"] == pytest.approx(100)
    own, other = (score(ref, model, step=2, samples=0, other_video=control) for control in (False, True))
    assert (own.examples, own.settings["transfer"]) == (3, method)
    assert own.metrics["rouge_l"] == pytest.approx(100)
    assert other.metrics["rouge_l"] < 50


def test_the_bank_is_built_once_and_capped(store):
    offered = raycipe.load_dataset("cheap").manifest.streams["video"]
    first = bridge_for(load("cheap"), offered)
    with mock.patch.object(HashingFrameEncoder, "_encode", side_effect=AssertionError):
        assert bridge_for(load("cheap"), offered).fingerprint == first.fingerprint
    assert len(first.arrays["keys"]) == 3
    assert len(bridge_for(load("cheap"), offered, bank_size=1).arrays["keys"]) == 1
    assert len(load(zero_shot("cheap", "cheap", TransferConfig(bank_size=2)).ref).bridge.arrays["keys"]) == 2


def test_an_exported_model_reads_one_picture_with_nothing_else(store, pictures, tmp_path, capsys):
    ref = run_json(capsys, "transfer", "--model", "cheap", "--frame-encoder", "hashing")["model"]
    run(capsys, "models", "export", ref, tmp_path / "out")
    shutil.rmtree(store)
    picture = pictures / "chop the tomato.png"
    answer = run_json(capsys, "predict", "--model", tmp_path / "out", "--picture", picture, "-k", 3, "--roll", 2)
    assert answer["observed"] == SENTENCES[:1]
    assert answer["candidates"][0] == SENTENCES[1]
    assert len(set(answer["candidates"])) == 3
    assert answer["rollout"] == SENTENCES[1:]


def test_an_export_of_a_text_model_carries_its_sentences_and_a_card(store, pictures, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("raycipe.serving.inputs.DEFAULT_FRAME_ENCODER", "hashing")
    picture, scoring = pictures / "chop the tomato.png", Scoring(meteor=False, resamples=10)
    at_home = load("cheap").look_ahead([], picture)
    scored = evaluate("cheap", "cheap", generation=Generation(workers=0), scoring=scoring)
    command = ["models", "export", "cheap", tmp_path / "out", "--terms", "For <our> lab"]
    export = run_json(capsys, *command)
    assert export == run_json(capsys, *command) and (len(export["downloads"]), export["missing"]) == (1, [])
    card = (tmp_path / "out/README.md").read_text()
    for text in (
        "18 train",
        r"For \<our\> lab",
        "3 of the training sentences",
        f"{scored.metrics['cider']:.1f} (",
        "Limits",
    ):
        assert text in card
    assert str(tmp_path.parent) not in card
    assert "they were left out" in run(capsys, "models", "export", "cheap", tmp_path / "bare", "--no-sentences").out
    shutil.rmtree(store)

    assert load(tmp_path / "out").look_ahead([], picture) == at_home
    raycipe.import_model(tmp_path / "out", store=tmp_path / "theirs")
    assert load("cheap", tmp_path / "theirs").look_ahead([], picture) == at_home
    assert raycipe.export_model("cheap", tmp_path / "again", store=tmp_path / "theirs").sentences == 3
    with pytest.raises(UserError, match="Export it again"):
        load(tmp_path / "bare").predict([], picture)


def test_text_and_clips_mix_in_order(store, tmp_path):
    write_video(tmp_path / "clip.mp4", scenes(1))
    model = load(zero_shot("cheap", "cheap").ref)
    next_steps = model.look_ahead([], [tmp_path / "clip.mp4", "boil the water"], k=1)
    assert next_steps.observed[0] in SENTENCES
    assert next_steps.observed[1:] == ["boil the water"]
    (tmp_path / "empty.mp4").touch()
    for name, cause in ("empty.mp4", "cannot use the clip"), ("absent.jpg", "no picture or clip"):
        with pytest.raises(UserError, match=cause):
            model.predict([], [tmp_path / name])


def test_a_long_video_is_watched_in_windows(store):
    model, encoder = load(zero_shot("cheap", "cheap").ref), HashingFrameEncoder()
    clips = [encoder.encode([SENTENCES[index % 3]] * 2) * 0.5 + 0.05 for index in range(40)]
    watched = model.watch([], clips, k=2)
    assert [step.caption for step in watched] == [SENTENCES[index % 3] for index in range(40)]
    assert watched[0].next[0] == SENTENCES[1]


def test_unrelated_spaces_are_refused_with_the_reason(store):
    with pytest.raises(UserError, match="the swap needs one space"):
        zero_shot("cheap", "cheap", TransferConfig(method="swap"))
    with pytest.raises(UserError, match="its own statistics"):
        zero_shot("aligned", None, TransferConfig(method="swap"), frame_encoder="hashing")
    with pytest.raises(UserError, match="not known to share a space"):
        score("cheap", sample_dataset(store, 40).name)


def test_a_model_without_its_dataset_says_how_to_get_a_bank(store):
    offered = raycipe.load_dataset("cheap").manifest.streams["video"]
    shutil.rmtree(store / "datasets/cheap")
    with pytest.raises(UserError, match="--bank-data"):
        bridge_for(load("cheap"), offered)


def zero_shot_folds(stream, **options):
    overrides = {"name": "study", "model.streams": stream, "cluster.workers": 0}
    scoring = Scoring(meteor=False, resamples=0)
    return folds("cheap", "cheap", protocols=["zero-shot"], overrides=overrides, scoring=scoring, **options)


def test_folds_keep_test_sentences_out_of_the_bank_and_name_a_parent_that_saw_them(store):
    result = zero_shot_folds("video", transfer=TransferConfig(bank_data="cheap"))
    assert load("study@latest").bridge.card.bank_dataset.endswith("unseen-4")
    assert "trained on this dataset" in result.notes[0]


def test_folds_of_one_name_do_not_take_another_streams_scores(store):
    zero_shot_folds("text")
    with pytest.raises(UserError, match="speech"):
        zero_shot_folds("speech")


def test_a_model_of_video_rolls_forward_by_one_step(store, pictures):
    options = {"register": "seeing", "train.max_steps": 12, "model.streams": ["video"]}
    model = load(train_tiny(store, raycipe.load_dataset("cheap"), **options).model)
    seen = [pictures / "chop the tomato.png"]
    assert len(model.look_ahead([], seen, roll=1).rollout) == 1
    with pytest.raises(UserError, match="by 1 at most"):
        model.look_ahead([], seen, roll=2)


def test_the_swap_gives_standardised_video_where_standardised_text_was():
    video = StreamInfo(width=2, mean=[1, 2], std=[2, 4])
    text = StreamInfo(width=2, mean=[10, 20], std=[1, 3])
    np.testing.assert_allclose(Bridge.swap(video, text)(np.array([[3.0, -2.0]])), [[11, 17]])
