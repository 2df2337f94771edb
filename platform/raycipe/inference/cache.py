"""Features and transcripts, kept by video and encoder so that no other model has to decode again.

A video's chunks may be encoded by different actors. Each stores its part and then looks whether all are there, so at
least one of them sees the whole, and no actor has to remember anything.
"""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from raycipe.media.video import Ending
from raycipe.storage.documents import Document, digest
from raycipe.storage.location import Location
from raycipe_models.records import Cue

THUMBNAIL = "thumbnail_"
_LAST = "-last.npz"


class DamagedCache(Exception):
    """The track has been removed, so that it will be made again."""


class About(Document):
    ending: Ending | None = None
    cues: list[Cue] = []


def pack(about: Document, arrays: Mapping[str, np.ndarray]) -> bytes:
    packed = io.BytesIO()
    np.savez(packed, allow_pickle=False, about=np.frombuffer(about.to_bytes(), np.uint8), **arrays)
    return packed.getvalue()


def unpack(file: Location) -> tuple[About, dict[str, np.ndarray]]:
    data = file.read_bytes()
    try:
        with ZipFile(io.BytesIO(data)) as parts:
            # The zip's last bytes count its members, and no checksum covers its own list of them.
            if parts.testzip() or len(parts.namelist()) != int.from_bytes(data[-12:-10], "little"):
                raise BadZipFile
        arrays = dict(np.load(io.BytesIO(data), allow_pickle=False))
        return About.from_bytes(arrays.pop("about").tobytes(), file), arrays
    except Exception:  # a damaged zip can raise anything
        file.delete()
        raise DamagedCache from None


@dataclass(frozen=True)
class Track:
    """What one encoder made of one video, as numbered parts."""

    folder: Location
    precision: str | None = None
    """Of an encoder that has a choice."""
    key_frames_at: float | None = None
    """The rate of the frames, if only their key frames are encoded."""

    @classmethod
    def of(cls, cache: Location, maker: Mapping[str, Any], video_stamp: str, precision: str | None = None) -> "Track":
        key = {"format": About.FORMAT, **maker} | ({"precision": precision} if precision else {})
        return cls(cache / digest(key)[:16] / video_stamp[:32], precision)

    def part(self, number: int, *, last: bool) -> Location:
        return self.folder / f"{number:05}{_LAST if last else '.npz'}"

    def is_whole(self) -> bool:
        return bool(self._parts())

    def read(self) -> Iterator[tuple[About, dict[str, np.ndarray]]]:
        if not (parts := self._parts()):
            raise DamagedCache
        return map(unpack, parts)

    def _parts(self) -> list[Location]:
        """All of them, or none."""
        names = set(self.folder.children())
        last = min((int(name[:5]) for name in names if name.endswith(_LAST) and name[:5].isdigit()), default=-1)
        parts = [self.part(number, last=number == last) for number in range(last + 1)]
        return parts if all(part.name in names for part in parts) else []
