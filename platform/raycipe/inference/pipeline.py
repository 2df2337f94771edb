"""Running the stages on actors and collecting their results, or timing them in a dry run."""

import logging
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from itertools import islice
from math import ceil, floor
from typing import Self

from raycipe.cluster.actors import MAX_RESTARTS, pool_size
from raycipe.cluster.checks import preflight
from raycipe.cluster.connection import connect, private_cores
from raycipe.cluster.reservation import Reservation
from raycipe.cluster.resources import Capacity
from raycipe.errors import WorkersDied
from raycipe.formats.results import Failure
from raycipe.inference.oldstages import Pool, Stage, run_here, run_on_ray
from raycipe.inference.output import OutputFolder
from raycipe.inference.pending import with_missing
from raycipe.inference.stages import Decode, Describe, Encode
from raycipe.inference.work import CacheState, Described, JobSetup, Message, WorkItem
from raycipe.media.features import sampling_for
from raycipe.storage.fence import Fenced
from raycipe.storage.location import Location, locate
from raycipe.storage.scratch_table import ScratchTable
from raycipe.utils.terminal import Progress
from raycipe.utils.threads import map_in_threads

log = logging.getLogger(__name__)

_BYTES_A_WORKER = 4 << 20
"""Of video, about a chunk's worth. A smaller job starts fewer workers."""
_DECODERS_A_GPU = 8

_VIDEOS_A_WAVE = 50_000
"""Ray Data holds its input on the driver, so a larger archive goes through one pipeline after another."""

_SAMPLE_VIDEOS = 3
_SAMPLE_SECONDS = 30


@dataclass
class Backlog:
    videos: int = 0
    bytes: int = 0
    to_decode: int = 0
    bytes_to_decode: int = 0
    has_frames: bool = False
    has_sound: bool = False

    @classmethod
    def of(cls, items: Iterable[WorkItem]) -> Self:
        load = cls()
        for item in items:
            load.videos += 1
            load.bytes += item.size
            load.to_decode += bool(item.missing)
            load.bytes_to_decode += item.size * bool(item.missing)
            load.has_frames |= item.frames in item.missing
            load.has_sound |= item.sound in item.missing
        return load


