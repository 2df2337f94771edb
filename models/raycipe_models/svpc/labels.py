"""Which materials and actions a step has: the data's own labels, else read off its sentence."""

import string
from collections.abc import Iterator, Sequence
from functools import lru_cache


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
