"""What is still to be done: which videos are new, changed or only moved, and which of them must be decoded."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

from raycipe.errors import UserError
from raycipe.formats.results import Failure, Identity, OutputRecord, VideoResult
from raycipe.inference.archive import Archive, Video, VideoStat
from raycipe.inference.cache import DamagedCache, Track
from raycipe.inference.output import OutputFolder
from raycipe.inference.work import JobSetup, WorkItem
from raycipe.media.key_frames import KEY_SECONDS
from raycipe.storage.documents import digest
from raycipe.storage.location import locate
from raycipe.storage.scratch_table import ScratchTable
from raycipe.utils.threads import map_in_threads

log = logging.getLogger(__name__)

_CANDIDATES_PER_KEY = 4


class Moves:
    """Gives a video that was moved or renamed its earlier result. It is not safe for several threads."""

    def __init__(self, archive: Archive, output: OutputFolder, job: str, dry_run: bool) -> None:
        self._archive, self._output, self._job, self._dry_run = archive, output, job, dry_run
        self._taken: ScratchTable[bool] = ScratchTable()
        self.namesakes = 0
        """New videos whose name a result of another file already has."""

    @cached_property
    def _left(self) -> ScratchTable[str]:
        """The paths of results whose video is not in this archive, by name, by identity and by path."""
        left: ScratchTable[str] = ScratchTable()
        for result in self._output.results():
            if not self._archive.videos.get(result.path):
                known_by = result.identity.video if result.identity else result.path.rpartition("/")[2]
                for key in (result.name, known_by, result.path):
                    left[f"{key}\0{result.path}"] = result.path
        return left

    def follow(self, seen: VideoStat, identity: Identity) -> bool:
        """Look for this video's result under another path, and move it here. Returns whether it now has one.

        A result that is found but out of date is removed.
        """
        video, has_namesake = seen.video, False
        keys = (video.name, identity.video, video.file.name, video.file.target().uri)
        for path in self._candidates(keys):
            result = self._output.result(path)
            is_current = self._is_current(result, seen, identity)
            is_same = is_current or (result.identity and result.identity.video == identity.video)
            is_linked = path == video.file.target().uri and not result.identity
            # A file that is still there is a second video, unless this is a link to it or its very copy.
            is_twin = is_current and (is_linked or result.name == video.name)
            if not (is_twin or (is_same and not _is_there(path))):
                has_namesake |= result.name == video.name
                continue
            self._taken[path] = True
            if is_current and not self._dry_run:
                now = {"path": video.file.uri, "name": video.name, "fingerprint": seen.fingerprint(self._job)}
                self._output.move(path, result.model_copy(update=now | {"identity": identity}))
            elif not self._dry_run:
                self._output.forget(path)
            return is_current
        self.namesakes += has_namesake
        return False

    def _candidates(self, keys: Iterable[str]) -> Iterator[str]:
        """The paths of results that may be this video's.

        Only a few are taken for each key, or an archive of `ID/video.mp4` would compare every video with every result.
        """
        for key in dict.fromkeys(keys):
            paths = (path for _, path in self._left.starting_with(f"{key}\0") if not self._taken.get(path))
            yield from list(islice(paths, _CANDIDATES_PER_KEY))

    def _is_current(self, result: VideoResult, seen: VideoStat, identity: Identity) -> bool:
        if result.identity:
            return result.identity == identity
        return result.fingerprint == seen.fingerprint(self._job, result.path, result.name)


def _is_there(path: str) -> bool:
    try:
        return locate(path).is_file()
    except UserError:  # such as a bucket that is gone
        return False


def survey(
    archive: Archive, setup: JobSetup, recorded: OutputRecord, output: OutputFolder
) -> Iterator[WorkItem | Failure | None]:
    """For each video, a `WorkItem`, a `Failure`, or None if it is done. Outdated results are removed."""
    job = digest(recorded.model_dump(exclude={"exports"}))

    def examine(numbered: tuple[int, Video]) -> tuple[WorkItem, VideoStat, bool] | Failure | None:
        position, video = numbered
        earlier = output.fingerprint(video.file.uri)
        try:
            seen = VideoStat.of(video if setup.job.settings.get("chapters") else replace(video, info=None))
            if earlier == (fingerprint := seen.fingerprint(job)):
                return None
            identity = seen.identity()
        except UserError as error:
            return Failure(path=video.file.uri, reason=str(error))
        if earlier is not None and not setup.config.dry_run:
            output.forget(video.file.uri)
        item = WorkItem(seen.video, seen.own.size, fingerprint, None, None, (), position < setup.config.thumbnails)
        stamps = (digest([video.file.name, seen.own.modified, identity.video]), seen.stamp())
        return replace(item, identity=identity, stamps=stamps), seen, earlier is None

    moves = Moves(archive, output, job, setup.config.dry_run)
    for found in map_in_threads(examine, enumerate(islice(archive, setup.config.limit))):
        if isinstance(found, tuple):
            item, seen, is_new = found
            yield None if is_new and item.identity and moves.follow(seen, item.identity) else item
        else:
            yield found
    if moves.namesakes:
        log.warning(
            "warning: %d video(s) have the name of another file that has a result in %s. Both results stay",
            moves.namesakes,
            output.root,
        )


def with_tracks(item: WorkItem, setup: JobSetup, precision: str | None) -> WorkItem:
    """The item with its tracks in the cache. A complete track that an earlier release wrote is reused."""
    if not (setup.config.videos and setup.encoder):
        return item

    def track(maker: dict[str, Any], precision: str | None = None) -> Track:
        own, earlier = (
            Track.of(setup.cache, maker, item.stamps[0], precision),
            Track.of(setup.cache, maker, item.stamps[1]),
        )
        return earlier if earlier.is_whole() else own

    maker = {"encoder": setup.encoder.model_dump(), "fps": setup.fps}
    if setup.job.settings.get("key_frames"):
        frames = replace(track(maker | {"key_seconds": KEY_SECONDS}, precision), key_frames_at=setup.fps)
    else:
        frames = track(maker, precision)
    listens = setup.whisper and not item.video.subtitles
    sound = track({"whisper": setup.whisper, "voice_detector": "silero"}) if listens else None
    looks_inside = setup.job.settings.get("subtitle_tracks") and not item.video.subtitles
    subtitles = Track.of(setup.cache, {"subtitles": "inside"}, item.stamps[0]) if looks_inside else None
    return with_missing(replace(item, frames=frames, sound=sound, subtitles=subtitles))


def with_missing(item: WorkItem) -> WorkItem:
    """The item with `missing` set to the tracks that the cache lacks now. Subtitles make the sound unnecessary."""
    tracks = [item.subtitles, item.frames, item.sound]
    with suppress(DamagedCache):
        if item.subtitles and item.sound and any(about.cues for about, _ in item.subtitles.read()):
            tracks.pop()
    return replace(item, missing=tuple(track for track in tracks if track and not track.is_whole()))
