"""Written recipes as `Procedure`s: Recipe1M+, RecipeNLG, and any file with the usual fields."""

import logging
import re
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from itertools import chain
from typing import Any

from raycipe.data.options import ReadOptions
from raycipe.data.readers.base import Adjusted, Reading, Source, Unusable
from raycipe.data.readers.ingredients import ingredient_names
from raycipe.data.readers.recipe_files import (
    RECIPE_SUFFIXES,
    BadField,
    Record,
    ingredient_lines,
    items,
    marks_recipe,
    recipe_records,
    scalar,
)
from raycipe.data.readers.splits import SplitNames, given_split, hashed_split
from raycipe.data.readers.text import has_word, split_sentences, without_numbering
from raycipe.errors import UserError
from raycipe.formats.files import JSON_LINES_SUFFIXES, OversizedRecord, UnknownColumns, empty_file, suffix
from raycipe.formats.json_stream import first_keys, json_records
from raycipe.formats.limits import MAX_INGREDIENTS, check_size
from raycipe.storage.location import FileInfo, Location
from raycipe.storage.scratch_table import ScratchTable
from raycipe_models.records import Procedure, Step

_TOKEN_GAP = re.compile(r" ([-/]) | (') ?(?=s\b)| ([',%.!®™])")

log = logging.getLogger(__name__)

_LAYER = "layer1.json"
_DETECTIONS = "det_ingrs.json"
_IMAGE_LISTS = ("layer2.json", "layer2+.json")
_TIME_KEY = re.compile(r"(start|end|stop)([ _-]?(time|timestamp|s|sec|ms|frame))?|timestamps?|segments?", re.IGNORECASE)
USE_A_TABLE = "Write a table of steps (CSV, JSON Lines or Parquet) with the columns video, start, end and sentence"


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


def read_recipe1m(layer: Location, detections: Location | None, options: ReadOptions) -> Reading:
    records = recipe_records(layer, options.columns)
    if detections is None:
        log.warning("%s has no det_ingrs.json beside it: ingredient names come from the raw lines", layer)
        for record in records:
            yield from read_recipe(record, options, split_by_default=False)
        return
    with closing(_NamesById(detections)) as detected:
        for record in records:
            names = None
            if record.fields is not None:
                names = detected.take(str(record.fields.get("id")))
                if names is not None:
                    record.fields |= {"names": names, "ingredients": None}
            for result in read_recipe(record, options, split_by_default=False):
                if names is None and isinstance(result, Procedure):
                    yield Adjusted("not_in_det_ingrs", record.where)
                yield result


class _NamesById:
    """Reads ahead to the id that is asked for. What it passes waits on disk, so any order fits in memory."""

    def __init__(self, location: Location) -> None:
        self._entries = _entries(location)
        self._passed: ScratchTable[list[str]] = ScratchTable()
        self._in_order = True

    def take(self, identifier: str) -> list[str] | None:
        if not self._in_order and (passed := self._passed.get(identifier)) is not None:
            return passed
        for other, names in self._entries:
            if other == identifier:
                return names
            self._in_order = False
            self._passed.add(other, names)
        return None

    def close(self) -> None:
        self._entries.close()


def _entries(location: Location) -> Generator[tuple[str, list[str]], None, None]:
    number = 0
    for number, (_, entry) in enumerate(json_records(location, lambda key: key == "valid"), 1):
        try:
            pairs = zip(entry["ingredients"], entry["valid"], strict=True)
            named = str(entry["id"]), [_untokenized(item["text"]) for item, valid in pairs if valid]
        except (KeyError, TypeError, ValueError):
            raise UserError(
                f"{location} record {number} is not as Recipe1M+ has it: it needs an id, ingredients "
                "with a text each, and a list `valid` of the same length"
            ) from None
        yield named
    if not number:
        raise empty_file(location)


def _untokenized(name: str) -> str:
    """`all - purpose flour` as the directions write it."""
    return _TOKEN_GAP.sub(r"\1\2\3", name)


def open_recipes(files: Sequence[FileInfo], options: ReadOptions, names: SplitNames | None = None) -> Source:
    if options.val_share + options.test_share >= 1:
        raise UserError(f"val_share {options.val_share} and test_share {options.test_share} leave nothing to train on")
    recipes: list[Location] = []
    detections: list[Location] = []
    for file in files:
        location = file.location
        if _name(location) in _IMAGE_LISTS:
            log.info("Skipping %s, which lists Recipe1M+'s images", location)
        elif suffix(location) not in RECIPE_SUFFIXES:
            raise UserError(f"cannot read {location}: recipe files end in {', '.join(RECIPE_SUFFIXES)}")
        elif not file.size:
            raise empty_file(location)
        else:
            (detections if _name(location) == _DETECTIONS else recipes).append(location)

    layers = _paired([location for location in recipes if _name(location) == _LAYER], detections)
    if files and not recipes:
        raise UserError(f"{files[0].location} lists images, not recipes. Add {_LAYER} to the sources")
    names = names or SplitNames(recipes if options.split_by_name else [])
    # Corpora that were never split are often published as `train`.
    has_held_out = any(names.of(location) in ("val", "test") for location in recipes)

    def read(location: Location) -> Reading:
        named = names.of(location) if has_held_out else None
        is_layer = location in layers
        for result in read_recipe1m(location, layers[location], options) if is_layer else _read(location, options):
            if isinstance(result, Procedure) and not result.split:
                names.tell(location, named)
                result.split = named or hashed_split([step.sentence for step in result.steps], options)
            yield result

    return Source(chain.from_iterable(map(read, recipes)), joins_names=bool(layers), named_splits=names.used)


def _name(location: Location) -> str:
    return location.name.lower().removesuffix(".gz")


def _paired(layers: list[Location], detections: list[Location]) -> dict[Location, Location | None]:
    """The two files are separate downloads, so a single pair may lie in different folders."""
    if len(layers) == len(detections) == 1:
        return {layers[0]: detections[0]}
    beside = {location.parent: location for location in detections}
    pairs = {layer: beside.get(layer.parent) for layer in layers}
    for location in detections:
        if location not in pairs.values():
            raise UserError(f"{location} holds only ingredient names, and needs its own {_LAYER} beside it")
    return pairs


def _read(location: Location, options: ReadOptions) -> Reading:
    try:
        for record in recipe_records(location, options.columns):
            yield from read_recipe(record, options, split_by_default=True)
    except (UnknownColumns, OversizedRecord) as error:
        keys = first_keys(location) if suffix(location) in (".json", *JSON_LINES_SUFFIXES) else []
        if any(marks_recipe(key, options.columns) for key in keys):
            raise
        if times := list(filter(_TIME_KEY.fullmatch, keys)):
            raise UserError(
                f"{location} was taken for video annotations, as it has times ({', '.join(map(repr, times))}), but "
                f"its layout is none of YouCook2's, COIN's, ActivityNet Captions' or CaptainCook4D's. {USE_A_TABLE}"
            ) from None
        if isinstance(error, UnknownColumns):
            raise UserError(
                f"{error}. It was taken for written recipes. If it describes videos: {USE_A_TABLE}"
            ) from None
        raise
