"""Toy videos and toy captioners."""

from collections import Counter
from functools import cache

import numpy as np
import torch

from raycipe_models.captioning.blocks import Projection
from raycipe_models.catalog import task_type
from raycipe_models.corpus import Corpus, Counts, StreamInfo
from raycipe_models.records import Procedure, Step, to_table
from raycipe_models.schedules import Clock, OptimConfig
from raycipe_models.task import Decoding
from raycipe_models.text.tokens import tokenize

WIDTHS = {"video": 10, "speech": 6}
VERBS = ("add", "chop", "fry", "mix", "salt", "stir")
CLOCK = Clock(step=0, steps_per_epoch=10, total_steps=100)
VARIANTS = ("v", "vi", "viv", "vivt")
BASELINES = ("mart", "mart-i", "transformer-xl", "transformer-xl-i")
MODELS = (*VARIANTS, *BASELINES)
RARE = ("sumac", "jalapeño", "yuzu", "zest", "slowly")
"""Left out of the toy vocabulary."""


def video(name, ingredients, sentences, frames=(3, 1, 9, 2)):
    rng = np.random.default_rng(list(name.encode()))
    steps = []
    for index, sentence in enumerate(sentences):
        rows = {"video": frames[index % len(frames)], "speech": index % 3 != 1}
        streams = {key: rng.normal(size=(int(n), WIDTHS[key])).astype("f4") for key, n in rows.items() if n}
        transcript = f"Now we {sentence}, okay?" if "speech" in streams else None
        steps.append(Step(sentence, tokenize(sentence), transcript=transcript, streams=streams))
    return Procedure(name, steps, list(ingredients))


def videos():
    """Between them: rare, repeated and absent ingredients, a missing clip, and a step without an action."""
    return [
        video(
            "eggs",
            ["Eggs", "olive oil", "sumac", "salt", "salt"],
            ["Mix the eggs and salt", "fry the eggs slowly in olive oil", "add sumac"],
        ),
        video("toast", [], ["toast the bread"]),
        video(
            "salsa",
            ["jalapeño", "yuzu zest", "onion"],
            ["chop the jalapeño", "chop the onion", "on a plate", "add yuzu zest and stir", "add sumac"],
            frames=(2, 0, 5),
        ),
        video("rice", ["rice"], ["stir the rice and fry the rice in a pan with the oil", "add salt"]),
    ]


def table(procedures):
    return to_table(procedures, WIDTHS)


def stream_info(width):
    return StreamInfo(width=width, mean=[0.0] * width, std=[1.0] * width)


def corpus(**changes):
    words = Counter(t for item in videos() for step in item.steps for t in step.tokens if t not in RARE)
    streams = {name: stream_info(width) for name, width in WIDTHS.items()}
    return Corpus(**{"counts": Counts(words=words), "streams": streams, "verbs": VERBS} | changes)


def configured(model, preset="tiny", **settings):
    """The task class and config of an SVPC variant or a baseline."""
    kind = task_type("svpc" if model in VARIANTS else model)
    variant = {"variant": model} if model in VARIANTS else {}
    return kind, kind.config_type.model_validate({**kind.presets[preset]["model"], **variant, **settings})


def build(model, data=None, **settings):
    torch.manual_seed(0)
    kind, config = configured(model, **settings)
    return kind.create(config, data or corpus())


_SMALLEST = {"width": 12, "heads": 3, "word_width": 8, "dropout": 0, "max_frames": 4, "max_words": 7}


def _in_float64(task):
    for module in task.modules():
        if isinstance(module, Projection):
            module.register_forward_pre_hook(lambda _, inputs: inputs[0].double())
    return task.double().eval()


def scrambled(model, **settings):
    """In float64, with random weights large enough that every path matters."""
    task = build(model, **_SMALLEST | settings)
    with torch.no_grad():
        for parameter in task.parameters():
            parameter.add_(torch.randn_like(parameter) * 0.3)
    return _in_float64(task)


@cache
def half_trained(model):
    """Writes varied sentences, unlike a random model, yet is unsure enough for beams to differ."""
    return _in_float64(fit(build(model, **_SMALLEST), videos(), 45, lr=5e-3))


def total_loss(task, batch):
    weights = task.loss_weights(CLOCK)
    return sum(weights.get(name, 1.0) * loss for name, loss in task.losses(batch, CLOCK).items())


def captions(task, procedures, beam=1):
    written = task.eval().generate(task.collate(table(procedures)), Decoding(beam=beam))
    return [[step.sentence for step in steps] for steps in written]


def fit(task, procedures, updates, **optim):
    optimizer = task.make_optimizer(OptimConfig(**task.presets["tiny"]["optim"] | optim))
    batch = task.train().collate(table(procedures), training=True)
    for _ in range(updates):
        optimizer.zero_grad()
        total_loss(task, batch).backward()
        torch.nn.utils.clip_grad_norm_(task.parameters(), 1.0)
        optimizer.step()
    return task


def assert_same_loss_and_gradients(task, loss, expected):
    parameters = dict(task.named_parameters())
    torch.testing.assert_close(loss, expected, rtol=1e-7, atol=0)
    ours, plain = (torch.autograd.grad(value, list(parameters.values())) for value in (loss, expected))
    torch.testing.assert_close(
        dict(zip(parameters, ours, strict=True)),
        dict(zip(parameters, plain, strict=True)),
        rtol=1e-6,
        atol=1e-6,
    )
