"""The third stage: a video's features become steps, captions and next steps."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Literal

import numpy as np

from raycipe.errors import UserError
from raycipe.inference.cache import DamagedCache
from raycipe.inference.chapters import read_chapters
from raycipe.inference.given import Given, read_sidecar
from raycipe.inference.material import Footage, cached_footage, footage_from_file
from raycipe.inference.parcels import Described, Order, Parcel, Stand
from raycipe.inference.plan import Plan
from raycipe.inference.results import Failure, StepResult, VideoResult
from raycipe.inference.writers import CaptionWriter, NextStepWriter, reads_speech
from raycipe.media.features import TimedFeatures
from raycipe.media.steps import Span, find_steps
from raycipe.media.subtitles import Cue, read_subtitles, step_transcripts
from raycipe.media.video import BadVideo
from raycipe.registry.model import load_again
from raycipe.runtime.location import Location

log = logging.getLogger(__name__)

_STEPS_PICTURED = 24


class Describe:
    def __init__(self, plan: Plan, device: str) -> None:
        import ruptures  # noqa: F401 (slow to import, and better done before the first video waits for it)

        self.plan, self.config = plan, plan.config
        loaded = (load_again(used.ref, used.sha256, plan.store, device) for used in plan.job.models)
        models = {model.task.predicts: model for model in loaded}
        captioner, proposer, seed = models.get("caption"), models.get("next_step"), plan.config.seed
        self.captioner = CaptionWriter(captioner, seed, device) if captioner else None
        self.proposer = NextStepWriter(proposer, plan.bridge, plan.config.k, seed, device) if proposer else None
        self.reads_speech = any(map(reads_speech, models.values()))

    def __call__(self, parcel: Parcel) -> Iterator[Parcel]:
        content = parcel.content
        try:
            content = self._describe(parcel.order) if content is Stand.ENCODED else content
        except DamagedCache:
            content = Stand.PARTLY_ENCODED
        except BadVideo as error:
            content = Failure(path=parcel.order.path, reason=str(error))
        except UserError:
            raise  # the cache cannot be read, which is no fault of this video
        except Exception as error:
            log.exception("Describing %s failed", parcel.order.path)
            content = Failure(path=parcel.order.path, reason=f"the model failed on it: {error!r}")
        yield replace(parcel, content=content)

    def _describe(self, order: Order) -> Described:
        plan, notes = self.plan, list[str]()
        given = _given(order, notes)
        footage = (
            cached_footage(order.frames, plan.fps)
            if order.frames
            else footage_from_file(order.video, plan.fps, plan.width, plan.config.limits)
        )
        features = footage.features
        if order.video.info and not given.steps:
            given |= _chapters(order.video.info, footage.ending.cut_from or features.duration, notes)
        spans = self._spans(footage, given, notes)
        times = [(span.start, span.end) for span in spans]
        clips = [features.step_rows(*each) for each in times]
        speech, cues = self._speech(order, notes)
        said = step_transcripts(cues, times)
        if self.reads_speech and None in said:
            notes.append(f"a model reads speech, and {said.count(None)} of {len(said)} steps have none")
        ingredients = list(given.ingredients) or (plan.lens.guess_ingredients(clips) if plan.lens else [])
        steps = [
            StepResult(
                start=round(span.start, 3),
                end=round(span.end, 3),
                caption=caption,
                next=following,
                confidence=round(span.confidence, 3),
                transcript=transcript,
            )
            for span, transcript, (caption, following) in zip(
                spans, said, self._write(ingredients, clips, said), strict=True
            )
        ]
        result = VideoResult(
            path=order.path,
            name=order.video.name,
            duration=features.duration,
            steps=steps,
            boundaries="given" if given.steps else "detected",
            left_out=[] if given.steps else _gaps(steps, features.duration),
            ingredients=ingredients,
            ingredients_source="given" if given.ingredients else "guessed" if ingredients else "none",
            speech=speech,
            notes=notes,
            models=plan.job.models,
            fingerprint=order.fingerprint,
            identity=order.identity,
        )
        pictured = [features.span(*each) for each in times[: _STEPS_PICTURED * order.wants_thumbnails]]
        return Described(
            result, footage.thumbnails(pictured), features.duration / (footage.ending.cut_from or features.duration)
        )

    def _spans(self, footage: Footage, given: Given, notes: list[str]) -> list[Span]:
        features, config = footage.features, self.config
        if footage.ending.damaged_packets:
            notes.append(f"{footage.ending.damaged_packets} damaged packet(s) were skipped")
        if footage.ending.unconverted_hdr:
            notes.append("it is HDR of a kind that could not be converted, so the model saw pale colours")
        cooking = self.plan.lens.cooking(features.rows) if self.plan.lens else np.ones(len(features.rows))
        if given.steps:
            return _fitted(
                [step for step in given.steps if not footage.ending.cut_from or step[0] < features.duration],
                features,
                cooking,
                notes,
            )
        spans = find_steps(features, cooking, config.min_step, config.min_cooking, config.sensitivity)
        if not spans:
            notes.append("no part of it seems to show cooking; --min-cooking 0 keeps every part")
        return spans

    def _speech(self, order: Order, notes: list[str]) -> tuple[Literal["subtitles", "whisper", "none"], list[Cue]]:
        if order.sound:
            parts = [about for about, _ in order.sound.read()]
            cues, ending = [cue for about in parts for cue in about.cues], parts[-1].ending
            if ending and ending.fault:
                notes.append(f"speech may be missing: {ending.fault}")
            elif ending and ending.damaged_packets:
                notes.append(f"{ending.damaged_packets} damaged packet(s) of sound were skipped")
            return "whisper" if cues else "none", cues
        try:
            return ("subtitles", read_subtitles(order.video.subtitles)) if order.video.subtitles else ("none", [])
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
                watched = self.proposer.write(ingredients, clips, said)
                captions, following = [step.caption for step in watched], [list(step.next) for step in watched]
            if self.captioner:
                captions = self.captioner.write(ingredients, clips, said)
        except UserError as error:
            raise BadVideo(str(error)) from None
        return list(zip(captions, following, strict=True))


def _given(order: Order, notes: list[str]) -> Given:
    given = order.video.given
    for file in order.video.sidecars:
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
