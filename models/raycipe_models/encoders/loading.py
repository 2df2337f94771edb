from importlib.metadata import entry_points

from raycipe_models.corpus import EncoderInfo
from raycipe_models.encoders.base import SentenceEncoder
from raycipe_models.encoders.hashing import HashingEncoder
from raycipe_models.errors import UserError


def load_encoder(name: str, revision: str | None = None, device: str = "cpu") -> SentenceEncoder:
    """`hashing`, an entry point of the group `raycipe.encoders`, or a Hugging Face name or folder."""
    if name == "hashing":
        return HashingEncoder()
    for plugin in entry_points(group="raycipe.encoders", name=name):
        return plugin.load()(device=device)
    from raycipe_models.encoders.pretrained import PretrainedEncoder

    return PretrainedEncoder(name, revision, device)


def reload_encoder(info: EncoderInfo, device: str = "cpu") -> SentenceEncoder:
    """The very encoder that made a dataset's or a model's features."""
    encoder = load_encoder(info.name, info.revision, device)
    if encoder.info.revision != info.revision:
        raise UserError(
            f"the encoder {info.name} has changed: the features were made with revision {info.revision}, "
            f"and it is now {encoder.info.revision}. Restore that revision"
        )
    return encoder
