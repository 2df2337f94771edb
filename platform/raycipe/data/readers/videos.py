"""Annotated videos: which files hold them, and one record for each video from all the files that describe it."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from itertools import chain, combinations
from math import isclose
from typing import NamedTuple

from raycipe.data.manifest import OtherReferences, StepSet
from raycipe.data.options import ReadOptions
from raycipe.data.readers.annotations import Annotations, Rank, fit_segment, span, step_place
from raycipe.data.readers.base import Adjusted, Media, Reading, Source, Unusable, with_media
from raycipe.data.readers.captaincook4d import holds_step_vectors, is_captaincook_step, read_captaincook
from raycipe.data.readers.durations import is_duration_file
from raycipe.data.readers.speech import is_speech_file
from raycipe.data.readers.splits import SplitNames, hashed_split
from raycipe.data.readers.step_table import is_step_header, read_step_table
from raycipe.data.readers.word_files import read_word_list
from raycipe.data.readers.youcook2 import (
    is_dish_table,
    read_dish_names,
    read_ingredient_annotations,
    read_official,
    read_paragraphs,
)
from raycipe.errors import UserError
from raycipe.formats.files import JSON_LINES_SUFFIXES, read_json, suffix
from raycipe.formats.json_stream import outline
from raycipe.formats.rows import ROW_SUFFIXES, possible_headers
from raycipe.storage.location import FileInfo, Location
from raycipe_models.records import Procedure, Step

_TIME_TOLERANCE = 0.01

log = logging.getLogger(__name__)


class _Account(NamedTuple):
    """What one file says of one video."""

    video: Procedure
    file: Annotations
    pictures: dict[int, list[str]]


def join_videos(
    files: Sequence[Annotations], options: ReadOptions, names: SplitNames, others: OtherReferences
) -> Reading:
    """The order of `files` changes neither the records nor their order. Further sets of steps go into `others`."""
    accounts: dict[str, list[_Account]] = defaultdict(list)
    for file in sorted(files, key=lambda file: (file.rank, file.origin.uri)):
        for video in file.videos:
            accounts[video.id].append(_Account(video, file, file.pictures.get(video.id, {})))
    for found in accounts.values():
        _take_named_splits(found, names)
    split_anew = any(
        found[0].file.rank is Rank.INGREDIENT_ANNOTATIONS
        and found[0].video.split
        and any(account.file.rank is Rank.OFFICIAL_YOUCOOK2 for account in found)
        for found in accounts.values()
    )
    for id_, found in accounts.items():
        first = found[0]
        where = f"{id_} in {first.file.origin}"
        found = [_among(first.video.steps, account) for account in found]
        sets = _step_sets(found)
        if conflict := _conflict(found, sets):
            yield conflict
            continue
        split = next((account.video.split for account in found if account.video.split), None)
        found, *further = sets
        video = _merged([account.video for account in found])
        if not video.steps:
            yield Unusable("no_steps", where)
            continue
        if not any(step.sentence.strip() for step in video.steps):
            yield Unusable("no_sentences", where)
            continue
        video.split = split or hashed_split([id_], options)
        if split_anew and first.file.rank is Rank.OFFICIAL_YOUCOOK2:
            # In val or test it would change SVPC's scores; in train it would be a held-out video trained on.
            if video.split != "train":
                yield Unusable("held_out_without_ingredients", where)
                continue
            yield Adjusted("train_without_ingredients", where)
        yield from _fit_steps(video)
        for accounts_of_set in further:
            steps = _merged([account.video for account in accounts_of_set]).steps
            step_set = StepSet(sentences=[step.sentence for step in steps], times=list(map(span, steps)))
            others.videos.setdefault(id_, []).append(step_set)
            yield Adjusted("other_references_kept_for_scoring", f"{id_} in {accounts_of_set[0].file.origin}")
        pictures: dict[int, list[str]] = defaultdict(list)
        for account in found:
            for index, places in account.pictures.items():
                pictures[index] += [place for place in places if place not in pictures[index]]
        yield with_media(video, Media(pictures=pictures)) if pictures else video


def _take_named_splits(found: Sequence[_Account], names: SplitNames) -> None:
    is_stated = any(account.video.split for account in found)
    for video, file, _ in found:
        if not (is_stated and file.has_split_field):
            video.split = file.named_split(names)
            names.tell(file.origin, video.split)


def _among(steps: Sequence[Step], account: _Account) -> _Account:
    """A table of stills may list only some of a video's steps. Each is the one with its times and sentence."""
    if account.file.rank is not Rank.STILLS or len(account.video.steps) == len(steps):
        return account
    pictures: dict[int, list[str]] = defaultdict(list)
    for own, still in enumerate(account.video.steps):
        index = next((index for index, step in enumerate(steps) if not _step_difference([step], [still])), None)
        if index is None:
            return account
        pictures[index] += account.pictures.get(own, [])
    return _Account(replace(account.video, steps=list(steps)), account.file, pictures)


