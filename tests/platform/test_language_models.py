"""Tuned and untuned language models through the platform's commands, on tiny models."""

import json
import math

import pytest
from huggingface_hub import try_to_load_from_cache

from raycipe.data.sample.generator import sample_procedures
from raycipe.errors import UserError
from raycipe.serving.generation import generate_for
from raycipe.serving.model import load
from raycipe.storage.store import open_store
from raycipe.sweeps.config import SweepConfig
from raycipe.sweeps.records import SweepFolder
from raycipe.sweeps.search import TrialQueue
from raycipe.sweeps.trial import TrialRunner, TrialSetting
from raycipe.training.placement import Placement
from raycipe_models.lm.untuned import PROMPT, UntunedCaptioner, filled, first_instruction
from raycipe_models.task import Decoding
from tests.support.archives import records, run_infer
from tests.support.commands import run, run_json
from tests.support.datasets import make_dataset, prepare_files, upload_recipes
from tests.support.footage import scenes, write_video
from tests.support.stills import write_stills
from tests.support.tiny_language_models import save_language_model, save_vision_language_model, tiny_base
from tests.support.training import train_tiny

BRIEFLY = {"train.max_steps": 2, "train.batch_size": 2, "model.max_tokens": 6, "validation.generate": False}
QUICKLY = ["--workers", 0, "--no-meteor", "--resamples", 0]
SMOLVLM = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"


def narrated():
    for video in sample_procedures(10):
        video.steps = video.steps[:2]
        for step in video.steps:
            step.transcript = f"So now we {step.sentence}"
        yield video


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    videos = make_dataset(store, narrated(), "videos")
    train_tiny(store, videos, "lm-captions", **BRIEFLY, name="captions", register="captioner")
    return store


@pytest.fixture(autouse=True)
def in_that_store(store, monkeypatch, no_default_store):
    monkeypatch.setenv("RAYCIPE_STORE", str(store))


@pytest.fixture(scope="module")
def chat_model(tmp_path_factory):
    return "hf:" + save_language_model(tmp_path_factory.mktemp("chat"), "llama", chat=True)


@pytest.fixture
def asked(monkeypatch):
    """The text and the picture of every question to an untuned model."""
    questions, answer = [], UntunedCaptioner._answer

    def noted(self, text, picture, decoding):
        questions.append((text, picture))
        return answer(self, text, picture, decoding)

    monkeypatch.setattr(UntunedCaptioner, "_answer", noted)
    return questions


def video_with_subtitles(folder):
    write_video(folder / "a.mp4", scenes(4))
    (folder / "a.json").write_text(json.dumps({"steps": [[0, 4]], "ingredients": ["2 eggs"]}))
    (folder / "a.srt").write_text("1\n00:00:01,000 --> 00:00:03,000\nNow whisk the eggs.\n")
    return folder


def test_withheld_lists_do_not_reach_the_model_but_still_score_it(capsys, asked, chat_model):
    flags = ["evaluate", "--model", chat_model, "--data", "videos", *QUICKLY]
    listed = run_json(capsys, *flags)
    assert all("ingredients" in text and "So now we" in text for text, _ in asked) and len(asked) == 2
    asked.clear()
    withheld = run_json(capsys, *flags, "--no-ingredients")
    assert all("ingredients" not in text and "So now we" in text for text, _ in asked) and len(asked) == 2
    assert withheld["settings"]["no_ingredients"] and withheld["floors"] == listed["floors"]
    assert "nothing to shuffle" in run(capsys, *flags, "--no-ingredients", "--shuffle-ingredients", code=2).err


