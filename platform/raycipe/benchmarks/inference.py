"""The whole `infer` pipeline on generated videos: against the bare encoder, and with key frames against without."""

import io
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import av
import numpy as np
from PIL import Image

from raycipe.benchmarks.config import BenchmarkConfig, Case
from raycipe.benchmarks.scratch import kind_of
from raycipe.cluster.actors import Actors, map_on_actors
from raycipe.data.options import PrepareConfig
from raycipe.data.preparation.prepare import prepare
from raycipe.inference.archive import Archive
from raycipe.inference.config import InferConfig
from raycipe.inference.infer import infer
from raycipe.inference.models import ModelSet
from raycipe.inference.stages import Encode
from raycipe.media.decoder import Decoder, local_video
from raycipe.media.features import sampling_for
from raycipe.media.video import CHUNK_FRAMES
from raycipe.storage.location import Location, locate
from raycipe.storage.store import Store, StoreLike, open_store
from raycipe.training.config import RunConfig
from raycipe.training.train import train
from raycipe_models.corpus import EncoderInfo

_VIDEOS_A_WORKER = 4
_WIDTH, _HEIGHT, _RATE = 640, 360, 30
_SCENES, _SCENE_SECONDS = 3, 10
_BARE_BATCHES_A_WORKER = 3


@dataclass(frozen=True)
class Speeds:
    """In frames encoded a second, start-up aside."""

    pipeline: float
    bare_encoder: float
    frames: int
    workers: int
    encoder: str
    seconds: float

    @property
    def ratio(self) -> float:
        return self.pipeline / self.bare_encoder


def measure(
    store: StoreLike = None,
    *,
    videos: str | None = None,
    models: Sequence[str] = (),
    encoder: str | None = None,
    workers: int | None = None,
    key_frames: bool = False,
) -> Speeds:
    """By default on generated videos, with a small GEPSAN that is trained briefly. Nothing is kept."""
    store = open_store(store)
    scratch = store.root / f"benchmark-{uuid.uuid4().hex[:8]}"
    try:
        if not models:
            store = Store(scratch / "store")
            models = [_small_gepsan(store)]
        with Actors.start(workers, None) as actors:
            count, gpus = actors.workers, actors.gpus
            config = InferConfig(
                videos=videos or str(_generated_videos(scratch / "videos", _VIDEOS_A_WORKER * (count or 1))),
                out=str(scratch / "out"),
                cache=str(scratch / "cache"),
                models=tuple(models),
                encoder=encoder,
                workers=count,
                key_frames=key_frames,
                min_cooking=0,  # every part is to be captioned
            )
            done = infer(config, store, timed=True)
            model_set = ModelSet.of(config, store)
            assert model_set.encoder is not None
            info = model_set.encoder.info
            bare = _bare_speed(info, _decoded(config, info, model_set.fps), count, gpus)
        return Speeds(done.frames / done.seconds, bare, done.frames, count, info.name, done.seconds)
    finally:
        scratch.delete()


class _BareEncoder:
    def __init__(self, info: EncoderInfo, frames: np.ndarray, device: str) -> None:
        self.encoder, self.frames = Encode(info, None, device).encoder, frames

    def __call__(self, item: int) -> float:
        started = time.perf_counter()
        self.encoder.encode_frames(self.frames)
        return time.perf_counter() - started


def _bare_speed(info: EncoderInfo, frames: np.ndarray, workers: int, gpus: float) -> float:
    """Only the time inside the encoder counts, as if no worker were ever idle."""
    batches = range(_BARE_BATCHES_A_WORKER * (workers or 1))
    seconds = list(map_on_actors(_BareEncoder, (info, frames), batches, workers=workers, gpus_per_worker=gpus))
    return (workers or 1) * len(frames) / float(np.median(seconds))


def _decoded(config: InferConfig, info: EncoderInfo, fps: float) -> np.ndarray:
    """A full batch, from the first video."""
    video = next(iter(Archive(locate(config.videos or ""), "videos")))
    with Decoder() as decoder, local_video(video.file) as path:
        pixels = next(decoder.frames(path, sampling_for(info, fps))).pixels
    return pixels[np.arange(CHUNK_FRAMES) % len(pixels)]


def _small_gepsan(store: Store) -> str:
    dataset = prepare(PrepareConfig(sources=("sample:60",), workers=0), store)
    settings = {"preset": "small", "data.source": dataset.name, "cluster.workers": 0, "train.max_steps": 40}
    return str(train(RunConfig.load(overrides=settings, task="gepsan"), store).model)


def _generated_videos(folder: Location, count: int) -> Location:
    """Copies of one in which the camera pans over a few textured scenes."""
    generator, file = np.random.default_rng(0), io.BytesIO()
    with av.open(file, "w", "mp4") as output:
        stream = output.add_stream("libx264", _RATE, options={"preset": "veryfast"})
        stream.width, stream.height = _WIDTH, _HEIGHT
        for _ in range(_SCENES):
            blots = Image.fromarray(generator.integers(0, 256, (60, 160, 3), np.uint8))
            scene = np.asarray(blots.resize((2 * _WIDTH, _HEIGHT))) // 2 + generator.integers(0, 128, 3, np.uint8)
            for left in np.linspace(0, _WIDTH, _SCENE_SECONDS * _RATE, dtype=int):
                picture = np.ascontiguousarray(scene[:, left : left + _WIDTH])
                output.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        output.mux(stream.encode())
    for index in range(count):
        (folder / f"{index}.mp4").write_bytes(file.getvalue())
    return folder


def infer_case(options: BenchmarkConfig, store: Store) -> Case:
    """One round, since it is long."""
    speeds = measure(store, **options.model_dump(include={"encoder"}, exclude_none=True))
    return Case.of_rounds(
        "infer",
        "bare frame encoder",
        "frames/s",
        [(speeds.pipeline, speeds.bare_encoder)],
        store=kind_of(store),
        encoder=speeds.encoder,
        workers=speeds.workers,
        frames=speeds.frames,
    )


def key_frames_case(options: BenchmarkConfig, store: Store) -> Case:
    quick, dense = (measure(store, encoder=options.encoder, key_frames=keys) for keys in (True, False))
    footage = _VIDEOS_A_WORKER * (dense.workers or 1) * _SCENES * _SCENE_SECONDS
    rounds = [(footage / quick.seconds, footage / dense.seconds)]
    details: dict[str, Any] = {
        "encoder": dense.encoder,
        "workers": dense.workers,
        "frames": quick.frames,
        "all_frames": dense.frames,
    }
    return Case.of_rounds("infer-key-frames", "every frame", "seconds of video/s", rounds, None, **details)
