"""The commands of the README and the guides, run at toy size."""

import json
import re
import shlex

import pytest

from raycipe.data.sample.generator import sample_procedures
from tests.docs.manual import arguments, commands, shell_lines
from tests.support.archives import records
from tests.support.commands import run, run_json
from tests.support.footage import scenes, write_video
from tests.support.real_data import ROOT
from tests.support.talks import talks, write_subtitles
from tests.support.tiny_language_models import tiny_base

WEIGHTLESS = ["--encoder", "hashing", "--workers", 0]
SCALED_DOWN = {
    "prepare": WEIGHTLESS,
    "pretrain": [*WEIGHTLESS, "--preset", "tiny", "--max-steps", 2, "--val-limit", 2],
    "train": ["--workers", 0, "--preset", "tiny", "--max-steps", 2, "--val-limit", 2],
    "compare": ["--workers", 0, "--no-meteor"],
    "infer": WEIGHTLESS,
}


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    folder = tmp_path / "checkout"
    folder.mkdir()
    (folder / "jobs").symlink_to(ROOT / "jobs")
    monkeypatch.chdir(folder)
    monkeypatch.delenv("RAYCIPE_STORE")
    return folder


def write_recipes(folder):
    """Laid out as dpapathanasiou/recipes is."""
    for number, recipe in enumerate(sample_procedures(60)):
        letter = folder / "index" / recipe.dish[0].lower()
        letter.mkdir(parents=True, exist_ok=True)
        (letter / "README.md").write_text("# Recipes\n")
        fields = {
            "directions": [step.sentence for step in recipe.steps],
            "ingredients": [f"1 cup {name}" for name in recipe.ingredients],
            "language": "en-US",
            "source": "example.com",
            "tags": [],
            "title": recipe.dish,
            "url": f"http://example.com/{number}",
        }
        (letter / f"recipe-{number}.json").write_text(json.dumps(fields, indent=4))


def follow(capsys, page):
    """Each command's last result."""
    return {words[0]: run_json(capsys, *words, *SCALED_DOWN.get(words[0], [])) for words in commands(ROOT / page)}


def test_the_demo_and_the_command_that_it_suggests(capsys):
    makefile = (ROOT / "Makefile").read_text()
    for page in ("README.md", "docs/walkthrough.md"):
        targets = {words[1] for words in shell_lines(ROOT / page) if words[0] == "make"}
        assert targets and targets <= set(re.findall(r"^([\w-]+):", makefile, re.MULTILINE))

    (demo,) = re.findall(r"^demo:.*\n\t\$\(BIN\)/(.*)", makefile, re.MULTILINE)
    printed = run(capsys, *arguments(shlex.split(demo)), *SCALED_DOWN["pretrain"], "--limit", 40).out
    assert len(run_json(capsys, *arguments(shlex.split(printed.splitlines()[-1])))["candidates"]) == 5


def write_youcook2(folder, videos):
    def write(name, content):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(content))

    extra, *others = videos
    for split, own in {"train": others[3:], "val": others[:3]}.items():
        labels = {
            video.id: {
                "duration": video.duration,
                "timestamps": [(step.start, step.end) for step in video.steps],
                "sentences": [step.sentence for step in video.steps],
                "ingredients": ["salt"],
            }
            for video in own
        }
        write(f"youcook2_ingredients/{split}.json", labels)
    steps = [{"segment": (step.start, step.end), "sentence": step.sentence} for step in extra.steps]
    official = {extra.id: {"duration": extra.duration, "subset": "training", "annotations": steps}}
    write("youcook2_official/trainval.json", {"database": official})
    said = {f"{video.id}_{n}": [step.sentence] for video in videos for n, step in enumerate(video.steps)}
    write("youcook2_asr/speech.json", said)
    for video in videos:
        write_subtitles(folder / f"youcook2_transcripts/{video.id}.srt", video.cues)


def test_recipes_from_whole_videos_and_the_readme(checkout, tmp_path, capsys):
    *videos, own = talks(13)
    write_youcook2(tmp_path / "data", videos)
    write_video(tmp_path / "videos/omelette.mp4", scenes(own.duration, rate=1), rate=1)
    write_subtitles(tmp_path / "videos/omelette.srt", own.cues)
    (checkout / "videos").symlink_to(tmp_path / "videos")

    for words in commands(ROOT / "docs/whole-videos.md"):
        is_captioner = words[-1] == "captioner"
        base = ["--model.base", tiny_base("lm-captions")["base"], "--model.frozen_layers", 0] * is_captioner
        run_json(capsys, *words, *SCALED_DOWN.get(words[0], []), *base)

    (recipe,) = (tmp_path / "recipes/exports/md").iterdir()
    assert "\n1. " in recipe.read_text()
    assert follow(capsys, "README.md")["infer"]["done"] == 1
    assert "omelette" in (checkout / "recipes.html").read_text()


def test_the_first_model_and_its_captions(checkout, tmp_path, capsys):
    (clone,) = (words for words in shell_lines(ROOT / "docs/walkthrough.md") if words[:2] == ["git", "clone"])
    write_recipes(checkout / clone[-1])
    write_video(tmp_path / "videos/monday/omelette.mp4", scenes(4, 4))

    results = follow(capsys, "docs/walkthrough.md") | follow(capsys, "docs/captioning.md")

    assert results["prepare"]["procedures"] == 60 and results["pretrain"]["model"] == "gepsan:1"
    steps = records(tmp_path / "captions")["monday/omelette.mp4"]["steps"]
    assert len(steps) == 2 and all(step["next"] for step in steps)
    assert {file.suffix for file in (tmp_path / "captions/exports").glob("*/*")} == {".vtt", ".md"}
    assert "Sample outputs" in (checkout / "first.html").read_text()
    assert "omelette" in (checkout / "captions.html").read_text()


def test_trying_an_idea(checkout, capsys):
    run_json(capsys, "prepare", "--source", "sample:40", "--name", "recipes", *WEIGHTLESS)

    results = follow(capsys, "docs/ideas.md")

    plain, no_aux = results["compare"]["groups"]
    assert len(plain["models"]) == len(no_aux["models"]) == 3 and no_aux["differences"]["cider"]["interval"]
    assert results["runs"]["settings"]["model.alpha"][1] == 0
    assert "no-aux-seed-2" in (checkout / "idea.html").read_text()
