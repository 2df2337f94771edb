"""The three stages: decode a video into chunks, encode those into the cache, and describe its features."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from raycipe.errors import UserError
from raycipe.formats.results import Failure
from raycipe.inference.cache import THUMBNAIL, About, DamagedCache, pack
from raycipe.inference.describe import Describer
from raycipe.inference.work import CacheState, JobSetup, Message
from raycipe.media.decoder import Decoder, local_video
from raycipe.media.key_frames import key_frames
from raycipe.media.subtitles import track_cues
from raycipe.media.video import BadVideo, FrameChunk, Limits, Sampling, SoundChunk, SubtitleChunk
from raycipe.media.whisper import Transcriber
from raycipe_models.corpus import EncoderInfo

log = logging.getLogger(__name__)


class Decode:
    def __init__(self, sampling: Sampling, limits: Limits, until: float | None, device: str) -> None:
        self.sampling, self.until = sampling, until
        self.decoder = Decoder(limits)
        self.decoder.start()

    def __call__(self, message: Message) -> Iterator[Message]:
        item = message.item
        if not item.missing:
            yield message
            return
        try:
            with local_video(item.video.file) as path:
                if item.subtitles in item.missing:
                    inside = self.decoder.subtitles(path)
                    if track_cues(inside):
                        item = replace(item, missing=tuple(track for track in item.missing if track != item.sound))
                    yield Message(item, inside)
                if item.frames in item.missing:
                    yield from (Message(item, chunk) for chunk in self.decoder.frames(path, self.sampling, self.until))
                if item.sound in item.missing:
                    yield from (Message(item, chunk) for chunk in self.decoder.sound(path, self.until))
        except BadVideo as error:
            yield Message(item, Failure(path=item.path, reason=str(error)))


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

    def __call__(self, message: Message) -> Iterator[Message]:
        item, chunk = message.item, message.content
        if not isinstance(chunk, FrameChunk | SoundChunk | SubtitleChunk):
            yield message
            return
        track = {FrameChunk: item.frames, SoundChunk: item.sound, SubtitleChunk: item.subtitles}[type(chunk)]
        assert track is not None
        part, frames = track.part(chunk.number, last=chunk.ending is not None), 0
        if not part.is_file():  # else a job that was stopped got this far
            try:
                if track.precision == "float32":
                    self.encoder.use_float32()
                packed, frames = self._encode(chunk, track.key_frames_at)
            except Exception as error:
                log.exception("Encoding %s failed", item.path)
                yield replace(message, content=Failure(path=item.path, reason=f"the encoder failed on it: {error!r}"))
                return
            part.write_bytes(packed)
        whole = all(track.is_whole() for track in item.missing)
        yield replace(message, content=CacheState.ENCODED if whole else CacheState.PARTLY_ENCODED, frames=frames)

    def _encode(self, chunk: FrameChunk | SoundChunk | SubtitleChunk, key_frames_at: float | None) -> tuple[bytes, int]:
        """A part of the cache, and how many frames went through the encoder."""
        if isinstance(chunk, SubtitleChunk):
            return pack(About(ending=chunk.ending, cues=track_cues(chunk)), {}), 0
        if isinstance(chunk, SoundChunk):
            return pack(About(ending=chunk.ending, cues=self.transcriber.hear(chunk)), {}), 0
        arrays = {f"{THUMBNAIL}{index}": np.frombuffer(jpeg, np.uint8) for index, jpeg in chunk.thumbnails.items()}
        pixels = chunk.pixels
        if key_frames_at:
            keys = key_frames(pixels, key_frames_at)
            pixels, arrays = pixels[keys.middles], arrays | keys._asdict()
        return pack(About(ending=chunk.ending), arrays | {"rows": self.encoder.encode_frames(pixels)}), len(pixels)


class Describe:
    def __init__(self, setup: JobSetup, device: str) -> None:
        import ruptures  # noqa: F401 (slow to import, and better done before the first video waits for it)

        self.describe = Describer(setup, device)

    def __call__(self, message: Message) -> Iterator[Message]:
        content = message.content
        try:
            content = self.describe(message.item) if content is CacheState.ENCODED else content
        except DamagedCache:
            content = CacheState.PARTLY_ENCODED
        except BadVideo as error:
            content = Failure(path=message.item.path, reason=str(error))
        except UserError:
            raise  # the cache cannot be read, which is no fault of this video
        except Exception as error:
            log.exception("Describing %s failed", message.item.path)
            content = Failure(path=message.item.path, reason=f"the model failed on it: {error!r}")
        yield replace(message, content=content)
