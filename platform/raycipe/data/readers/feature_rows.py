"""Which rows of a video's features belong to each of its steps."""

from collections.abc import Iterator
from math import ceil, floor

import numpy as np

from raycipe.data.readers.annotations import VIDEO_STREAM, step_place
from raycipe.data.readers.base import Adjusted
from raycipe.data.readers.segments import has_footage, span
from raycipe_models.records import Procedure

# Extractors lose a row or two at the end of a video, which is no cause to report its last step.
_SPARE_ROWS = 2


def clip_rows(start: float, end: float, row_seconds: float, rows: int) -> slice:
    """SVPC's rule: from the row at or before the start to the row at or after the end, and at least two."""
    last = min(ceil(end / row_seconds), rows - 1)
    first = min(floor(start / row_seconds), last - 1)
    return slice(max(first, 0), last + 1)


def deal_step_rows(video: Procedure, rows: np.ndarray) -> None:
    for index, step in enumerate(video.steps):
        if has_footage(step):
            step.streams[VIDEO_STREAM] = rows[index : index + 1]


def deal_frame_rows(video: Procedure, rows: np.ndarray, row_seconds: float) -> Iterator[Adjusted]:
    covered = (len(rows) + _SPARE_ROWS) * row_seconds
    for index, step in enumerate(video.steps):
        if not has_footage(step):
            continue
        start, end = span(step)
        if start >= covered:
            yield Adjusted("segment_outside_features", step_place(video, index))
            continue
        if end > covered:
            yield Adjusted("segment_clipped_to_features", step_place(video, index))
        # A copy, so that the rest of the video can be freed.
        step.streams[VIDEO_STREAM] = rows[clip_rows(start, end, row_seconds, len(rows))].copy()
