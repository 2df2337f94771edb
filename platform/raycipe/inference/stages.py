"""The three stages: decode a video into chunks, encode those into the cache, and describe its features."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Literal

import numpy as np

from raycipe.errors import UserError
from raycipe.formats.results import Failure, StepResult, VideoResult
from raycipe.inference.cache import THUMBNAIL, About, DamagedCache, pack
from raycipe.inference.features import VideoFeatures, cached_features, features_from_file
from raycipe.inference.given import Given, read_chapters, read_sidecar
from raycipe.inference.work import CacheState, Described, JobSetup, Message, WorkItem
from raycipe.media.decoder import Decoder, local_video
from raycipe.media.features import TimedFeatures
from raycipe.media.scenes import Span, find_steps
from raycipe.media.subtitles import Cue, read_subtitles, step_transcripts
from raycipe.media.video import BadVideo, FrameChunk, Limits, Sampling, SoundChunk
from raycipe.media.whisper import Transcriber
from raycipe.serving.generation import caption, watch
from raycipe.serving.model import load_again
from raycipe.storage.location import Location
from raycipe_models.corpus import EncoderInfo

log = logging.getLogger(__name__)

_STEPS_PICTURED = 24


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
        if not isinstance(chunk, FrameChunk | SoundChunk):
            yield message
            return
        track = item.frames if isinstance(chunk, FrameChunk) else item.sound
        assert track is not None
        part, frames = track.part(chunk.number, last=chunk.ending is not None), 0
        if not part.is_file():  # else a job that was stopped got this far
            try:
                if track.precision == "float32":
                    self.encoder.use_float32()
                packed = self._encode(chunk)
            except Exception as error:
                log.exception("Encoding %s failed", item.path)
                yield replace(message, content=Failure(path=item.path, reason=f"the encoder failed on it: {error!r}"))
                return
            part.write_bytes(packed)
            frames = len(chunk.pixels) if isinstance(chunk, FrameChunk) else 0
        whole = all(track.is_whole() for track in item.missing)
        yield replace(message, content=CacheState.ENCODED if whole else CacheState.PARTLY_ENCODED, frames=frames)

    def _encode(self, chunk: FrameChunk | SoundChunk) -> bytes:
        if isinstance(chunk, SoundChunk):
            return pack(About(ending=chunk.ending, cues=self.transcriber.hear(chunk)), {})
        arrays = {f"{THUMBNAIL}{index}": np.frombuffer(jpeg, np.uint8) for index, jpeg in chunk.thumbnails.items()}
        return pack(About(ending=chunk.ending), arrays | {"rows": self.encoder.encode_frames(chunk.pixels)})


class Describe:
    def __init__(self, setup: JobSetup, device: str) -> None:
        import ruptures  # noqa: F401 (slow to import, and better done before the first video waits for it)

        self.setup, self.config = setup, setup.config
        loaded = (load_again(used.ref, used.sha256, setup.store, device) for used in setup.job.models)
        models = {model.task.predicts: model for model in loaded}
        self.captioner, self.proposer = models.get("caption"), models.get("next_step")
        self.reads_speech = any(model.inputs.reads_speech for model in models.values())

    def __call__(self, message: Message) -> Iterator[Message]:
        content = message.content
        try:
            content = self._describe(message.item) if content is CacheState.ENCODED else content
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

    def _describe(self, item: WorkItem) -> Described:
        setup, notes = self.setup, list[str]()
        given = _given(item, notes)
        seen = (
            cached_features(item.frames, setup.fps)
            if item.frames
            else features_from_file(item.video, setup.fps, setup.width, setup.config.limits)
        )
        features = seen.features
        if item.video.info and not given.steps:
            given |= _chapters(item.video.info, seen.ending.cut_from or features.duration, notes)
        spans = self._spans(seen, given, notes)
        times = [(span.start, span.end) for span in spans]
        clips = [features.step_rows(*each) for each in times]
        speech, cues = self._speech(item, notes)
        said = step_transcripts(cues, times)
        if self.reads_speech and None in said:
            notes.append(f"a model reads speech, and {said.count(None)} of {len(said)} steps have none")
        ingredients = list(given.ingredients) or (setup.classifier.guess_ingredients(clips) if setup.classifier else [])
        steps = [
            StepResult(
                start=round(span.start, 3),
                end=round(span.end, 3),
                caption=sentence,
                next=following,
                confidence=round(span.confidence, 3),
                transcript=transcript,
            )
            for span, transcript, (sentence, following) in zip(
                spans, said, self._write(ingredients, clips, said), strict=True
            )
        ]
        result = VideoResult(
            path=item.path,
            name=item.video.name,
            duration=features.duration,
            steps=steps,
            boundaries="given" if given.steps else "detected",
            left_out=[] if given.steps else _gaps(steps, features.duration),
            ingredients=ingredients,
            ingredients_source="given" if given.ingredients else "guessed" if ingredients else "none",
            speech=speech,
            notes=notes,
            models=setup.job.models,
            fingerprint=item.fingerprint,
            identity=item.identity,
        )
        pictured = [features.span(*each) for each in times[: _STEPS_PICTURED * item.wants_thumbnails]]
        return Described(
            result, seen.thumbnails(pictured), features.duration / (seen.ending.cut_from or features.duration)
        )

    def _spans(self, seen: VideoFeatures, given: Given, notes: list[str]) -> list[Span]:
        features, config = seen.features, self.config
        if seen.ending.damaged_packets:
            notes.append(f"{seen.ending.damaged_packets} damaged packet(s) were skipped")
        if seen.ending.unconverted_hdr:
            notes.append("it is HDR of a kind that could not be converted, so the model saw pale colours")
        cooking = self.setup.classifier.cooking(features.rows) if self.setup.classifier else np.ones(len(features.rows))
        if given.steps:
            return _fitted(
                [step for step in given.steps if not seen.ending.cut_from or step[0] < features.duration],
                features,
                cooking,
                notes,
            )
        spans = find_steps(features, cooking, config.min_step, config.min_cooking, config.sensitivity)
        if not spans:
            notes.append("no part of it seems to show cooking; --min-cooking 0 keeps every part")
        return spans

    def _speech(self, item: WorkItem, notes: list[str]) -> tuple[Literal["subtitles", "whisper", "none"], list[Cue]]:
        if item.sound:
            parts = [about for about, _ in item.sound.read()]
            cues, ending = [cue for about in parts for cue in about.cues], parts[-1].ending
            if ending and ending.fault:
                notes.append(f"speech may be missing: {ending.fault}")
            elif ending and ending.damaged_packets:
                notes.append(f"{ending.damaged_packets} damaged packet(s) of sound were skipped")
            return "whisper" if cues else "none", cues
        try:
            return ("subtitles", read_subtitles(item.video.subtitles)) if item.video.subtitles else ("none", [])
        except UserError as error:
            if self.reads_speech:
                raise BadVideo(str(error)) from None
            notes.append(f"its subtitles were not used: {error}")
            return "none", []

    def _write(
        self, ingredients: list[str], clips: list[np.ndarray], said: list[str | None]
    ) -> list[tuple[str, list[str]]]:
        """Each step's caption and next steps."""
        if not clips:
            return []
        captions, following = [], [list[str]() for _ in clips]
        try:
            if self.proposer:
                inputs, bridge = self.proposer.inputs, self.setup.bridge or self.proposer.bridge
                steps = [inputs.filmed(rows, transcript, bridge) for rows, transcript in zip(clips, said, strict=True)]
                watched = watch(inputs, ingredients, steps, self.config.k, self.config.seed)
                captions, following = [step.caption for step in watched], [list(step.next) for step in watched]
            if self.captioner:
                inputs = self.captioner.inputs
                steps = [inputs.filmed(rows, transcript, None) for rows, transcript in zip(clips, said, strict=True)]
                captions = caption(inputs, ingredients, steps, self.config.seed)
        except UserError as error:
            raise BadVideo(str(error)) from None
        return list(zip(captions, following, strict=True))


