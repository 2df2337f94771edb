"""The models of a job and the features that they need. All is settled and checked once, before any video is read."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from raycipe.errors import UserError
from raycipe.formats.results import ModelUsed
from raycipe.inference.config import InferConfig
from raycipe.inference.frame_classifier import COMMON_INGREDIENTS
from raycipe.media.video import DEFAULT_FPS
from raycipe.serving.bridge import Bridge
from raycipe.serving.bridging import bridge_for, frame_encoder_of
from raycipe.serving.model import Model, load_all
from raycipe.storage.store import Store
from raycipe_models.corpus import EncoderInfo, StreamInfo
from raycipe_models.encoders.frames import DEFAULT_FRAME_ENCODER, FrameEncoder, sees_frames
from raycipe_models.encoders.hashing import HashingEncoder
from raycipe_models.encoders.loading import load_frame_encoder, reload_frame_encoder
from raycipe_models.task import ROLES

log = logging.getLogger(__name__)

_GUESSABLE_NAMES = 200


@dataclass(frozen=True)
class ModelSet:
    roles: dict[str, Model]
    """By what each predicts."""
    encoder: FrameEncoder | None
    """None for transcripts, and where the features come as files and no encoder is known for them."""
    stream: StreamInfo
    fps: float

    @classmethod
    def of(cls, config: InferConfig, store: Store, loaded: Sequence[Model] = ()) -> Self:
        roles = _by_role(loaded or load_all(config.models, store, config.prompt))
        models, proposer = list(roles.values()), roles.get("next_step")
        if proposer and reads_captions(proposer, config):
            if "caption" not in roles:
                raise UserError(f"{proposer.ref} reads each step's caption here. Add a captioner to --model")
        elif proposer and not ("caption" in roles or proposer.task.can_describe):
            log.warning("warning: %s writes no captions, so they stay empty. Add a captioner to --model", proposer.ref)
        if config.transcripts:
            for model in models:
                if not (model.inputs.listens or (model is proposer and model.inputs.reads_text)):
                    raise UserError(f"{model.ref} reads no speech, and a transcript has no pictures. Give it --videos")
            return cls(roles, None, StreamInfo(width=0, mean=[], std=[]), DEFAULT_FPS)
        if config.features and (looking := [model.ref for model in models if model.task.reads_pictures]):
            raise UserError(f"{looking[0]} looks at pictures, and feature files have none. Give it --videos")
        trained = {model.ref: stream for model in models if (stream := _video_stream(model))}
        from_files = [ref for ref, stream in trained.items() if not sees_frames(stream.encoder)]
        if from_files and config.videos:
            raise UserError(
                f"{from_files[0]} was trained on features that came as files (such as ResNet and flow), and Raycipe "
                "cannot make those from video. Give such files with --features, or use a model that was trained "
                "on text, or on a dataset prepared from videos or stills"
            )
        fps = _frame_rate(config, trained)
        if from_files:
            if len({(s.width, s.space, sees_frames(s.encoder)) for s in trained.values()}) > 1 or config.encoder:
                raise UserError(
                    f"{from_files[0]} reads features from files, which no other encoder makes. Run it alone"
                )
            return cls(roles, None, trained[from_files[0]], fps)
        wanted = {ref: stream.encoder for ref, stream in trained.items() if stream.encoder}
        if proposer and _sees(proposer) and (info := frame_encoder_of(proposer)):
            wanted[proposer.ref] = info
        encoder = _frame_encoder(config.encoder, wanted)
        if config.features and not (wanted or config.encoder):
            log.warning("warning: taking the features to be %s's. If they are not, give --encoder", encoder.info.name)
        return cls(roles, encoder, StreamInfo(width=encoder.width, encoder=encoder.info, mean=[], std=[]), fps)

    @property
    def captioner(self) -> Model | None:
        return self.roles.get("caption")

    @property
    def proposer(self) -> Model | None:
        return self.roles.get("next_step")

    @property
    def used(self) -> list[ModelUsed]:
        captions = self.proposer and self.proposer.task.can_describe and not self.captioner
        parts = {"steps": ["steps"], "caption": ["caption"], "next_step": ["caption", "next"] if captions else ["next"]}
        return [
            ModelUsed.model_validate(
                {"ref": model.ref, "task": model.version.task, "writes": writes}
                | {"sha256": model.version.checksum, "synthetic": model.synthetic}
            )
            for role, writes in parts.items()
            if (model := self.roles.get(role))
        ]

    @property
    def wants_speech(self) -> bool:
        """Without any model, the transcripts are most of the result."""
        return not self.roles or any(model.inputs.listens for model in self.roles.values())

    @property
    def needs_every_frame(self) -> list[str]:
        """The models that were trained on the frames of video files."""
        return [model.ref for model in self.roles.values() if (stream := _video_stream(model)) and stream.frame_rate]

    @property
    def sees_meaning(self) -> bool:
        """Whether frames can be compared with sentences."""
        return self.encoder is not None and not isinstance(self.encoder, HashingEncoder)

    def bridge(self, store: Store, bank_size: int | None) -> Bridge | None:
        sees = self.proposer is not None and self.stream.width and _sees(self.proposer)
        return bridge_for(self.proposer, self.stream, store, bank_size=bank_size) if self.proposer and sees else None

    def guessable_ingredients(self) -> list[str]:
        names: Sequence[str] = self.proposer.ingredient_vocabulary() if self.proposer else []
        if not names and self.captioner:
            task = self.captioner.task
            names = task.known_ingredients() or [n for n in COMMON_INGREDIENTS if not task.unknown_words(n.split())]
        return list(names[:_GUESSABLE_NAMES] if self.proposer or self.captioner else COMMON_INGREDIENTS)


def reads_captions(proposer: Model, config: InferConfig) -> bool:
    """Whether a next-step model is given the steps as text, since it cannot see or there is nothing to see."""
    return not proposer.task.reads_features or (bool(config.transcripts) and not proposer.inputs.listens)


def _sees(proposer: Model) -> bool:
    return proposer.task.reads_features and "speech" not in proposer.task.config.streams


def _by_role(models: Sequence[Model]) -> dict[str, Model]:
    roles: dict[str, Model] = {}
    for model in models:
        if (other := roles.setdefault(model.task.predicts, model)) is not model:
            raise UserError(
                f"{other.ref} and {model.ref} do the same work: each {ROLES[model.task.predicts]}. Give one"
            )
        if model.synthetic:
            log.warning("warning: %s is a demo model, trained on synthetic recipes: expect nonsense", model.ref)
        if "speech" in model.task.config.streams and model.task.assets.streams["speech"].encoder is None:
            raise UserError(
                f"{model.ref} was trained on speech features that came as files, and Raycipe cannot make those "
                "from subtitles or sound. Use a model that was trained on transcripts, or without speech"
            )
    return roles


def _video_stream(model: Model) -> StreamInfo | None:
    """The stream of pictures or video features that the model was trained or bridged on, if any."""
    if model.task.predicts == "caption" and "text" in model.task.config.streams:
        raise UserError(f"{model.ref} was pretrained on text, and cannot see. Run `raycipe finetune` on video first")
    if model.bridge:
        return model.bridge.card.source
    names = [name for name in model.task.config.streams if name not in ("text", "speech")]
    if len(names) > 1:
        raise UserError(f"{model.ref} reads the streams {', '.join(names)}, and a video gives only one besides speech")
    return model.task.assets.streams[names[0]] if names else None


def _frame_rate(config: InferConfig, trained: dict[str, StreamInfo]) -> float:
    rates = {ref: stream.frame_rate for ref, stream in trained.items() if stream.frame_rate}
    fps = config.fps or next(iter(rates.values()), DEFAULT_FPS)
    if config.features and not config.fps:
        log.warning("warning: taking the features to have %g rows a second. If they have not, give --fps", fps)
    for ref, rate in rates.items():
        if rate != fps:
            log.warning("warning: %s was trained on %g frames a second, and gets %g", ref, rate, fps)
    return fps


def _frame_encoder(asked: str | None, wanted: dict[str, EncoderInfo]) -> FrameEncoder:
    if not wanted:
        return load_frame_encoder(asked or DEFAULT_FRAME_ENCODER)
    (ref, info), *others = wanted.items()
    for other_ref, other in others:
        if other != info:
            raise UserError(
                f"{ref} reads frames from {info.name} at {info.revision}, and {other_ref} from {other.name} at "
                f"{other.revision}. Run each by itself, with an --out of its own"
            )
    if asked and asked != info.name and load_frame_encoder(asked).info != info:
        raise UserError(f"{ref} was trained on frames from {info.name}, and cannot read {asked}'s. Leave out --encoder")
    return reload_frame_encoder(info)
