"""The one way from ingredient lines, text, speech, pictures, clips or a dataset's features to what a model reads."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from raycipe.data.readers.ingredients import ingredient_names
from raycipe.data.text_columns import TEXT_STREAMS, vector_column
from raycipe.errors import UserError
from raycipe.media.pictures import PICTURE_SUFFIXES, read_picture
from raycipe.media.video import DEFAULT_FPS, VIDEO_SUFFIXES, BadVideo, Limits, is_video
from raycipe.serving.bridge import Bridge, differ_in_precision
from raycipe.serving.bridging import bridge_for, frame_encoder_of
from raycipe.storage.location import Location, locate
from raycipe_models.corpus import StreamInfo
from raycipe_models.encoders.base import SentenceEncoder
from raycipe_models.encoders.frames import DEFAULT_FRAME_ENCODER, FrameEncoder, sees_frames
from raycipe_models.encoders.loading import load_frame_encoder, reload_encoder, reload_frame_encoder
from raycipe_models.pictures import PICTURE_STREAM, PICTURE_WIDTH
from raycipe_models.records import STREAM_PREFIX, Procedure, Step, to_table
from raycipe_models.task import AnyTask
from raycipe_models.text.tokens import join_names, tokenize

if TYPE_CHECKING:
    from raycipe.serving.model import Model

log = logging.getLogger(__name__)

Observation = str | PathLike[str] | Location
"""A string is a step's text. A path is a picture or a clip of it."""
Ingredients = str | Iterable[str]
"""One string lists them with commas or line breaks."""
Observations = Observation | Iterable[Observation]

_MEDIA_SUFFIXES = (*PICTURE_SUFFIXES, *VIDEO_SUFFIXES)
_PATH = re.compile(r"(\w+://|~?/|\.\.?/|[A-Za-z]:\\)\S+")


def ingredient_lines(given: Ingredients) -> list[str]:
    if isinstance(given, str):
        return re.split(r"[,\n]", given)
    lines: list[Any] = list(given) if isinstance(given, Iterable) and not isinstance(given, Mapping) else [given]
    for line in lines:
        if not isinstance(line, str):
            raise UserError(
                f"an ingredient must be a string, not {line!r:.80}. For several recipes at once, use predict_many"
            )
    return lines


def observations(given: Observations) -> list[Observation]:
    """A string is never opened as a file, so that a server's client cannot make it read one."""
    steps = list(given) if isinstance(given, Iterable) and not isinstance(given, str | Mapping) else [given]
    for step in steps:
        if not isinstance(step, str | PathLike | Location):
            raise UserError(f"a step must be its text, or the Path of a picture or clip, not {step!r:.80}")
        if isinstance(step, str) and not step.strip():
            raise UserError("a step is empty: leave it out, or give its text")
        if isinstance(step, str) and (step.strip().lower().endswith(_MEDIA_SUFFIXES) or _PATH.fullmatch(step.strip())):
            raise UserError(
                f"the step {step!r:.200} looks like a file, but a string is read as a sentence. Give a picture or clip "
                "as a pathlib.Path, or with --picture or --clip"
            )
    return steps  # type: ignore[return-value]


class OwnPrecision:
    """Encodes a dataset's text again where it was prepared in another precision than the task was trained on."""

    def __init__(self, task: AnyTask, offered: Mapping[str, StreamInfo], streams: Sequence[str]) -> None:
        """`streams` are the dataset's names for the task's own."""
        trained = dict(zip(streams, (task.assets.streams[name] for name in task.config.streams), strict=True))
        self.encoders = {
            name: reload_encoder(info.encoder, str(task.device))
            for name, info in trained.items()
            if task.reads_features and info.encoder and name in offered and differ_in_precision(info, offered[name])
        }

    def __call__(self, records: pa.Table) -> pa.Table:
        for name, encoder in self.encoders.items():
            index = records.schema.get_field_index(STREAM_PREFIX + name)
            vectors = vector_column(records[TEXT_STREAMS[name]], encoder)
            records = records.set_column(index, records.field(index), vectors)
        return records