def test_a_captioner_is_evaluated_reported_exported_and_run_on_an_archive(store, tmp_path, capsys):
    flags = ["evaluate", "--model", "captioner@latest", "--data", "videos", *QUICKLY]
    assert math.isfinite(run_json(capsys, *flags, "--no-ingredients", "--beam", 2)["metrics"]["cider"])
    run(capsys, "report", "captions", "--data", "videos", "--no-meteor", "--out", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Sample outputs" in page and "no ingredient lists" in page and "Left out" not in page

    run(capsys, "models", "export", "captioner@latest", tmp_path / "exported")
    run_infer(store, video_with_subtitles(tmp_path / "videos"), tmp_path / "out", str(tmp_path / "exported"))
    (step,) = records(tmp_path / "out")["a.mp4"]["steps"]
    assert "whisk" in step["transcript"] and 0 < step["caption_confidence"] < 1


def test_a_proposer_goes_from_written_recipes_to_videos(store, tmp_path, capsys):
    recipes = prepare_files(store, upload_recipes(tmp_path, 10))
    flags = [f"--{key}={value}" for key, value in BRIEFLY.items()] + ["--preset", "tiny", "--workers", 0]
    own = ["--task", "lm-next-step", "--model.base", tiny_base("lm-next-step")["base"], "--model.lora_rank", 2]
    parent = run_json(capsys, "train", *own, "--data", recipes.name, *flags)["model"]
    ahead = run_json(capsys, "predict", "--model", parent, "--ingredients", "2 eggs", "--step", "Whisk.", "-k", 3)
    assert len(set(ahead["candidates"])) == 3

    flags += ["--model", parent, "--data", "videos", "--optim.lr", 1e-9]
    child = run_json(capsys, "finetune", *flags, "--stream", "video")["model"]
    before, after = (load(ref).task.saved_weights() for ref in (parent, child))
    assert after.keys() - before.keys() == {"projections.0.weight", "projections.0.bias"}
    assert all(after[name].allclose(weight, atol=1e-6) and weight.any() for name, weight in before.items())
    scores = run_json(capsys, "evaluate", "--model", child, "--data", "videos", "-k", 2, *QUICKLY)["metrics"]
    assert math.isfinite(scores["oracle_bleu4"])
    assert "cannot change" in run(capsys, "finetune", *flags, "--model.lora_rank", 4, code=2).err


def test_a_sweeps_trial_trains(store, tmp_path):
    """As a Tune actor runs it."""
    values = {"task": "lm-captions", "preset": "tiny", "data": "videos", "model": tiny_base("lm-captions")}
    sweep = {"base": values, "metric": "token_nll", "space": {"model.lora_rank": {"choice": [2, 4]}}}
    (tmp_path / "sweep.yaml").write_text(json.dumps(sweep))
    config = SweepConfig.load(str(tmp_path / "sweep.yaml"), BRIEFLY)
    opened = open_store(store)
    folder = SweepFolder(opened.folder("sweep", "s")).claim({})
    dataset = make_dataset(store, narrated(), "swept")
    setting = TrialSetting(config, folder, dataset, opened, Placement(workers=1, cpus=1, gpus=0, threads=1))
    runner = TrialRunner(setting, TrialQueue(config, folder, [], retry_failed=False, grows=True).take())
    while (report := runner.advance()).status == "running":
        pass
    assert (report.status, report.steps) == ("complete", 2), report.message


def test_an_untuned_model_captions_an_archive_with_the_users_prompt(store, tmp_path, asked, chat_model):
    videos = video_with_subtitles(tmp_path / "videos")
    run_infer(store, videos, tmp_path / "out", chat_model, prompt="With {ingredients}: {speech}")
    assert asked == [("With eggs: Now whisk the eggs.", None)]
    assert 0 < records(tmp_path / "out")["a.mp4"]["steps"][0]["caption_confidence"] < 1


def test_a_model_that_sees_gets_each_steps_picture(store, tmp_path, capsys, asked):
    model = "hf:" + save_vision_language_model(tmp_path / "sees")
    stills = write_stills(tmp_path / "stills", videos=7)
    run(capsys, "prepare", "--source", stills, "--encoder=hashing", "--keep-pictures", "--name=stills", "--workers=0")
    run(capsys, "evaluate", "--model", model, "--data", "stills", "--limit", 1, *QUICKLY)
    assert {picture.getpixel((9, 9)) for _, picture in asked} == {(220, 30, 30), (30, 180, 60), (40, 60, 220)}

    asked.clear()
    run_infer(store, video_with_subtitles(tmp_path / "videos"), tmp_path / "out", model)
    ((text, picture),) = asked
    assert "whisk the eggs" in text and picture is not None


@pytest.mark.slow
def test_smolvlm_tells_a_red_picture_from_a_blue_one(tmp_path, capsys):
    pytest.importorskip("torchvision", reason="needs the `vlm` extra")
    if not isinstance(try_to_load_from_cache(SMOLVLM, "model.safetensors"), str):
        pytest.skip(f"needs {SMOLVLM} in the Hugging Face cache")
    stills = prepare_files(tmp_path, write_stills(tmp_path / "stills", videos=7), keep_pictures=True)
    task = load(f"hf:{SMOLVLM}", prompt="Name the colour in one word.").task
    (steps,) = generate_for(task, stills.pieces("train")[0].read(["picture"]), Decoding())
    assert "red" in steps[0].sentence.lower() and "blue" in steps[2].sentence.lower()


def test_mistakes_with_untuned_models_are_explained(capsys, chat_model):
    with pytest.raises(UserError, match="no chat template"):
        load("hf:" + tiny_base("lm-next-step")["base"])
    with pytest.raises(UserError, match=r"has \{speach\}"):
        load(chat_model, prompt="{speach}")
    assert "raycipe train --task lm-captions" in run(capsys, "finetune", "--model", chat_model, code=2).err
    flags = ["evaluate", "--model", "captioner@latest", "--data", "videos", "--prompt", "Hello"]
    assert "--prompt is for" in run(capsys, *flags, code=2).err


def test_a_prompt_leaves_out_what_is_missing_and_fills_each_field_once():
    text = filled(PROMPT, {"ingredients": "", "speech": "say {ingredients}"})
    assert '"say {ingredients}"' in text and "recipe's ingredients" not in text


@pytest.mark.parametrize(
    "answer", ["Add 1.5 cups. Then stir.", "Here is the step:\n\n1. **Add 1.5 cups.**", 'Step 3: "Add 1.5 cups"']
)
def test_an_answer_is_cut_to_its_first_instruction(answer):
    assert first_instruction(answer) == "Add 1.5 cups"
