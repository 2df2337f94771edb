"""Ingredient lines as recipes write them, to bare names.

`ingredient-parser-nlp` is not used, because it downloads NLTK's data at run time.
"""

import re
from functools import lru_cache
from itertools import pairwise

from raycipe.data.readers.text import clean_text, has_word


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _with_plurals(text: str) -> frozenset[str]:
    words = text.split()
    return frozenset(words + [word + ("es" if word.endswith(("ch", "sh", "x")) else "s") for word in words])


def _pairs(text: str) -> frozenset[tuple[str, ...]]:
    return frozenset(tuple(pair.split()) for pair in text.split(","))


AMOUNTS = _words(
    """a an one two three four five six seven eight nine ten eleven twelve half quarter dozen few several some
    couple x about approximately approx around plus to of each more additional extra scant heaping heaped
    rounded level generous good total"""
)
UNITS = _with_plurals(
    """cup c tablespoon tbsp tbs tbl tblsp t teaspoon tsp ounce oz fluid fl pound lb gram g gr kilogram kg
    kilo milliliter millilitre ml cl dl liter litre l pint pt quart qt gallon gal inch cm pinch dash drop
    splash handful can tin jar bottle package pkg packet pack envelope box bag carton container tub tube bunch
    jigger scoop recipe batch serving portion knob dollop sleeve pouch shot part spoonful drizzle squeeze"""
)
PORTIONS = _with_plurals(
    "clove sprig stalk head slice piece wedge strip chunk cube spear ear link sheet stick square block bulb"
) | _words("leaf leaves loaf loaves halves branch branches")
"""Units that may also follow the name, or be it: `2 cloves garlic`, `2 garlic cloves`, `2 cloves`."""

DESCRIPTIONS = _words(
    """fresh freshly frozen thawed dried dry canned jarred bottled prepared refrigerated homemade store-bought
    purchased leftover raw uncooked cooked ripe firm soft organic pure plain natural good-quality high-quality
    best-quality quality large medium small big jumbo extra-large medium-size medium-sized bite-size
    bite-sized size sized thin thick long whole lean extra-lean boneless skinless bone-in skin-on seedless
    unsalted low-salt low-sodium reduced-sodium less-sodium low-fat lowfat reduced-fat nonfat non-fat fat-free
    full-fat part-skim extra-virgin virgin cold warm hot lukewarm boiling chilled cooled room-temperature
    chopped minced diced sliced grated shredded crushed ground cubed crumbled mashed halved quartered
    julienned slivered snipped torn shaved cracked cut broken peeled unpeeled seeded pitted cored stemmed
    trimmed hulled shelled husked deveined skinned boned rinsed washed scrubbed cleaned drained undrained
    melted softened beaten sifted packed toasted blanched squeezed juiced zested strained separated divided
    warmed finely coarsely thinly thickly roughly lightly loosely firmly tightly slightly very well fully
    well-shaken coarse fine optional preferably assorted firm-ripe unbaked unsliced defrosted dissolved"""
)
KEPT_PAIRS = _pairs(
    """ground beef, ground pork, ground turkey, ground chicken, ground lamb, ground veal,
    ground chuck, ground sirloin, ground round, ground meat, hot sauce, hot pepper, hot peppers, hot dog,
    hot dogs, hot chocolate, hot cocoa, hot fudge, whole wheat, whole grain, dry mustard, dry milk,
    dried fruit, long grain, crushed red, mashed potatoes, mashed potato, shredded wheat, pound cake,
    half and, five spice, four cheese, three cheese, square noodles, bay leaf, bay leaves, grape leaves,
    curry leaves, lime leaves, banana leaves, cinnamon stick, cinnamon sticks, fish sticks, bread sticks,
    chocolate chunks, head cheese, strip steak, strip steaks, cube steak, cube steaks, sheet cake,
    butter cups, gum drops, leaf lettuce, active dry, coarse salt"""
)
"""Neighbours that belong to the name, although one of them is in a list above."""

REMARK_STARTS = _words("for to plus with without from such as at in into if about like per on each by")
SHARED_NOUN_MODIFIERS = _words(
    """chicken beef vegetable canola olive peanut corn sunflower safflower grapeseed red white yellow green
    black brown dark light golden lemon lime orange cider sherry rice balsamic kosher sea bittersweet
    semisweet sweet heavy whipping cherry grape"""
)
"""First halves of a choice that borrow the second half's noun: `chicken or vegetable broth`."""


_LONGEST_START = 300
"""The name is within this many characters of a line's start."""

