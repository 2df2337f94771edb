"""The second stage: a chunk of frames becomes features, and one of sound becomes words. Both go to the cache."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from raycipe.inference.cache import THUMBNAIL, About, pack
from raycipe.inference.parcels import Parcel, Stand
from raycipe.inference.results import Failure
from raycipe.media.video import FrameChunk, SoundChunk
from raycipe.media.whisper import Transcriber
from raycipe_models.corpus import EncoderInfo

log = logging.getLogger(__name__)


class Encode:
    def __init__(self, encoder: EncoderInfo | None, whisper: str | None, device: str) -> None:
        """Each is None if no video needs it."""
        if encoder:
            from raycipe_models.encoders.loading import reload_frame_encoder

            self.encoder = reload_frame_encoder(encoder, device)
            size = int(encoder.preprocessing["frame_size"])
            self.encoder.encode_frames(np.zeros((1, size, size, 3), np.uint8))  # weights load at first use
        if whisper:
            self.transcriber = Transcriber(whisper, device)

    def __call__(self, parcel: Parcel) -> Iterator[Parcel]:
        order, chunk = parcel.order, parcel.content
        if not isinstance(chunk, FrameChunk | SoundChunk):
            yield parcel
            return
        track = order.frames if isinstance(chunk, FrameChunk) else order.sound
        assert track is not None
        part, frames = track.part(chunk.number, last=chunk.ending is not None), 0
        if not part.is_file():  # else a job that was stopped got this far
            try:
                if track.precision == "float32":
                    self.encoder.use_float32()
                packed = self._encode(chunk)
            except Exception as error:
                log.exception("Encoding %s failed", order.path)
                yield replace(parcel, content=Failure(path=order.path, reason=f"the encoder failed on it: {error!r}"))
                return
            part.write_bytes(packed)
            frames = len(chunk.pixels) if isinstance(chunk, FrameChunk) else 0
        whole = all(track.is_whole() for track in order.missing)
        yield replace(parcel, content=Stand.ENCODED if whole else Stand.PARTLY_ENCODED, frames=frames)

    def _encode(self, chunk: FrameChunk | SoundChunk) -> bytes:
        if isinstance(chunk, SoundChunk):
            return pack(About(ending=chunk.ending, cues=self.transcriber.hear(chunk)), {})
        arrays = {f"{THUMBNAIL}{index}": np.frombuffer(jpeg, np.uint8) for index, jpeg in chunk.thumbnails.items()}
        return pack(About(ending=chunk.ending), arrays | {"rows": self.encoder.encode_frames(chunk.pixels)})
