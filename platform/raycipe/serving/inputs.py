"""From what a user has (ingredient lines, sentences, pictures, clips) to what a next-step model reads."""

import logging
from collections.abc import Sequence
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np

from raycipe.data.readers.ingredients import ingredient_names
from raycipe.errors import UserError
from raycipe.serving.bridge import Bridge
from raycipe.serving.bridging import bridge_for, frame_encoder_of
from raycipe.storage.location import Location, locate
from raycipe_models.corpus import StreamInfo
from raycipe_models.encoders.base import SentenceEncoder
from raycipe_models.encoders.frames import DEFAULT_FRAME_ENCODER, FrameEncoder
from raycipe_models.encoders.loading import load_frame_encoder, reload_encoder, reload_frame_encoder
from raycipe_models.records import Step
from raycipe_models.text.tokens import join_names, tokenize

if TYPE_CHECKING:
    from raycipe.serving.model import Model

log = logging.getLogger(__name__)

Observation = str | PathLike[str] | Location
"""A string is a step's text. A path is a picture or a clip of it."""


class Inputs:
    """Loads each encoder when it is first needed."""

    def __init__(self, model: "Model") -> None:
        if model.task.predicts != "next_step":
            raise UserError(
                f"{model.ref} does not propose next steps. Use a model from `raycipe pretrain`, "
                "or run this one with `raycipe infer` or `raycipe evaluate`"
            )
        self.model, self.task = model, model.task
        (self.stream,) = self.task.config.streams
        self.info = self.task.assets.streams[self.stream]

    @property
    def reads_text(self) -> bool:
        return not self.task.reads_features or (self.info.encoder is not None and self.stream != "video")

    def ingredients(self, lines: Sequence[str], warn: bool = True) -> list[str]:
        """Each as the model knows it: as given, else without amounts, else in the other number."""
        unknown_among, names = self.task.unknown_ingredients, []
        for line in filter(None, (line.strip().lower() for line in lines)):
            for name in ingredient_names(line) or [line] if unknown_among([line]) else [line]:
                forms = [name, f"{name}s", f"{name}es", name.removesuffix("s"), name.removesuffix("es")]
                names.append(next((form for form in forms if not unknown_among([form])), name))
        if warn and (unknown := unknown_among(names)):
            fate = "can only copy" if getattr(self.task.config, "copy_ingredients", False) else "ignores"
            log.warning("%s does not know these ingredients, and %s them: %s", self.model.ref, fate, ", ".join(unknown))
        return names

    def step(self, observation: Observation, ingredients: Sequence[str] = ()) -> Step:
        if not isinstance(observation, str):
            rows = self._frame_rows(locate(observation))
            return self.seen(rows, self._bridge)
        if not observation.strip():
            raise UserError("a step is empty: leave it out, or give its text")
        streams = {self.stream: self._sentences.encode([observation])} if self.task.reads_features else {}
        return Step(observation, join_names(tokenize(observation), self._one_token(ingredients)), streams=streams)

    def _one_token(self, ingredients: Sequence[str]) -> list[str]:
        """The names that the model's training data wrote as one token, as Recipe1M writes `olive_oil`."""
        listed = set(self.task.known_ingredients()).intersection(ingredients)
        return [name for name in listed if not self.task.unknown_words([name.replace(" ", "_")])]

    def seen(self, rows: np.ndarray, bridge: Bridge | None) -> Step:
        """A step of which only its frames' features are known."""
        if len(rows) == 0:
            return Step()
        return Step(streams={self.stream: bridge(rows.mean(0, keepdims=True)) if bridge else rows})

    @cached_property
    def _sentences(self) -> SentenceEncoder:
        if self.info.encoder is None or not self.reads_text:
            raise UserError(
                f"{self.model.ref} reads {self.stream} features that cannot be made from a step's text. "
                "Give it pictures or clips if it was trained on those, or use a model from `raycipe pretrain`"
            )
        return reload_encoder(self.info.encoder, str(self.task.device))

    @cached_property
    def _frames(self) -> FrameEncoder:
        info, device = frame_encoder_of(self.model), str(self.task.device)
        return reload_frame_encoder(info, device) if info else load_frame_encoder(DEFAULT_FRAME_ENCODER, None, device)

    @cached_property
    def _bridge(self) -> Bridge | None:
        offered = StreamInfo(width=self._frames.width, encoder=self._frames.info, mean=[], std=[])
        return bridge_for(self.model, offered, self.model.store)

    def _frame_rows(self, file: Location) -> np.ndarray:
        from raycipe.media.decoder import Decoder, local_video
        from raycipe.media.features import video_features
        from raycipe.media.pictures import read_picture
        from raycipe.media.video import DEFAULT_FPS, BadVideo, Limits, is_video

        if not file.is_file():
            raise UserError(f"there is no picture or clip at {file}")
        encoder = self._frames
        if not is_video(file.name):
            return encoder.encode_frames(read_picture(file, encoder.info)[None])
        trained = self.model.bridge.card.source if self.model.bridge else self.info
        try:
            with local_video(file) as path, Decoder(Limits()) as decoder:
                return video_features(path, decoder, encoder, trained.frame_rate or DEFAULT_FPS).rows
        except BadVideo as error:
            raise UserError(f"cannot use the clip {file}: {error}") from None
