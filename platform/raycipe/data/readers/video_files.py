"""Finding each annotated video's file, and the subtitles beside it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from unicodedata import normalize

from raycipe.data.options import PrepareConfig
from raycipe.data.readers.annotations import VIDEO_STREAM, downloaded_id, id_spellings, span, step_place
from raycipe.data.readers.base import Adjusted, Media, Reading, Unusable, with_media
from raycipe.errors import UserError
from raycipe.media.subtitles import SUBTITLE_SUFFIXES, read_subtitles, step_transcripts, subtitle_name
from raycipe.media.video import is_video
from raycipe.storage.location import FileInfo, Location
from raycipe_models.records import Cue, Procedure


def is_footage(name: str) -> bool:
    return is_video(name) or name.lower().endswith(SUBTITLE_SUFFIXES)


class VideoFiles:
    def __init__(self, files: Sequence[FileInfo], folders: Sequence[Location]) -> None:
        """A path from one of `folders` names a file more surely than the end of its path does."""
        self.files = [info for info in files if is_footage(info.location.name)]
        self.videos = [info.location for info in self.files if is_video(info.location.name)]
        self._by_path: dict[str, list[Location]] = defaultdict(list)
        self._by_tail: dict[str, list[Location]] = defaultdict(list)
        self._by_download: dict[str, list[Location]] = defaultdict(list)
        self._subtitles: dict[tuple[Location, str], list[str]] = defaultdict(list)
        for video in self.videos:
            parts = video.uri.split("/")
            for path in {video.relative_to(folder) for folder in folders}:
                _enter(self._by_path, path, video)
            for first in range(len(parts)):
                _enter(self._by_tail, "/".join(parts[first:]), video)
            if id_ := downloaded_id(video.name.rpartition(".")[0]):
                self._by_download[id_].append(video)
        for info in self.files:
            if not is_video(info.location.name):
                self._subtitles[_family(info.location)].append(info.location.name)

    def find(self, id_: str) -> list[Location]:
        """More than one if the id does not tell them apart."""
        for name in id_spellings(normalize("NFC", id_).replace("\\", "/").removeprefix("./")):
            if found := self._by_path.get(name) or self._by_tail.get(name) or self._by_download.get(name):
                return found
        return []

    def subtitles(self, video: Location) -> Location | None:
        name = subtitle_name(video.name, self._subtitles.get(_family(video), ()))
        return video.parent / name if name else None


def _enter(index: dict[str, list[Location]], path: str, video: Location) -> None:
    path = normalize("NFC", path)  # macOS writes an accent as a character of its own
    for key in (path, path.rpartition(".")[0]):
        index[key].append(video)


def _family(file: Location) -> tuple[Location, str]:
    return file.parent, file.name.partition(".")[0]


def attach_videos(records: Reading, files: VideoFiles, config: PrepareConfig) -> Reading:
    """Name each video's file for the actors, and take its transcripts from its subtitles."""
    example, matched = None, False
    for record in records:
        if not isinstance(record, Procedure) or all(step.start is None for step in record.steps):
            yield record
            continue
        example = example or record.id
        found = files.find(record.id)
        matched |= bool(found)
        if len(found) > 1:
            yield Unusable("ambiguous_video", f"{record.id}, which may be {found[0]} or {found[1]}")
        elif found:
            yield from _filmed(record, found[0], files, config)
        elif config.videos:
            yield Unusable("missing_video", record.id)
        else:
            yield Adjusted("without_video_file", record.id)
            yield with_media(record, Media())  # a dataset of video files uses none of the pictures that a table names
    if config.videos and not matched:
        ids = f"ids such as {example!r}" if example else "no steps with times"
        raise UserError(
            f"--videos has no file for any record: it has files such as {files.videos[0].name!r}, "
            f"and the sources have {ids}. Give timed steps, and name each file by its video's id"
        )


def _filmed(video: Procedure, file: Location, files: VideoFiles, config: PrepareConfig) -> Reading:
    media = Media(video=file.uri, transcribe=bool(config.whisper))
    if not config.speech and (subtitles := files.subtitles(file)):
        try:
            cues = read_subtitles(subtitles)
        except UserError as error:
            yield Adjusted("unreadable_subtitles", str(error))
        else:
            media.transcribe = False
            yield from set_transcripts(video, cues)
    for step in video.steps:
        step.streams.pop(VIDEO_STREAM, None)
    yield with_media(video, media)


def set_transcripts(video: Procedure, cues: Sequence[Cue]) -> Iterator[Adjusted]:
    for index, said in enumerate(step_transcripts(cues, map(span, video.steps))):
        video.steps[index].transcript = said
        if said is None:
            yield Adjusted("silent_step", step_place(video, index))
