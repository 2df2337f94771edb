"""The Penn Treebank tokens that COCO caption scoring uses, without Java."""

import re
from functools import lru_cache

_TOKEN = re.compile(r"</?[A-Za-z]\w*>|\w+(?:[-/]\w+|(?<=\d)[.,:]\d+)*|\S")
_BRACKETS = {"(": "-LRB-", ")": "-RRB-", "[": "-LSB-", "]": "-RSB-", "{": "-LCB-", "}": "-RCB-"}
_DROPPED = frozenset(["''", "'", "``", "`", '"', ".", "?", "!", ",", ":", "-", "--", "...", ";"])


def tokens(sentence: str) -> list[str]:
    """With case and punctuation."""
    return [token for chunk in sentence.replace("|", "").split() for token in _split(chunk)]


def words(sentence: str) -> list[str]:
    """As they are scored: in lower case, without punctuation. Brackets stay, as `-lrb-` and `-rrb-`."""
    return [token.lower() for token in tokens(sentence) if token not in _DROPPED]


@lru_cache(maxsize=1 << 16)
def _split(chunk: str) -> tuple[str, ...]:
    return tuple(_BRACKETS.get(token, token) for token in _TOKEN.findall(chunk))