class Inputs:
    """Loads each encoder when it is first needed."""

    def __init__(self, model: "Model") -> None:
        self.model, self.task = model, model.task
        self.streams = {name: self.task.assets.streams[name] for name in self.task.config.streams}
        self._sentence_encoders: dict[str, SentenceEncoder] = {}
        self._ready: dict[tuple[str, str], np.ndarray] = {}

    @property
    def reads_text(self) -> bool:
        return self.task.reads_words or self._text_stream is not None

    @property
    def listens(self) -> bool:
        """To speech, as features or as words."""
        return "speech" in self.streams or self.task.reads_transcripts

    def ingredients(self, lines: Ingredients, warn: bool = True) -> list[str]:
        """Each line as a name that the model knows: as given, else without amounts, else in the singular or plural."""
        task, names = self.task, []
        # A captioner copies words from the list, so it always gets bare names.
        as_given = set(task.known_ingredients() if task.predicts == "next_step" else ())
        for line in filter(None, (line.strip().lower() for line in ingredient_lines(lines) if task.reads_ingredients)):
            for name in [line] if line in as_given else ingredient_names(line) or [line]:
                forms = [name, f"{name}s", f"{name}es", name.removesuffix("s"), name.removesuffix("es")]
                names.append(next((form for form in forms if not task.unknown_ingredients([form])), name))
        if warn and (unknown := task.unknown_ingredients(names)):
            fate = "can only copy" if task.copies_ingredients else "ignores"
            log.warning("%s does not know these ingredients, and %s them: %s", self.model.ref, fate, ", ".join(unknown))
        return names

    def step(self, observation: Observation, ingredients: Sequence[str] = ()) -> Step:
        """From its text, or from a file with its picture or clip."""
        if not isinstance(observation, str):
            if not self.streams:
                raise UserError(f"{self.model.ref} reads only words: give each step's text, and no picture or clip")
            return self.seen(self._frame_rows(locate(observation)), self._bridge)
        if not self.reads_text:
            raise UserError(
                f"{self.model.ref} reads {' and '.join(self.streams)} features that cannot be made from a step's text. "
                "Give it pictures or clips if it was trained on those, or use a model from `raycipe pretrain`"
            )
        stream = self._text_stream if self.task.reads_features else None
        streams = {stream: self._encoded(stream, observation)} if stream else {}
        return Step(observation, join_names(tokenize(observation), self._one_token(ingredients)), streams=streams)

    def seen(self, rows: np.ndarray, bridge: Bridge | None) -> Step:
        """A step of which only its rows of features are known."""
        if len(rows) == 0 or not (name := self._clip_stream or next(iter(self.streams), None)):
            return Step()
        if bridge:
            rows = bridge(rows.mean(0, keepdims=True))
        elif (
            self.task.predicts == "caption"
            and sees_frames((info := self.streams[name]).encoder)
            and not info.frame_rate
        ):
            rows = rows[[np.argmax(rows @ rows.mean(0))]]  # it was trained on stills, so it gets the most typical frame
        return Step(streams={name: rows})

    def filmed(self, rows: np.ndarray, transcript: str | None, bridge: Bridge | None) -> Step:
        """A step of a video, from its frames' features and what is said in it."""
        step = self.seen(rows, bridge) if self._clip_stream else Step()
        step.transcript = transcript
        if transcript and "speech" in self.streams:
            step.streams["speech"] = self._encoded("speech", transcript)
        return step

    def record(self, ingredients: list[str], steps: list[Step]) -> pa.Table:
        id_ = "query" if self.task.predicts == "next_step" else "video"  # a record's id seeds its draws
        widths = {name: info.width for name, info in self.streams.items()}
        if self.task.reads_pictures:
            widths[PICTURE_STREAM] = PICTURE_WIDTH
        return to_table([Procedure(id_, steps, ingredients)], widths)

    def from_dataset(self, records: pa.Table, streams: Sequence[str], bridge: Bridge | None) -> pa.Table:
        """Prepared records, whose `streams` stand for the model's own, in their order."""
        names = {STREAM_PREFIX + theirs: STREAM_PREFIX + own for theirs, own in zip(streams, self.streams, strict=True)}
        records = records.rename_columns([names.get(column, column) for column in records.column_names])
        return bridge.carry(records, "text", "text") if bridge else records

    @property
    def _clip_stream(self) -> str | None:
        return next((name for name in self.streams if name != "speech"), None)

    @property
    def _text_stream(self) -> str | None:
        return next((name for name, info in self.streams.items() if info.encoder and name != "video"), None)

    @contextmanager
    def encoding_together(self, sentences: Iterable[str]) -> Iterator[None]:
        """Within the block, `step` finds these sentences' vectors ready, made in one call of the encoder."""
        stream, ready = self._text_stream if self.task.reads_features else None, {}
        if stream and (distinct := list(dict.fromkeys(sentences))):
            ready = {
                (stream, text): row[None]
                for text, row in zip(distinct, self._encoder(stream).encode(distinct), strict=True)
            }
        self._ready = ready
        try:
            yield
        finally:
            self._ready = {}

    def _encoded(self, stream: str, text: str) -> np.ndarray:
        ready = self._ready.get((stream, text))
        return self._encoder(stream).encode([text]) if ready is None else ready

    def _encoder(self, stream: str) -> SentenceEncoder:
        if stream not in self._sentence_encoders:
            info = self.streams[stream].encoder
            assert info is not None
            self._sentence_encoders[stream] = reload_encoder(info, str(self.task.device))
        return self._sentence_encoders[stream]

    def _one_token(self, ingredients: Sequence[str]) -> list[str]:
        """The names that the model's training data wrote as one token, as Recipe1M writes `olive_oil`."""
        listed = set(self.task.known_ingredients()).intersection(ingredients)
        return [name for name in listed if not self.task.unknown_words([name.replace(" ", "_")])]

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

        if not file.is_file():
            raise UserError(f"there is no picture or clip at {file}")
        encoder = self._frames
        if not is_video(file.name):
            return encoder.encode_frames(read_picture(file, encoder.info)[None])
        trained = self.model.bridge.card.source if self.model.bridge else self.streams.get(self._clip_stream or "")
        try:
            with local_video(file) as path, Decoder(Limits()) as decoder:
                return video_features(path, decoder, encoder, (trained and trained.frame_rate) or DEFAULT_FPS).rows
        except BadVideo as error:
            raise UserError(f"cannot use the clip {file}: {error}") from None
