"""The captioners' vocabulary, verb list and word vectors, and the materials and actions that a sentence names."""

import string
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby

import torch
from torch import nn

from raycipe_models.corpus import GLOVE_SPREAD, Corpus, Counts, by_frequency
from raycipe_models.errors import UserError

SPECIALS = ("[PAD]", "[CLS]", "[SEP]", "[VID]", "[BOS]", "[EOS]", "[UNK]")
PAD, CLS, SEP, VID, BOS, EOS, UNK = range(len(SPECIALS))


def caption_words(counts: Counts, min_count: int) -> list[str]:
    merged: Counter[str] = Counter()
    for word, count in counts.words.items():
        merged[word.lower()] += count
    words = by_frequency(merged, min_count)
    if not words:
        raise UserError(
            f"no word occurs at least {min_count} times in the training sentences; "
            "train on more captioned steps or lower model.min_word_count"
        )
    return [*SPECIALS, *words]


def action_verbs(corpus: Corpus) -> list[str]:
    verbs = corpus.verbs or by_frequency(corpus.counts.actions) or corpus.counts.likely_verbs()
    if not verbs:
        raise UserError("the training sentences yield no verbs to simulate; give a verb list or use variant vi")
    return list(dict.fromkeys(verb.lower() for verb in verbs))


@torch.no_grad()
def fill_tables(tables: Sequence[nn.Embedding], words: Sequence[str], corpus: Corpus) -> None:
    """Start every table from the same vectors: pretrained where there are any, else random."""
    width = tables[0].embedding_dim
    vectors = torch.randn(len(words), width) * GLOVE_SPREAD
    if corpus.word_vectors is not None:
        plain = [index for index, word in enumerate(words) if word not in SPECIALS]
        given = torch.tensor(corpus.word_vectors([words[i] for i in plain], width), dtype=vectors.dtype)
        vectors[plain] = torch.where(given.isnan().any(1, keepdim=True), vectors[plain], given)
    for table in tables:
        table.weight.copy_(vectors)


def without_repeats(words: Sequence[str]) -> list[str]:
    return [word for word, _ in groupby(words)]


def mentioned_materials(sentence: str, ingredients: Sequence[str]) -> list[int]:
    """By substring, as the paper's labels were made: `egg` fires on `eggs`, and `oil` on `boil`."""
    sentence = sentence.lower()
    return [index for index, name in enumerate(ingredients) if name.strip() and name.lower() in sentence]


def mentioned_actions(sentence: str, verbs: frozenset[str]) -> list[str]:
    """Any word that is a form of a listed verb fires, even where it is used as a noun."""
    return list(_mentioned_actions(sentence, verbs))


@lru_cache(maxsize=1 << 16)
def _mentioned_actions(sentence: str, verbs: frozenset[str]) -> tuple[str, ...]:
    words = (word.strip(string.punctuation) for word in sentence.lower().split())
    found = (next((form for form in _base_forms(word) if form in verbs), None) for word in words)
    return tuple(dict.fromkeys(verb for verb in found if verb))


def _base_forms(word: str) -> Iterator[str]:
    yield word
    if word.endswith(("ies", "ied")):
        yield word[:-3] + "y"
    yield word.removesuffix("s")
    yield word.removesuffix("es")
    for suffix in ("ed", "ing"):
        if word.endswith(suffix):
            stem = word.removesuffix(suffix)
            yield stem + "e"
            yield stem
            if stem[-1:] == stem[-2:-1]:
                yield stem[:-1]
