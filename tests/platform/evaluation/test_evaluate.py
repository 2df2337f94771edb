import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from threading import Barrier
from types import SimpleNamespace

import pytest
import torch

from raycipe.cli.main import main
from raycipe.errors import UserError
from raycipe.evaluation.evaluate import Generation, evaluate
from raycipe.evaluation.floors import RANDOM, READ_OUT
from raycipe.evaluation.generation import predict_records, with_shuffled_ingredients
from raycipe.evaluation.metric_names import text_metrics
from raycipe.evaluation.options import Scoring
from raycipe.evaluation.references import dataset_references
from raycipe.evaluation.result import RESULT, Evaluation
from raycipe.evaluation.score import score
from raycipe.evaluation.validation import ValidationScorer
from raycipe.serving.model import load
from raycipe.storage.store import open_store
from raycipe_models.records import Procedure, Step, from_table, to_table
from raycipe_models.task import Decoding
from tests.support.datasets import make_dataset
from tests.support.training import train_tiny

QUICK = Scoring(meteor=False, resamples=50)
FOODS = ["egg", "rice", "red onion", "tofu"]


def procedures():
    for index, split in enumerate(["train"] * 24 + ["val"] * 4 + ["test"] * 6):
        food, rare = FOODS[index % 4], "quickly" if split == "test" else "well"
        sentences = ["Heat the olive oil.", f"Add the {food} and salt.", f"Stir the {food} {rare}."]
        steps = [Step(text, transcript=f"now {text}") for text in sentences]
        yield Procedure(f"r{index}", steps, ["olive oil", food, "salt"], split=split)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return open_store(tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="module")
def dataset(store):
    return make_dataset(store, procedures(), shard_size=4, join_names=True)


@pytest.fixture(scope="module")
def models(store, dataset):
    # Next to untrained and with a wide latent, so that its candidates differ.
    noisy = {"train.epochs": 1, "optim.lr": 1e-7, "model.latent": 512}
    return {
        "gepsan": train_tiny(store, dataset, **noisy).model,
        "svpc": train_tiny(store, dataset, "svpc", **{"train.epochs": 2, "model.streams": ["speech"]}).model,
    }


@pytest.fixture
def run(store, dataset, models):
    def run(task="gepsan", generation=None, **options):
        generation = Generation(**{"workers": 0} | (generation or {}))
        options = {"scoring": QUICK} | options
        return evaluate(models[task], dataset.name, generation=generation, store=store, **options)

    return run


def kept(result):
    return [file.read_bytes() for file in sorted(Path(result.predictions).iterdir())]


@pytest.mark.parametrize(("task", "protocol", "examples"), [("gepsan", "step", 18), ("svpc", "paragraph", 6)])
def test_evaluate_score_and_validation_agree(run, store, dataset, models, task, protocol, examples):
    result = run(task)
    assert (result.protocol, result.examples, result.model) == (protocol, examples, models[task])
    assert Evaluation.read(store.folder("evaluation", result.name) / RESULT) == result

    again = score(result.predictions, dataset.name, scoring=QUICK, store=store)
    assert (again.metrics, again.floors, again.intervals) == (result.metrics, result.floors, result.intervals)

    model, pieces = load(models[task], store).task, dataset.pieces("test")
    decoding = Decoding(samples=result.settings["samples"])
    predictions = [
        each for piece in pieces for each in predict_records(model, piece.read(model.config.streams), decoding)
    ]
    with ValidationScorer(dataset, pieces, model, metric="bleu4") as validation:
        assert validation.score(reversed(predictions)) == result.metrics
        assert validation.floors() == result.floors
    with ValidationScorer(dataset, pieces, model, metric="sentence_bleu4") as validation:
        assert set(validation.score(predictions)) == {n for n in text_metrics(type(model)) if "meteor" not in n}


@pytest.mark.parametrize("size", [2, 7])
def test_workers_that_share_the_scoring_give_the_same_numbers(size, store, dataset, models, monkeypatch):
    monkeypatch.setattr("raycipe.evaluation.scorer._CHUNK_SENTENCES", 5)  # three chunks, so some workers get none
    model, pieces = load(models["gepsan"], store).task, dataset.pieces("test")
    records = [piece.read(model.config.streams) for piece in pieces]
    predictions = [each for table in records for each in predict_records(model, table, Decoding(samples=3))]
    barrier, sent, scored = Barrier(size, timeout=60), [None] * size, []

    def gather(rank, value):
        sent[rank] = value
        scored.extend(int(tallies[0]["videos"].sum()) for tallies in [value.get("model")] if tallies)
        barrier.wait()
        received = list(sent)
        barrier.wait()
        return received

    def numbers(rank):
        workers = None if rank is None else SimpleNamespace(rank=rank, size=size, gather=partial(gather, rank))
        with ValidationScorer(dataset, pieces, model, metric="bleu4", workers=workers) as validation:
            return validation.score(predictions), validation.floors()

    with ThreadPoolExecutor(size) as threads:
        assert list(threads.map(numbers, range(size))) == [numbers(None)] * size
    assert max(scored) < sum(scored) == len(predictions)