_SYMBOLS = str.maketrans({"’": "'", "®": "", "™": "", "©": "", "&": " and ", "+": " plus "})
_ASIDE = re.compile(r"\([^()]*+\)|\[[^\[\]]*+\]")
_CLAUSE_END = re.compile(r"(?<!\d),|,(?!\d)|[;(—]| [–-]++ |--")
_LETTER = r"""[^\s.,:!?*"“”•·#/⁄()\[\]–'-]"""
_WORD = re.compile(rf"{_LETTER}++(?:['-]{_LETTER}++)*+(?:(?<=s)')?")
_NOT_FOOD = re.compile(r"(?:special )?equipment\b|\*+[a-z]|available\b|for\b[^:]*$")
_REWORDINGS = (
    (re.compile(r"\b(reduced|low|less|fat|store|all) (fat|sodium|free|bought|purpose)\b"), r"\1-\2"),
    (re.compile(r"(?<=[a-z])/(?=[a-z])"), " or "),
    (re.compile(r"\b(juice|zest) (?:of|from) [^,]*?\b(lemon|lime|orange)s?\b"), r"\2 \1"),
)
_MEASURE_PART = re.compile(r"[^\W\d_¼-¾⅐-⅞]+")
_MEASURE_WORDS = AMOUNTS | UNITS | {"in", "by", "thick", "long", "wide", "diameter", "percent", "size"}
_CONNECTIVES = {"and", "or", "of"}


def ingredient_names(line: str) -> list[str]:
    """The lower-cased name in a line: none in a heading, two in `salt and pepper`. A name gives itself."""
    return list(_names(clean_text(line)[:_LONGEST_START]))


@lru_cache(maxsize=1 << 16)
def _names(line: str) -> tuple[str, ...]:
    text = _ASIDE.sub(" ", _ASIDE.sub(" ", line.lower().translate(_SYMBOLS))).strip()
    if text.endswith(":") or _NOT_FOOD.match(text):
        return ()
    for pattern, wording in _REWORDINGS:
        text = pattern.sub(wording, text)
    label, _, labelled = text.partition(":")
    if labelled and not any(map(str.isdigit, label)):
        text = labelled
    # The first clause may be all description: `skinless, boneless chicken`.
    for clause in _CLAUSE_END.split(text):
        if words := _name_words(_WORD.findall(clause)):
            names = [" ".join(part) for part in _seasonings(words)]
            if names == [line]:
                return (line,)
            # Removing words makes new neighbours, so go on until nothing changes.
            return tuple(settled for name in names for settled in _names(name))
    return ()


def _name_words(words: list[str]) -> list[str]:
    kept = {i + side for i, pair in enumerate(pairwise(words)) if pair in KEPT_PAIRS for side in (0, 1)}
    name: list[str] = []
    portion = ""
    for index, word in enumerate(words):
        if index in kept or (word == "half" and name[-1:] == ["and"]):
            name.append(word)
        elif name:
            if word == "or":
                return _first_choice(_trimmed(name), _name_words(words[index + 1 :]))
            if word in REMARK_STARTS or not word[0].isalpha():
                break
            if word not in DESCRIPTIONS:
                name.append(word)
        elif word in PORTIONS:
            portion = word
        elif word not in DESCRIPTIONS and word not in _CONNECTIVES and not _is_measure(word):
            if word == "from":  # leaves from 2 sprigs thyme
                continue
            if word in REMARK_STARTS:
                break
            name.append(word)
    return _trimmed(name) or ([portion] if portion in ("clove", "cloves") else [])


@lru_cache(maxsize=1 << 14)
def _is_measure(word: str) -> bool:
    """`2`, `cups`, `½`, `200g` or `8-ounce`, but not `7-up` or `five-spice`."""
    return all(part in _MEASURE_WORDS for part in _MEASURE_PART.findall(word)) and word != "half-and-half"


def _trimmed(name: list[str]) -> list[str]:
    while name and (name[-1] in _CONNECTIVES or (name[-1] in PORTIONS and tuple(name[-2:]) not in KEPT_PAIRS)):
        name = name[:-1]
    return name if has_word(" ".join(name)) else []


def _first_choice(first: list[str], second: list[str]) -> list[str]:
    if len(first) == 1 and first[0] in SHARED_NOUN_MODIFIERS and len(second) > 1 and second[-1] != first[0]:
        return [*first, second[-1]]
    return first


def _seasonings(words: list[str]) -> list[list[str]]:
    """Only salt is parted from its companion, because `macaroni and cheese` is one thing."""
    if words.count("and") == 1:
        first, second = words[: words.index("and")], words[words.index("and") + 1 :]
        if first and {first[-1], second[-1]} in ({"salt", "pepper"}, {"salt", "peppercorns"}):
            return [first, second]
    return [words]
