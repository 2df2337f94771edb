"""The three stages, and how many actors each gets."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from math import ceil, floor
from typing import Self

from raycipe.inference.decoding import Decode
from raycipe.inference.describing import Describe
from raycipe.inference.encoding import Encode
from raycipe.inference.parcels import Order, Parcel, Stand
from raycipe.inference.plan import Plan
from raycipe.inference.stages import Pool, Stage, run_here, run_on_ray
from raycipe.media.features import sampling_for
from raycipe.runtime.cluster import connect, private_cores
from raycipe.runtime.location import locate
from raycipe.runtime.pool import pool_size
from raycipe.runtime.preflight import preflight
from raycipe.runtime.reservation import Room
from raycipe.runtime.resources import Capacity

_BYTES_A_WORKER = 4 << 20
"""Of video, about a chunk's worth. A smaller job starts fewer workers."""
_DECODERS_A_GPU = 8


@dataclass
class Workload:
    videos: int = 0
    bytes: int = 0
    to_decode: int = 0
    bytes_to_decode: int = 0
    has_frames: bool = False
    has_sound: bool = False

    @classmethod
    def of(cls, orders: Iterable[Order]) -> Self:
        load = cls()
        for order in orders:
            load.videos += 1
            load.bytes += order.size
            load.to_decode += bool(order.missing)
            load.bytes_to_decode += order.size * bool(order.missing)
            load.has_frames |= order.frames in order.missing
            load.has_sound |= order.sound in order.missing
        return load


@dataclass(frozen=True)
class Pools:
    decode: Pool
    encode: Pool
    describe: Pool

    @classmethod
    def for_workers(cls, workers: int, gpus: float, cpus: float, load: Workload) -> Self:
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
    plan: Plan
    workers: int
    """0 runs in this process."""
    gpus: float
    cpus: float

    @classmethod
    @contextmanager
    def start(cls, plan: Plan) -> Iterator["Pipeline"]:
        with nullcontext() if plan.config.workers == 0 else connect():
            workers, gpus = pool_size(plan.config.workers, plan.config.gpus_per_worker)
            cpus = private_cores() or Capacity.of_cluster().known.cpus if workers else 1
            yield cls(plan, workers, gpus, cpus)

    def pools(self, load: Workload) -> Pools:
        return Pools.for_workers(self.workers or 1, self.gpus, self.cpus, load)

    def run(self, orders: Iterable[Order], load: Workload, *, together: bool = False) -> Iterator[Parcel]:
        plan, config, pools = self.plan, self.plan.config, self.pools(load)
        stages = [Stage("describe", Describe, (plan,), pools.describe)]
        if load.to_decode:
            assert plan.encoder is not None
            encoders = (plan.encoder if load.has_frames else None, plan.whisper if load.has_sound else None)
            stages[:0] = [
                Stage(
                    "decode", Decode, (sampling_for(plan.encoder, plan.fps), config.limits, plan.until), pools.decode
                ),
                Stage("encode", Encode, encoders, pools.encode),
            ]
        parcels = (Parcel(order, Stand.ORDERED if order.missing else Stand.ENCODED) for order in orders)
        if not self.workers:
            yield from run_here(stages, parcels)
            return
        room, busy = Room(1, self.gpus), max(pools.encode.size * bool(load.to_decode), pools.describe.size)
        room.wait_for_first(busy)
        models = [locate(model.ref) if "/" in model.ref else plan.store.root for model in plan.job.models]
        reads = [locate(config.videos or config.features or ""), *dict.fromkeys(models)]
        preflight(writes=[plan.cache], reads=reads, gpus=self.gpus)
        with room.growing_cluster(busy):
            yield from run_on_ray(stages, parcels, load.videos, together=together)
