import gzip
import json
from collections import Counter

import numpy as np
import pytest

from raycipe.data.readers.videos import read_annotation_file
from raycipe.errors import UserError
from raycipe.storage.location import locate
from raycipe_models.records import Procedure, Step
from tests.support.real_data import real
from tests.support.video_files import opened, read, write


def entry(**changes):
    return {
        "duration": 30,
        "timestamps": [[0, 5], [6, 12]],
        "sentences": ["Crack the  eggs", "fry in oil"],
        "ingredients": ["Eggs", "olive oil", "eggs"],
        "alignment": [[1, 0, 1], [0, 0, 0]],
        "action": [{"crack": 1}, {}],
    } | changes


def official(subset, sentences=("crack the eggs", "fry in oil"), segments=([0, 5], [6, 12])):
    steps = [{"segment": pair, "sentence": text} for pair, text in zip(segments, sentences, strict=True)]
    return {"duration": 30, "subset": subset, "recipe_type": "7", "annotations": steps}


def test_ingredient_annotations_and_their_companions(tmp_path):
    write(tmp_path / "my_val_anet.json", {"a": entry()})
    write(tmp_path / "verb_vocab.json", {"crack": 1, "fry": 0})
    write(tmp_path / "paragraphs.json", {"a": "crack the eggs fry in oil"})
    write(tmp_path / "asr.json", {"a_0": ["hello"]})
    write(tmp_path / "lengths.csv", "a,30.0,900\n")
    write(tmp_path / "toast.json", {"title": "Toast", "directions": "Toast it. Eat it."})

    source, rest = opened(tmp_path)

    assert [file.location.name for file in rest] == ["toast.json"]
    assert source.verbs == ["fry", "crack"]
    steps = [
        Step("Crack the eggs", start=0, end=5, materials=[0, 2], actions=["crack"]),
        Step("fry in oil", start=6, end=12, materials=[], actions=[]),
    ]
    assert list(source.records) == [Procedure("a", steps, ["eggs", "olive oil", "eggs"], "", "val", 30)]


def test_a_video_needs_no_ingredients_or_labels(tmp_path):
    bare = {"timestamps": [[0, 5]], "sentences": ["stir"]}
    videos, reasons = read(write(tmp_path / "train.json", {"a": bare}))
    assert videos["a"] == Procedure("a", [Step("stir", start=0, end=5)], split="train")
    assert not reasons


@pytest.mark.parametrize("name", ["latest.json", "train_test.json"])
def test_a_name_without_one_split_is_hashed(tmp_path, name):
    path = write(tmp_path / name, {f"id{number}": entry() for number in range(300)})
    counts = Counter(video.split for video in read(path, val_share=0.2, test_share=0)[0].values())
    assert set(counts) == {"train", "val"}
    assert 35 < counts["val"] < 85


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"timestamps": [[0, 5]]}, "'timestamps' has 1 entries for 2 steps"),
        ({"timestamps": [[0, 5], [6]]}, r"must be \[start, end\]"),
        ({"timestamps": [[0, 5], [6, float("nan")]]}, "not a time"),
        ({"sentences": ["a", None]}, "'sentences' must be a list of strings"),
        ({"ingredients": "eggs"}, "'ingredients' must be a list"),
        ({"alignment": [[1], [0]]}, "needs 3 entries"),
        ({"action": [1, 2]}, "'action'"),
    ],
)
def test_a_malformed_video_is_named(tmp_path, changes, message):
    with pytest.raises(UserError, match=f"train.json, video b.*{message}"):
        read(write(tmp_path / "train.json", {"a": entry(), "b": entry(**changes)}))


def test_truncated_annotations_are_recognised_and_refused(tmp_path):
    with pytest.raises(UserError, match="truncated"):
        read(write(tmp_path / "train.json", json.dumps({"a": entry()})[:-20]))


def test_bad_segments_are_counted_and_keep_their_place(tmp_path):
    times = [[-1, 4], [5, 5], [9, 7], [20, 45], [50, 60], [1, 2]]
    content = {"a": {"duration": 30, "timestamps": times, "sentences": [*"abcde", " "]}}
    path = write(tmp_path / "train.json", content)

    videos, reasons = read(path)

    assert [(step.start, step.end) for step in videos["a"].steps] == [
        (0, 4), (5, 5), (9, 7), (20, 30), (30, 30), (1, 2),
    ]  # fmt: skip
    assert reasons == {
        "segment_clipped": 2,
        "empty_segment": 1,
        "reversed_segment": 1,
        "segment_outside_video": 1,
        "blank_sentence": 1,
    }
    assert [[step.start, step.end] for step in read_annotation_file(locate(path)).videos[0].steps] == times


