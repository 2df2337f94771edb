"""What is still to be done: which videos are new or changed, and which of them must be decoded."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from raycipe.errors import UserError
from raycipe.inference.archive import Archive, Video
from raycipe.inference.cache import Track
from raycipe.inference.identity import Sighting
from raycipe.inference.moves import Moves
from raycipe.inference.output import OutputFolder
from raycipe.inference.parcels import Order
from raycipe.inference.plan import Plan
from raycipe.inference.results import Failure, Job
from raycipe.inference.threads import map_in_threads
from raycipe.runtime.documents import digest

log = logging.getLogger(__name__)


def survey(archive: Archive, plan: Plan, recorded: Job, output: OutputFolder) -> Iterator[Order | Failure | None]:
    """For each video its order, or why there can be none, or None if it is done. Outdated results are removed."""
    job = digest(recorded.model_dump(exclude={"exports"}))

    def examine(numbered: tuple[int, Video]) -> tuple[Order, Sighting, bool] | Failure | None:
        position, video = numbered
        earlier = output.fingerprint(video.file.uri)
        try:
            seen = Sighting.of(video if plan.job.settings.get("chapters") else replace(video, info=None))
            if earlier == (fingerprint := seen.fingerprint(job)):
                return None
            identity = seen.identity()
        except UserError as error:
            return Failure(path=video.file.uri, reason=str(error))
        if earlier is not None and not plan.config.dry_run:
            output.forget(video.file.uri)
        order = Order(seen.video, seen.own.size, fingerprint, None, None, (), position < plan.config.thumbnails)
        stamps = (digest([video.file.name, seen.own.modified, identity.video]), seen.stamp())
        return replace(order, identity=identity, stamps=stamps), seen, earlier is None

    moves = Moves(archive, output, job, plan.config.dry_run)
    for found in map_in_threads(examine, enumerate(islice(archive, plan.config.limit))):
        if isinstance(found, tuple):
            order, seen, is_new = found
            yield None if is_new and order.identity and moves.follow(seen, order.identity) else order
        else:
            yield found
    if moves.namesakes:
        log.warning(
            "warning: %d video(s) have the name of another file that has a result in %s. Both results stay",
            moves.namesakes,
            output.root,
        )


def with_tracks(order: Order, plan: Plan, precision: str | None) -> Order:
    """With its places in the cache. What an earlier release left whole there is used."""
    if not (plan.config.videos and plan.encoder):
        return order

    def track(maker: dict[str, Any], precision: str | None = None) -> Track:
        own, earlier = (
            Track.of(plan.cache, maker, order.stamps[0], precision),
            Track.of(plan.cache, maker, order.stamps[1]),
        )
        return earlier if earlier.is_whole() else own

    frames = track({"encoder": plan.encoder.model_dump(), "fps": plan.fps}, precision)
    listens = plan.whisper and not order.video.subtitles
    sound = track({"whisper": plan.whisper, "voice_detector": "silero"}) if listens else None
    return with_missing(replace(order, frames=frames, sound=sound))


def with_missing(order: Order) -> Order:
    """As the cache stands now."""
    return replace(order, missing=tuple(t for t in (order.frames, order.sound) if t and not t.is_whole()))
