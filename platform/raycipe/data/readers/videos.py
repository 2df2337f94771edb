"""Annotated videos: which files hold them, and in which format."""

import logging
from collections.abc import Mapping, Sequence
from enum import Enum, auto

from raycipe.data.options import ReadOptions
from raycipe.data.other_references import OtherReferences
from raycipe.data.readers.annotations import Annotations
from raycipe.data.readers.base import Source
from raycipe.data.readers.captaincook4d import holds_step_vectors, is_captaincook_step, read_captaincook
from raycipe.data.readers.durations import is_duration_file
from raycipe.data.readers.files import read_json, suffix
from raycipe.data.readers.peek import JSON_LINES_SUFFIXES, outline
from raycipe.data.readers.row_files import ROW_SUFFIXES, possible_headers
from raycipe.data.readers.speech import is_speech_file
from raycipe.data.readers.split_names import SplitNames
from raycipe.data.readers.step_table import is_step_header, read_step_table
from raycipe.data.readers.video_join import join_videos
from raycipe.data.readers.word_files import read_word_list
from raycipe.data.readers.youcook2_ingredients import read_ingredient_annotations, read_paragraphs
from raycipe.data.readers.youcook2_official import is_dish_table, read_dish_names, read_official
from raycipe.errors import UserError
from raycipe.runtime.location import FileInfo, Location

logger = logging.getLogger(__name__)


class _Format(Enum):
    INGREDIENTS = auto()
    OFFICIAL = auto()
    CAPTAINCOOK = auto()
    TABLE = auto()


def open_videos(
    files: Sequence[FileInfo], options: ReadOptions, names: SplitNames | None = None
) -> tuple[Source | None, list[FileInfo]]:
    """The videos that `files` describe, if any, and the files that are neither annotations nor companions."""
    formats = {file.location: _format(file.location, options.columns) for file in files}
    if not any(formats.values()):
        return None, list(files)
    others = [location for location, format_ in formats.items() if format_ is None]

    dish_tables = [location for location in others if is_dish_table(location)]
    dishes = {code: name for table in dish_tables for code, name in read_dish_names(table).items()}
    vectors = {
        location: _vectors_beside(location, others)
        for location, format_ in formats.items()
        if format_ is _Format.CAPTAINCOOK
    }
    annotations = [
        _read(location, format_, options.columns, dishes, vectors.get(location))
        for location, format_ in formats.items()
        if format_
    ]
    verb_files = [location for location in others if _is_verb_file(location)]

    used = {*dish_tables, *vectors.values(), *verb_files}
    ids = {video.id for file in annotations for video in file.videos}
    rest = {location for location in others if location not in used and not _is_companion(location, ids)}
    names = names or SplitNames([file.origin for file in annotations if options.split_by_name])
    further = OtherReferences()
    records = join_videos(annotations, options, names, further)
    source = Source(records, _verbs(verb_files), named_splits=names.used, other_references=further)
    return source, [file for file in files if file.location in rest]


def step_tables(files: Sequence[FileInfo], options: ReadOptions) -> list[Location]:
    tables = (file.location for file in files if suffix(file.location) != ".json")
    return [table for table in tables if _format(table, options.columns) is _Format.TABLE]


def read_annotation_file(location: Location) -> Annotations:
    """The videos of one file as they stand in it. A paragraph becomes its video's only step."""
    if format_ := _format(location, {}):
        return _read(location, format_, {}, {}, None)
    if suffix(location) in ROW_SUFFIXES:
        return read_step_table(location, {})  # This names the columns that are missing.
    content = read_json(location)
    if isinstance(content, dict) and content and all(isinstance(text, str) for text in content.values()):
        return read_paragraphs(location, content)
    raise UserError(
        f"{location} holds no video annotations. Give YouCook2, COIN or ActivityNet Captions files, a JSON "
        "object of video id -> paragraph, CaptainCook4D's steps, or a table of video, start, end and sentence"
    )


def _format(location: Location, renamed: Mapping[str, str]) -> _Format | None:
    if suffix(location) == ".json":
        found = outline(location)
        if "database" in found.keys and "start_map" in found.value_kinds:
            return _Format.OFFICIAL
        if "timestamps" in found.inner_keys or {"sentences", "duration"} <= found.inner_keys:
            return _Format.INGREDIENTS
        return None
    headers = possible_headers(location)
    if suffix(location) in JSON_LINES_SUFFIXES and is_captaincook_step(headers[0]):
        return _Format.CAPTAINCOOK
    return _Format.TABLE if any(is_step_header(header, renamed) for header in headers) else None


def _read(
    location: Location,
    format_: _Format,
    renamed: Mapping[str, str],
    dishes: Mapping[str, str],
    vectors: Location | None,
) -> Annotations:
    match format_:
        case _Format.INGREDIENTS:
            return read_ingredient_annotations(location, read_json(location))
        case _Format.OFFICIAL:
            return read_official(location, read_json(location), dishes, renamed)
        case _Format.CAPTAINCOOK:
            return read_captaincook(location, vectors)
        case _Format.TABLE:
            return read_step_table(location, renamed)


def _vectors_beside(steps: Location, others: Sequence[Location]) -> Location | None:
    archives = [location for location in others if suffix(location) == ".npz" and location.parent == steps.parent]
    found = [location for location in archives if holds_step_vectors(location)]
    if len(found) > 1:
        raise UserError(f"{found[0]} and {found[1]} both hold features for {steps}. Give --source only one")
    if not found:
        logger.warning("%s comes without its features: give --source the folder that also has the .npz", steps)
    return found[0] if found else None


def _is_verb_file(location: Location) -> bool:
    named = suffix(location) == ".json" and _named(location, "verb", "action")
    return named and outline(location).value_kinds == {"number"}


def _named(location: Location, *words: str) -> bool:
    return any(word in location.name.lower() for word in words)


def _verbs(files: Sequence[Location]) -> list[str]:
    lists = [read_word_list(location) for location in files]
    for location, verbs in zip(files, lists, strict=True):
        if verbs != lists[0]:
            raise UserError(f"{files[0]} and {location} are different verb lists. Give --source only one")
    return lists[0] if lists else []


def _is_companion(location: Location, ids: set[str]) -> bool:
    """Paragraphs, durations and transcripts lie beside annotations, and must not be taken for recipes."""
    if suffix(location) == ".json":
        found = outline(location)
        if found.value_kinds == {"string"} and (_named(location, "_para.") or not ids.isdisjoint(found.keys)):
            return True
    if is_speech_file(location):
        logger.info("%s holds transcripts, which are read only from --speech", location)
        return True
    return is_duration_file(location)