def test_official_annotations(tmp_path):
    database = {"a": official("training"), "b": official("validation"), "c": official("testing", ("", ""))}
    path = write(tmp_path / "annotations.json", {"database": database})
    assert read(path)[0]["a"].dish == "7"

    write(tmp_path / "label_foodtype.csv", '\ufeff7,"eggs, fried"\r\n\r\n8,toast\r\n')
    videos, reasons = read(tmp_path)
    assert [(video.split, video.dish) for video in videos.values()] == [
        ("train", "eggs, fried"),
        ("val", "eggs, fried"),
    ]
    assert reasons == {"no_sentences": 1}


def test_coin_annotations(tmp_path):
    steps = [{"id": "4", "segment": [1.0, 6.0], "label": "whisk the eggs", "note": "quickly"}]
    entry = {"duration": 9.5, "class": "CookOmelet", "recipe_type": 3, "subset": "testing", "annotation": steps}
    path = write(tmp_path / "COIN.json", {"database": {"a": entry}})
    assert read(path)[0] == {
        "a": Procedure("a", [Step("whisk the eggs", start=1, end=6)], [], "CookOmelet", "test", 9.5)
    }
    assert read(path, columns={"sentence": "note"})[0]["a"].steps[0].sentence == "quickly"


def test_sources_join_in_any_order_and_leave_svpcs_held_out_sets_alone(tmp_path):
    database = {"a": official("validation"), "b": official("validation"), "c": official("training")}
    paths = (
        write(tmp_path / "all.json", {"database": database}),
        write(tmp_path / "test.json", {"a": entry()}),
    )

    videos, reasons = read(*paths)

    assert list(opened(*paths)[0].records) == list(opened(*reversed(paths))[0].records)
    assert {id_: video.split for id_, video in videos.items()} == {"a": "test", "c": "train"}
    assert (videos["a"].dish, videos["a"].steps[0].materials) == ("7", [0, 2])
    assert videos["a"].steps[0].sentence == "Crack the eggs"
    assert reasons == {"held_out_without_ingredients": 1, "train_without_ingredients": 1}


def test_unrelated_sources_keep_their_splits(tmp_path):
    write(tmp_path / "all.json", {"database": {"b": official("validation")}})
    write(tmp_path / "test.json", {"a": entry()})
    assert {id_: video.split for id_, video in read(tmp_path)[0].items()} == {"a": "test", "b": "val"}


@pytest.mark.parametrize(
    ("name", "other", "reason"),
    [
        ("train2.json", entry(timestamps=[[12, 15], [16, 20]]), "conflicting_steps"),
        ("train2.json", {"timestamps": [[0, 5]], "sentences": [""]}, "conflicting_steps"),
        ("test.json", entry(sentences=["crack the eggs", "boil"]), "conflicting_splits"),
        ("train2.json", entry(ingredients=["ham", "oil", "salt"]), "conflicting_ingredients"),
        ("test.json", entry(), "conflicting_splits"),
    ],
)
def test_conflicts_name_both_files(tmp_path, name, other, reason):
    write(tmp_path / "train.json", {"a": entry()})
    write(tmp_path / name, {"a": other})
    (report,) = opened(tmp_path)[0].records
    assert report.reason == reason
    assert "train.json" in report.where
    assert name in report.where


def write_captaincook(folder, features):
    lines = [
        {"recording_id": "1_7", "recipe": "Tea", "split": "val", "position": position, "description": text}
        | {"start": start, "end": end}
        for position, start, end, text in [(1, 9, 9, "Stir-Stir it"), (0, 1, 8, "Pour -Pour a 6-oz. cup")]
    ]
    write(folder / "steps.jsonl", "\n".join(map(json.dumps, lines)))
    count = len(features)
    np.savez(folder / "vectors.npz", features=features, recording_id=["1_7"] * count, position=range(count))


def test_captaincook_rows_are_matched_by_recording_and_position(tmp_path):
    write_captaincook(tmp_path, np.array([[1, 2], [3, 4]], np.float16))
    videos, reasons = read(tmp_path)
    first, second = videos["1_7"].steps
    assert (videos["1_7"].dish, videos["1_7"].split, first.sentence) == ("Tea", "val", "Pour a 6-oz. cup")
    assert first.streams["video"].tolist() == [[1, 2]]
    assert (second.streams, reasons) == ({}, {"empty_segment": 1})
    assert opened(tmp_path)[1] == []


