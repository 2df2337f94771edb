"""The ten families of synthetic dishes."""

import re
from collections.abc import Callable, KeysView
from dataclasses import dataclass
from functools import cache, cached_property


@dataclass(frozen=True)
class Move:
    """One thing that a cook does."""

    name: str
    wordings: str
    """Sentences, separated by `|`. `{fat}` is the ingredient in that role, and `{fat.state}` its state."""
    after: str = ""
    """The moves that must come first, where they happen at all. Any other order is valid."""
    makes: str = ""
    """`state role role...`: the new state of those ingredients."""
    chance: float = 1.0
    seconds: int = 20

    @cached_property
    def action(self) -> str:
        """The name without its qualifier: `chop.herb` and `chop.onion` look alike on video."""
        return self.name.partition(".")[0]

    @cached_property
    def sentences(self) -> list[str]:
        return self.wordings.split("|")

    @cached_property
    def prerequisites(self) -> frozenset[str]:
        return frozenset(self.after.split())

    @cached_property
    def new_states(self) -> dict[str, str]:
        state, _, roles = self.makes.partition(" ")
        return dict.fromkeys(roles.split(), state)

    @cached_property
    def named_roles(self) -> KeysView[str]:
        return dict.fromkeys(re.findall(r"{(\w+)", self.wordings)).keys()

    @cached_property
    def roles(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.named_roles, *self.new_states]))


@dataclass(frozen=True)
class Dish:
    name: str
    roles: dict[str, str]
    """Role -> the ingredients that can fill it, separated by `|`. An empty choice leaves the role out, and
    with it every move that names the role."""
    moves: tuple[Move, ...]

    @cached_property
    def choices(self) -> dict[str, list[str]]:
        return {role: names.split("|") for role, names in self.roles.items()}

    @cached_property
    def openings(self) -> Callable[[frozenset[int]], list[tuple[int, frozenset[int]]]]:
        """From the positions of the moves that are done to each move that may come next, with those done after it."""

        @cache
        def after(done: frozenset[int]) -> list[tuple[int, frozenset[int]]]:
            names = {self.moves[index].name for index in done}
            ready = (index for index, move in enumerate(self.moves) if move.prerequisites <= names)
            return [(index, done | {index}) for index in ready if index not in done]

        return after


_OIL = "olive oil|vegetable oil|butter"
_ONION = "onion|shallots|leek"
_CHOP_ONION = Move("chop.onion", "Chop the {onion}.|Finely chop the {onion}.", makes="chopped onion")
_MINCE_GARLIC = Move("chop.garlic", "Mince the {garlic}.|Peel and mince the {garlic}.", makes="minced garlic")
_CHOP_HERB = Move("chop.herb", "Chop the {herb}.", makes="chopped herb")
_GRATE = Move("grate", "Grate the {cheese}.", makes="grated cheese")
_HEAT_FAT = Move("heat", "Heat the {fat} in a pan.|Heat the {fat} over medium heat.", makes="hot fat")
_PREHEAT = Move("preheat", "Preheat the oven.|Preheat the oven to 375 degrees.", seconds=8)
_SOFTEN = "Fry the {onion.state} {onion} until soft.|Add the {onion} and cook until golden."
_GARNISH = "Sprinkle with the {herb.state} {herb}.|Garnish with the {herb}."
_WHISK_EGGS = Move("whisk", "Whisk the {eggs} with {salt}.", makes="beaten eggs")
_MELT = Move("melt", "Melt the {butter} in a pan.|Melt the {butter} over low heat.", "whisk", "melted butter")
_POUR_EGGS = "Pour the {eggs} into the pan.|Add the {eggs.state} {eggs} to the pan."

