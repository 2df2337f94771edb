"""Deciding how a model is to read video features: directly, through a bridge, or not at all."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from raycipe.data.dataset import Dataset, load_dataset
from raycipe.errors import UserError
from raycipe.serving.bank import Sentences, bank_vectors, can_fill, carried_sentences, own_dataset
from raycipe.serving.bridge import Bridge, describe, interchangeable, same_space
from raycipe.storage.location import locate
from raycipe.storage.store import Store, StoreLike, open_store
from raycipe_models.corpus import EncoderInfo, StreamInfo
from raycipe_models.encoders.frames import sees_frames
from raycipe_models.settings import Settings

if TYPE_CHECKING:
    from raycipe.serving.model import Model

_CENTRED_TEMPERATURE, _PLAIN_TEMPERATURE = 0.02, 0.01


class TransferConfig(Settings):
    """How a model trained on text is shown video."""

    method: Literal["memory", "swap"] = "memory"
    temperature: float | None = Field(default=None, gt=0)
    """Of memory projection. None: 0.02 with centring, else 0.01."""
    centre: bool = True
    """Take each modality's mean off before comparing, where the pictures' mean is known."""
    bank_size: int = Field(default=3000, ge=1)
    bank_data: str | None = None
    """The dataset whose training sentences fill the bank. None: the one that the model was trained on."""


def reads_sentences(model: "Model") -> bool:
    """Whether it proposes next steps from text features, and so needs a bridge for video."""
    return model.task.predicts == "next_step" and model.task.config.streams == ("text",)


def frame_encoder_of(model: "Model") -> EncoderInfo | None:
    """The frame encoder that a next-step model is bound to; None if any will do."""
    (stream,) = model.task.config.streams
    own = model.bridge.card.source if model.bridge else model.task.assets.streams[stream]
    if sees_frames(own.encoder):
        return own.encoder
    if reads_sentences(model) and model.bridge is None:
        return None
    raise UserError(f"{model.ref} reads {stream} features that are {describe(own)}, which cannot be made from frames")


def bridge_for(
    model: "Model",
    offered: StreamInfo,
    store: StoreLike = None,
    data: Dataset | None = None,
    bank_size: int | None = None,
) -> Bridge | None:
    """The model's own bridge, else memory projection without statistics; None if it was trained on such video."""
    (stream,) = model.task.config.streams
    if reads_sentences(model) and model.bridge is None:
        unmeasured = offered.model_copy(update={"mean": [], "std": [], "frame_rate": None})
        config = TransferConfig(bank_size=bank_size) if bank_size else TransferConfig()
        return build_bridge(model, unmeasured, config, open_store(store), data)
    own = model.bridge.card.source if model.bridge else model.task.assets.streams[stream]
    if not interchangeable(own, offered):
        raise UserError(f"{model.ref} reads features that are {describe(own)}, but these are {describe(offered)}")
    return model.bridge


def build_bridge(
    model: "Model", video: StreamInfo, config: TransferConfig, store: Store, data: Dataset | None = None
) -> Bridge:
    """`video.mean` is empty where no statistics are known. `data` is where `video` comes from, if from a dataset."""
    if not (reads_sentences(model) and model.task.reads_features):
        raise UserError(
            f"{model.ref} has no zero-shot video mode, which takes a next-step model trained on text features. "
            "Fine-tune it on the video instead: raycipe finetune --stream video"
        )
    if not sees_frames(video.encoder) and video.space is None:
        raise UserError(
            f"the video features ({describe(video)}) are not known to share a space with any text, so zero-shot use "
            f"of {model.ref} would give noise. Fine-tune on them (raycipe finetune --stream video), or if they are "
            "aligned with text, prepare them with --text-features and --feature-space"
        )
    text = model.task.assets.streams["text"]
    if config.method == "swap":
        if not same_space(text, video):
            raise UserError(
                f"the swap needs one space, but {model.ref} was trained on text that is {describe(text)}, and the "
                f"video is {describe(video)}. Use --method memory, or train with the frame encoder as --encoder"
            )
        if not video.mean:
            raise UserError("the swap standardises video with its own statistics: give --data a dataset with video")
        return Bridge.swap(video, text)
    source = _bank_source(model, video, config, store, data)
    keys, values = bank_vectors(source, video, text, config.bank_size, store)
    centre = config.centre and bool(video.mean)
    temperature = config.temperature or (_CENTRED_TEMPERATURE if centre else _PLAIN_TEMPERATURE)
    return Bridge.memory(video, keys, values, temperature, centre, source.name)


def _bank_source(
    model: "Model", video: StreamInfo, config: TransferConfig, store: Store, data: Dataset | None
) -> Dataset | Sentences:
    if config.bank_data:
        return load_dataset(config.bank_data, store)
    folder = locate(model.ref) if "/" in model.ref else None
    own = own_dataset(model.version, store) or carried_sentences(model.version, store, folder)
    if own and (can_fill(own, video) or data is None):
        return own
    if data and data.size("train"):
        return data
    raise UserError(
        f"{model.ref} sees video through a bank of training sentences, but its dataset {model.version.lineage.dataset} "
        f"is not in {store}. Export it again from the store that has it, or take the sentences of another dataset: "
        f"raycipe transfer --model {model.ref} --bank-data DATASET"
    )
