"""A recipe's ingredient list as slots that the decoder can copy from, one for each word."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from raycipe_models.task import Batch
from raycipe_models.text.vocabulary import Vocabulary

EMPTY = -1
_NOT_COPIED = frozenset(["a", "an", "and", "as", "at", "for", "in", "into", "of", "on", "or", "the", "to", "with"])


@dataclass
class Slots(Batch):
    words: Tensor
    """`[recipes, slots]` ids. Slot 0 and the padding are `EMPTY`."""
    continues: Tensor
    """`[recipes, slots]` whether a word belongs to the same name as the one before."""
    extra_words: list[str]
    """Listed words that the vocabulary lacks. Their ids follow its last."""
    mentions: Tensor
    """`[steps, slots]` whether a step's sentence names the word. A label: the model never reads it."""
    place: Tensor
    """`[tokens]` each target token's row when they are padded by recipe."""
    most_tokens: int


@dataclass(frozen=True)
class ListedWords:
    ids: np.ndarray
    continues: np.ndarray
    spelled: list[str]
    """The words of the slots that are not empty, row by row."""
    extra: list[str]
    first_extra_id: int

    def extend(self, tokens: pa.Array, ids: np.ndarray) -> np.ndarray:
        """Give the unknown tokens that are listed their own ids."""
        extra = _index_in(tokens, pa.array(self.extra, pa.string()))
        return np.where(extra >= 0, extra + self.first_extra_id, ids)


def list_words(lists: Sequence[Sequence[str]], vocabulary: Vocabulary) -> ListedWords:
    recipes = [
        [(word, place > 0) for name in names for place, word in enumerate(_name_words(name, vocabulary))]
        for names in lists
    ]
    ids = np.full((len(recipes), 1 + max(map(len, recipes))), EMPTY)
    continues = np.zeros(ids.shape, bool)
    extra: dict[str, int] = {}
    for row, words in enumerate(recipes):
        ids[row, 1 : 1 + len(words)] = [
            vocabulary.ids[word] if word in vocabulary else extra.setdefault(word, len(vocabulary) + len(extra))
            for word, _ in words
        ]
        continues[row, 1 : 1 + len(words)] = [follows for _, follows in words]
    return ListedWords(ids, continues, [word for words in recipes for word, _ in words], list(extra), len(vocabulary))


def _name_words(name: str, vocabulary: Vocabulary) -> list[str]:
    words = name.split()
    if len(words) > 1 and (joined := "_".join(words)) in vocabulary:
        return [joined]
    return [word for word in words if word not in _NOT_COPIED and word[0].isalnum()]


def collate_slots(
    listed: ListedWords, tokens: pa.Array, lengths: np.ndarray, step_recipes: np.ndarray, token_recipes: np.ndarray
) -> Slots:
    """`tokens` are all the steps' words, and `token_recipes` has the recipe of each target token."""
    order, counts = np.argsort(token_recipes, kind="stable"), np.bincount(token_recipes, minlength=1)
    place = np.empty_like(order)
    place[order] = np.arange(len(order)) - np.repeat(counts.cumsum() - counts, counts)
    return Slots(
        words=torch.from_numpy(listed.ids),
        continues=torch.from_numpy(listed.continues),
        extra_words=listed.extra,
        mentions=torch.from_numpy(_mentions(listed, tokens, lengths, step_recipes)),
        place=torch.from_numpy(token_recipes * counts.max() + place),
        most_tokens=int(counts.max()),
    )


def _mentions(listed: ListedWords, tokens: pa.Array, lengths: np.ndarray, step_recipes: np.ndarray) -> np.ndarray:
    stems = pc.dictionary_encode(_stems(pa.array(listed.spelled, pa.string())))
    slot_stems = np.full(listed.ids.shape, len(stems.dictionary))
    slot_stems[listed.ids != EMPTY] = stems.indices.to_numpy()
    distinct = pc.dictionary_encode(tokens)
    said = _index_in(_stems(distinct.dictionary), stems.dictionary)[distinct.indices.to_numpy()]
    has_stem = np.zeros((len(lengths), len(stems.dictionary) + 1), bool)
    has_stem[np.repeat(np.arange(len(lengths)), lengths)[said >= 0], said[said >= 0]] = True
    return np.take_along_axis(has_stem, slot_stems[step_recipes], axis=1)


def _stems(words: pa.Array) -> pa.Array:
    """Crude, but enough for a step's "Tomatoes" to count as the listed "tomato"."""
    return pc.replace_substring_regex(pc.utf8_lower(words), "(es|s|e)$", "")


def _index_in(values: pa.Array, known: pa.Array) -> np.ndarray:
    return pc.index_in(values, known).fill_null(-1).to_numpy().astype(np.int64)