def _given(item: WorkItem, notes: list[str]) -> Given:
    given = item.video.given
    for file in item.video.sidecars:
        try:
            found = read_sidecar(file)
        except UserError as error:
            raise BadVideo(str(error)) from None
        if found == Given():
            notes.append(f"{file.name} lists neither steps nor ingredients, and was not used")
        given |= found
    return given


def _chapters(info: Location, duration: float, notes: list[str]) -> Given:
    """The user did not write this file, so a fault in it does not fail the video."""
    try:
        chapters = read_chapters(info, duration)
    except UserError as error:
        notes.append(f"its chapters were not used: {error}")
        return Given()
    if chapters.steps:
        notes.append(f"its steps are the chapters in {info.name}; --no-chapters detects them instead")
    return chapters


def _fitted(
    steps: list[tuple[float, float]], features: TimedFeatures, cooking: np.ndarray, notes: list[str]
) -> list[Span]:
    """Given steps, held to the length of the video."""
    inside = [(start, min(end, features.duration)) for start, end in steps if start < features.duration]
    if outside := len(steps) - len(inside):
        problem = f"{outside} of its {len(steps)} given steps start after its end at {features.duration:g} seconds"
        if not inside:
            raise BadVideo(f"{problem}. Give times in seconds or as [h:]mm:ss")
        notes.append(f"{problem}, and are left out")
    return [Span(start, end, float(cooking[features.span(start, end)].mean())) for start, end in inside]


def _gaps(steps: list[StepResult], duration: float) -> list[tuple[float, float]]:
    edges = [(0.0, 0.0), *((step.start, step.end) for step in steps), (round(duration, 3), 0.0)]
    return [(before[1], after[0]) for before, after in pairwise(edges) if before[1] < after[0]]
