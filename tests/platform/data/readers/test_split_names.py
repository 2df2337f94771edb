import json
from collections import Counter

import pytest

from raycipe.data.readers.splits import SplitNames
from raycipe.storage.location import locate
from tests.support.commands import run, run_json
from tests.support.video_files import read, write

PREPARE = ("prepare", "--encoder", "hashing", "--workers", 0, "--source")


def recipes(count, **fields):
    return "\n".join(json.dumps({"steps": [f"Bake for {n} minutes.", "Serve."]} | fields) for n in range(count))


def steps(*ids, split=""):
    return "video,start,end,sentence,split\n" + "".join(f"{id_},1,2,Stir,{split}\n" for id_ in ids)


@pytest.mark.parametrize(
    ("path", "split"),
    [
        ("kitchens_100_validation.csv", "val"),
        ("test-00000-of-00002.parquet", "test"),
        ("validation-00000-of-00001-8c7c51afc6d45980.parquet", "val"),
        ("Recipes Test (1).CSV.gz", "test"),
        ("recipesDev.jsonl", "val"),
        ("val_recipes_v2.tsv", "val"),
        ("test/soups/leek.json", "test"),
        ("test/train.csv", "train"),
        ("americas_test_kitchen.csv", None),
        ("test_kitchen/soups.csv", None),
        ("val_verde.csv", None),
        ("latest_contest.csv", None),
        ("train_test.csv", None),
        ("soups.csv", None),
    ],
)
def test_which_names_give_a_split(path, split):
    file = locate(f"/home/val/test/{path}")
    assert SplitNames([file], [locate("/home/val/test")]).of(file) == split


@pytest.mark.parametrize(
    ("paths", "sources"),
    [
        (["/d/my_train_soups.csv", "/d/my_test_soups.csv"], ["/d"]),
        (["/d/train.csv", "/d/test_unseen.csv"], ["/d"]),
        (["/train/a.csv", "/test/b.csv"], ["/train", "/test"]),
    ],
)
def test_a_name_counts_beside_one_of_another_split(paths, sources):
    files = list(map(locate, paths))
    assert list(map(SplitNames(files, list(map(locate, sources))).of, files)) == ["train", "test"]


def test_prepare_says_so_and_has_a_flag_against_it(tmp_path, capsys):
    write(tmp_path / "in/train.jsonl", recipes(100))
    write(tmp_path / "in/test/soups.jsonl", recipes(3) + "\n" + recipes(1, split="val"))
    table = write(tmp_path / "in/steps_validation.csv", steps("a", "b"))

    answer = run_json(capsys, *PREPARE, tmp_path / "in")

    assert answer["splits"] == {"train": 100, "val": 3, "test": 3}
    assert answer["named_splits"] == {"train": 1, "val": 1, "test": 1}
    assert f"1 val (such as {table})" in run(capsys, *PREPARE, tmp_path / "in").out
    ignored = run_json(capsys, *PREPARE, table, "--no-split-by-name", "--val-share", 0, "--test-share", 0)
    assert (ignored["splits"]["train"], ignored["named_splits"]) == (2, {})


def test_moving_a_file_to_another_splits_folder_makes_another_dataset(tmp_path, capsys):
    write(tmp_path / "in/val/steps.csv", steps("a"))
    assert run_json(capsys, *PREPARE, tmp_path / "in")["splits"]["val"] == 1
    (tmp_path / "in/val").rename(tmp_path / "in/test")
    assert run_json(capsys, *PREPARE, tmp_path / "in")["splits"]["test"] == 1


def test_recipes_named_only_train_are_split_by_hash(tmp_path, capsys):
    named, plain = (run_json(capsys, *PREPARE, write(tmp_path / n, recipes(100))) for n in ("train.jsonl", "a.jsonl"))
    assert named["splits"] == plain["splits"]
    assert all(named["splits"].values())


def test_a_videos_own_split_wins_from_any_file(tmp_path):
    write(tmp_path / "a_test.csv", steps("a", "b"))
    write(tmp_path / "more.csv", steps("a", split="val"))
    assert {id_: video.split for id_, video in read(tmp_path)[0].items()} == {"a": "val", "b": "test"}


def test_a_split_word_that_does_not_count_is_mentioned(tmp_path, caplog):
    caplog.set_level("INFO")
    videos, _ = read(write(tmp_path / "test_unseen.csv", steps("a", "b")), test_share=0, val_share=0)
    assert Counter(video.split for video in videos.values()) == {"train": 2}
    assert caplog.text.count("is not taken as test") == 1
