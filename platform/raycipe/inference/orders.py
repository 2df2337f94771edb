"""What is still to be done: which videos are new or changed, and which of them must be decoded."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import islice

from raycipe.errors import UserError
from raycipe.inference.archive import Archive, Video
from raycipe.inference.cache import Track
from raycipe.inference.output import OutputFolder
from raycipe.inference.parcels import Order
from raycipe.inference.plan import Plan
from raycipe.inference.results import Failure
from raycipe.inference.threads import map_in_threads
from raycipe.runtime.documents import digest
from raycipe.runtime.location import FileInfo, Location


def survey(archive: Archive, plan: Plan, output: OutputFolder) -> Iterator[Order | Failure | None]:
    """For each video its order, or why there can be none, or None if it is done. Outdated results are removed."""
    job = digest(plan.job.model_dump(exclude={"exports"}))

    def examine(numbered: tuple[int, Video]) -> Order | Failure | None:
        position, video = numbered
        earlier = output.fingerprint(video.file.uri)
        try:
            found = _order(video, plan, job)
        except UserError as error:
            return Failure(path=video.file.uri, reason=str(error))
        if earlier == found.fingerprint:
            return None
        if earlier is not None and not plan.config.dry_run:
            output.forget(video.file.uri)
        return with_missing(replace(found, wants_thumbnails=position < plan.config.thumbnails))

    return map_in_threads(examine, enumerate(islice(archive, plan.config.limit)))


def with_missing(order: Order) -> Order:
    """As the cache stands now."""
    return replace(order, missing=tuple(t for t in (order.frames, order.sound) if t and not t.is_whole()))


def _order(video: Video, plan: Plan, job: str) -> Order:
    if not plan.job.settings.get("chapters"):
        video = replace(video, info=None)
    info = video.listed or _info(video.file)
    stamp = _stamp(info)
    beside = [_stamp(_info(file)) for file in (*video.sidecars, video.subtitles, video.flow, video.info) if file]
    frames = sound = None
    if plan.config.videos and plan.encoder:
        frames = Track.of(plan.cache, {"encoder": plan.encoder.model_dump(), "fps": plan.fps}, stamp)
        if plan.whisper and not video.subtitles:
            sound = Track.of(plan.cache, {"whisper": plan.whisper, "voice_detector": "silero"}, stamp)
    return Order(video, info.size, digest([job, stamp, beside, video.name, asdict(video.given)])[:32], frames, sound)


def _info(file: Location) -> FileInfo:
    info = next(file.files(), None)
    if info is None or info.location != file:
        raise UserError(f"{file} does not exist" if info is None else f"{file} is a folder, not a file")
    return info


def _stamp(info: FileInfo) -> str:
    return digest([info.location.uri, info.size, info.modified])
