"""What a model makes of the steps that it is shown: their captions, and the steps that may follow."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import ceil, exp
from typing import Self

import pyarrow as pa

from raycipe.errors import UserError
from raycipe.formats.limits import check_limits
from raycipe.serving.inputs import Ingredients, Inputs, Observation, Observations, ingredient_lines, observations
from raycipe_models.proposals import propose
from raycipe_models.records import Cue, Procedure, Step, to_table
from raycipe_models.task import AnyTask, Decoding, Generated, generate
from raycipe_models.text.consensus import content_words
from raycipe_models.text.tokens import readable, tokenize

MAX_CANDIDATES = 100
MAX_ROLL = 50
_ROLL_CANDIDATES = 5
_WINDOW_STEPS = 32
"""Twice the longest YouCook2 video. A longer one is read in windows, as no model has seen hundreds of steps."""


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
    caption_confidence: float | None = field(default=None, compare=False)
    """The geometric mean of the probabilities of the caption's tokens; None from a model that cannot tell."""

    @classmethod
    def of(cls, caption: Generated, following: Sequence[str] = ()) -> Self:
        mean = caption.log_probability
        confidence = None if mean is None else min(exp(mean), 1.0)
        return cls(readable(caption.sentence), list(map(readable, following)), confidence)


def look_ahead(inputs: Inputs, ingredients: Ingredients, done: Observations, k: int, roll: int, seed: int) -> NextSteps:
    _check_request(inputs, k)
    if not 0 <= roll <= MAX_ROLL:
        raise UserError(f"a recipe can be rolled forward by 0 to {MAX_ROLL} steps, not {roll}")
    if roll > 1 and not inputs.reads_text:
        raise UserError(
            f"{inputs.model.ref} cannot read the steps that it writes, so it rolls forward by 1 at most. "
            "Use a model that was trained on text"
        )
    names, seen = _checked(inputs, ingredients, done)
    steps = [inputs.step(observation, names) for observation in seen]

    def proposals(count: int) -> list[str]:
        found = propose(inputs.task, inputs.record(names, [*steps, Step()]), count, seed, last_only=True)
        return [readable(text) for text in found[0][-1]]

    captions = _captions(inputs, names, steps)
    observed = [step.sentence or readable(caption.sentence) for step, caption in zip(steps, captions, strict=True)]
    candidates = proposals(k)
    rollout: list[str] = []
    for _ in range(roll):
        # A model's likeliest next step is often one that it has just written.
        written = {_words(text) for text in [*observed, *rollout]}
        options = candidates + proposals(_ROLL_CANDIDATES) if not rollout else proposals(_ROLL_CANDIDATES)
        if not (fresh := [text for text in options if _words(text) not in written]):
            break
        rollout.append(fresh[0])
        if len(rollout) < roll:
            steps.append(inputs.step(fresh[0], names))
    return NextSteps(observed, candidates, rollout)


def next_steps_of_many(
    inputs: Inputs, recipes: Iterable[tuple[Ingredients, Observations]], k: int, seed: int, batch_size: int
) -> list[list[str]]:
    """The candidates that `look_ahead` gives each recipe, from one call of the model for each batch."""
    _check_request(inputs, k)
    if batch_size < 1:
        raise UserError(f"batch_size must be at least 1, not {batch_size}")
    checked = []
    for index, recipe in enumerate(recipes):
        if not (isinstance(recipe, tuple | list) and len(recipe) == 2):
            raise UserError(f"recipe {index} must be a pair (ingredients, steps), not {recipe!r:.80}")
        try:
            checked.append(_checked(inputs, *recipe))
        except UserError as error:
            raise UserError(f"recipe {index}: {error}") from None
    candidates = []
    for first in range(0, len(checked), batch_size):
        batch = checked[first : first + batch_size]
        with inputs.encoding_together(step for _, seen in batch for step in seen if isinstance(step, str)):
            records = [inputs.record(names, [*(inputs.step(s, names) for s in seen), Step()]) for names, seen in batch]
        found = propose(inputs.task, pa.concat_tables(records).combine_chunks(), k, seed, last_only=True)
        candidates += [[readable(text) for text in steps[-1]] for steps in found]
    return candidates


