"""Transcripts as models read them, and the ingredients that they name."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

_CONTRACTION = re.compile(r" (?=n't\b|'(?:s|re|ll|ve|d|m)\b)")
_WORD = re.compile(r"[^\W_]+(?:'[^\W_]+)?")
_FILLER_WORDS = """
a about actually ahead all alright already also always am an any anything are as basically be because been
being bit but can can't could course cup cups definitely did didn't do does doesn't doing don't else even ever
everything few first go goes going gonna good got gotta gram grams great guys had half has have having he here here's
how i i'd i'll i'm i've if is isn't it's its just kind know let's like little look looks lot lots maybe me might more
much must my need next nice nicely no not now of oh ok okay one ounce ounces our perfect pound pounds pretty probably
quarter quite really right say see she should simply so some something sort still sure tablespoon tablespoons tbsp
teaspoon teaspoons than that that's the their then there there's these they they're thing things think this those
three today too tsp two uh um us very wanna want was way we we'll we're we've well were what what's when where which
why will won't would yeah yes you you'll you're you've your
"""
_FILLER = frozenset(_FILLER_WORDS.split())
_BEFORE_TO = frozenset(("going", "want", "need", "have", "like", "got"))


def spoken_words(transcript: str | None, drop_filler: bool) -> list[str]:
    """Without case or punctuation, in which recognisers differ. Filler and amounts are over half of English speech."""
    words = _WORD.findall(_CONTRACTION.sub("", (transcript or "").lower().replace("\u2019", "'")))
    if not drop_filler:
        return words
    kept: list[str] = []
    for before, word in zip(["", *words], words, strict=False):
        is_filler = word in _FILLER or word.isdigit() or (word == "to" and before in _BEFORE_TO)
        if not is_filler and kept[-1:] != [word]:
            kept.append(word)
    return kept


def stem(word: str) -> str:
    """Alike for a singular and its plural."""
    return word.removesuffix("s").removesuffix("e").removesuffix("i").removesuffix("y") or word


def stems(text: str) -> list[str]:
    return [stem(word) for word in _WORD.findall(text.lower())]


def first_mention(name: Sequence[str], said: Sequence[str], shared: Collection[str]) -> int | None:
    """Where these stems name the ingredient: by all its words, or by one that is not `shared` with another."""
    places = {word: said.index(word) for word in name if word in said}
    if len(places) < len(set(name)):
        places = {word: place for word, place in places.items() if word not in shared}
    return min(places.values(), default=None)


def mentions(names: Sequence[str], speech: Sequence[Sequence[str]]) -> list[list[int | None]]:
    """`[step][ingredient]`: the place of its first mention among the step's words."""
    parts = [stems(name) for name in names]
    shared = {word for word, count in Counter(word for part in parts for word in set(part)).items() if count > 1}
    steps = [[stem(word) for word in words] for words in speech]
    return [[first_mention(part, said, shared) for part in parts] for said in steps]


def main_foods(speech: Sequence[Sequence[str]], foods: Collection[str], count: int) -> list[str]:
    """The words most often said in the whole video, of those whose stems are `foods`."""
    said = [word for words in speech for word in words if stem(word) in foods]
    spelling = {stem(word): word for word in reversed(said)}
    return [spelling[food] for food, _ in Counter(map(stem, said)).most_common(count)]
