from abc import abstractmethod

import numpy as np

from raycipe_models.corpus import EncoderInfo
from raycipe_models.encoders.base import SentenceEncoder

DEFAULT_FRAME_ENCODER = "google/siglip2-base-patch16-224"


def sees_frames(info: EncoderInfo | None) -> bool:
    return info is not None and "frame_size" in info.preprocessing


class FrameEncoder(SentenceEncoder):
    """A frozen map from sentences and pictures to vectors of length 1 in one space.

    `info.preprocessing` holds `frame_size` and `frame_fit` (`stretch`, or `crop` to the centre square), so that a
    decoder can size frames without the model.
    """

    def use_float32(self) -> None:
        """From now on, whatever the hardware. Only an encoder with a `precision` is asked."""

    def encode_frames(self, frames: np.ndarray) -> np.ndarray:
        """`[frames, width]` float32, from RGB uint8 `[frames, size, size, 3]`."""
        if not len(frames):
            return np.zeros((0, self.width), np.float32)
        size = self.info.preprocessing["frame_size"]
        if frames.dtype != np.uint8 or frames.shape[1:] != (size, size, 3):
            raise ValueError(f"frames must be uint8 [n, {size}, {size}, 3], not {frames.dtype} {list(frames.shape)}")
        return self._encode_frames(frames)

    @abstractmethod
    def _encode_frames(self, frames: np.ndarray) -> np.ndarray: ...
