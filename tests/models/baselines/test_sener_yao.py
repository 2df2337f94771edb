import numpy as np
import pytest
import torch

from raycipe.data.corpus import corpus_of
from raycipe.serving.model import load
from raycipe.training.config import RunConfig
from raycipe_models.baselines.sener_yao import SenerYao
from raycipe_models.corpus import Corpus, Counts, StreamInfo
from raycipe_models.records import Procedure, Step, from_table, to_table
from raycipe_models.task import Decoding
from tests.support.datasets import make_dataset, sample_dataset
from tests.support.training import tiny_config, train_tiny


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return sample_dataset(tmp_path_factory.mktemp("store"), 20)


def task_and_recipes(dataset, stream):
    torch.manual_seed(0)
    config = tiny_config(dataset, "sener-yao", **{"model.streams": stream})
    return SenerYao.create(config.model, corpus_of(dataset)).eval(), from_table(
        dataset.pieces("train")[0].read([stream])
    )


def collate(task, recipes):
    return task.collate(to_table(recipes, {name: info.width for name, info in task.assets.streams.items()}))


def test_paper_preset_has_the_published_parameters():
    counts = Counts(words={f"w{i}": 10 for i in range(31_000)}, ingredients={f"i{i}": 10 for i in range(4_000)})
    corpus = Corpus(counts, {"text": StreamInfo(width=1, mean=[0], std=[1])})
    with torch.device("meta"):
        task = SenerYao.create(RunConfig.load(overrides={"preset": "paper"}, task="sener-yao").model, corpus)
    assert sum(p.numel() for p in task.parameters()) == 41_502_683


@pytest.mark.parametrize("stream", ["text", "video"])
@pytest.mark.parametrize("gap", [False, True])
@torch.no_grad()
def test_batch_equals_one_step_at_a_time(dataset, stream, gap):
    task, recipes = task_and_recipes(dataset, stream)
    recipes = recipes[:3]
    if gap:
        recipes[1].steps[1].tokens, recipes[1].steps[1].streams = [], {}
    encoder, info = task.clip_encoder if stream == "video" else task.sentence_encoder, task.assets.streams[stream]
    expected = []
    for recipe in recipes:
        given, state = task.ingredient_encoder(collate(task, [recipe]).ingredients, None), None
        for step in recipe.steps:
            given, state = task.recipe(given, state)
            expected.append(given[0])
            if step.tokens:
                if stream == "video":
                    inputs = torch.tensor((step.streams["video"] - np.float32(info.mean)) / np.float32(info.std))
                else:
                    ids = [task.words.ids[word] for word in ["<start>", *step.tokens, "<end>"]]
                    inputs = task.decoder.embedding(torch.tensor(ids))
                given = encoder.output(encoder.lstm(inputs)[0]).amax(0, keepdim=True)
    torch.testing.assert_close(task._predict(collate(task, recipes)), torch.stack(expected), atol=1e-5, rtol=1e-4)


@torch.no_grad()
def test_candidates_are_drawn_and_do_not_depend_on_the_batch(dataset):
    task, recipes = task_and_recipes(dataset, "text")
    together = task.generate(collate(task, recipes[:2]), Decoding(samples=3))
    assert len(set(together[0][0].samples)) == 3
    assert task.generate(collate(task, recipes[1:2]), Decoding(samples=3)) == together[1:]
    assert task.generate(collate(task, recipes[:1]), Decoding())[0][0].sentence == together[0][0].sentence


@pytest.mark.parametrize(("joined", "tokens"), [(True, ["Heat", "olive_oil"]), (False, ["Heat", "olive", "oil"])])
def test_a_users_step_is_spelled_as_the_training_data_was(joined, tokens, tmp_path, monkeypatch):
    recipes = [
        Procedure(f"r{n}", [Step("Heat olive oil"), Step("Serve")], ["olive oil"], split="train") for n in range(4)
    ]
    dataset = make_dataset(tmp_path, recipes, join_names=joined)
    model, read = load(train_tiny(tmp_path, dataset, "sener-yao", **{"train.max_steps": 1}).model, tmp_path), []
    collate = model.task.collate
    monkeypatch.setattr(
        model.task, "collate", lambda records, **given: read.append(records) or collate(records, **given)
    )
    model.predict(["olive oil"], ["Heat olive oil"], k=1)
    assert read[0]["tokens"].to_pylist()[0][0] == tokens
