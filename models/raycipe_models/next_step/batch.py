"""Records to tensors. Steps lie end to end, without padding, and every index is worked out here on the CPU."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from raycipe_models.corpus import StreamInfo
from raycipe_models.layers import segment_positions
from raycipe_models.next_step.slots import Slots, collate_slots, list_words
from raycipe_models.records import step_means, unnest
from raycipe_models.task import Batch
from raycipe_models.text.vocabulary import Vocabulary

SPECIAL_WORDS = ("<pad>", "<start>", "<end>", "<unk>")
PAD, START, END, UNKNOWN = range(4)
SEGMENT = 8


@dataclass
class Sentences(Batch):
    """Target sentences, longest first, cut along time into segments that hold only unfinished sentences."""

    steps: Tensor
    """`[sentences]` the step of each."""
    inputs: Tensor
    """`[longest - 1, sentences]` each target but the last, padded."""
    alive: list[int]
    """How many sentences reach each segment."""
    real: Tensor
    """`[tokens]` the places, in the segments' flattened outputs, that are not padding."""
    targets: Tensor
    """`[tokens]` in order of time, as in a packed sequence."""
    owner: Tensor = field(default_factory=Tensor)
    """`[tokens]` the sentence of each. This and the next two follow from the above."""
    time: Tensor = field(default_factory=Tensor)
    per_time: list[int] = field(default_factory=list)
    """How many sentences reach each time."""

    def __post_init__(self) -> None:
        if not self.per_time:
            rows = np.repeat(self.alive, SEGMENT).astype(np.int64)
            time, owner = segment_positions(torch.from_numpy(rows))
            self.time, self.owner = time[self.real], owner[self.real]
            self.per_time = self.time.bincount().tolist()

    def previous_words(self) -> Tensor:
        """`[tokens]` the target before each; of no meaning for a sentence's first."""
        return self.inputs[(self.time - 1).clamp(min=0), self.owner]


@dataclass
class GepsanBatch(Batch):
    ids: list[str]
    step_counts: list[int]
    ingredient_ids: list[list[int]]
    ingredients: Tensor
    """`[recipes, ingredient vocabulary]` multi-hot."""
    features: Tensor
    """`[steps, width]` standardised."""
    recipe: Tensor
    position: Tensor
    follows_features: Tensor
    """`[steps]` whether the step before exists and has features."""
    visible: Tensor
    """`[recipes, 1, longest, longest]` attention mask."""
    sentences: Sentences
    slots: Slots | None = None


def multi_hot(id_lists: list[list[int]], size: int) -> Tensor:
    rows = np.zeros((len(id_lists), size), np.float32)
    for row, ids in zip(rows, id_lists, strict=True):
        row[ids] = 1
    return torch.from_numpy(rows)


def collate(
    records: pa.Table,
    words: Vocabulary,
    ingredients: Vocabulary,
    stream: tuple[str, StreamInfo] | None,
    *,
    max_targets: int,
    targets_need_features: bool,
    copies: bool = False,
) -> GepsanBatch:
    """Without a `stream`, a step's words stand for its features."""
    step_tokens, step_counts = unnest(records["tokens"])
    tokens, lengths = unnest(step_tokens)
    features, has_features = np.zeros((len(lengths), 0), np.float32), lengths > 0
    if stream:
        name, info = stream
        means, has_features = step_means(records, name)
        features = (means - np.asarray(info.mean, np.float32)) / np.asarray(info.std, np.float32)
    is_target = (lengths > 0) & (has_features | (not targets_need_features))

    recipe, position = segment_positions(torch.from_numpy(step_counts))
    follows_features = torch.from_numpy(has_features).roll(1) & (position > 0)

    names, name_counts = unnest(records["ingredients"])
    name_ids = np.split(ingredients.encode(names, unknown=-1), name_counts.cumsum()[:-1])
    ingredient_ids = [ids[ids >= 0].tolist() for ids in name_ids]

    ids = words.encode(tokens, UNKNOWN)
    listed = list_words(records["ingredients"].to_pylist(), words) if copies else None
    sentences = _sentences(listed.extend(tokens, ids) if listed else ids, lengths, is_target, max_targets)
    token_recipes = recipe.numpy()[sentences.steps.numpy()[sentences.owner.numpy()]]
    return GepsanBatch(
        ids=records["id"].to_pylist(),
        step_counts=step_counts.tolist(),
        ingredient_ids=ingredient_ids,
        ingredients=multi_hot(ingredient_ids, max(1, len(ingredients))),
        features=torch.from_numpy(features),
        recipe=recipe,
        position=position,
        follows_features=follows_features,
        visible=_visible(recipe, position, follows_features | (position == 0), len(records)),
        sentences=sentences,
        slots=collate_slots(listed, tokens, lengths, recipe.numpy(), token_recipes) if listed else None,
    )


def _visible(recipe: Tensor, position: Tensor, has_input: Tensor, recipes: int) -> Tensor:
    """A position sees itself, and the earlier ones that have an input."""
    longest = int(position.max()) + 1
    keys = torch.zeros(recipes, longest, dtype=torch.bool)
    keys[recipe, position] = has_input
    earlier = torch.ones(longest, longest, dtype=torch.bool).tril()
    return (keys[:, None, None, :] & earlier) | torch.eye(longest, dtype=torch.bool)


def _sentences(ids: np.ndarray, lengths: np.ndarray, is_target: np.ndarray, max_targets: int) -> Sentences:
    steps = np.flatnonzero(is_target)
    steps = steps[np.argsort(-lengths[steps], kind="stable")]
    words, first = lengths[steps], (lengths.cumsum() - lengths)[steps]
    sizes = np.minimum(words + 2, max_targets)
    time = np.arange(sizes.max(initial=1))[:, None]

    targets = np.append(ids, PAD)[np.clip(first + time - 1, 0, len(ids))]
    targets = np.where(time == words + 1, END, targets)
    targets[0] = START
    targets = np.where(time < sizes, targets, PAD)

    starts = range(0, len(targets), SEGMENT)
    alive = [int((sizes > start).sum()) for start in starts]
    cuts = [(slice(start, start + SEGMENT), slice(rows)) for start, rows in zip(starts, alive, strict=True)]
    real = np.flatnonzero(np.concatenate([(time < sizes)[cut].ravel() for cut in cuts]))
    return Sentences(
        steps=torch.from_numpy(steps),
        inputs=torch.from_numpy(targets[:-1]),
        alive=alive,
        real=torch.from_numpy(real),
        targets=torch.from_numpy(targets[time < sizes]),
    )
