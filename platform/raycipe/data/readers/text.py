"""Scraped text to plain text, and paragraphs of directions to sentences.

Recipes are full of stops that general splitters misjudge: `1 tsp. Dijon` goes on, and `350 degrees F. Grease`
does not. NLTK's Punkt, without its downloaded model, splits neither the latter nor `Bake 5 min. Slice it.`
"""

import html
import re
import unicodedata

_BREAK_TAG = re.compile(r"</?(?:br|p|li|div|tr|h\d)\b[^<>]*+>", re.IGNORECASE)
_TAG = re.compile(r"</?[A-Za-z][^<>]*+>")
# Control codes, soft hyphens, zero-width spaces, and halves of surrogate pairs, which UTF-8 cannot hold.
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u200b\u2060\ufeff\ud800-\udfff]")
# Python refuses to convert very long numbers, and no character has one.
_ENTITY = re.compile(r"&#?\w{1,32};")
_MOST_ESCAPES = 3
"""How many layers of HTML escaping are undone. Sites often escape text that is already escaped."""
_WORD = re.compile(r"\w+")


def plain_lines(text: str) -> list[str]:
    """The lines that are not blank, whether line breaks or HTML tags end them."""
    return [line for line in _without_markup(text).splitlines() if line.strip()]


def clean_text(text: str) -> str:
    """One line, without markup, entities or invisible characters."""
    text = _without_markup(text)
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
    return " ".join(text.split())


def has_word(text: str) -> bool:
    return any(word[0].isalpha() for word in _WORD.finditer(text))


def unescaped(text: str) -> str:
    for _ in range(_MOST_ESCAPES):
        if "&" in text:
            text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    return text


def _without_markup(text: str) -> str:
    text = unescaped(text)
    return _TAG.sub("", _BREAK_TAG.sub("\n", text)) if "<" in text else text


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
