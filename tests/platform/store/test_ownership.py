"""Only Raycipe's own files are deleted, and a result belongs to a model's checksum."""

import shutil

import pytest

from raycipe import Generation, Registry, Scoring, UserError, clean, evaluate, load
from raycipe.registry.exported import read_exported
from raycipe.reports.evaluations import stored_evaluations
from raycipe.reports.trained import Trained
from raycipe.storage.location import locate
from raycipe.storage.store import OwnFiles, open_store
from tests.support.moments import age

QUICKLY = {"generation": Generation(workers=0, samples=0), "scoring": Scoring(meteor=False, resamples=0, limit=1)}


def test_clean_takes_what_a_kill_leaves_and_nothing_else(store):
    payloads = [f"models/m/files/{letter * 32}" for letter in "abcd"]
    theirs = ["datasets/imagenet/shards-train/0.tar", "models/llama/files/w.bin", f"{payloads[0]}/notes.txt"]
    ours = [f"{payloads[0]}/model.json", f"{payloads[1]}/.unfinished-0a"]
    for path in (*theirs, *ours):
        (store / path).parent.mkdir(parents=True, exist_ok=True)
        (store / path).write_text("x")
    (store / payloads[2]).mkdir()
    (store / payloads[3]).symlink_to(store.parent / "export1")
    age(store.parent)
    assert [item.path for item in clean(store) if item.path.startswith("models")] == payloads[:3]
    assert [path for path in (*theirs, *ours, *payloads[1:3]) if (store / path).exists()] == theirs
    assert load("./export1").version.number == 1
    assert clean(store) == []


def test_own_files_in_s3(bucket):
    folder = locate(bucket) / "top"
    for name in ("a/1.jpg", "a/mine.jpg", "b/2.jpg"):
        (folder / name).write_bytes(b"x")
    assert [info.location.name for info in folder.files(skip=[folder / "a", folder, folder.parent])] == ["2.jpg"]
    OwnFiles(folder, r"\w/\d\.jpg").delete()
    assert [info.location.name for info in folder.files()] == ["mine.jpg"]


def test_a_copied_model_is_a_model_of_its_own_and_a_linked_one_is_not_deleted(store):
    shutil.copytree(store / "models/m", store / "models/copy")
    (store / "models/link").symlink_to("m")
    assert Registry().delete("copy:1", force=True).ref == "copy:1"
    with pytest.raises(UserError, match="link to the model m"):
        Registry().delete("link:1", force=True)
    assert [load(ref).ref for ref in ("m:1", "copy")] == ["m:1", "copy:2"]


def test_other_weights_under_one_origin_are_another_version(store):
    first, (second, files) = Registry().resolve("m:1"), read_exported(locate("export2"))
    same = {key: getattr(second, key) for key in ("task", "synthetic", "metrics", "score", "lineage")}
    assert Registry().register("m", files, origin=first.origin, **same).ref == "m:3"


def test_the_registry_wins_over_a_folder_of_the_same_name(store, caplog):
    shutil.move("export1", "m")
    assert (load("m").ref, load("./m").version.ref, load("export2").version.ref) == ("m:2", "m:1", "m:2")
    assert "write ./m" in caplog.text


def test_scores_follow_an_export_and_are_not_left_to_its_successor(store):
    def scored(folder):
        model = Trained.of_version(read_exported(locate(folder))[0], str(locate(folder)), open_store())
        return [each.name for each in stored_evaluations([model], open_store())]

    evaluate("./export1", "d", split="train", name="first", **QUICKLY)
    shutil.move("export1", "moved")
    shutil.move("export2", "export1")
    assert (scored("moved"), scored("export1")) == (["first"], [])
