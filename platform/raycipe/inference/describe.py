"""One video's cached features and speech to its result: steps, captions, ingredients and next steps."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from raycipe.errors import UserError
from raycipe.formats.results import StepResult, VideoResult
from raycipe.inference.features import VideoFeatures, cached_features, features_from_file
from raycipe.inference.frame_classifier import COMMON_INGREDIENTS
from raycipe.inference.given import Given, read_chapters, read_sidecar, stated_duration
from raycipe.inference.models import reads_captions
from raycipe.inference.spoken import Pantry, between_pauses, has_words, is_little_speech
from raycipe.inference.work import Described, JobSetup, WorkItem
from raycipe.media import scenes
from raycipe.media.decoder import Decoder, local_video
from raycipe.media.features import step_pictures
from raycipe.media.scenes import Span
from raycipe.media.subtitles import read_subtitles, step_transcripts
from raycipe.media.video import BadVideo, check_length
from raycipe.serving.generation import DescribedStep, caption, find_steps, watch
from raycipe.serving.model import Model, load_again
from raycipe.storage.location import Location
from raycipe_models.pictures import PICTURE_STREAM
from raycipe_models.records import Cue, Step, unit_rows

_STEPS_PICTURED = 24

_Speech = Literal["subtitles", "whisper", "none"]
_Method = Literal["finder", "scenes", "pauses"]


class _Stretch(NamedTuple):
    """What a step shows and says."""

    rows: np.ndarray
    transcript: str | None
    picture: np.ndarray | None


class Describer:
    def __init__(self, setup: JobSetup, device: str, ready: Sequence[Model] = ()) -> None:
        self.setup, self.config = setup, setup.config
        loaded = (
            load_again(used.ref, used.sha256, setup.store, device, self.config.prompt) for used in setup.job.models
        )
        models = {model.task.predicts: model for model in ready or loaded}
        self.finder, self.captioner, self.proposer = models.get("steps"), models.get("caption"), models.get("next_step")
        self.listens = any(model.inputs.listens for model in models.values())
        self.captions_speech = any(model.inputs.listens for model in (self.captioner, self.proposer) if model)
        self.steer = setup.job.settings.get("steer", "video")
        self.pantry = Pantry((self.captioner and self.captioner.task.known_ingredients()) or COMMON_INGREDIENTS)

    def __call__(self, item: WorkItem) -> Described:
        notes: list[str] = []
        given = _given(item, notes, is_transcript=bool(self.config.transcripts))
        seen = self._seen(item, notes)
        speech, cues = self._speech(item, notes)
        duration = seen.features.duration if seen else self._transcript_duration(item, cues, given, notes)
        whole = (seen and seen.ending.cut_from) or duration
        if item.video.info and not given.steps:
            given |= _chapters(item.video.info, whole, notes)
        method, spans = None, []
        if given.steps:
            spans = self._fitted(
                [step for step in given.steps if whole == duration or step[0] < duration], seen, duration, notes
            )
        else:
            method, spans = self._detect(seen, cues, duration, notes)
        times = [(span.start, span.end) for span in spans]
        clips = [seen.features.step_rows(*each) if seen else np.zeros((0, 0)) for each in times]
        said = step_transcripts(cues, times)
        if self.captions_speech and None in said:
            notes.append(f"a model reads speech, and {said.count(None)} of {len(said)} steps have none")

        pictures = self._pictures(item, times)
        stretches = [_Stretch(clips[at], said[at], pictures.get(at)) for at in range(len(times))]
        looks = seen is not None and is_little_speech(cues, duration)
        try:
            ingredients, guesses, written = self._recipe(given.ingredients, stretches, cues, looks=looks)
        except UserError as error:
            raise BadVideo(str(error)) from None
        steps = [
            StepResult(
                start=round(span.start, 3),
                end=round(span.end, 3),
                caption=step.caption,
                next=step.next,
                confidence=round(span.confidence, 3),
                transcript=transcript,
                caption_confidence=step.caption_confidence and round(step.caption_confidence, 4),
                ingredients=guessed,
            )
            for span, transcript, step, guessed in zip(spans, said, written, guesses, strict=True)
        ]
        result = VideoResult(
            path=item.path,
            name=item.video.name,
            duration=duration,
            steps=steps,
            boundaries="given" if given.steps else "detected",
            left_out=[] if given.steps else _gaps(steps, duration),
            ingredients=ingredients,
            ingredients_source="given" if given.ingredients else "guessed" if ingredients else "none",
            speech=speech,
            notes=notes,
            models=self.setup.job.models,
            fingerprint=item.fingerprint,
            identity=item.identity,
            detected_by=method,
        )
        if seen is None:
            return Described(result, {})
        pictured = [seen.features.span(*each) for each in times[: _STEPS_PICTURED * item.wants_thumbnails]]
        vectors = unit_rows(np.stack([clip.mean(0) for clip in clips])) if clips and self.setup.classifier else None
        return Described(result, seen.thumbnails(pictured), duration / whole, vectors)

    def _seen(self, item: WorkItem, notes: list[str]) -> VideoFeatures | None:
        setup = self.setup
        if self.config.transcripts:
            return None
        seen = (
            cached_features(item.frames, setup.fps)
            if item.frames
            else features_from_file(item.video, setup.fps, setup.width, self.config.limits)
        )
        if seen.ending.damaged_packets:
            notes.append(f"{seen.ending.damaged_packets} damaged packet(s) were skipped")
        if seen.ending.unconverted_hdr:
            notes.append("it is HDR of a kind that could not be converted, so the model saw pale colours")
        return seen

    def _pictures(self, item: WorkItem, times: list[tuple[float, float]]) -> dict[int, np.ndarray]:
        """For a captioner that reads pixels. The steps must be known first, so the video is decoded a second time."""
        if not (times and self.config.videos and self.captioner and self.captioner.task.reads_pictures):
            return {}
        with local_video(item.video.file) as path, Decoder(self.config.limits) as decoder:
            return step_pictures(path, decoder, times, self.setup.until)

    def _speech(self, item: WorkItem, notes: list[str]) -> tuple[_Speech, list[Cue]]:
        if file := item.video.file if self.config.transcripts else item.video.subtitles:
            try:
                return "subtitles", read_subtitles(file)
            except UserError as error:
                if self.listens or self.config.transcripts:
                    raise BadVideo(str(error)) from None
                notes.append(f"its subtitles were not used: {error}")
        for about, _ in item.subtitles.read() if item.subtitles else ():
            if about.cues:
                return "subtitles", about.cues
            if about.ending and about.ending.fault:
                notes.append(f"the subtitles inside it were not used: {about.ending.fault}")
        if not item.sound:
            return "none", []
        parts = [about for about, _ in item.sound.read()]
        cues, ending = [cue for about in parts for cue in about.cues], parts[-1].ending
        if ending and ending.fault:
            notes.append(f"speech may be missing: {ending.fault}")
        elif ending and ending.damaged_packets:
            notes.append(f"{ending.damaged_packets} damaged packet(s) of sound were skipped")
        return "whisper" if cues else "none", cues

    def _transcript_duration(self, item: WorkItem, cues: Sequence[Cue], given: Given, notes: list[str]) -> float:
        stated = (stated_duration(file) for file in item.video.sidecars)
        duration = next(filter(None, stated), None)
        if duration is None and item.video.info:
            with suppress(UserError):  # the note about its chapters names the fault
                duration = stated_duration(item.video.info)
        if duration is None:
            duration = max([0, *(cue.end for cue in cues), *(end for _, end in given.steps)])
        elif late := sum(cue.start >= duration for cue in cues):
            notes.append(f"{late} of its {len(cues)} cues start after its stated end at {duration:g} seconds")
        check_length(duration, self.config.limits)
        return duration

    def _cooking(self, seen: VideoFeatures) -> np.ndarray:
        rows = seen.features.rows
        return self.setup.classifier.cooking(rows) if self.setup.classifier else np.ones(len(rows))

    def _fitted(
        self, steps: list[tuple[float, float]], seen: VideoFeatures | None, duration: float, notes: list[str]
    ) -> list[Span]:
        """Given steps, held to the length of the video."""
        inside = [(start, min(end, duration)) for start, end in steps if start < duration]
        if outside := len(steps) - len(inside):
            problem = f"{outside} of its {len(steps)} given steps start after its end at {duration:g} seconds"
            if not inside:
                raise BadVideo(f"{problem}. Give times in seconds or as [h:]mm:ss")
            notes.append(f"{problem}, and are left out")
        if seen is None:
            return [Span(start, end, 1) for start, end in inside]
        cooking = self._cooking(seen)
        return [Span(start, end, float(cooking[seen.features.span(start, end)].mean())) for start, end in inside]

    def _detect(
        self, seen: VideoFeatures | None, cues: list[Cue], duration: float, notes: list[str]
    ) -> tuple[_Method | None, list[Span]]:
        config, is_quiet = self.config, is_little_speech(cues, duration)
        if seen is None and not (duration and has_words(cues)):
            notes.append("the transcript has no timed words, so no steps were found")
            return None, []
        if self.finder and not (is_quiet and seen):
            found = find_steps(self.finder.task, cues, duration)
            spans = [Span(*step.span, step.confidence or 0) for step in found if step.span]
            if is_quiet:
                notes.append("it has little speech and no pictures, so its steps are mostly guesses")
            if not spans:
                notes.append("the finder found no step in its speech" + ", so its steps are scenes" * bool(seen))
            if spans or seen is None:
                return "finder", spans
        else:
            cause = "it has little speech" if self.finder else "no finder was given"
            notes.append(f"{cause}, so its steps are {'scenes' if seen else 'cut at pauses'}")
        if seen is None:
            return "pauses", between_pauses(cues, duration, config.min_step)
        spans = scenes.find_steps(
            seen.features, self._cooking(seen), config.min_step, config.min_cooking, config.sensitivity
        )
        if not spans:
            notes.append("no part of it seems to show cooking; --min-cooking 0 keeps every part")
        return "scenes", spans

    def _recipe(
        self, listed: Sequence[str], stretches: list[_Stretch], cues: list[Cue], *, looks: bool
    ) -> tuple[list[str], list[list[str]], list[DescribedStep]]:
        """The video's ingredients, those guessed for each step, and each step's caption and next steps."""
        classifier, clips = self.setup.classifier, [each.rows for each in stretches]
        if listed or not clips:
            return list(listed), [[] for _ in clips], self._write([listed], listed, stretches)
        guesses = [
            classifier.ingredients_in(clip) if classifier and looks else self.pantry.named_in(transcript or "")
            for clip, transcript, _ in stretches
        ]
        if self.steer == "video":
            whole = classifier.guess_ingredients(clips) if classifier else _together(guesses) * (not len(clips[0]))
            return whole, guesses, self._write([whole], whole, stretches)
        written = self._write(guesses if self.steer == "step" else [[]], _together(guesses), stretches)
        if self.captions_speech and not looks:
            guesses = self.pantry.written_and_said([step.caption for step in written], cues)
        return _together(guesses), guesses, written

    def _write(
        self, lists: Sequence[Sequence[str]], whole: Sequence[str], stretches: list[_Stretch]
    ) -> list[DescribedStep]:
        """Captions are written from `lists`, of which there is one, or one a step. Next steps are from the `whole`."""
        if not stretches:
            return []
        proposer, k, seed = self.proposer, self.config.k, self.config.seed
        written = [DescribedStep("", []) for _ in stretches]
        if writer := self.captioner or proposer:
            steps = self._filmed(writer, stretches)
            if writer is proposer and lists == [whole]:
                return watch(writer.inputs, whole, steps, k, seed)
            parts = [steps] if len(lists) == 1 else [[step] for step in steps]
            write = partial(watch, k=0) if writer is proposer else caption
            written = [
                each for pair in zip(lists, parts, strict=True) for each in write(writer.inputs, *pair, seed=seed)
            ]
        if not proposer:
            return written
        if reads_captions(proposer, self.config):
            names = proposer.inputs.ingredients(whole, warn=False)
            steps = [proposer.inputs.step(each.caption, names) if each.caption else Step() for each in written]
            steps = [replace(step, transcript=own.transcript) for step, own in zip(steps, stretches, strict=True)]
        else:
            steps = self._filmed(proposer, stretches)
        following = watch(proposer.inputs, whole, steps, k, seed)
        return [replace(own, next=after.next) for own, after in zip(written, following, strict=True)]

    def _filmed(self, model: Model, stretches: list[_Stretch]) -> list[Step]:
        bridge = (self.setup.bridge or model.bridge) if model is self.proposer else None
        steps = [model.inputs.filmed(each.rows, each.transcript, bridge) for each in stretches]
        for step, each in zip(steps, stretches, strict=True):
            if each.picture is not None and model.task.reads_pictures:
                step.streams[PICTURE_STREAM] = each.picture
        return steps


def _together(guesses: Sequence[Sequence[str]]) -> list[str]:
    return list(dict.fromkeys(name for names in guesses for name in names))


def _given(item: WorkItem, notes: list[str], *, is_transcript: bool) -> Given:
    given = item.video.given
    for file in item.video.sidecars:
        try:
            found, duration = read_sidecar(file), is_transcript and stated_duration(file)
        except UserError as error:
            raise BadVideo(str(error)) from None
        if found == Given() and not duration:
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


def _gaps(steps: list[StepResult], duration: float) -> list[tuple[float, float]]:
    edges = [(0.0, 0.0), *((step.start, step.end) for step in steps), (round(duration, 3), 0.0)]
    return [(before[1], after[0]) for before, after in pairwise(edges) if before[1] < after[0]]
