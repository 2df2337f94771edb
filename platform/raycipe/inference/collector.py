"""The end of the pipeline. Only the driver writes results, so a task that runs twice changes nothing."""

import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

from raycipe.errors import WorkersDied
from raycipe.inference.orders import with_missing
from raycipe.inference.output import OutputFolder
from raycipe.inference.parcels import Described, Order, Parcel
from raycipe.inference.pipeline import Pipeline, Workload
from raycipe.inference.results import Failure
from raycipe.inference.threads import map_in_threads
from raycipe.runtime.fence import Fenced
from raycipe.runtime.pool import MAX_RESTARTS
from raycipe.runtime.progress import Progress
from raycipe.runtime.scratch_table import ScratchTable

log = logging.getLogger(__name__)

_VIDEOS_A_WAVE = 50_000
"""Ray Data holds its input on the driver, so a larger archive goes through one pipeline after another."""


@dataclass
class Tally:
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
    def __init__(self, output: OutputFolder, fence: Fenced, tally: Tally, progress: Progress) -> None:
        self.output, self.fence, self.tally, self.progress = output, fence, tally, progress
        self.settled: ScratchTable[bool] = ScratchTable()
        self.begun = float("inf")

    def finish(self, pipeline: Pipeline, orders: Iterable[Order], *, together: bool = False) -> None:
        waiting = iter(orders)
        while wave := list(islice(waiting, _VIDEOS_A_WAVE)):
            self._finish_wave(pipeline, wave, together)

    def _finish_wave(self, pipeline: Pipeline, orders: list[Order], together: bool) -> None:
        """Run the pipeline, and again for whatever a dead worker or a damaged cache file left undone."""
        fruitless = 0
        while orders:
            before, cause = (len(self.settled), self.tally.frames), "its cached features vanish or are damaged"
            try:
                for parcel in pipeline.run(orders, Workload.of(orders), together=together):
                    self._take(parcel)
            except WorkersDied as error:
                cause = str(error)
                log.warning("A worker or its node died; going on with the videos that are left")
            fruitless = fruitless + 1 if before == (len(self.settled), self.tally.frames) else 0
            orders = list(map_in_threads(with_missing, (each for each in orders if not self.settled.get(each.path))))
            if fruitless > MAX_RESTARTS:
                raise WorkersDied(
                    f"{fruitless} tries in a row got no further than {orders[0].path}: {cause}\n"
                    "What was finished is kept; try fewer --workers"
                )

    def _take(self, parcel: Parcel) -> None:
        tally, content, path = self.tally, parcel.content, parcel.order.path
        tally.frames += parcel.frames
        settles = isinstance(content, Described | Failure) and not self.settled.get(path)
        if settles:
            self.fence.check_fence()
            self.settled[path] = True
        if settles and isinstance(content, Described):
            self.output.save(content.result, content.thumbnails)
            tally.done += 1
            tally.video_seconds += content.result.duration
        elif settles and isinstance(content, Failure):
            self.output.save_failure(content)
            tally.failed.append(content)
            self.progress.say(f"failed: {path}: {content.reason}")
        self.begun = min(self.begun, parcel.begun or self.begun)
        tally.seconds = max(time.time() - self.begun, 1e-3)
        self.progress.advance(settles, f"{tally.frames / tally.seconds:.1f} frames/s, {len(tally.failed)} failed")