def _check_request(inputs: Inputs, k: int) -> None:
    _require_next_steps(inputs)
    if not 1 <= k <= MAX_CANDIDATES:
        raise UserError(f"k must be from 1 to {MAX_CANDIDATES}, not {k}")


def checked_recipe(ingredients: Ingredients, done: Observations) -> tuple[list[str], list[Observation]]:
    lines, seen = ingredient_lines(ingredients), observations(done)
    check_limits(Procedure("query", [Step(step if isinstance(step, str) else "") for step in seen], lines))
    return lines, seen


def _checked(inputs: Inputs, ingredients: Ingredients, done: Observations) -> tuple[list[str], list[Observation]]:
    lines, seen = checked_recipe(ingredients, done)
    return inputs.ingredients(lines), seen


def watch(inputs: Inputs, ingredients: Ingredients, steps: list[Step], k: int, seed: int) -> list[DescribedStep]:
    """A next-step model's caption of each step, if it writes any, and its `k` candidates for the step after."""
    _require_next_steps(inputs)
    names, watched = inputs.ingredients(ingredients, warn=False), []
    for first in range(0, len(steps), _WINDOW_STEPS):
        earlier = min(first, _WINDOW_STEPS // 4)
        window = steps[first - earlier : first + _WINDOW_STEPS]
        records = inputs.record(names, [*window, Step()])
        following = propose(inputs.task, records, k, seed)[0][1:] if k else [[] for _ in window]
        both = list(zip(_captions(inputs, names, window), following, strict=True))[earlier:]
        watched += [DescribedStep.of(caption, candidates) for caption, candidates in both]
    return watched


def caption(inputs: Inputs, ingredients: Sequence[str], steps: list[Step], seed: int) -> list[DescribedStep]:
    """A captioner's sentence for each step, with the beam that it was validated with."""
    names, decoding = inputs.ingredients(ingredients, warn=False), Decoding(beam=inputs.model.beam, seed=seed)
    size = ceil(len(steps) / ceil(len(steps) / _WINDOW_STEPS))
    windows = (inputs.record(names, steps[first : first + size]) for first in range(0, len(steps), size))
    return [DescribedStep.of(step) for window in windows for step in generate_for(inputs.task, window, decoding)[0]]


def find_steps(task: AnyTask, cues: Sequence[Cue], duration: float) -> list[Generated]:
    """A finder's steps of one video, each with its `span` and `confidence`."""
    return generate_for(task, to_table([Procedure("video", [], duration=duration, cues=list(cues))], {}), Decoding())[0]


def generate_for(task: AnyTask, records: pa.Table, decoding: Decoding) -> list[list[Generated]]:
    """Output for every step of every record, from a task in `eval()` mode."""
    return generate(task, task.collate(records, seed=decoding.seed).to(task.device), decoding)


def _require_next_steps(inputs: Inputs) -> None:
    if inputs.task.predicts != "next_step":
        raise UserError(
            f"{inputs.model.ref} does not propose next steps. Use a model from `raycipe pretrain`, "
            "or run this one with `raycipe infer`, `raycipe evaluate` or its `caption` method"
        )


def _words(text: str) -> tuple[str, ...]:
    return content_words(" ".join(tokenize(text)))


def _captions(inputs: Inputs, names: list[str], steps: list[Step]) -> list[Generated]:
    """Empty for a step without features, and from a model that cannot describe."""
    task = inputs.task
    if not task.can_describe or all(step.sentence for step in steps):
        return [Generated("")] * len(steps)
    (generated,) = generate_for(task, inputs.record(names, steps), Decoding(observed=True, allow_unknown=False))
    return [output if step.streams else Generated("") for output, step in zip(generated, steps, strict=True)]