# One move a line reads as a recipe does.
# fmt: off
DISHES = (
    Dish(
        "scrambled eggs",
        {"eggs": "eggs", "butter": "butter", "salt": "salt", "milk": "|||milk|cream",
         "herb": "|||chives|parsley"},
        (
            _WHISK_EGGS, _MELT, _CHOP_HERB,
            Move("stir.milk", "Stir the {milk} into the {eggs}.", "whisk", "mixed milk"),
            Move("rest", "Let the {eggs} rest for 5 minutes.", "whisk stir.milk", chance=0.3),
            Move("warm", "Warm a plate.", "whisk", chance=0.3),
            Move("pour", _POUR_EGGS, "melt rest", "runny eggs"),
            Move("stir", "Stir gently until the {eggs} are just set.|Cook and stir the {eggs} for 2 minutes.",
                 "pour", "scrambled eggs", seconds=45),
            Move("sprinkle", _GARNISH, "stir chop.herb"),
            Move("serve", "Serve the {eggs} warm.|Spoon the {eggs} onto a plate.", "sprinkle warm"),
        ),
    ),
    Dish(
        "omelette",
        {"eggs": "eggs", "butter": "butter", "salt": "salt", "filling": "|ham|mushrooms|tomatoes|spinach",
         "cheese": "|cheddar|gruyere"},
        (
            _WHISK_EGGS, _MELT, _GRATE,
            Move("slice", "Slice the {filling}.|Cut the {filling} into strips.", makes="sliced filling"),
            Move("fry", "Fry the {filling.state} {filling} for 2 minutes.", "melt slice", "fried filling"),
            Move("pour", _POUR_EGGS, "fry", "runny eggs"),
            Move("fry.eggs", "Cook until the edges are firm.", "pour", "set eggs", seconds=45),
            Move("sprinkle", "Sprinkle the {cheese.state} {cheese} on top.", "pour grate", "melted cheese"),
            Move("fold", "Fold the omelette in half.", "fry.eggs sprinkle", "folded eggs"),
            Move("serve", "Slide the omelette onto a plate.|Serve the omelette hot.", "fold"),
        ),
    ),
    Dish(
        "pasta",
        {"pasta": "spaghetti|penne|linguine", "water": "water", "fat": "olive oil", "garlic": "garlic",
         "sauce": "tomatoes|cream|pesto", "cheese": "|parmesan|pecorino", "herb": "|basil|parsley"},
        (
            _MINCE_GARLIC, _HEAT_FAT, _GRATE,
            Move("boil.water", "Bring the {water} to a boil.|Boil the {water} in a pot.", makes="hot water"),
            Move("boil", "Cook the {pasta} in the {water}.|Boil the {pasta} for 10 minutes.", "boil.water",
                 "boiled pasta", seconds=45),
            Move("drain", "Drain the {pasta}.", "boil", "drained pasta"),
            Move("fry", "Fry the {garlic.state} {garlic} for 1 minute.", "heat chop.garlic", "fried garlic"),
            Move("simmer", "Add the {sauce} and simmer.|Stir in the {sauce}.", "fry", "simmered sauce"),
            Move("toss", "Toss the {pasta} with the sauce.", "drain simmer", "coated pasta"),
            Move("sprinkle", "Top with the {cheese.state} {cheese}.", "toss grate"),
            Move("sprinkle.herb", "Garnish with the {herb}.", "toss"),
        ),
    ),
    Dish(
        "soup",
        {"vegetable": "carrots|potatoes|pumpkin|parsnips", "onion": _ONION, "fat": _OIL, "salt": "salt",
         "stock": "chicken stock|vegetable stock", "cream": "|cream|coconut milk"},
        (
            _CHOP_ONION, _HEAT_FAT,
            Move("peel", "Peel the {vegetable}.", makes="peeled vegetable"),
            Move("chop", "Dice the {vegetable}.|Cut the {vegetable} into cubes.", "peel", "diced vegetable"),
            Move("fry", _SOFTEN, "heat chop.onion", "fried onion", seconds=45),
            Move("pour", "Add the {vegetable.state} {vegetable} and the {stock}.", "fry chop", "hot stock"),
            Move("simmer", "Simmer for 20 minutes.|Cover and simmer until tender.", "pour",
                 "simmered vegetable onion", seconds=45),
            Move("blend", "Blend the soup until smooth.", "simmer", "blended vegetable onion", 0.7),
            Move("stir", "Stir in the {cream}.", "blend", "mixed cream"),
            Move("season", "Season with {salt}.|Add {salt} to taste.", "simmer"),
            Move("serve", "Ladle the soup into bowls.", "stir season"),
        ),
    ),
    Dish(
        "stir-fry",
        {"meat": "chicken|beef|pork|tofu", "vegetable": "broccoli|cabbage|green beans|bell pepper",
         "sauce": "soy sauce|oyster sauce", "fat": "sesame oil|vegetable oil", "garlic": "garlic|ginger",
         "side": "|rice|noodles"},
        (
            _MINCE_GARLIC,
            Move("slice", "Slice the {meat} thinly.|Cut the {meat} into strips.", makes="sliced meat"),
            Move("chop", "Chop the {vegetable}.", makes="chopped vegetable"),
            Move("boil", "Boil the {side} until tender.", makes="boiled side", seconds=45),
            Move("heat", "Heat the {fat} in a wok.", "slice", "hot fat"),
            Move("fry", "Fry the {meat.state} {meat} until brown.", "heat", "fried meat", seconds=45),
            Move("fry.garlic", "Add the {garlic.state} {garlic}.", "heat chop.garlic", "fried garlic"),
            Move("toss", "Toss in the {vegetable.state} {vegetable}.", "fry chop", "fried vegetable"),
            Move("pour", "Pour in the {sauce} and stir.", "toss fry.garlic", "coated meat vegetable"),
            Move("serve", "Serve over the {side}.", "pour boil"),
        ),
    ),
    Dish(
        "salad",
        {"greens": "lettuce|spinach|arugula", "vegetable": "cucumber|tomatoes|radishes|avocado",
         "oil": "olive oil", "acid": "lemon juice|vinegar", "cheese": "|feta|goat cheese",
         "nuts": "|walnuts|almonds"},
        (
            Move("wash", "Wash and dry the {greens}.|Rinse the {greens}.", makes="washed greens"),
            Move("slice", "Slice the {vegetable}.", makes="sliced vegetable"),
            Move("whisk", "Whisk the {oil} with the {acid}.", makes="mixed oil acid"),
            Move("toast", "Toast the {nuts} in a dry pan.", makes="toasted nuts"),
            Move("stir", "Combine the {greens} and the {vegetable} in a bowl.", "wash slice",
                 "mixed greens vegetable"),
            Move("toss", "Toss the salad with the dressing.|Pour the dressing over the salad.", "stir whisk",
                 "coated greens vegetable"),
            Move("crumble", "Crumble the {cheese} over the salad.", "stir", "crumbled cheese"),
            Move("sprinkle", "Top with the {nuts.state} {nuts}.", "toss toast"),
        ),
    ),
    Dish(
        "pancakes",
        {"flour": "flour", "sugar": "sugar|brown sugar", "eggs": "eggs", "milk": "milk|buttermilk",
         "butter": "butter", "fruit": "|blueberries|raspberries", "syrup": "maple syrup|honey|jam"},
        (
            Move("stir.flour", "Mix the {flour} and the {sugar} in a bowl.", makes="mixed flour sugar"),
            Move("whisk", "Beat the {eggs} with the {milk}.", makes="beaten eggs milk"),
            Move("stir", "Stir the {eggs} into the {flour} to make a batter.", "stir.flour whisk",
                 "batter flour eggs"),
            Move("fold", "Fold in the {fruit}.", "stir", "mixed fruit"),
            Move("rest", "Let the batter rest for 10 minutes.", "stir", chance=0.4),
            _MELT,
            Move("pour", "Pour some batter into the pan.", "fold rest melt", "runny flour eggs"),
            Move("flip", "Flip when bubbles appear.|Cook until golden on both sides.", "pour",
                 "fried flour eggs", seconds=45),
            Move("serve", "Serve the pancakes with {syrup}.", "flip"),
        ),
    ),
    Dish(
        "roast",
        {"meat": "chicken|lamb|salmon|pork", "vegetable": "potatoes|carrots|zucchini", "oil": "olive oil",
         "salt": "salt", "spice": "paprika|cumin|black pepper", "herb": "|rosemary|thyme"},
        (
            _PREHEAT, _CHOP_HERB,
            Move("season", "Rub the {meat} with {salt} and {spice}.", makes="seasoned meat"),
            Move("chop", "Cut the {vegetable} into chunks.", makes="chopped vegetable"),
            Move("toss", "Toss the {vegetable.state} {vegetable} in {oil}.", "chop", "coated vegetable"),
            Move("arrange", "Place the {meat} and the {vegetable} on a tray.", "season toss"),
            Move("bake", "Roast for 30 minutes.|Roast until the {meat} is cooked through.", "arrange preheat",
                 "roasted meat vegetable", seconds=45),
            Move("rest", "Let the {meat} rest for 5 minutes.", "bake", chance=0.6),
            Move("sprinkle", _GARNISH, "bake chop.herb"),
            Move("slice", "Slice the {meat.state} {meat} and serve.", "rest sprinkle", "sliced meat"),
        ),
    ),
    Dish(
        "curry",
        {"base": "chickpeas|lentils|chicken|cauliflower", "onion": _ONION, "garlic": "garlic|ginger",
         "fat": "ghee|vegetable oil", "spice": "curry powder|cumin|turmeric",
         "liquid": "coconut milk|tomatoes", "herb": "|cilantro|mint"},
        (
            _CHOP_ONION, _MINCE_GARLIC, _HEAT_FAT,
            Move("fry", _SOFTEN, "heat chop.onion", "fried onion", seconds=45),
            Move("fry.garlic", "Add the {garlic.state} {garlic}.", "fry chop.garlic", "fried garlic"),
            Move("season", "Stir in the {spice}.", "fry", "toasted spice"),
            Move("stir", "Add the {base} and stir well.", "season fry.garlic", "coated base"),
            Move("pour", "Pour in the {liquid}.", "season fry.garlic", "hot liquid"),
            Move("simmer", "Simmer for 20 minutes.|Simmer until the sauce is thick.", "stir pour",
                 "simmered base liquid", seconds=45),
            Move("sprinkle", "Garnish with the {herb}.", "simmer"),
            Move("serve", "Serve the curry hot.", "sprinkle", chance=0.6),
        ),
    ),
    Dish(
        "cookies",
        {"butter": "butter", "sugar": "sugar|brown sugar", "eggs": "eggs", "flour": "flour",
         "extra": "chocolate|walnuts|dates|almonds", "spice": "|vanilla|cinnamon"},
        (
            _PREHEAT,
            Move("whisk", "Beat the {butter} with the {sugar}.", makes="creamed butter sugar"),
            Move("chop", "Chop the {extra}.", makes="chopped extra"),
            Move("whisk.eggs", "Beat in the {eggs}.", "whisk", "beaten eggs"),
            Move("season", "Stir in the {spice}.", "whisk", "mixed spice"),
            Move("stir", "Mix in the {flour} to make a dough.", "whisk.eggs season", "dough flour butter"),
            Move("fold", "Fold in the {extra.state} {extra}.", "stir chop", "mixed extra"),
            Move("arrange", "Spoon the dough onto a tray.|Shape it into balls.", "fold", "shaped flour"),
            Move("bake", "Bake for 12 minutes.|Bake until golden.", "arrange preheat", "baked flour extra",
                 seconds=45),
            Move("rest", "Cool the cookies on a rack.", "bake", chance=0.7),
        ),
    ),
)
# fmt: on
