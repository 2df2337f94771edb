"""The models at work: a video's steps become captions and next steps."""

from collections.abc import Sequence
from math import ceil

import numpy as np

from raycipe.data.readers.ingredient_names import ingredient_names
from raycipe.evaluation.generation import predict_records
from raycipe.prediction.outlook import Watched
from raycipe.registry.model import Model
from raycipe.transfer.bridge import Bridge
from raycipe_models.encoders.base import SentenceEncoder
from raycipe_models.encoders.frames import sees_frames
from raycipe_models.encoders.loading import reload_encoder
from raycipe_models.records import Procedure, Step, to_table
from raycipe_models.task import Decoding
from raycipe_models.text.tokens import readable

_STEPS_AT_ONCE = 32
"""Twice the longest YouCook2 video. A longer one is captioned in equal parts, so that memory stays bounded."""


def reads_speech(model: Model) -> bool:
    return "speech" in model.task.config.streams


def _speech_encoder(model: Model, device: str) -> SentenceEncoder | None:
    info = model.task.assets.streams["speech"].encoder if reads_speech(model) else None
    return reload_encoder(info, device) if info else None


class NextStepWriter:
    def __init__(self, model: Model, bridge: Bridge | None, k: int, seed: int, device: str) -> None:
        self.model, self.bridge, self.k, self.seed = model, bridge, k, seed
        self.sentence_encoder = _speech_encoder(model, device)

    def write(
        self, ingredients: Sequence[str], clips: Sequence[np.ndarray], said: Sequence[str | None]
    ) -> list[Watched]:
        if self.sentence_encoder:
            clips = [self.sentence_encoder.encode([transcript] if transcript else []) for transcript in said]
        return self.model.watch(ingredients, clips, self.bridge, self.k, self.seed)


class CaptionWriter:
    def __init__(self, model: Model, seed: int, device: str) -> None:
        self.task = model.task
        self.streams = {name: self.task.assets.streams[name] for name in self.task.config.streams}
        self.sentence_encoder = _speech_encoder(model, device)
        self.decoding = Decoding(beam=model.version.lineage.config["validation"]["beam"], seed=seed)
        # One that never saw an ingredient has not learnt when to copy one.
        self.reads_ingredients = getattr(self.task.assets, "ingredients", None) != []

    def write(self, ingredients: Sequence[str], clips: Sequence[np.ndarray], said: Sequence[str | None]) -> list[str]:
        lines = ingredients if self.reads_ingredients else ()
        names = [name for line in lines for name in ingredient_names(line.lower()) or [line.lower()]]
        size = ceil(len(clips) / ceil(len(clips) / _STEPS_AT_ONCE))
        widths = {name: stream.width for name, stream in self.streams.items()}
        captions: list[str] = []
        for first in range(0, len(clips), size):
            steps = list(map(self._step, clips[first : first + size], said[first : first + size]))
            (prediction,) = predict_records(
                self.task, to_table([Procedure("video", steps, names)], widths), self.decoding
            )
            captions += map(readable, prediction.sentences)
        return captions

    def _step(self, clip: np.ndarray, transcript: str | None) -> Step:
        step = Step(transcript=transcript)
        for name, stream in self.streams.items():
            if name != "speech":
                saw_stills = sees_frames(stream.encoder) and stream.frame_rate is None
                step.streams[name] = clip[[np.argmax(clip @ clip.mean(0))]] if saw_stills else clip
            elif transcript and self.sentence_encoder:
                step.streams[name] = self.sentence_encoder.encode([transcript])
        return step
