"""A dry run: time the beginnings of a few videos, and scale up by file size."""

import uuid
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from raycipe.inference.parcels import Described, Order
from raycipe.inference.pipeline import Pipeline, Workload
from raycipe.inference.results import Failure
from raycipe.runtime.location import Location

_SAMPLE_VIDEOS = 3
_SAMPLE_SECONDS = 30


@dataclass(frozen=True)
class Estimate:
    videos: int
    """That are still to be done."""
    cached: int
    """Of those, how many need no decoding."""
    timed: int
    workers: int
    video_seconds: float | None
    seconds: float | None
    """Start-up aside. None if every video that was tried failed."""


def estimate(pipeline: Pipeline, orders: Iterable[Order], load: Workload) -> tuple[Estimate, list[Failure]]:
    """Nothing is left in the cache, as it must hold whole videos only."""
    trial = pipeline.plan.cache / f"trial-{uuid.uuid4().hex}"
    among = load.to_decode or load.videos
    places = {(2 * index + 1) * among // (2 * _SAMPLE_VIDEOS) for index in range(_SAMPLE_VIDEOS)}
    candidates = (order for order in orders if order.missing or not load.to_decode)
    sample = [_redirected(order, trial) for place, order in enumerate(candidates) if place in places]
    timed = replace(pipeline, plan=replace(pipeline.plan, until=_SAMPLE_SECONDS))
    spent: dict[str, Counter[str]] = defaultdict(Counter)
    described, failures = {}, []
    try:
        for parcel in timed.run(sample, Workload.of(sample), together=True):
            spent[parcel.order.path].update(parcel.spent)
            if isinstance(parcel.content, Described):
                described[parcel.order.path] = parcel.order.size, parcel.content
            elif isinstance(parcel.content, Failure):
                failures.append(parcel.content)
    finally:
        trial.delete()
    found = Estimate(load.videos, load.videos - load.to_decode, len(described), pipeline.workers, None, None)
    if not (sampled_bytes := sum(size for size, _ in described.values())):
        return found, failures

    def scaled(stage: str, to_bytes: int) -> float:
        return sum(spent[path][stage] / each.share for path, (_, each) in described.items()) * to_bytes / sampled_bytes

    pools = pipeline.pools(load)
    work = {
        "decode": scaled("decode", load.bytes_to_decode),
        "encode": scaled("encode", load.bytes_to_decode),
        "describe": scaled("describe", load.bytes),
    }
    seconds = max(each / getattr(pools, stage).size for stage, each in work.items())
    if not pipeline.gpus:  # the stages share the same cores
        seconds = max(seconds, sum(work.values()) / (pipeline.workers or 1))
    footage = sum(each.result.duration / each.share for _, each in described.values()) * load.bytes / sampled_bytes
    return replace(found, video_seconds=round(footage, 1), seconds=round(seconds, 1)), failures


def _redirected(order: Order, trial: Location) -> Order:
    if not order.missing:
        return order
    frames, sound = (
        track and replace(track, folder=trial / track.folder.parent.name / track.folder.name)
        for track in (order.frames, order.sound)
    )
    return replace(order, frames=frames, sound=sound, missing=tuple(filter(None, (frames, sound))))
