"""What the tuned language models may read, and what they keep. tests/models/test_contract.py has the rest."""

import copy
import json

import numpy as np
import pytest
import safetensors.torch
import torch

from raycipe.errors import UserError
from raycipe.registry.model_files import CARD, WEIGHTS, task_from_files, task_to_files
from raycipe.training.config import RunConfig
from raycipe_models.corpus import Corpus, Counts, StreamInfo
from raycipe_models.lm.search import Hypothesis
from raycipe_models.records import Procedure, Step, to_table
from raycipe_models.schedules import Clock
from raycipe_models.task import Decoding, generate
from tests.support.tiny_language_models import save_language_model, tiny_language_model

WIDTH = 4
CORPUS = Corpus(
    Counts(words={}, ingredients={"eggs": 3, "butter": 2, "salt": 2}),
    {"video": StreamInfo(width=WIDTH, mean=[0.0] * WIDTH, std=[1.0] * WIDTH)},
    [],
)
STEPS = {
    "whisk the eggs": "So now we're going to whisk our eggs.",
    "melt the butter": "In goes the butter",
    "pour in the eggs": None,
    "serve": "Enjoy",
}
both_kinds = pytest.mark.parametrize("kind", ["llama", "t5"])
both_tasks = pytest.mark.parametrize("name", ["lm-captions", "lm-next-step"])


def built(name, kind, **settings):
    values = {"base": tiny_language_model(kind), "streams": ["video"], "max_tokens": 6, "dropout": 0} | settings
    config = RunConfig.load(overrides={"preset": "tiny", "model": values}, task=name)
    torch.manual_seed(0)
    return config.task_type.create(config.model, CORPUS).eval()


def omelette():
    rows = np.random.default_rng(0).normal(size=(len(STEPS), 6, WIDTH))
    steps = [Step(text, transcript=STEPS[text], streams={"video": own}) for text, own in zip(STEPS, rows, strict=True)]
    return Procedure("omelette", steps, ["eggs", "salt", "butter"])


def collated(task, *records, **options):
    return task.collate(to_table(records, {"video": WIDTH}), **options)


def written(task, record, samples=0):
    """With the probabilities, which show a change that is too small to alter a word."""
    (steps,) = generate(task, collated(task, record), Decoding(samples=samples))
    return [(step.sentence, step.samples, pytest.approx(step.log_probability, abs=2e-6)) for step in steps]


def changed(part, steps):
    record = omelette()
    others = {"sentence": "fry the onion", "transcript": "onion garlic", "streams": {"video": np.eye(WIDTH)}}
    for step in record.steps[steps]:
        setattr(step, part, others[part])
    return record


@both_kinds
@pytest.mark.parametrize("part", ["sentence", "transcript", "streams"])
def test_a_proposer_reads_earlier_steps_and_nothing_of_the_proposed_one_or_after_it(kind, part):
    task = built("lm-next-step", kind)
    before, after = (written(task, record, samples=2) for record in (omelette(), changed(part, slice(2, None))))
    assert before[:3] == after[:3]
    assert before[3] != after[3]


@both_kinds
def test_a_proposer_does_not_know_how_many_steps_follow(kind):
    task, short = built("lm-next-step", kind), omelette()
    del short.steps[2:]
    assert written(task, short) == written(task, omelette())[:2]


@both_kinds
@pytest.mark.parametrize("part", ["transcript", "streams"])
def test_a_proposer_is_not_trained_on_what_is_said_or_seen_in_the_proposed_step(kind, part):
    task = built("lm-next-step", kind, withheld=dict.fromkeys(["speech", "features"], 0))

    def loss(record):
        return task.losses(collated(task, record, training=True), Clock(0, 1, 1))["tokens"].item()

    assert loss(changed(part, slice(-1, None))) == loss(omelette()) != loss(changed(part, slice(1)))


@both_kinds
def test_a_captioner_reads_speech_and_features_and_no_true_sentence(kind):
    task = built("lm-captions", kind)
    captions = written(task, omelette())
    assert captions == written(task, changed("sentence", slice(None)))
    for part in "transcript", "streams":
        assert captions[1] != written(task, changed(part, slice(1, 2)))[1]


def test_a_captioner_that_reads_no_earlier_caption_writes_the_same_for_a_video_alone_or_in_a_batch():
    task, other = built("lm-captions", "t5", earlier_steps=0), Procedure("other", [Step(transcript="salt")])
    both = generate(task, collated(task, other, omelette()), Decoding())
    assert [step.log_probability for step in both[1]] == [step[2] for step in written(task, omelette())]
    assert written(task, changed("sentence", slice(None))) == written(task, omelette())


def chosen(scores, record, **penalties):
    """The captions, if the search finds these sentences for every step."""
    task = built("lm-captions", "t5", earlier_steps=0, context_words=0, main_foods=0, **penalties)
    found = [Hypothesis(0, tuple(task._sentence(text)), score, score) for text, score in scores.items()]
    task._search = lambda prompts, *_: [found] * len(prompts)
    return [sentence for sentence, *_ in written(task, record)]


def test_a_caption_that_repeats_an_earlier_one_yields_to_a_close_second():
    scores = {"whisk the eggs": -1, "melt the butter": -1.5}
    assert chosen(scores, omelette(), repeat_penalty=0.4)[:2] == ["whisk the eggs"] * 2
    assert chosen(scores, omelette(), repeat_penalty=0.6)[:2] == ["whisk the eggs", "melt the butter"]


