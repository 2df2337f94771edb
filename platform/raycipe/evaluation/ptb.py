"""The Penn Treebank tokens that COCO caption scoring uses, without Java."""

import re
from functools import lru_cache

# `\w` lacks combining marks, without which the words of many scripts would fall apart.
_MARKS = r"\u0300-\u036f\u0483-\u0489\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0970-\u0eff\u1000-\u109f"
_LETTER = rf"(?:[^\W\d_¼-¾⅐-⅞²³¹]|[{_MARKS}])"
_PART = rf"(?:[dlo]'(?={_LETTER}{{2}}))?(?:{_LETTER}|\d)+"
_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"</?[a-z][\w:.-]*/?>",
        rf"{_PART}(?:[-_]{_PART})*",
        rf"{_LETTER}(?:{_LETTER}|\d)*(?:[.!?]{_LETTER}(?:{_LETTER}|\d)*)+",
        r"[a-z0-9][a-z0-9.,]*(?:-[a-z0-9]+)+",
        r"[a-z0-9]+(?:-[a-z]+){0,2}(?:/[a-z0-9]+(?:-[a-z]+){0,2}){1,2}",
        r"[-+]?(?:\d*(?:[.:,]\d+)+|\d+)",
        r"(?:\d{1,4}-)?\d{1,4}[/⁄]\d{1,4}",
        r"[a-z](?:\.[a-z])*\.",
        r"(?:etc|vs|ft|sq|ct|st|dr|mr|mrs|ms|jr|co|inc|bros|est|tel|ext)\.",
        r"(?-i:[A-Z]+(?:[&+][A-Z]+)+)",
        r"'(?:s|m|d|re|ve|ll)(?![a-z])|'n'|'em|'till?|n't",
        r"https?://[^\s\"<>()]+[^\s\"<>().!?,-]",
        r"\.{3,}|-+|[?!]+|\*+|_+|#+|''|``|\S",
    )
]
_CLITIC = re.compile(r"(?<=[a-z])(?=n't\b)|(?<=\bcan)(?=not\b)|(?<=\b(?:gon|wan))(?=na\b)", re.IGNORECASE)
_PLAIN = str.maketrans(
    {"|": "", "\u00ad": "", "\u200b": " ", "\ufeff": " ", "’": "'", "‘": "`", "“": '"', "”": '"'}
    | {"…": " ... ", "–": " -- ", "—": " -- "}
)
_RENAMED = {"(": "-LRB-", ")": "-RRB-", "[": "-LSB-", "]": "-RSB-", "{": "-LCB-", "}": "-RCB-", '"': "''"}
_RENAMED |= {"¼": "1/4", "½": "1/2", "¾": "3/4", "⅓": "1/3", "⅔": "2/3"}
_DROPPED = frozenset(["''", "'", "``", "`", ".", "?", "!", ",", ":", "-", "--", "...", ";"])
_LONGEST_TOKEN = 200


def tokens(sentence: str) -> list[str]:
    """With case and punctuation."""
    chunks = sentence.split()
    # A model writes `350 F .`, which must equal `350 F.`. In Java, that depends on the next caption.
    if chunks and chunks[-1].endswith(".") and chunks[-1][-2:-1].isalpha():
        chunks[-1:] = [chunks[-1][:-1], "."]
    return [token for chunk in chunks for token in _split(chunk)]


def words(sentence: str) -> list[str]:
    """As they are scored: in lower case, without punctuation. Brackets stay, as `-lrb-` and `-rrb-`."""
    return [token.lower() for token in tokens(sentence) if token not in _DROPPED]


@lru_cache(maxsize=1 << 16)
def _split(chunk: str) -> tuple[str, ...]:
    """Like the Java lexer, take the longest match of any pattern, again and again."""
    found = []
    for part in _CLITIC.sub(" ", chunk.translate(_PLAIN).replace("&amp;", "&")).split():
        start = 0
        while start < len(part):
            matches = (pattern.match(part, start, start + _LONGEST_TOKEN) for pattern in _PATTERNS)
            end = max(match.end() for match in matches if match)
            token = part[start:end]
            found.append("..." if token.startswith("...") else _RENAMED.get(token, token))
            start = end
    return tuple(found)
