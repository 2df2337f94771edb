"""Running the stages on actors and collecting their results, or timing them in a dry run."""

import logging
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from math import ceil, floor
from typing import Self

from raycipe.cluster.actors import Actors, Pool, Stage, Worker, until_done
from raycipe.cluster.connection import private_cores
from raycipe.cluster.resources import Capacity
from raycipe.formats.results import Failure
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

_BYTES_PER_WORKER = 4 << 20
"""The bytes of video, about one chunk, that justify an encoder. A smaller job starts fewer of them."""
_DECODERS_PER_GPU = 8

_VIDEOS_PER_WAVE = 50_000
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
        encoders = min(workers, max(1, load.to_decode, load.bytes_to_decode // _BYTES_PER_WORKER))
        cached = load.videos - load.to_decode
        describers = min(load.videos, max(ceil(workers / 4), workers * cached // load.videos))
        spare = min(floor(cpus - workers), _DECODERS_PER_GPU * workers) if gpus else 0
        decode = Pool(spare, 1) if spare > workers else Pool(workers, 0.25)
        return cls(
            Pool(max(1, min(decode.size, load.to_decode)), decode.cpus),
            # An encoder asks for over half of a worker's GPU share, so that Ray cannot put two on one share.
            Pool(encoders, 0.5, round(0.6 * gpus, 4)),
            Pool(describers, 0.25, round(0.1 * gpus, 4)),
        )


@dataclass(frozen=True)
class Pipeline:
    setup: JobSetup
    actors: Actors
    cpus: float

    @classmethod
    @contextmanager
    def start(cls, setup: JobSetup) -> Iterator["Pipeline"]:
        config = setup.config
        models = [locate(model.ref) if "/" in model.ref else setup.store.root for model in setup.job.models]
        reads = [locate(config.source), *dict.fromkeys(models)]
        with Actors.start(config.workers, config.gpus_per_worker, reads=reads, writes=[setup.cache]) as actors:
            yield cls(setup, actors, private_cores() or Capacity.of_cluster().known.cpus if actors.workers else 1)

    def pools(self, load: Backlog) -> Pools:
        return Pools.for_workers(self.actors.workers or 1, self.actors.gpus, self.cpus, load)

    def run(self, items: Sequence[WorkItem], *, together: bool = False) -> Iterator[Message]:
        setup, load = self.setup, Backlog.of(items)
        workers: dict[str, Callable[[str], Worker]] = {}
        if load.to_decode:
            assert setup.encoder is not None
            encoders = (setup.encoder if load.has_frames else None, setup.whisper if load.has_sound else None)
            sampling = sampling_for(setup.encoder, setup.fps)
            workers["decode"] = partial(Decode, sampling, setup.config.limits, setup.until)
            workers["encode"] = partial(Encode, *encoders)
        workers["describe"] = partial(Describe, setup)
        pools = self.pools(load)
        stages = [Stage(name, partial(_Timed, name, build), getattr(pools, name)) for name, build in workers.items()]
        messages = [Message(item, CacheState.MISSING if item.missing else CacheState.ENCODED) for item in items]
        return self.actors.run(stages, messages, together=together)


class _Timed:
    """A stage's worker, whose messages say how long it took."""

    def __init__(self, name: str, build: Callable[[str], Worker], device: str) -> None:
        self.name, self.work = name, build(device)

    def __call__(self, message: Message) -> Iterator[Message]:
        since = time.time()
        for made in self.work(message):
            yield replace(made, spent=made.spent | {self.name: time.time() - since}, begun=made.begun or since)
            since = time.time()


@dataclass
class Counts:
    done: int = 0
    skipped: int = 0
    failed: list[Failure] = field(default_factory=list)
    frames: int = 0
    """The frames that were encoded, and not taken from the cache."""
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
        while wave := list(islice(waiting, _VIDEOS_PER_WAVE)):
            for message in until_done(
                partial(pipeline.run, together=together),
                partial(self._left, wave),
                progress=lambda: self.counts.frames,
                cause="its cached features vanish or are damaged",
            ):
                self._take(message)

    def _left(self, items: list[WorkItem]) -> dict[str, WorkItem]:
        unsettled = (item for item in items if item.path not in self.settled)
        return {item.path: item for item in map_in_threads(with_missing, unsettled)}

    def _take(self, message: Message) -> None:
        counts, content, path = self.counts, message.content, message.item.path
        counts.frames += message.frames
        settles = isinstance(content, Described | Failure) and path not in self.settled
        if settles:
            self.fence.check_fence()
            self.settled[path] = True
        if settles and isinstance(content, Described):
            self.output.save(content.result, content.thumbnails, content.vectors)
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
    """Time the start of a few videos and extrapolate. The cache must hold only whole videos, so nothing is kept."""
    trial = pipeline.setup.cache / f"trial-{uuid.uuid4().hex}"
    among = load.to_decode or load.videos
    places = {(2 * index + 1) * among // (2 * _SAMPLE_VIDEOS) for index in range(_SAMPLE_VIDEOS)}
    candidates = (item for item in items if item.missing or not load.to_decode)
    sample = [_redirected(item, trial) for place, item in enumerate(candidates) if place in places]
    timed = replace(pipeline, setup=replace(pipeline.setup, until=_SAMPLE_SECONDS))
    spent: dict[str, Counter[str]] = defaultdict(Counter)
    described, failures = {}, []
    try:
        for message in timed.run(sample, together=True):
            spent[message.item.path].update(message.spent)
            if isinstance(message.content, Described):
                described[message.item.path] = message.item.size, message.content
            elif isinstance(message.content, Failure):
                failures.append(message.content)
    finally:
        trial.delete()
    found = Estimate(load.videos, load.videos - load.to_decode, len(described), pipeline.actors.workers, None, None)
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
    if not pipeline.actors.gpus:  # the stages share the same cores
        seconds = max(seconds, sum(work.values()) / (pipeline.actors.workers or 1))
    footage = sum(each.result.duration / each.share for _, each in described.values()) * load.bytes / sampled_bytes
    return replace(found, video_seconds=round(footage, 1), seconds=round(seconds, 1)), failures


def _redirected(item: WorkItem, trial: Location) -> WorkItem:
    if not item.missing:
        return item
    tracks = subtitles, frames, sound = [
        track and replace(track, folder=trial / track.folder.parent.name / track.folder.name)
        for track in (item.subtitles, item.frames, item.sound)
    ]
    return replace(item, frames=frames, sound=sound, subtitles=subtitles, missing=tuple(filter(None, tracks)))