@pytest.mark.ray
def test_results_do_not_depend_on_workers_or_batch_size(run, ray_cluster):
    here, on_ray = run(generation={"batch_size": 1}), run(generation={"workers": 2})
    assert here.metrics["distinct_candidates"] > 20
    assert kept(here) == kept(on_ray)
    assert (here.metrics, here.oracle_curve) == (on_ray.metrics, on_ray.oracle_curve)


def test_ranking_chooses_among_other_sentences_than_the_single_one(run):
    plain, ranked = run(), run(generation={"ranked": True})
    assert (ranked.settings["ranked"], ranked.examples) == (True, plain.examples)
    assert kept(ranked) != kept(plain)
    assert ranked.metrics["distinct_candidates"] >= plain.metrics["distinct_candidates"]


def test_ranked_candidates_are_drawn_in_bfloat16_if_asked(run, store, models, monkeypatch):
    kind, is_cast = type(load(models["gepsan"], store).task), set()
    write = kind.generate
    monkeypatch.setattr(kind, "generate", lambda *given: is_cast.add(torch.is_autocast_enabled("cpu")) or write(*given))
    run("gepsan", generation={"ranked": True, "bfloat16": True})
    assert is_cast == {True}


def test_bfloat16_scores_about_the_same(run):
    plain, rounded = run("svpc"), run("svpc", generation={"bfloat16": True})
    assert rounded.metrics["bleu1"] == pytest.approx(plain.metrics["bleu1"], abs=5)


def test_the_seed_moves_what_is_drawn_and_not_the_single_prediction(run):
    first, other = run(), run(scoring=Scoring(meteor=False, resamples=0, seed=1))
    assert first.metrics["bleu1"] == other.metrics["bleu1"]
    assert kept(first) != kept(other)
    assert first.floors[RANDOM] != other.floors[RANDOM]


def test_references_are_raw_unless_known_ones_are_asked_for(run, store, dataset, models):
    as_known = load(models["gepsan"], store).task.as_known
    raw, known = (
        dataset_references(dataset, dataset.pieces("test"), "step", as_known=how).videos.get("r28").sentences
        for how in (None, as_known)
    )
    assert (raw[2], known[2]) == ("Stir the egg quickly.", "Stir the egg <unk> .")
    assert run().settings["reference_sentences"] == "raw"
    assert run(known_references=True).settings["reference_sentences"] == "vocabulary"


def test_shuffling_moves_the_labels_with_the_ingredients():
    names = list("abcdefgh")
    steps = [Step("x", materials=[0, 5]), Step("y", materials=[]), Step("z")]
    (shuffled,) = from_table(with_shuffled_ingredients(to_table([Procedure("r", steps, names)], {}), seed=0))
    assert shuffled.ingredients != names == sorted(shuffled.ingredients)
    assert {shuffled.ingredients[place] for place in shuffled.steps[0].materials} == {"a", "f"}
    assert [step.materials for step in shuffled.steps[1:]] == [[], None]


def test_the_floors_get_the_same_shuffled_lists_as_the_model(run, dataset):
    pieces = dataset.pieces("test")
    references = dataset_references(dataset, pieces, "paragraph", seed=3, shuffle_ingredients=True)
    for record in from_table(with_shuffled_ingredients(pieces[0].read(), seed=3)):
        assert record.ingredients == references.videos.get(record.id).ingredients
    assert run("svpc", {"shuffle_ingredients": True}).floors[READ_OUT] != run("svpc").floors[READ_OUT]


def test_the_command_compares_models_on_another_stream(store, dataset, models, capsys):
    latest = models["gepsan"].replace(":1", "@latest")
    flags = f"--model {latest} --against {models['gepsan']} --data {dataset.name} --limit 3 --stream speech"
    flags += " -k 2 --workers 0 --no-meteor --json"
    assert main(["evaluate", *flags.split(), "--store", str(store)]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["examples"], result["model"]) == (9, models["gepsan"])
    assert result["settings"]["streams"] == ["speech"]
    assert list(result["oracle_curve"]) == ["1", "2"]
    assert result["comparison"]["differences"]["oracle_bleu1"]["interval"] == [0, 0]


def test_mistakes_are_named(run, models):
    run(name="taken")
    for options, message in [
        ({"name": "taken"}, "exists already"),
        ({"split": "dev"}, "no split 'dev'"),
        ({"against": models["svpc"]}, "cannot be compared"),
        ({"against": models["gepsan"], "known_references": True}, "one model's vocabulary"),
        ({"generation": {"streams": ["video"]}}, "needs the stream 'video'"),
        ({"generation": {"batch_size": 0}}, "at least 1"),
        ({"task": "svpc", "generation": {"samples": 3}}, "draws no candidates"),
    ]:
        with pytest.raises(UserError, match=message):
            run(**options)


def test_validation_refuses_a_metric_it_cannot_give(store, dataset, models, monkeypatch, tmp_path):
    task, pieces = load(models["gepsan"], store).task, dataset.pieces("val")
    with pytest.raises(UserError, match="cannot choose a checkpoint"):
        ValidationScorer(dataset, pieces, task, metric="oracle_verb", verbs=["flambé"])
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UserError, match="METEOR needs Java"):
        ValidationScorer(dataset, pieces, task, metric="oracle_meteor")
