"""Which of the files at a source are read, and which pictures or video files belong to them."""

import logging
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from raycipe.data.options import PrepareConfig
from raycipe.data.readers.annotations import METADATA_ENDINGS
from raycipe.data.readers.recipe_files import RECIPE_SUFFIXES, marks_recipe
from raycipe.data.readers.recipes import USE_A_TABLE
from raycipe.data.readers.step_table import existing_pictures, is_step_header, named_files
from raycipe.data.readers.video_files import VideoFiles, is_footage
from raycipe.data.readers.videos import step_tables
from raycipe.errors import UserError
from raycipe.formats.files import suffix, visible_files
from raycipe.formats.json_stream import outline
from raycipe.formats.rows import PARQUET_SUFFIX, parquet_headers
from raycipe.media.video import VIDEO_SUFFIXES, is_video
from raycipe.storage.location import FileInfo, Location, locate, warn_of_link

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


@dataclass(frozen=True)
class FoundMedia:
    """One kind at most, as the rows of one stream must mean the same throughout."""

    pictures: Mapping[str, FileInfo] = field(default_factory=dict)
    videos: VideoFiles | None = None

    @property
    def files(self) -> list[FileInfo]:
        return self.videos.files if self.videos else list(self.pictures.values())


def find_footage(files: Sequence[FileInfo], config: PrepareConfig) -> FoundMedia:
    for one, other in ("videos", "features"), ("videos", "skip_footage"), ("whisper", "speech"):
        if getattr(config, one) and getattr(config, other):
            raise UserError(f"{_flag(one)} and {_flag(other)} exclude each other: give one")
    found = FoundMedia() if config.features or config.skip_footage else _search(files, config)
    for option in ("fps", "whisper"):
        if getattr(config, option) and not found.videos:
            raise UserError(f"{_flag(option)} is for video files, and there are none. Give --videos, or leave it out")
    if config.frame_encoder and not found.files:
        raise UserError(
            "--frame-encoder is for pictures and video files, and none were found. Give --videos, or a table of "
            "steps whose `image` column has paths from the table's folder"
        )
    return found


def _flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def _search(files: Sequence[FileInfo], config: PrepareConfig) -> FoundMedia:
    if config.videos:
        videos = VideoFiles(_given_videos(place := locate(config.videos)), [place])
        if not videos.videos:
            raise UserError(f"--videos {place} holds no video: expected files ending in {', '.join(VIDEO_SUFFIXES)}")
        return FoundMedia(videos=videos)
    tables = {table: named_files(table, config.columns) for table in step_tables(files, config)}
    pictures = {
        place: info for table, (_, places) in tables.items() for place, info in existing_pictures(places, table).items()
    }
    if pictures or not tables:
        return FoundMedia(pictures)
    nearby = {info.location: info for info in files}
    for table, (ids, _) in tables.items():
        if table in map(locate, config.sources):  # else its folder was listed
            nearby |= {info.location: info for info in _beside(table, ids)}
    videos = VideoFiles(list(nearby.values()), [table.parent for table in tables])
    return FoundMedia(videos=videos if any(videos.find(id_) for ids, _ in tables.values() for id_ in ids) else None)


def _given_videos(place: Location) -> list[FileInfo]:
    files = visible_files(place)
    if place.is_file():
        return files + [info for info in _footage_in(place.parent) if not is_video(info.location.name)]
    return files


def _beside(table: Location, ids: Sequence[str]) -> list[FileInfo]:
    """In the table's own folder and in those that its ids name. It may lie in a home folder, so no others."""
    below = {posixpath.normpath(posixpath.dirname(id_.replace("\\", "/"))) for id_ in ids if is_video(id_)}
    folders = [table.parent / path for path in sorted(below) if not path.startswith((".", "/"))]
    return [info for folder in (table.parent, *folders) for info in _footage_in(folder)]


def _footage_in(folder: Location) -> list[FileInfo]:
    names = [name for name in folder.children() if is_footage(name) and not name.startswith(".")]
    return [info for name in names for info in (folder / name).files()]
