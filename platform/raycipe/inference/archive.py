"""Which videos there are, which files belong to each, and whether one was seen before."""

import hashlib
import logging
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Self

from raycipe.data.readers.annotations import VIDEO_HEADERS
from raycipe.errors import UserError
from raycipe.formats.files import open_text, suffix
from raycipe.formats.results import Identity
from raycipe.formats.rows import ROW_SUFFIXES, records
from raycipe.inference.config import Kind
from raycipe.inference.exports import is_exported_webvtt, paired_subtitle_names
from raycipe.inference.given import GIVEN_COLUMNS, SIDECAR_SUFFIXES, Given, given_in, info_name, sidecar_names
from raycipe.media.subtitles import SUBTITLE_SUFFIXES, subtitle_name, subtitled_video
from raycipe.media.video import VIDEO_SUFFIXES
from raycipe.storage.documents import digest
from raycipe.storage.location import FileInfo, Location, locate, warn_of_link
from raycipe.storage.scratch_table import ScratchTable

log = logging.getLogger(__name__)

SUFFIXES: dict[Kind, tuple[str, ...]] = {
    "videos": VIDEO_SUFFIXES,
    "features": (".npy", ".npz", ".h5", ".hdf5"),
    "transcripts": SUBTITLE_SUFFIXES,
}
_APPEARANCE, _FLOW = "_resnet.npy", "_bn.npy"
_COMPANIONS = (*SIDECAR_SUFFIXES, *SUBTITLE_SUFFIXES, _FLOW)
_HIDDEN = re.compile(r"(^|/)(\._|__MACOSX/|\.[^/]*/)")
"""Hidden folders, and macOS's shadows of files."""
_MANIFEST_COLUMNS = {
    "path": ("path", "uri", "url", "video_path", "file_path", "file", "filename", *VIDEO_HEADERS),
    "id": ("id", "video_id"),
    "subtitles": ("subtitles", "subtitle"),
    **GIVEN_COLUMNS,
}

_PART_BYTES = 2**20
"""Only parts of this size are hashed. Hashing a whole video would download it twice."""


@dataclass(frozen=True)
class Video:
    file: Location
    name: str
    listed: FileInfo | None = None
    """Its size and time, where the listing gave them."""
    given: Given = field(default_factory=Given)
    sidecars: tuple[Location, ...] = ()
    subtitles: Location | None = None
    flow: Location | None = None
    """The second file of a pair of YouCook2 features."""
    info: Location | None = None
    """yt-dlp's metadata."""

    @property
    def plain_name(self) -> str:
        """Its file's name without a language or `_resnet`, which is how the files beside it are named."""
        return _plain(self.file.name)


def _plain(name: str) -> str:
    """Without the part that tells a video's feature files, or its subtitle files, apart."""
    if name.lower().endswith(SUBTITLE_SUFFIXES):
        return f"{subtitled_video(name).rpartition('.')[0]}.{name.rpartition('.')[2]}"
    return re.sub(f"{re.escape(_APPEARANCE)}$", ".npy", name)