def _conflict(found: Sequence[_Account], sets: Sequence[Sequence[_Account]]) -> Unusable | None:
    def both(one: _Account, other: _Account) -> str:
        return f"{one.video.id} in {one.file.origin} and {other.file.origin}"

    for one in chain.from_iterable(sets[1:]):
        if not _are_rivals(first := sets[0][0], one):
            difference = _step_difference(first.video.steps, one.video.steps) or "they have other sentences"
            return Unusable("conflicting_steps", f"{both(first, one)}: {difference}")
    for one, other in combinations(found, 2):
        splits = one.video.split, other.video.split
        if one.file.rank is other.file.rank and all(splits) and splits[0] != splits[1]:
            return Unusable("conflicting_splits", f"{both(one, other)}: {splits[0]} and {splits[1]}")
    for one, other in combinations(sets[0], 2):
        lists = _ingredients(one.video), _ingredients(other.video)
        if one.file.rank is other.file.rank and all(lists) and lists[0] != lists[1]:
            return Unusable("conflicting_ingredients", both(one, other))
    return None


def _are_rivals(one: _Account, other: _Account) -> bool:
    """Whether these look like two annotators' versions: both have sentences, no pictures, and overlap in time."""
    if not all(any(step.sentence for step in each.video.steps) and not each.pictures for each in (one, other)):
        return False
    spans = [list(map(span, each.video.steps)) for each in (one, other)]
    return max(min(start for start, _ in own) for own in spans) < min(max(end for _, end in own) for own in spans)


def _step_sets(found: Sequence[_Account]) -> list[list[_Account]]:
    """The accounts that agree on the steps, together."""
    sets: list[list[_Account]] = []
    for account in found:
        for agreeing in sets:
            if not any(_step_difference(each.video.steps, account.video.steps) for each in agreeing):
                agreeing.append(account)
                break
        else:
            sets.append([account])
    return sets


def _step_difference(ones: Sequence[Step], others: Sequence[Step]) -> str | None:
    """Letter case and spacing are no difference, and neither is a sentence that one side leaves blank."""
    if len(ones) != len(others):
        return f"{len(ones)} steps and {len(others)}"
    for index, (one, other) in enumerate(zip(ones, others, strict=True)):
        times = zip(span(one), span(other), strict=True)
        if not all(isclose(a, b, abs_tol=_TIME_TOLERANCE) for a, b in times):
            return f"step {index} has other times"
        words = one.sentence.lower().split(), other.sentence.lower().split()
        if all(words) and words[0] != words[1]:
            return f"step {index} has another sentence"
    return None


def _ingredients(video: Procedure) -> list[str]:
    return [name.lower() for name in video.ingredients]


def _merged(videos: Sequence[Procedure]) -> Procedure:
    """Each field from the first video that has it."""
    # Material labels are positions in an ingredient list, so both must come from the same file.
    listing = next((video for video in videos if video.ingredients), videos[0])
    steps = [
        replace(
            versions[0],
            sentence=next((step.sentence for step in versions if step.sentence.strip()), ""),
            materials=listed.materials,
            actions=next((step.actions for step in versions if step.actions is not None), None),
            streams={name: rows for step in reversed(versions) for name, rows in step.streams.items()},
        )
        for listed, *versions in zip(listing.steps, *(video.steps for video in videos), strict=True)
    ]
    return Procedure(
        listing.id,
        steps,
        _ingredients(listing),
        dish=next((video.dish for video in videos if video.dish), ""),
        duration=next((video.duration for video in videos if video.duration), None),
    )


def _fit_steps(video: Procedure) -> Iterator[Adjusted]:
    """No step is removed, as transcripts and per-step features go by position."""
    for index, step in enumerate(video.steps):
        if not step.sentence:
            yield Adjusted("blank_sentence", step_place(video, index))
        if reason := fit_segment(step, video.duration):
            yield Adjusted(reason, step_place(video, index))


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
        log.warning("%s comes without its features: give --source the folder that also has the .npz", steps)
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
        log.info("%s holds transcripts, which are read only from --speech", location)
        return True
    return is_duration_file(location)
