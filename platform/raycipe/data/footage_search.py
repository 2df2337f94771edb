"""Which pictures or video files belong to the sources."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from raycipe.data.options import PrepareConfig
from raycipe.data.readers.files import visible_files
from raycipe.data.readers.step_table import named_files
from raycipe.data.readers.stills import existing_pictures
from raycipe.data.readers.video_files import VideoFiles, is_footage
from raycipe.data.readers.videos import step_tables
from raycipe.errors import UserError
from raycipe.media.video import VIDEO_SUFFIXES, is_video
from raycipe.runtime.location import FileInfo, Location, locate


@dataclass(frozen=True)
class FoundFootage:
    """One kind at most, as the rows of one stream must mean the same throughout."""

    pictures: Mapping[str, FileInfo] = field(default_factory=dict)
    videos: VideoFiles | None = None

    @property
    def files(self) -> list[FileInfo]:
        return self.videos.files if self.videos else list(self.pictures.values())


def find_footage(files: Sequence[FileInfo], config: PrepareConfig) -> FoundFootage:
    for one, other in ("videos", "features"), ("videos", "skip_footage"), ("whisper", "speech"):
        if getattr(config, one) and getattr(config, other):
            raise UserError(f"{_flag(one)} and {_flag(other)} exclude each other: give one")
    found = FoundFootage() if config.features or config.skip_footage else _search(files, config)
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


def _search(files: Sequence[FileInfo], config: PrepareConfig) -> FoundFootage:
    if config.videos:
        videos = VideoFiles(_given_videos(place := locate(config.videos)), [place])
        if not videos.videos:
            raise UserError(f"--videos {place} holds no video: expected files ending in {', '.join(VIDEO_SUFFIXES)}")
        return FoundFootage(videos=videos)
    tables = {table: named_files(table, config.columns) for table in step_tables(files, config)}
    pictures = {
        place: info for table, (_, places) in tables.items() for place, info in existing_pictures(places, table).items()
    }
    if pictures or not tables:
        return FoundFootage(pictures)
    nearby = {info.location: info for info in files}
    for table, (ids, _) in tables.items():
        if table in map(locate, config.sources):  # else its folder was listed
            nearby |= {info.location: info for info in _beside(table, ids)}
    videos = VideoFiles(list(nearby.values()), [table.parent for table in tables])
    return FoundFootage(videos=videos if any(videos.find(id_) for ids, _ in tables.values() for id_ in ids) else None)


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
