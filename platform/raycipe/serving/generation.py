"""What a next-step model makes of the steps so far."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch

from raycipe.errors import UserError
from raycipe.formats.limits import check_limits
from raycipe.serving.bridge import Bridge
from raycipe.serving.inputs import Inputs, Observation
from raycipe_models.proposals import propose
from raycipe_models.records import Procedure, Step, to_table
from raycipe_models.task import Decoding
from raycipe_models.text.consensus import content_words
from raycipe_models.text.tokens import readable, tokenize

MAX_CANDIDATES = 100
MAX_ROLL = 50
_ROLL_CANDIDATES = 5
_WINDOW_STEPS = 32
"""A long video is read in windows: no recipe that a model has seen has hundreds of steps."""


@dataclass(frozen=True)
class NextSteps:
    observed: list[str]
    """Each step so far: its text, or the model's caption of its picture or clip."""
    candidates: list[str]
    rollout: list[str]
    """The recipe carried on, one step after another."""


@dataclass(frozen=True)
class DescribedStep:
    caption: str
    next: list[str]


def look_ahead(
    inputs: Inputs, ingredients: Sequence[str], observations: Sequence[Observation], k: int, roll: int, seed: int
) -> NextSteps:
    if not 1 <= k <= MAX_CANDIDATES:
        raise UserError(f"k must be from 1 to {MAX_CANDIDATES}, not {k}")
    if not 0 <= roll <= MAX_ROLL:
        raise UserError(f"a recipe can be rolled forward by 0 to {MAX_ROLL} steps, not {roll}")
    if roll > 1 and not inputs.reads_text:
        raise UserError(
            f"{inputs.model.ref} cannot read the steps that it writes, so it rolls forward by 1 at most. "
            "Use a model that was trained on text"
        )
    check_limits(Procedure("query", [Step(o if isinstance(o, str) else "") for o in observations], list(ingredients)))
    names = inputs.ingredients(ingredients)
    steps = [inputs.step(observation, names) for observation in observations]

    def proposals(count: int) -> list[str]:
        found = propose(inputs.task, _records(inputs, names, [*steps, Step()]), count, seed, last_only=True)
        return [readable(text) for text in found[0][-1]]

    said = [step.sentence for step in steps]
    observed = [text or caption for text, caption in zip(said, _captions(inputs, names, steps), strict=True)]
    candidates = proposals(k)
    rollout: list[str] = []
    for _ in range(roll):
        # A model's likeliest next step is often one that it has just written.
        done = {_words(text) for text in [*observed, *rollout]}
        options = candidates + proposals(_ROLL_CANDIDATES) if not rollout else proposals(_ROLL_CANDIDATES)
        if not (fresh := [text for text in options if _words(text) not in done]):
            break
        rollout.append(fresh[0])
        if len(rollout) < roll:
            steps.append(inputs.step(fresh[0], names))
    return NextSteps(observed, candidates, rollout)


def watch(
    inputs: Inputs, ingredients: Sequence[str], clips: Sequence[np.ndarray], bridge: Bridge | None, k: int, seed: int
) -> list[DescribedStep]:
    names, steps = inputs.ingredients(ingredients, warn=False), [inputs.seen(rows, bridge) for rows in clips]
    watched = []
    for first in range(0, len(steps), _WINDOW_STEPS):
        earlier = min(first, _WINDOW_STEPS // 4)
        window = steps[first - earlier : first + _WINDOW_STEPS]
        records = _records(inputs, names, [*window, Step()])
        following = propose(inputs.task, records, k, seed)[0][1:] if k else [[] for _ in window]
        both = list(zip(_captions(inputs, names, window), following, strict=True))[earlier:]
        watched += [DescribedStep(caption, list(map(readable, candidates))) for caption, candidates in both]
    return watched


def _words(text: str) -> tuple[str, ...]:
    return content_words(" ".join(tokenize(text)))


def _records(inputs: Inputs, names: list[str], steps: list[Step]) -> pa.Table:
    return to_table([Procedure("query", steps, names)], {inputs.stream: inputs.info.width})


def _captions(inputs: Inputs, names: list[str], steps: list[Step]) -> list[str]:
    """Empty for a step without features, and from a model that cannot describe."""
    task = inputs.task
    if not task.can_describe or all(step.sentence for step in steps):
        return [""] * len(steps)
    with torch.inference_mode():
        batch = task.collate(_records(inputs, names, steps)).to(task.device)
        (generated,) = task.generate(batch, Decoding(observed=True, allow_unknown=False))
    return [readable(output.sentence) if step.streams else "" for output, step in zip(generated, steps, strict=True)]
