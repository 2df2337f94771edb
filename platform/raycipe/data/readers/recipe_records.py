"""One written recipe as a `Procedure`."""

from collections.abc import Mapping
from typing import Any

from raycipe.data.limits import MAX_INGREDIENTS, check_size
from raycipe.data.options import ReadOptions
from raycipe.data.readers.base import Adjusted, Reading, Unusable
from raycipe.data.readers.cleaning import has_word
from raycipe.data.readers.ingredient_names import ingredient_names
from raycipe.data.readers.recipe_fields import BadField, ingredient_lines, items, scalar
from raycipe.data.readers.recipe_files import Record
from raycipe.data.readers.recipe_splits import given_split
from raycipe.data.readers.sentences import split_sentences, without_numbering
from raycipe_models.records import Procedure, Step


def read_recipe(record: Record, options: ReadOptions, split_by_default: bool) -> Reading:
    """The recipe, after what was adjusted in it, or the reason why it is unusable."""
    fields, where = record.fields, record.where
    if fields is None:
        yield Unusable(record.fault, where)
        return
    try:
        identifier = scalar(fields.get("id"), "id") or record.default_id
        title = scalar(fields.get("title"), "title")
        label = scalar(fields.get("split"), "split")
        directions = items(fields.get("directions"), "directions")
        ingredients = _ingredients(fields, where)
    except BadField as error:
        yield Unusable(str(error), where + error.detail)
        return

    split = given_split(label, where) if label else None
    by_sentence = split_by_default if options.split_sentences is None else options.split_sentences
    texts = [text for direction in directions for text in _step_texts(direction, by_sentence)]
    steps = [text for text in texts if has_word(text)]
    if len(steps) < options.min_steps:
        yield Unusable("too_few_steps" if steps else "no_steps", where)
        return
    for _ in range(len(texts) - len(steps)):
        yield Adjusted("step_without_words", where)
    yield Procedure(
        id=identifier,
        steps=[Step(sentence) for sentence in steps],
        ingredients=ingredients,
        dish=title,
        split=split,
    )


def _step_texts(direction: str, by_sentence: bool) -> list[str]:
    direction = without_numbering(direction)
    if not by_sentence:
        return [direction]
    # Numbers inside a paragraph come out as sentences of their own, and vanish here.
    return [text for text in map(without_numbering, split_sentences(direction)) if text] or [""]


def _ingredients(fields: Mapping[str, Any], where: str) -> list[str]:
    given = [name.lower() for name in ingredient_lines(fields.get("names"), "names") if has_word(name)]
    lines = given or ingredient_lines(fields.get("ingredients"), "ingredients")
    check_size(where, len(lines), "ingredients", MAX_INGREDIENTS)
    return list(dict.fromkeys(given or (name for line in lines for name in ingredient_names(line))))