@pytest.mark.parametrize(("features", "message"), [([[1.0]], "no row for"), ([[1.0], [np.nan]], "NaN")])
def test_captaincook_refuses_faulty_features(tmp_path, features, message):
    write_captaincook(tmp_path, features)
    with pytest.raises(UserError, match=f"vectors.npz.*{message}"):
        read(tmp_path)


def test_other_files_are_left_after_a_look_at_their_start(tmp_path):
    recipe = {"title": "Toast", "ingredients": ["bread"], "directions": ["start, end", "Eat."]}
    for name, text in (
        ("a.json.gz", json.dumps([recipe] * 20_000)),
        ("b.jsonl.gz", f"{json.dumps(recipe)}\n" * 20_000),
    ):
        (tmp_path / name).write_bytes(gzip.compress(text.encode())[:-30])
    write(tmp_path / "c.csv", "id,title,ingredients,directions\n1,Toast,bread,Toast it.\n")
    (tmp_path / "d.json").write_bytes(b"\xff\x00")
    source, rest = opened(tmp_path)
    assert (source, len(rest)) == (None, 4)


def test_an_annotation_file_is_read_as_it_stands(tmp_path):
    (video,) = read_annotation_file(locate(write(tmp_path / "refs.json", {"a": entry()}))).videos
    assert (video.split, video.ingredients) == (None, ["Eggs", "olive oil", "eggs"])

    paragraphs = locate(write(tmp_path / "test_para.json", {"v_a": "Mix. Fry."}))
    assert read_annotation_file(paragraphs).videos == [Procedure("v_a", [Step("Mix. Fry.")])]

    with pytest.raises(UserError, match="holds no video annotations"):
        read_annotation_file(locate(write(tmp_path / "other.json", {"results": {}})))


def sizes(videos):
    totals = {}
    for video in videos.values():
        counts = totals.setdefault(video.split, np.zeros(3, int))
        counts += 1, len(video.steps), len(video.ingredients)
    return {split: tuple(counts) for split, counts in totals.items()}


def test_real_youcook2():
    ingredients, dishes = real("youcook2_ingredients"), real("youcook2_official")
    videos, reasons = read(ingredients)
    expected = {"train": (1233, 9538, 12807), "val": (100, 798, 1024), "test": (329, 2493, 3382)}
    assert (sizes(videos), reasons) == (expected, {})
    steps = [step for video in videos.values() for step in video.steps]
    assert (sum(not step.actions for step in steps), sum(not step.materials for step in steps)) == (474, 1898)

    videos, reasons = read(dishes)
    assert sizes(videos) == {"train": (1333, 10337, 0), "val": (457, 3492, 0)}
    assert reasons == {"no_sentences": 210}

    source, rest = opened(dishes, ingredients)
    assert (len(source.verbs), [file.location.name for file in rest]) == (384, ["LICENSE.txt"])
    videos, reasons = read(dishes, ingredients)
    assert sizes(videos) == expected | {"train": (1333, 10337, 12807)}
    assert reasons == {
        "no_sentences": 210,
        "train_without_ingredients": 100,
        "held_out_without_ingredients": 28,
    }
    assert len({video.dish for video in videos.values()}) == 89


def test_real_captaincook():
    videos, reasons = read(real("captaincook4d"))
    assert sizes(videos) == {"train": (212, 2978, 0), "val": (62, 884, 0), "test": (109, 1542, 0)}
    assert {step.streams["video"].shape for video in videos.values() for step in video.steps} == {(1, 256)}
    assert (len({video.dish for video in videos.values()}), reasons) == (24, {})


def test_annotation_text_is_cleaned_as_recipes_are(tmp_path):
    messy = entry(
        sentences=["crack\xa0the eggs\u200b ", "fry in <b>oil</b> &amp; salt"],
        ingredients=[" ", " Olive\xa0oil ", "eggs\n"],
        alignment=[[1, 0, 1], [0, 1, 0]],
    )
    video = read(write(tmp_path / "train.json", {"a": messy}))[0]["a"]
    assert video.ingredients == ["olive oil", "eggs"]
    assert [(s.sentence, s.materials) for s in video.steps] == [("crack the eggs", [1]), ("fry in oil & salt", [0])]
