"""Steps that are found in speech, and the recipes and searches that are made of them."""

import json
import shutil
from itertools import pairwise

import numpy as np
import pysubs2
import pytest
from huggingface_hub import try_to_load_from_cache

from raycipe.inference.config import InferConfig
from raycipe.inference.infer import infer
from raycipe.inference.spoken import Pantry
from raycipe.media.whisper import DEFAULT_WHISPER
from raycipe_models.records import Cue
from tests.support.archives import records, run_infer, spans
from tests.support.commands import run, run_json
from tests.support.footage import join_subtitles, scenes, spoken, write_video
from tests.support.talks import GREETING, talks, tiny_finder, write_subtitles

TALK = list(talks(41))[-1]
MODELS = ("finder", "svpc")


@pytest.fixture(scope="module", autouse=True)
def finder(store):
    tiny_finder(store)


def from_transcripts(store, folder, out, *models, **options):
    infer(InferConfig(transcripts=folder, out=out, models=models, workers=0, **options), store)
    return records(out)


def test_transcripts_become_recipes_that_can_be_scored(store, tmp_path, out, capsys):
    write_subtitles(tmp_path / "in/tea.en.srt", TALK.cues)
    (tmp_path / "in/tea.json").write_text(json.dumps({"duration": TALK.duration}))
    flags = ["--transcripts", tmp_path / "in", "--out", out, "--workers", 0, "--store", store]
    run(capsys, "infer", *flags, "--model", *MODELS, "--export", "markdown", "jsonld")
    (record,) = records(out).values()
    assert (record["detected_by"], record["duration"]) == ("finder", TALK.duration)
    assert all(step["caption"] and 0 < step["caption_confidence"] <= 1 for step in record["steps"])
    assert "welcome" not in " ".join(step["transcript"] or "" for step in record["steps"])

    markdown = next((out / "exports/md").iterdir()).read_text()
    assert f"\n{len(record['steps'])}. " in markdown
    recipe = json.loads(next((out / "exports/jsonld").iterdir()).read_text())
    assert [(s["video"]["startOffset"], s["video"]["endOffset"]) for s in recipe["recipeInstructions"]] == spans(record)

    truth = {"timestamps": [(s.start, s.end) for s in TALK.steps], "sentences": [s.sentence for s in TALK.steps]}
    (tmp_path / "test.json").write_text(json.dumps({"tea": truth}))
    flags = ["--protocol", "dense", "--no-meteor", "--predictions", out, "--references", tmp_path / "test.json"]
    assert run_json(capsys, "score", *flags)["metrics"]["segment_f1"] > 40


@pytest.mark.parametrize("models", [MODELS, ()])
def test_an_hour_of_speech_and_none_at_all(store, tmp_path, out, models):
    shifts = np.arange(0, 3600, TALK.duration)
    write_subtitles(tmp_path / "in/hour.vtt", [Cue(a + at, b + at, text) for at in shifts for a, b, text in TALK.cues])
    (tmp_path / "in/silent.srt").write_text("")
    found = from_transcripts(store, tmp_path / "in", out, *models)
    hour = spans(found["hour.vtt"])
    assert hour[0][0] < 300 and hour[-1][1] > 3300
    assert all(before[1] <= after[0] for before, after in pairwise(hour))
    assert found["silent.srt"]["steps"] == []
    assert "no timed words" in found["silent.srt"]["notes"][0]


def test_subtitles_beside_a_video_or_inside_it_else_scenes(store, tmp_path, out):
    video = write_video(tmp_path / "in/beside.mp4", scenes(30, TALK.duration - 30, rate=2), rate=2)
    join_subtitles(video, write_subtitles(tmp_path / "in/beside.srt", TALK.cues), tmp_path / "in/inside.mkv")
    shutil.copy(video, tmp_path / "in/quiet.mp4")
    run_infer(store, tmp_path / "in", out, *MODELS, whisper=False)
    found = records(out)
    assert [found[name]["detected_by"] for name in ("beside.mp4", "inside.mkv")] == ["finder"] * 2
    beside, inside = ([step["transcript"] for step in found[name]["steps"]] for name in ("beside.mp4", "inside.mkv"))
    assert beside == inside
    assert spans(found["quiet.mp4"])[0] == (0, 30)
    assert "it has little speech, so its steps are scenes" in found["quiet.mp4"]["notes"]