@pytest.mark.parametrize(
    ("likeliest", "listed", "wins"),
    [("whisk the eggs salt", [], False), ("whisk the eggs eggs", [], False), ("whisk the eggs salt", ["salt"], True)],
)
def test_a_caption_loses_for_a_word_that_is_neither_said_nor_listed_or_comes_twice(likeliest, listed, wins):
    scores = {likeliest: -1, "whisk the eggs": -1.5}
    record = Procedure("omelette", [Step(transcript="Whisk the egg.")], listed)
    assert chosen(scores, record) == [likeliest]
    assert chosen(scores, record, guess_penalty=0.8) == [likeliest if wins else "whisk the eggs"]


def test_a_captioner_cannot_be_given_the_encoded_sentences():
    with pytest.raises(UserError, match="the very sentence"):
        built("lm-captions", "t5", streams=["text"])


@both_tasks
def test_the_lists_order_is_read_only_on_request(name):
    turned = omelette()
    turned.ingredients = ["pepper", "oil"]
    other = copy.deepcopy(turned)
    other.ingredients.reverse()
    plain, ordered = built(name, "t5"), built(name, "t5", keep_list_order=True)
    assert written(plain, turned) == written(plain, other)
    assert written(ordered, turned) != written(ordered, other)


@both_tasks
@both_kinds
def test_any_input_may_be_missing(name, kind):
    task = built(name, kind)
    batch = collated(task, Procedure("bare", [Step(), Step()]))
    assert [len(steps) for steps in generate(task, batch, Decoding())] == [2]
    assert task.losses(batch, Clock(0, 1, 1))["tokens"].item() == 0


def test_only_training_withholds_inputs():
    everything = dict.fromkeys(["ingredients", "speech", "other_speech", "earlier_steps", "features"], 1)
    task = built("lm-captions", "t5", withheld=everything)
    assert collated(task, omelette(), training=True).recipes[0].prompts[1] == [" Middle step:"]
    words = "".join(piece for piece in collated(task, omelette()).recipes[0].prompts[1] if isinstance(piece, str))
    assert words == (
        " Food: eggs butter Maybe: salt Previous: Before: whisk eggs Speech: in butter After: enjoy Use: butter"
        " Middle step:"
    )


def test_one_withheld_share_leaves_a_proposers_others():
    config = RunConfig.load(overrides={"model.withheld.ingredients": 0.3}, task="lm-next-step")
    assert (config.model.withheld.ingredients, config.model.withheld.earlier_steps) == (0.3, 0)


def test_a_recipe_read_once_costs_what_its_steps_cost_apart():
    task, record = built("lm-next-step", "llama", streams=[]), omelette()
    batch = collated(task, record)
    apart = 0
    for step in range(len(STEPS)):
        recipe = batch.recipes[0]
        prompt, target = task._prompt_tokens(recipe, step, recipe.sentences), recipe.sentences[step]
        labels = torch.tensor([[-100] * len(prompt) + target])
        apart += task.network(torch.tensor([prompt + target]), labels=labels).loss.item() * len(target)
    assert task.losses(batch, Clock(0, 1, 1))["tokens"].item() == pytest.approx(apart, rel=1e-5)


def test_a_prompt_is_cut_to_the_models_positions_and_special_tokens_are_text():
    task = built("lm-next-step", "gpt2")
    record = Procedure("long", [Step("stir </s>", transcript="eggs and butter " * 9) for _ in range(12)])
    batch = collated(task, record)
    assert len(generate(task, batch, Decoding(last_only=True))[0]) == 12
    assert all(group.inputs.shape[1] <= 128 and 1 not in group.inputs for group in batch.groups)


def gradients(task):
    task.train().losses(collated(task, omelette()), Clock(0, 1, 1))["tokens"].backward()
    return {name: weight.grad for name, weight in task.named_parameters() if weight.grad is not None}


@both_kinds
@pytest.mark.parametrize("settings", [{"lora_rank": 2}, {"frozen_layers": 1, "frozen_embeddings": True}], ids=str)
def test_only_what_is_trained_is_saved_and_checkpointing_changes_no_gradient(kind, settings):
    task = built("lm-captions", kind, **settings)
    trained = gradients(task)
    torch.testing.assert_close(gradients(built("lm-captions", kind, gradient_checkpointing=True, **settings)), trained)
    untrained = written(task.eval(), omelette())
    torch.optim.SGD(task.parameters(), lr=0.01).step()

    files = task_to_files(task)
    saved = safetensors.torch.load(files[WEIGHTS])
    assert saved.keys() == trained.keys() < task.state_dict().keys()
    assert "lora_rank" not in settings or all("lora_" in name or "projections" in name for name in saved)
    assert json.loads(files[CARD])["config"]["base"] == task.config.base and "task-tokenizer.json" in files
    assert written(task_from_files(files, "a copy"), omelette()) == written(task, omelette()) != untrained


def test_a_base_that_has_changed_or_gone_is_named(tmp_path):
    files = task_to_files(built("lm-captions", "t5", base=save_language_model(tmp_path / "base", "t5"), lora_rank=2))
    save_language_model(tmp_path / "base", "t5", seed=1)
    with pytest.raises(UserError, match="not the one that was tuned"):
        task_from_files(files, "a copy")
    (tmp_path / "base").rename(tmp_path / "moved")
    with pytest.raises(UserError, match="cannot load or download the model"):
        task_from_files(files, "a copy")


def test_too_many_frozen_layers_are_refused():
    with pytest.raises(UserError, match="has only 2"):
        built("lm-captions", "t5", frozen_layers=3)