@dataclass(frozen=True)
class Pools:
    decode: Pool
    encode: Pool
    describe: Pool

    @classmethod
    def for_workers(cls, workers: int, gpus: float, cpus: float, load: Backlog) -> Self:
        """The three stages share each worker's CPU, so that they fit wherever the workers do.

        With GPUs, the cluster's other `cpus` decode.
        """
        encoders = min(workers, max(1, load.to_decode, load.bytes_to_decode // _BYTES_A_WORKER))
        cached = load.videos - load.to_decode
        describers = min(load.videos, max(ceil(workers / 4), workers * cached // load.videos))
        spare = min(floor(cpus - workers), _DECODERS_A_GPU * workers) if gpus else 0
        decode = Pool(spare, 1) if spare > workers else Pool(workers, 0.25)
        return cls(
            Pool(max(1, min(decode.size, load.to_decode)), decode.cpus),
            # Over half of its share of a GPU, so that no two encoders take the place of one.
            Pool(encoders, 0.5, round(0.6 * gpus, 4)),
            Pool(describers, 0.25, round(0.1 * gpus, 4)),
        )


@dataclass(frozen=True)
class Pipeline:
    setup: JobSetup
    workers: int
    """0 runs in this process."""
    gpus: float
    cpus: float

    @classmethod
    @contextmanager
    def start(cls, setup: JobSetup) -> Iterator["Pipeline"]:
        with nullcontext() if setup.config.workers == 0 else connect():
            workers, gpus = pool_size(setup.config.workers, setup.config.gpus_per_worker)
            cpus = private_cores() or Capacity.of_cluster().known.cpus if workers else 1
            yield cls(setup, workers, gpus, cpus)

    def pools(self, load: Backlog) -> Pools:
        return Pools.for_workers(self.workers or 1, self.gpus, self.cpus, load)

    def run(self, items: Iterable[WorkItem], load: Backlog, *, together: bool = False) -> Iterator[Message]:
        setup, config, pools = self.setup, self.setup.config, self.pools(load)
        stages = [Stage("describe", Describe, (setup,), pools.describe)]
        if load.to_decode:
            assert setup.encoder is not None
            encoders = (setup.encoder if load.has_frames else None, setup.whisper if load.has_sound else None)
            stages[:0] = [
                Stage(
                    "decode", Decode, (sampling_for(setup.encoder, setup.fps), config.limits, setup.until), pools.decode
                ),
                Stage("encode", Encode, encoders, pools.encode),
            ]
        messages = (Message(item, CacheState.MISSING if item.missing else CacheState.ENCODED) for item in items)
        if not self.workers:
            yield from run_here(stages, messages)
            return
        room, busy = Reservation(1, self.gpus), max(pools.encode.size * bool(load.to_decode), pools.describe.size)
        room.wait_for_first(busy)
        models = [locate(model.ref) if "/" in model.ref else setup.store.root for model in setup.job.models]
        reads = [locate(config.videos or config.features or ""), *dict.fromkeys(models)]
        preflight(writes=[setup.cache], reads=reads, gpus=self.gpus)
        with room.growing_cluster(busy):
            yield from run_on_ray(stages, messages, load.videos, together=together)


@dataclass
class Counts:
    done: int = 0
    skipped: int = 0
    failed: list[Failure] = field(default_factory=list)
    frames: int = 0
    """That were encoded, and not taken from the cache."""
    video_seconds: float = 0
    """Of the videos done."""
    seconds: float = 0
    """From taking up the first video to writing the last."""


class Collector:
    def __init__(self, output: OutputFolder, fence: Fenced, counts: Counts, progress: Progress) -> None:
        self.output, self.fence, self.counts, self.progress = output, fence, counts, progress
        self.settled: ScratchTable[bool] = ScratchTable()
        self.begun = float("inf")

    def finish(self, pipeline: Pipeline, items: Iterable[WorkItem], *, together: bool = False) -> None:
        waiting = iter(items)
        while wave := list(islice(waiting, _VIDEOS_A_WAVE)):
            self._finish_wave(pipeline, wave, together)

    def _finish_wave(self, pipeline: Pipeline, items: list[WorkItem], together: bool) -> None:
        """Run the pipeline, and again for whatever a dead worker or a damaged cache file left undone."""
        fruitless = 0
        while items:
            before, cause = (len(self.settled), self.counts.frames), "its cached features vanish or are damaged"
            try:
                for message in pipeline.run(items, Backlog.of(items), together=together):
                    self._take(message)
            except WorkersDied as error:
                cause = str(error)
                log.warning("A worker or its node died; going on with the videos that are left")
            fruitless = fruitless + 1 if before == (len(self.settled), self.counts.frames) else 0
            items = list(map_in_threads(with_missing, (each for each in items if not self.settled.get(each.path))))
            if fruitless > MAX_RESTARTS:
                raise WorkersDied(
                    f"{fruitless} tries in a row got no further than {items[0].path}: {cause}\n"
                    "What was finished is kept; try fewer --workers"
                )

    def _take(self, message: Message) -> None:
        counts, content, path = self.counts, message.content, message.item.path
        counts.frames += message.frames
        settles = isinstance(content, Described | Failure) and not self.settled.get(path)
        if settles:
            self.fence.check_fence()
            self.settled[path] = True
        if settles and isinstance(content, Described):
            self.output.save(content.result, content.thumbnails)
            counts.done += 1
            counts.video_seconds += content.result.duration
        elif settles and isinstance(content, Failure):
            self.output.save_failure(content)
            counts.failed.append(content)
            self.progress.say(f"failed: {path}: {content.reason}")
        self.begun = min(self.begun, message.begun or self.begun)
        counts.seconds = max(time.time() - self.begun, 1e-3)
        self.progress.advance(settles, f"{counts.frames / counts.seconds:.1f} frames/s, {len(counts.failed)} failed")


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


def estimate(pipeline: Pipeline, items: Iterable[WorkItem], load: Backlog) -> tuple[Estimate, list[Failure]]:
    """Nothing is left in the cache, as it must hold whole videos only."""
    trial = pipeline.setup.cache / f"trial-{uuid.uuid4().hex}"
    among = load.to_decode or load.videos
    places = {(2 * index + 1) * among // (2 * _SAMPLE_VIDEOS) for index in range(_SAMPLE_VIDEOS)}
    candidates = (item for item in items if item.missing or not load.to_decode)
    sample = [_redirected(item, trial) for place, item in enumerate(candidates) if place in places]
    timed = replace(pipeline, setup=replace(pipeline.setup, until=_SAMPLE_SECONDS))
    spent: dict[str, Counter[str]] = defaultdict(Counter)
    described, failures = {}, []
    try:
        for message in timed.run(sample, Backlog.of(sample), together=True):
            spent[message.item.path].update(message.spent)
            if isinstance(message.content, Described):
                described[message.item.path] = message.item.size, message.content
            elif isinstance(message.content, Failure):
                failures.append(message.content)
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


def _redirected(item: WorkItem, trial: Location) -> WorkItem:
    if not item.missing:
        return item
    frames, sound = (
        track and replace(track, folder=trial / track.folder.parent.name / track.folder.name)
        for track in (item.frames, item.sound)
    )
    return replace(item, frames=frames, sound=sound, missing=tuple(filter(None, (frames, sound))))
