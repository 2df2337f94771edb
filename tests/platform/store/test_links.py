import pytest

from raycipe import UserError
from raycipe.registry.registry import Registry
from raycipe.storage.location import locate
from raycipe.storage.store import open_store
from tests.support.datasets import prepare_files, records_of

RECIPE = '{"id": "a", "ingredients": ["egg"], "directions": ["Beat it.", "Fry it."]}'


def lay_out(folder, files, links):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    for path, target in links.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).symlink_to(target)


def test_a_link_keeps_its_own_name(tmp_path):
    lay_out(tmp_path, {"blobs/ab12": RECIPE}, {"links/r_val.jsonl": "../blobs/ab12"})
    alone, with_folder = (prepare_files(tmp_path / "store", tmp_path / path) for path in ("links/r_val.jsonl", "links"))
    assert (alone.size("val"), alone.manifest.fingerprint) == (1, with_folder.manifest.fingerprint)


def test_every_folder_is_read_once_and_under_its_own_name_if_it_has_one(tmp_path):
    loops = {"s/all": ".", "s/up": "..", "s/a/b": "../b", "s/b/a": "../a", "outside/back": "../s"}
    others = {"s/far": "../outside", "s/farther": "../outside"}
    lay_out(tmp_path, dict.fromkeys(["s/a/1", "s/b/2", "outside/3", "beside/4"], ""), loops | others)
    source = locate(tmp_path / "s")
    assert [info.location.relative_to(source) for info in source.files()] == ["a/1", "b/2", "far/3"]


def test_a_link_into_a_hidden_folder_is_read(tmp_path):
    lay_out(tmp_path, {"s/.objects/ab/r.jsonl": RECIPE}, {"s/recipes": ".objects/ab", "s/.objects/ab/loop": "."})
    assert list(records_of(prepare_files(tmp_path / "store", tmp_path / "s"))) == ["a"]


def test_a_broken_link_is_reported(tmp_path, caplog):
    links = {"s/disk": "/unmounted/recipes", "s/.#r.jsonl": "editor", "self": "self", "t/more.jsonl": "gone"}
    lay_out(tmp_path, {"s/r.jsonl": RECIPE, "t/r.jsonl": RECIPE}, links)
    prepare_files(tmp_path / "store", tmp_path / "s")
    assert ("disk is a broken link" in caplog.text, "editor" in caplog.text) == (True, False)
    for name in ("t", "self"):
        with pytest.raises(UserError, match="is a broken link"):
            prepare_files(tmp_path / "store", tmp_path / name)
    with pytest.raises(UserError, match="is a broken link"):
        open_store(tmp_path / "self")


def test_a_finished_dataset_is_found_beside_a_broken_link(tmp_path):
    lay_out(tmp_path, {"s/r.jsonl": RECIPE}, {})
    before = prepare_files(tmp_path / "store", tmp_path / "s")
    lay_out(tmp_path, {}, {"s/more.jsonl": "gone"})
    assert prepare_files(tmp_path / "store", tmp_path / "s") == before


def test_files_behind_a_link_are_not_taken_for_spare(tmp_path):
    lay_out(tmp_path, {f"models/m/files/{'a' * 32}/model.json": "{}"}, {"models/copy/files": "../m/files"})
    assert [len(Registry(tmp_path).unclaimed_payloads(name)) for name in ("m", "copy")] == [1, 0]


def test_a_linked_store_is_not_read_as_recipes(tmp_path):
    lay_out(tmp_path, {"project/r.jsonl": RECIPE, "store/runs/r.jsonl": RECIPE}, {"project/store": "../store"})
    assert list(records_of(prepare_files(tmp_path / "project/store", tmp_path / "project"))) == ["a"]


def test_an_edited_text_table_makes_another_dataset_and_a_note_does_not(tmp_path):
    def prepared(sentence, note):
        table = f"video\tstart\tend\tsentence\nv\t0\t1\t{sentence}\n"
        lay_out(tmp_path, {"s/r.jsonl": RECIPE, "s/steps.txt": table, "s/notes.txt": note}, {})
        return prepare_files(tmp_path / "store", tmp_path / "s")

    assert prepared("Stir", "one") == prepared("Stir", "two")
    assert records_of(prepared("Whisk", "two"))["v"].steps[0].sentence == "Whisk"
