"""Paragraphs of directions to sentences.

Recipes are full of stops that general splitters misjudge: `1 tsp. Dijon` goes on, and `350 degrees F. Grease`
does not.
"""

import re


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# A name often follows these, so a capital letter after them proves nothing.
_ABBREVIATIONS = _words(
    """tsp tsps tb tbsp tbsps tbs tbl tbls tblsp teasp oz ozs fl lb lbs pt pts qt qts gal ml kg gr pkg pkgs
    pkt env doz sq lg lge med sm approx appx ca no st mr mrs dr mt jr vs e.g i.e u.s a.k.a"""
)
# These end a phrase, so a capital letter after them starts a sentence.
_FINAL_ABBREVIATIONS = _words("min mins hr hrs sec secs deg temp etc in cm mm diam opt a.m p.m")
_OPENERS = _words(
    """a add after allow arrange bake beat blend boil bring brush chill chop combine continue cook cool cover
    cut divide do drain drizzle drop fill fold for freeze fry garnish gently gradually grease grill heat if in
    it knead let line make makes meanwhile melt mix once place pour preheat prepare press put reduce
    refrigerate remove repeat return roll season serve serves set shape simmer slice spoon spread sprinkle
    stir take the then this top toss transfer turn use using when while whisk with you"""
)
_ASIDE_OR_STOP = re.compile(
    r"""(?=[(.!?。！？])(?:
        \([^()]*+(?<![.!?])\)
      | (?P<aside>\([^()]*+\))\ (?=\(?[A-Z])
      | \([^()]*+\)
      | (?P<stop>[.!?])(?P<closer>["'”’)\]]?)\ (?=\S)
      | (?P<tight>(?<=[a-z]{2})\.(?=[A-Z][a-z])|[。！？])
    )""",
    re.VERBOSE,
)
_LAST_WORD = re.compile(r"[^\W\d](?:[^\W\d]|\.)*$")
_NEXT_WORD = re.compile(r"""[("'“‘*]*+(\w*+)""")
_TEMPERATURE = re.compile(r"(?:[°º˚]|deg\w*\.?|\d{3}) ?[FC]$")
_NUMBERING = re.compile(
    r"(?:step ?\d{1,3}\b ?[.:)–-]?|\(?\d{1,3}\)|\d{1,2}(?:\.\)|[.:](?!\d)| [–-](?= \D))|[•·*–-](?= )) ?",
    re.IGNORECASE,
)
_LOOK_BACK = 16


def split_sentences(paragraph: str) -> list[str]:
    """Takes cleaned text. Never splits inside brackets."""
    sentences, start = [], 0
    for match in _ASIDE_OR_STOP.finditer(paragraph):
        if match["aside"] or match["tight"] or (match["stop"] and _ends_sentence(paragraph, match)):
            sentences.append(paragraph[start : match.end()].strip())
            start = match.end()
    sentences.append(paragraph[start:].strip())
    return [sentence for sentence in sentences if sentence]


def _ends_sentence(paragraph: str, stop: re.Match[str]) -> bool:
    following = _next_word(paragraph, stop.end())
    capital = following[:1].isupper()
    before = paragraph[max(0, stop.start() - _LOOK_BACK) : stop.start()]
    if stop["closer"] or stop["stop"] != "." or before.endswith("."):
        return not following[:1].islower()
    last = _LAST_WORD.search(before.rpartition(" ")[2])
    word = last[0].lower() if last else ""
    if word in _FINAL_ABBREVIATIONS or (len(word) == 1 and _TEMPERATURE.search(before)):
        return capital
    if word in _ABBREVIATIONS or len(word) == 1:
        return capital and following.lower() in _OPENERS
    return True


def _next_word(text: str, position: int) -> str:
    match = _NEXT_WORD.match(text, position)
    return match[1] if match else ""


def without_numbering(step: str) -> str:
    """Without a leading `1.`, `2)`, `Step 3:` or bullet. A bare number goes only before a usual opener."""
    if numbering := _NUMBERING.match(step):
        return step[numbering.end() :]
    number, _, rest = step.partition(" ")
    if len(number) < 3 and number.isdigit() and rest[:1].isupper() and _next_word(rest, 0).lower() in _OPENERS:
        return rest
    return step
