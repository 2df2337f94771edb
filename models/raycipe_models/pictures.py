"""A step's picture as one row of a stream, for models that read pixels and no features."""

import numpy as np

PICTURE_STREAM = "picture"
PICTURE_SIDE = 256
PICTURE_WIDTH = PICTURE_SIDE**2
_SHIFTS = np.array([16, 8, 0])


def picture_row(pixels: np.ndarray) -> np.ndarray:
    """From `[side, side, 3]` uint8. A float32 holds a pixel's 24 bits exactly."""
    return (pixels.astype(np.int32) << _SHIFTS).sum(-1).reshape(1, PICTURE_WIDTH).astype(np.float32)


def picture_of(row: np.ndarray) -> np.ndarray:
    return (row.astype(np.int32).reshape(PICTURE_SIDE, PICTURE_SIDE, 1) >> _SHIFTS & 255).astype(np.uint8)
