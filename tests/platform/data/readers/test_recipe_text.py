import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raycipe.data.readers.ingredients import KEPT_PAIRS, ingredient_names
from raycipe.data.readers.text import clean_text, has_word, split_sentences, without_numbering


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("1 (16 ounce) loaf frozen pound cake, thawed", ["pound cake"]),
        ("salt and pepper to taste", ["salt", "pepper"]),
        ("Kosher salt & freshly ground black pepper", ["kosher salt", "black pepper"]),
        ("1 box macaroni and cheese", ["macaroni and cheese"]),
        ("4 skinless, boneless chicken breast halves", ["chicken breast"]),
        ("1 1/2 lbs. lean ground beef", ["ground beef"]),
        ("½ tsp ground cumin", ["cumin"]),
        ("200g/7oz Gruyère, grated", ["gruyère"]),
        ("1,5 kg potatoes", ["potatoes"]),
        ("3 large cloves garlic", ["garlic"]),
        ("3 garlic cloves", ["garlic"]),
        ("3 whole cloves", ["cloves"]),
        ("2 bay leaves", ["bay leaves"]),
        ("1 cup half and half", ["half and half"]),
        ("1 cup half-and-half", ["half-and-half"]),
        ("2 cups low sodium chicken or vegetable broth", ["chicken broth"]),
        ("2 tablespoons butter or olive oil", ["butter"]),
        ("Juice of 2 large lemons", ["lemon juice"]),
        ("Leaves from 2 sprigs thyme", ["thyme"]),
        ("One 12-ounce can 7-Up®", ["7-up"]),
        ("Garnish: chopped chives", ["chives"]),
        ("2 луковицы", ["луковицы"]),
        ("For the crust:", []),
        ("FOR THE PIE", []),
        ("Special equipment: a sieve", []),
        ("*Sold in most markets", []),
        ("-or-", []),
        ("", []),
    ],
)
def test_ingredient_names(line, names):
    assert ingredient_names(line) == names


def test_kept_pairs_survive():
    assert [pair for pair in KEPT_PAIRS if ingredient_names(" ".join(pair)) != [" ".join(pair)]] == [
        ("half", "and")  # only the start of a name
    ]


PIECES = [
    "salt",
    "pepper",
    "and",
    "or",
    "hot",
    "fresh",
    "sauce",
    "cloves",
    "chicken",
    "half",
    "for",
    "2",
    "cup",
]


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(st.lists(st.sampled_from([*PIECES, *"(),:-'*/é"]), max_size=9), st.sampled_from([" ", ""]))
def test_a_name_gives_itself(pieces, gap):
    names = ingredient_names(gap.join(pieces))
    assert len(names) <= 2
    assert [ingredient_names(name) for name in names] == [[name] for name in names]


@pytest.mark.parametrize(
    "marked",
    [
        "Preheat to 350 degrees F.| Grease a pan.",
        "Heat to 180°C.| Butter a dish.",
        "Add 1 tsp. salt, 2 Tbsp. Dijon and 1 C. Parmesan.",
        "Add the last 2 oz.| Stir well.",
        "Stir 2 min. until smooth.| Bake 5 min.| Slice it.",
        "Bake at 350.| Makes 1.5 cups!| Why not?| 4 servings.",
        "Remove the lid.| (Keep it. It is needed.)| Pierce the cake (gently!) and wait.",
        'Press "start."| Wait for the purée.| Taste it.',
        "boil the water.| add pasta, e.g. penne.",
        "Lower the heat.|Add the rice.",
        "切洋葱。|炒五分钟。",
    ],
)
def test_sentences_split_at_the_bars(marked):
    assert split_sentences(marked.replace("|", "")) == [part.strip() for part in marked.split("|")]


@pytest.mark.parametrize("prefix", ["1. ", "12) ", "(3) ", "Step 4: ", "STEP 5 - ", "6.", "7 ", "• ", "- "])
def test_numbering_goes(prefix):
    assert without_numbering(prefix + "Mix well.") == "Mix well."


@pytest.mark.parametrize("step", ["1.5 cups go in.", "2 Tbsp oil go in.", "2 - 3 hours later, eat.", "Step back."])
def test_amounts_stay(step):
    assert without_numbering(step) == step


def test_cleaning():
    messy = '<p>Saut&eacute; <a href="x">mac</a>&nbsp;&amp;<BR>che\xadese\ud83d\u2029 if <5 or >9.</p>'
    assert clean_text(messy) == "Sauté mac & cheese if <5 or >9."
    assert [has_word(text) for text in ["½ - 3.", "***", "煮", "मिलाएं"]] == [False, False, True, True]


@pytest.mark.parametrize("unit", ["(", "<a", "a.", ". ", "&#1", '. "', "1/", "a or "])
def test_long_repetitive_text_loses_nothing(unit):
    text = clean_text(unit * 50_000)
    assert "".join(split_sentences(text)).replace(" ", "") == text.replace(" ", "")
    assert len(ingredient_names(text)) <= 1
