"""Sentences to tokens and back."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any


@cache
def _tokenizer() -> Any:
    from nltk.tokenize import NLTKWordTokenizer  # slow to import; needs no data download

    return NLTKWordTokenizer()


@lru_cache(maxsize=1 << 14)
def _tokens(sentence: str) -> tuple[str, ...]:
    # NLTK splits off only the last full stop: `word_tokenize` finds the others with a downloaded model.
    parts = re.split(r"(?<=[a-z)]\.)\s+(?=[A-Z])", sentence)
    return tuple(token for part in parts for token in _tokenizer().tokenize(part))


def tokenize(sentence: str) -> list[str]:
    """NLTK's word tokens. Case and punctuation are kept."""
    return list(_tokens(sentence))


def join_names(tokens: Sequence[str], names: Sequence[str]) -> list[str]:
    """Make one token of each name of several words, as Recipe1M does: `olive oil` becomes `olive_oil`."""
    phrases = sorted({tuple(name.lower().split()) for name in names if " " in name}, key=len, reverse=True)
    lowered = tuple(token.lower() for token in tokens)
    joined, index = [], 0
    while index < len(tokens):
        size = next((len(p) for p in phrases if lowered[index : index + len(p)] == p), 1)
        joined.append("_".join(lowered[index : index + size]) if size > 1 else tokens[index])
        index += size
    return joined


def readable(tokenized: str) -> str:
    """Tokens joined by spaces, as a person would write them."""
    text = tokenized.replace("_", " ").replace("`` ", '"').replace(" ''", '"')
    text = re.sub(r" (?=[.,;:!?%)\]]|n't\b|'(?:s|re|ll|ve|d|m)\b)", "", text)
    return re.sub(r"(?<=[(\[]) ", "", text)
