from importlib.metadata import entry_points

from raycipe_models.corpus import EncoderInfo
from raycipe_models.encoders.base import STATIC, SentenceEncoder
from raycipe_models.encoders.frames import DEFAULT_FRAME_ENCODER, FrameEncoder
from raycipe_models.encoders.hashing import HashingEncoder, HashingFrameEncoder
from raycipe_models.encoders.snapshot import Snapshot
from raycipe_models.errors import UserError

WEIGHTLESS = {encoder.info.name: encoder for encoder in (HashingEncoder, HashingFrameEncoder)}


def load_encoder(name: str, revision: str | None = None, device: str = "cpu", *, int8: bool = False) -> SentenceEncoder:
    """`hashing`, an entry point of the group `raycipe.encoders`, or a Hugging Face name or folder.

    `int8` is for a BERT, and other encoders ignore it. `info.is_int8` tells.
    """
    if name in WEIGHTLESS:
        return WEIGHTLESS[name]()
    for plugin in entry_points(group="raycipe.encoders", name=name):
        return plugin.load()(device=device)
    import torch

    from raycipe_models.encoders.clip import ClipEncoder
    from raycipe_models.encoders.pretrained import PretrainedEncoder
    from raycipe_models.encoders.static import StaticEncoder

    snapshot = Snapshot.find(name.removeprefix(STATIC), revision)
    if name.startswith(STATIC):
        return StaticEncoder(PretrainedEncoder(snapshot.name, snapshot.revision, device, torch.float32))
    if {"text_config", "vision_config"} <= snapshot.read_json("config.json").keys():
        return ClipEncoder(snapshot, device)
    return PretrainedEncoder(snapshot.name, snapshot.revision, device, torch.int8 if int8 else None)


def reload_encoder(info: EncoderInfo, device: str = "cpu") -> SentenceEncoder:
    """The very encoder that made a dataset's or a model's features."""
    encoder = load_encoder(info.name, info.revision, device, int8=info.is_int8)
    if encoder.info.revision != info.revision:
        raise UserError(
            f"the encoder {info.name} has changed: the features were made with revision {info.revision}, "
            f"and it is now {encoder.info.revision}. Restore that revision"
        )
    return encoder


def load_frame_encoder(name: str, revision: str | None = None, device: str = "cpu") -> FrameEncoder:
    """As `load_encoder`, for an encoder that also sees pictures."""
    return _seeing(load_encoder(HashingFrameEncoder.info.name if name == "hashing" else name, revision, device))


def reload_frame_encoder(info: EncoderInfo, device: str = "cpu") -> FrameEncoder:
    return _seeing(reload_encoder(info, device))


def _seeing(encoder: SentenceEncoder) -> FrameEncoder:
    if not isinstance(encoder, FrameEncoder):
        raise UserError(
            f"the encoder {encoder.info.name} reads text and no pictures. "
            f"Give a CLIP-like one, such as {DEFAULT_FRAME_ENCODER}"
        )
    return encoder