class Archive:
    """The listing is kept on disk, so an archive may have any number of files."""

    def __init__(self, source: Location, kind: Kind, *, skip: Sequence[Location] = ()) -> None:
        self.source, self.kind, self.suffixes = source, kind, SUFFIXES[kind]
        self.videos: ScratchTable[Video] = ScratchTable()
        self._companions: ScratchTable[str] = ScratchTable()
        self._folders: ScratchTable[bool] = ScratchTable()
        source.check_link()
        self._is_walked = not source.is_file()
        if self._is_walked:
            self._walk(skip)
        elif suffix(source) in ROW_SUFFIXES:
            self._read_manifest()
        elif source.name.lower().endswith(self.suffixes):
            self.videos[source.uri] = Video(source, _plain(source.name) if kind == "transcripts" else source.name)
        if not len(self.videos):
            raise UserError(self._why_none())

    def __iter__(self) -> Iterator[Video]:
        """In the order of the listing or the manifest."""
        for video in self.videos:
            folder, name = video.file.parent, video.plain_name
            beside = self._names_beside(folder, name.rpartition(".")[0] or name)
            if self.kind != "transcripts":
                subtitles = subtitle_name(name, [each for each in beside if not _is_our_export(folder, each, name)])
            elif self._is_walked and subtitle_name(subtitled_video(own := video.file.name), beside) not in (own, None):
                continue  # the same speech in another language or format
            else:
                subtitles = None
            flow = video.file.name.removesuffix(_APPEARANCE) + _FLOW
            info = info_name(name, beside)
            yield replace(
                video,
                sidecars=tuple(folder / each for each in sidecar_names(name, beside) if folder / each != self.source),
                subtitles=video.subtitles or (folder / subtitles if subtitles else None),
                flow=folder / flow if name != video.file.name and flow in beside else None,
                info=folder / info if info else None,
            )

    def _walk(self, skip: Sequence[Location]) -> None:
        def take_link(link: Location) -> None:
            """A video whose own link is broken, or that of a file beside it, is to fail with that reason."""
            if not self._take(link, None):
                warn_of_link(link)

        others, example = 0, ""
        for info in self.source.files(skip, take_link):
            if not self._take(info.location, info):
                others, example = others + 1, example or info.location.relative_to(self.source)
        if others:
            log.info("Passing over %d file(s) of other kinds, such as %a", others, example)

    def _take(self, file: Location, info: FileInfo | None) -> bool:
        """False for a visible file that is of no use."""
        name = file.relative_to(self.source)
        if _HIDDEN.search(name):
            return True
        if name.lower().endswith(_COMPANIONS):
            self._companions[file.uri] = file.name
        if name.lower().endswith(self.suffixes) and not name.lower().endswith(_FLOW):
            self.videos[file.uri] = Video(file, name.removesuffix(file.name) + _plain(file.name), info)
        return name.lower().endswith((*_COMPANIONS, *self.suffixes))

    def _read_manifest(self) -> None:
        rows: ScratchTable[Given] = ScratchTable()
        listed: ScratchTable[Video] = ScratchTable()
        for number, (where, cells) in enumerate(self._manifest_rows()):
            if not isinstance(path := cells["path"], str) or not path:
                raise UserError(f"{where} names no video. Give every row its path")
            file = self._resolve(path, where)
            subtitles = self._resolve(str(cells["subtitles"]), where) if cells.get("subtitles") else None
            video = listed.get(file.uri) or Video(file, str(cells.get("id") or path))
            listed[file.uri] = replace(video, subtitles=video.subtitles or subtitles)
            rows[f"{file}\0{number:012}"] = given_in(cells, where)
        for video in listed:
            own = (given for _, given in rows.starting_with(f"{video.file}\0"))
            self.videos[video.file.uri] = replace(video, given=Given.of_rows(own, f"{self.source}, for {video.name},"))

    def _manifest_rows(self) -> Iterator[tuple[str, dict[str, object]]]:
        if suffix(self.source) != ".txt":
            yield from records(self.source, _MANIFEST_COLUMNS, ("path",), {})
            return
        with open_text(self.source) as text:
            for number, line in enumerate(text, 1):
                if line.strip():
                    yield f"{self.source} line {number}", {"path": line.strip()}

    def _resolve(self, path: str, where: str) -> Location:
        """A relative path starts at the manifest's folder."""
        if "\0" in path:
            raise UserError(f"{where} has a null character in a path. Save the file as UTF-8")
        if "://" in path or path.startswith(("/", "~/")):
            try:
                return locate(path)
            except UserError as error:
                raise UserError(f"{where}: {error}") from None
        folder, path = self.source.parent, posixpath.normpath(path)
        while path.startswith("../"):
            folder, path = folder.parent, path[3:]
        return folder / path

    def _names_beside(self, folder: Location, stem: str) -> list[str]:
        if not self._is_walked and not self._folders.get(folder.uri):
            self._folders[folder.uri] = True
            for name in _names_in(folder):
                if name.lower().endswith(_COMPANIONS):
                    self._companions[(folder / name).uri] = name
        prefix = f"{folder.uri.rstrip('/')}/{stem}"
        found = (*self._companions.starting_with(f"{prefix}."), *self._companions.starting_with(prefix + _FLOW))
        return [name for uri, name in found if "/" not in uri.removeprefix(prefix)]

    def _why_none(self) -> str:
        if not self.source.exists():
            return f"no video found: {self.source} does not exist, or is empty"
        others = " or ".join(f"--{kind}" for kind in SUFFIXES if kind != self.kind)
        return (
            f"no video found in {self.source}. Give a folder with {', '.join(self.suffixes)} files, one such file, "
            f"or a manifest (.csv, .tsv, .jsonl, .parquet, .txt). For other files, use {others}"
        )


def _is_our_export(folder: Location, name: str, video: str) -> bool:
    """Captions that were copied beside their video are not its speech."""
    return name in paired_subtitle_names(video) and is_exported_webvtt(folder / name)


def _names_in(folder: Location) -> list[str]:
    try:
        return folder.children()
    except UserError as error:  # a manifest may name files in a bucket that can be read but not listed
        log.warning("warning: no sidecars or subtitles are looked for in %s: %s", folder, error)
        return []


@dataclass(frozen=True)
class VideoStat:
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
        """A digest of the job and of the files' paths, sizes and times. It reads no file.

        With `path` and `name`, it is the digest that the video had at that earlier place.
        """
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
