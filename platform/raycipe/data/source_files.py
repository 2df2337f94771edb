"""Which of the files at a source are read."""

import logging
from collections.abc import Mapping

from raycipe.data.readers.files import suffix, visible_files
from raycipe.data.readers.parquet import PARQUET_SUFFIX, parquet_headers
from raycipe.data.readers.peek import outline
from raycipe.data.readers.recipe_files import RECIPE_SUFFIXES, marks_recipe
from raycipe.data.readers.recipes import USE_A_TABLE
from raycipe.data.readers.step_table import is_step_header
from raycipe.data.readers.yt_dlp import METADATA_ENDINGS
from raycipe.errors import UserError
from raycipe.runtime.location import FileInfo, Location, warn_of_link

log = logging.getLogger(__name__)


def source_files(
    place: Location, store_root: Location, renamed: Mapping[str, str]
) -> tuple[list[FileInfo], list[Location]]:
    """Those that may be annotations, recipes or their companions, and the broken links that stand for more records."""
    missing: list[Location] = []

    def report(link: Location) -> None:
        if suffix(link) in RECIPE_SUFFIXES and not link.name.lower().endswith(METADATA_ENDINGS):
            missing.append(link)
        warn_of_link(link)

    try:
        return _readable(place, visible_files(place, skip=[store_root], on_broken_link=report), renamed), missing
    except UserError:
        for link in missing:  # the likelier cause
            link.check_link()
        raise


def _readable(place: Location, found: list[FileInfo], renamed: Mapping[str, str]) -> list[FileInfo]:
    kept = [info for info in found if not _is_download_metadata(info.location, renamed)]
    if len(kept) < len(found):
        log.info("Passing over %d file(s) of yt-dlp's metadata in %s", len(found) - len(kept), place)
    if not any(suffix(info.location) in RECIPE_SUFFIXES for info in kept):
        remedy = f". {USE_A_TABLE}, and give this folder as --videos" if len(kept) < len(found) else ""
        raise UserError(
            f"{place} holds no recipes or annotations: expected files ending in "
            f"{', '.join(RECIPE_SUFFIXES)}, gzipped or not{remedy}"
        )
    return _without_spare_parquet(kept, renamed)


def _is_download_metadata(file: Location, renamed: Mapping[str, str]) -> bool:
    named = file.name.lower().endswith(METADATA_ENDINGS)
    return named and not any(marks_recipe(key, renamed) for key in outline(file).keys)


def _without_spare_parquet(files: list[FileInfo], renamed: Mapping[str, str]) -> list[FileInfo]:
    """Downloads often hold the same table in two formats, and other tables such as reviews."""
    readable = [info.location for info in files if suffix(info.location) in RECIPE_SUFFIXES]
    stems = {_stem(file) for file in readable if suffix(file) != PARQUET_SUFFIX}
    spare = {}
    for file in (file for file in readable if suffix(file) == PARQUET_SUFFIX and len(readable) > 1):
        if _stem(file) in stems:
            spare[file] = "a text file has the same name"
            continue
        try:
            headers = parquet_headers(file)
        except UserError as error:
            if not stems:  # among Parquet files alone, it is a missing part of the data
                raise
            spare[file] = f"it cannot be read ({error})"
            continue
        if not (is_step_header(headers, renamed) or any(marks_recipe(header, renamed) for header in headers)):
            spare[file] = "it has no column of directions, ingredients or times"
    if len(spare) == len(readable):
        return files  # The reader names the columns that are missing.
    for file, reason in spare.items():
        log.warning("Passing over %s, as %s", file, reason)
    return [info for info in files if info.location not in spare]


def _stem(file: Location) -> str:
    return file.uri.removesuffix(".gz").rpartition(".")[0]
