"""Written recipes: Recipe1M+, RecipeNLG, and any JSON, JSON Lines, CSV or Parquet with the usual fields."""

import logging
import re
from collections.abc import Sequence
from itertools import chain

from raycipe.data.options import ReadOptions
from raycipe.data.readers.base import Reading, Source
from raycipe.data.readers.files import OversizedRecord, UnknownColumns, empty_file, suffix
from raycipe.data.readers.peek import JSON_LINES_SUFFIXES, first_keys
from raycipe.data.readers.recipe1m import read_recipe1m
from raycipe.data.readers.recipe_files import RECIPE_SUFFIXES, marks_recipe, recipe_records
from raycipe.data.readers.recipe_records import read_recipe
from raycipe.data.readers.recipe_splits import hashed_split
from raycipe.data.readers.split_names import SplitNames
from raycipe.errors import UserError
from raycipe.runtime.location import FileInfo, Location
from raycipe_models.records import Procedure

logger = logging.getLogger(__name__)

_LAYER = "layer1.json"
_DETECTIONS = "det_ingrs.json"
_IMAGE_LISTS = ("layer2.json", "layer2+.json")
_TIME_KEY = re.compile(r"(start|end|stop)([ _-]?(time|timestamp|s|sec|ms|frame))?|timestamps?|segments?", re.IGNORECASE)
USE_A_TABLE = "Write a table of steps (CSV, JSON Lines or Parquet) with the columns video, start, end and sentence"


def open_recipes(files: Sequence[FileInfo], options: ReadOptions, names: SplitNames | None = None) -> Source:
    if options.val_share + options.test_share >= 1:
        raise UserError(f"val_share {options.val_share} and test_share {options.test_share} leave nothing to train on")
    recipes: list[Location] = []
    detections: list[Location] = []
    for file in files:
        location = file.location
        if _name(location) in _IMAGE_LISTS:
            logger.info("Skipping %s, which lists Recipe1M+'s images", location)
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
