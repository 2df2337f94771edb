"""The English words of an ingredient line that are not the ingredient."""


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
