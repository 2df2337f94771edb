"""Commands that are killed or overtaken at every moment in turn."""

import json
import shutil
from contextlib import suppress
from itertools import count
from unittest import mock

import pytest

from raycipe import Generation, Registry, Scoring, UserError, evaluate, finetune, finetuning_config, load, load_dataset
from raycipe.evaluation.result import Evaluation
from raycipe.registry.exported import export_model
from raycipe.runs.run import Run
from raycipe.storage.store import open_store
from tests.support.datasets import sample_dataset
from tests.support.moments import Killed, before_change, killed_at
from tests.support.training import train_tiny


def test_a_killed_delete_is_finished_by_repeating_it(store):
    best = Registry().resolve("m@best").number
    for moment in count():
        registry = Registry(shutil.copytree(store / "models", store.parent / f"{moment}/models").parent)
        payload = registry.payload(registry.resolve("m@best"))
        with killed_at(moment) as came:
            registry.delete(f"m:{best}", force=True)
        if any(payload.files()):
            registry.delete(f"m:{best}", force=True)
        assert (registry.aliases("m"), registry.numbers("m")) == ({"best": 3 - best}, [3 - best])
        assert not any(payload.files())
        if not came:
            break


def test_of_two_exports_to_one_folder_one_wins_whole(store):
    for moment in range(6):
        won = []

        def export(ref, out=f"./out{moment}", won=won):
            try:
                won.append(export_model(Registry(), ref, out).ref)
            except UserError as error:
                assert "not empty" in str(error)

        with before_change(moment, lambda export=export: export("m:2")):
            export("m:1")
        assert won == [load(f"./out{moment}").version.ref]


def test_two_equal_preparations_both_succeed(tmp_path):
    expected = sample_dataset(tmp_path, 2).manifest.fingerprint
    for moment in count():
        made = []

        def prepare(store=tmp_path / str(moment), made=made):
            made.append(sample_dataset(store, 2))

        with before_change(moment, prepare) as came:
            prepare()
        assert {dataset.manifest.fingerprint for dataset in made} == {expected}
        assert made[-1].damaged_files() == []
        if not came:
            break


@pytest.mark.parametrize("moment", [0, 2, 4])
def test_of_two_evaluations_under_one_name_one_wins_whole(store, moment):
    won = []

    def run(ref):
        options = {
            "generation": Generation(workers=0, samples=0),
            "scoring": Scoring(meteor=False, resamples=0, limit=1),
        }
        try:
            won.append(evaluate(ref, "d", split="train", name="z", **options).model)
        except UserError as error:
            assert "exists already" in str(error) or "taken over" in str(error)

    with before_change(moment, lambda: run("m:2")):
        run("m:1")
    first_line = (store / "evaluations/z/predictions/part-00000.jsonl").read_text().splitlines()[0]
    assert won == [json.loads((store / "evaluations/z/result.json").read_text())["model"]]
    assert won == [json.loads(first_line)["model"]]


def test_an_evaluation_that_wins_just_as_a_rival_begins_keeps_its_predictions(store):
    options = {"generation": Generation(workers=0, samples=0), "scoring": Scoring(meteor=False, resamples=0, limit=1)}
    create = Evaluation.create

    def after_the_rival_has_begun(evaluation, file):
        with mock.patch("raycipe.evaluation.evaluate._generate", side_effect=Killed), suppress(Killed):
            evaluate("m:2", "d", split="train", name="z", **options)
        return create(evaluation, file)

    with mock.patch.object(Evaluation, "create", after_the_rival_has_begun):
        evaluate("m:1", "d", split="train", name="z", **options)
    assert '"m:1"' in (store / "evaluations/z/predictions/part-00000.jsonl").read_text()


def test_stray_files_and_gaps_change_no_number(store):
    older = Run.named("r1", open_store()).claim({})
    for name in (".DS_Store", "._0001.json", "9.json"):
        (store / "runs/r1/attempts" / name).touch()
    assert Run.named("r1", open_store()).claim({}).attempt == older.attempt + 1
    assert older.is_superseded()
    for number in (1, 2):
        Registry().set_alias(f"m:{number}", "prod")
    (store / "models/m/aliases/prod/000001.json").unlink()
    Registry().set_alias("m:1", "prod")
    assert Registry().resolve("m@prod").number == 1


def test_fine_tuning_goes_on_without_its_parent(store):
    def tune(steps):
        settings = {"data": "d", "name": "tuned", "cluster.workers": 0, "validation.generate": False}
        return finetune(finetuning_config("m:1", overrides=settings | {"train.max_steps": steps}))

    before = tune(1)
    Registry().delete("m:1", force=True)
    after = tune(2)
    assert (after.step, after.parent, after.coverage) == (2, "m:1", before.coverage)


def test_a_run_does_not_resume_with_other_verbs(store):
    settings = {"name": "v", "data.verbs": "verbs.txt", "train.max_steps": 1, "validation.generate": False}
    (store.parent / "verbs.txt").write_text("add")
    train_tiny(store, load_dataset("d"), **settings)
    (store.parent / "verbs.txt").write_text("boil")
    with pytest.raises(UserError, match="listed other verbs"):
        train_tiny(store, load_dataset("d"), **settings)
