"""Sentences that frames are compared with. The lists are model-written."""

COOKING = (
    "hands preparing food in a kitchen",
    "a close-up of food cooking in a pan",
    "a pot of food on a stove",
    "chopping ingredients on a cutting board",
    "mixing ingredients in a bowl",
    "a person cooking at a kitchen counter",
    "food being put on a plate",
    "a tray of food going into an oven",
    "food on a grill",
    "a kitchen worktop with ingredients and utensils, seen from above",
)
NOT_COOKING = (
    "a person's face, talking to the camera",
    "a portrait of a presenter speaking",
    "a host looking into the camera and talking in a kitchen",
    "people sitting and talking in an interview",
    "a title card with text and a logo",
    "a slide of text on a plain background",
    "a subscribe button on an end screen",
    "a blank black screen",
    "a blank white screen",
    "a test pattern or abstract coloured graphics",
    "a street, a building or a landscape",
    "a pet or a wild animal",
    "a screenshot of a computer",
)

_INGREDIENTS = """
almonds, apple, asparagus, avocado, bacon, banana, basil, batter, beans, beef, bell pepper, blueberries, bread,
bread crumbs, broccoli, broth, buns, butter, cabbage, carrots, cauliflower, celery, cheese, chicken, chickpeas, chili,
chocolate, cilantro, coconut, corn, crab, cream, cucumber, dough, eggplant, eggs, fish, flour, garlic, ginger,
green onions, ham, honey, ketchup, lamb, lemon, lentils, lettuce, lime, mayonnaise, meat, milk, mint, mushrooms,
mussels, mustard, noodles, oats, oil, olives, onion, orange, parsley, pasta, peanuts, peas, pepper, pickles,
pineapple, pork, potatoes, pumpkin, raisins, rice, salmon, salt, sausage, seaweed, sesame, shrimp, soy sauce,
spaghetti, spinach, squid, steak, strawberries, sugar, tofu, tomatoes, tomato sauce, tortillas, tuna, turkey, walnuts,
water, wine, yogurt, zucchini
"""
COMMON_INGREDIENTS = tuple(name.strip() for name in _INGREDIENTS.split(","))
"""A captioner's vocabulary does not say which of its words are ingredients."""


def ingredient_prompt(name: str) -> str:
    return f"a photo of cooking with {name}"