def test_without_a_model_there_are_steps_transcripts_thumbnails_and_paired_subtitles(store, videos, out):
    write_subtitles(videos / "a.srt", [Cue(0, 3, "Crack the <eggs> & stir")])
    run_infer(store, videos, out, models=(), whisper=False, exports=["subtitles"])
    record = records(out)["a.mp4"]
    assert spans(record) == [(0, 4), (4, 9)]
    assert (record["steps"][0]["transcript"], record["ingredients"]) == ("Crack the & stir", [])
    assert len(list((out / "thumbnails").glob("a-*/*.jpg"))) == 2
    assert [cue.end for cue in pysubs2.load(str(out / "exports/subtitles/a.vtt"))] == [4000, 9000]

    shutil.copytree(out / "exports/subtitles", videos, dirs_exist_ok=True)
    assert run_infer(store, videos, out, models=(), whisper=False).done == 0, "its own captions are not speech"


def test_search_ranks_steps_by_what_is_said(store, tmp_path, out, capsys):
    for name, text in {"a": "chop the onions", "b": "chop two cucumbers", "c": "serve"}.items():
        write_subtitles(tmp_path / f"in/{name}.srt", [Cue(5, 9, text)])
    found = from_transcripts(store, tmp_path / "in", out)
    assert found["a.srt"]["steps"][0]["ingredients"] == ["onion"]
    hits = run_json(capsys, "search", out, "Chop the cucumber")["hits"]
    assert [(hit["name"], hit["start"], hit["end"]) for hit in hits] == [("b.srt", 5, 9), ("a.srt", 5, 9)]
    assert "holds no results" in run(capsys, "search", tmp_path, "chop", code=2).err


def test_the_longest_name_of_an_ingredient_wins():
    pantry = Pantry(["olives", "olive oil", "oil", "tomato"])
    assert pantry.named_in("Tomatoes in olive oil, and a tomato") == ["tomato", "olive oil"]


def test_a_captions_ingredient_is_listed_however_the_cook_words_it_but_not_if_it_is_invented():
    pantry = Pantry(["lemon juice", "lemon", "olive oil", "extra virgin olive oil", "butter", "squid"])
    cues = [Cue(0, 4, "Use the juice of two lemons."), Cue(4, 9, "Extra virgin olive oil, never butter.")]
    captions = ["mix lemon juice and olive oil", "add the squid"]
    assert pantry.written_and_said(captions, cues) == [["lemon juice", "olive oil"], []]


def test_from_spoken_words_through_whisper_to_timed_captions(store, tmp_path, out):
    if not (shutil.which("espeak-ng") and try_to_load_from_cache(DEFAULT_WHISPER, "model.safetensors")):
        pytest.skip(f"needs espeak-ng, and {DEFAULT_WHISPER} in the Hugging Face cache; .ci/run installs both")
    script = {1: GREETING, 11: "Now melt the butter in a pan, like so.", 21: "Now add the water to the pot, like so."}
    sound = np.zeros(29 * 16_000)
    for start, text in script.items():
        voice = spoken(text, tmp_path)
        sound[start * 16_000 :][: len(voice)] = voice
    write_video(tmp_path / "in/talk.mp4", scenes(29, rate=2), rate=2, sound=sound)
    run_infer(store, tmp_path / "in", out, *MODELS)
    record = records(out)["talk.mp4"]
    assert (record["speech"], record["detected_by"]) == ("whisper", "finder")
    (step,) = [step for step in record["steps"] if "water" in (step["transcript"] or "")]
    assert step["start"] == pytest.approx(21, abs=3) and step["end"] == pytest.approx(24, abs=3)
    assert all(step["caption"] and step["start"] > 4 for step in record["steps"])
