"""Telling whether a video is one that was seen before, at the same place or at another."""

import hashlib
from dataclasses import asdict, dataclass
from typing import Self

from raycipe.errors import UserError
from raycipe.inference.archive import Video
from raycipe.inference.results import Identity
from raycipe.runtime.documents import digest
from raycipe.runtime.location import FileInfo, Location

_PART_BYTES = 2**20
"""Hashing a whole video would download it twice."""


@dataclass(frozen=True)
class Sighting:
    """A video's files as they are now."""

    video: Video
    own: FileInfo
    beside: tuple[FileInfo, ...]

    @classmethod
    def of(cls, video: Video) -> Self:
        beside = (*video.sidecars, video.subtitles, video.flow, video.info)
        return cls(video, video.listed or _info(video.file), tuple(_info(file) for file in beside if file))

    def stamp(self) -> str:
        return _stamp(self.own, self.own.location.uri)

    def fingerprint(self, job: str, path: str | None = None, name: str | None = None) -> str:
        """It reads no file. With `path` and `name`, as it was before the video and its neighbours were moved."""
        now = f"{self.video.file.parent}/"
        then = f"{path.rpartition('/')[0]}/" if path else now
        uris = [(info, info.location.uri) for info in self.beside]
        beside = [_stamp(info, then + uri.removeprefix(now) if uri.startswith(now) else uri) for info, uri in uris]
        own = _stamp(self.own, path or self.own.location.uri)
        return digest([job, own, beside, name or self.video.name, asdict(self.video.given)])[:32]

    def identity(self) -> Identity:
        inputs = digest([[_content(info) for info in self.beside], asdict(self.video.given)])
        return Identity(video=_content(self.own)[:32], inputs=inputs[:32])


def _info(file: Location) -> FileInfo:
    file.check_link()
    info = next(file.files(), None)
    if info is None or info.location != file:
        raise UserError(f"{file} does not exist" if info is None else f"{file} is a folder, not a file")
    return info


def _stamp(info: FileInfo, uri: str) -> str:
    return digest([uri, info.size, info.modified])


def _content(info: FileInfo) -> str:
    """Of its start, middle and end, and so of the whole of a small file."""
    last = max(0, info.size - _PART_BYTES)
    parts = (info.location.read_part(start, _PART_BYTES) for start in sorted({0, last // 2, last}) if info.size)
    return digest([info.size, *(hashlib.sha256(part).hexdigest() for part in parts)])
