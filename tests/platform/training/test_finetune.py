import shutil

import numpy as np
import pytest
import torch

from raycipe.crossval import deal
from raycipe.data.dataset import load_dataset
from raycipe.data.sample.generator import sample_procedures
from raycipe.errors import UserError
from raycipe.serving.model import load
from raycipe.training.update import with_noise
from raycipe_models.inherit import inherit
from raycipe_models.records import stream_rows
from tests.support.commands import run, run_json
from tests.support.datasets import make_dataset, sample_dataset
from tests.support.training import train_tiny

QUICK = ("--workers", 0, "--cluster.threads", 1, "--train.epochs", 1)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    written = sample_dataset(store, 40, name="written")
    for task in ("gepsan", "sener-yao"):
        train_tiny(store, written, task, register=task, **{"train.epochs": 1})
    on_text = {"model.streams": "text", "model.text_as_clips": True, "train.feature_noise": 0.5}
    train_tiny(store, written, "svpc", register="svpc", **{"train.epochs": 1}, **on_text)
    videos = list(sample_procedures(24))
    for index, video in enumerate(videos):
        video.dish, video.split = f"dish {index % 6}", "val" if index < 3 else "train"
        video.steps[0].sentence += " Zorb"
        video.ingredients.append("zorb")
        for step in video.steps:
            step.streams = {"video": step.streams["video"][:, :10]}
    make_dataset(store, videos, "filmed")
    return store


@pytest.fixture
def store(made, tmp_path):
    return shutil.copytree(made, tmp_path / "default-store")


def test_a_captioners_sentences_may_get_longer(store, capsys):
    flags = ["--model", "svpc:1", "--data", "written", "--model.max_words", 30, "--model.text_as_clips", "true"]
    assert load(run_json(capsys, "finetune", *flags, *QUICK)["model"]).task.config.max_words == 30


@pytest.mark.parametrize("task", ["svpc", "mart-i"])
def test_a_captioner_goes_from_text_to_speech_mentions(task, store, capsys):
    recipes = list(sample_procedures(24))
    for step in (step for recipe in recipes for step in recipe.steps):
        step.transcript = step.sentence
    spoken = make_dataset(store, recipes, "spoken")
    on_text = {"model.streams": "text", "model.text_as_clips": True, "model.speech_mentions": True}
    parent = train_tiny(store, spoken, task, **on_text, **{"train.max_steps": 1}).model
    child = run_json(capsys, "finetune", "--model", parent, "--data", "spoken", "--stream", "speech", *QUICK)["model"]
    assert (load(parent).task.head.heard_bonus, load(child).task.head.heard_bonus is None) == (None, False)


@pytest.mark.parametrize("task", ["gepsan", "sener-yao", "svpc"])
def test_any_model_goes_on_to_video_of_another_width(task, store, capsys):
    result = run_json(capsys, "finetune", "--model", f"{task}@best", "--data", "filmed", "--stream", "video", *QUICK)
    assert (result["model"], result["parent"]) == (f"{task}-filmed-video:1", f"{task}:1")
    child, parent = load(result["model"]), load(task)
    assert child.version.lineage.parent == parent.ref
    assert child.task.assets.words == parent.task.assets.words
    assert child.task.assets.streams["video"].width == 10
    assert result["coverage"]["words"]["missing"][0] == "Zorb"
    assert 90 < result["coverage"]["words"]["occurrences"] < 100


def test_only_the_projection_starts_afresh(store):
    parent = load("gepsan").task
    streams = load_dataset("filmed").manifest.streams
    same, afresh = inherit(parent, parent.config, streams)
    assert (afresh, same.assets.streams) == ([], parent.assets.streams)
    torch.testing.assert_close(same.state_dict(), parent.state_dict())
    child, afresh = inherit(parent, parent.config.model_copy(update={"streams": ("video",)}), streams)
    assert afresh == ["projection"]
    torch.testing.assert_close(child.decoder.state_dict(), parent.decoder.state_dict())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--model.latent", 4), "among: model.latent"),
        (("--model.min_word_count", 7), "keeps the vocabulary"),
        (("--model.max_ingredients", 7), "keeps the vocabulary"),
        (("--stream", "speech"), "no stream 'speech'"),
    ],
)
def test_what_cannot_be_inherited_is_refused_and_leaves_no_run(flags, message, store, capsys):
    printed = run(capsys, "finetune", "--model", "gepsan", "--data", "filmed", "--name", "x", *QUICK, *flags, code=2)
    assert message in printed.err
    assert not (store / "runs/x").exists()


def test_a_run_resumes_from_its_own_parent_after_the_alias_has_moved(store, capsys):
    command = ("finetune", "--model", "gepsan@latest", "--data", "filmed", "--register", "gepsan", *QUICK)
    straight = run_json(capsys, *command, "--name", "straight", "--model", "gepsan:1", "--register", "other")
    run(capsys, *command, "--name", "paused", "--max-steps", 1)
    assert run_json(capsys, *command, "--name", "paused")["weights_sha256"] == straight["weights_sha256"]


def test_noise_follows_the_record_and_the_streams_spread(store):
    dataset = sample_dataset(store, 40, name="written")
    records, streams = dataset.pieces("train")[0].read(["text"]), {"text": dataset.manifest.streams["text"]}
    clean, noisy = (stream_rows(table, "text")[0] for table in (records, with_noise(records, streams, 0.5, 1)))
    assert np.std((noisy - clean) / streams["text"].std) == pytest.approx(0.5, abs=0.02)
    tail = stream_rows(with_noise(records.slice(5), streams, 0.5, 1), "text")[0]
    np.testing.assert_array_equal(tail, noisy[-len(tail) :])


def test_folds_hold_whole_dishes_out_and_test_both_protocols_on_one_half():
    dishes = {f"v{index}": f"dish {index % 9}" for index in range(90)}
    folds, tested = deal(dishes, 4, seed=0), set()
    for fold in range(4):
        unseen, seen = (
            {s: {i for i, own in folds.splits(fold, kind).items() if own == s} for s in ("train", "val", "test")}
            for kind in (False, True)
        )
        own = {dishes[id_] for id_ in unseen["test"]}
        assert unseen["test"] == seen["test"]
        assert own.isdisjoint(dishes[id_] for id_ in unseen["train"] | unseen["val"])
        assert own <= {dishes[id_] for id_ in seen["train"]}
        assert sum(map(len, seen.values())) == 90
        assert own.isdisjoint(tested)
        tested |= own
    assert len(tested) == 9
    with pytest.raises(UserError, match="name no dish"):
        deal({"a": ""}, 4, 0)


def test_folds_prints_the_papers_rows_and_goes_on_from_what_is_done(store, capsys):
    command = ("folds", "--model", "gepsan", "--data", "filmed", "--stream", "video", "--no-meteor", *QUICK)
    printed = run(capsys, *command).out
    assert "seen: the paper" in printed
    assert "No zero-shot row" in printed
    assert "Ingredient lists: 24 of 24" in printed
    evaluations = sorted((store / "evaluations").iterdir())
    seen = run_json(capsys, *command)["protocols"]["seen"]
    assert sorted((store / "evaluations").iterdir()) == evaluations
    assert len(evaluations) == 8
    assert seen["metrics"]["bleu1"] == pytest.approx(np.mean([fold["bleu1"] for fold in seen["folds"]]))
