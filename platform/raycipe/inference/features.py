"""What is known of a video when its turn comes to be described: features, thumbnails and speech."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np

from raycipe.data.readers.feature_files import BadFeatures, FeatureFiles
from raycipe.errors import UserError
from raycipe.inference.archive import Video
from raycipe.inference.cache import THUMBNAIL, Track
from raycipe.media.features import TimedFeatures
from raycipe.media.key_frames import KeyFrames
from raycipe.media.video import BadVideo, Ending, Limits, check_length


@dataclass
class VideoFeatures:
    features: TimedFeatures
    ending: Ending
    track: Track | None = None
    pictured: list[int] = field(default_factory=list)
    """The rows that have a thumbnail."""

    def thumbnails(self, spans: Sequence[slice]) -> dict[int, bytes]:
        """For each span of rows that has one, the nearest to its middle. Read apart, so that no others are held."""
        chosen = {}
        for step, span in enumerate(spans):
            if inside := [row for row in self.pictured if span.start <= row < span.stop]:
                chosen[step] = f"{THUMBNAIL}{inside[len(inside) // 2]}"
        found: dict[int, bytes] = {}
        for _, arrays in self.track.read() if self.track and chosen else ():
            found |= {step: arrays[name].tobytes() for step, name in chosen.items() if name in arrays}
        return found


def cached_features(track: Track, fps: float) -> VideoFeatures:
    parts, pictured, ending = defaultdict(list), [], None
    for about, arrays in track.read():
        for name, array in arrays.items():
            if name.startswith(THUMBNAIL):
                pictured.append(int(name.removeprefix(THUMBNAIL)))
            else:
                parts[name].append(array)
        ending = about.ending
    assert ending is not None
    whole = {name: np.concatenate(arrays) for name, arrays in parts.items()}
    rows, keys = whole.pop("rows"), KeyFrames(**whole) if whole else None
    rows = rows.repeat(keys.lengths, axis=0) if keys else rows
    return VideoFeatures(TimedFeatures(rows, fps, ending.duration, keys=keys), ending, track, pictured)


def features_from_file(video: Video, fps: float, width: int, limits: Limits) -> VideoFeatures:
    files = [video.file, *filter(None, [video.flow])]
    try:
        with ExitStack() as stack:
            found = FeatureFiles(video.file.parent, files, stack).read(video.plain_name.rpartition(".")[0])
    except (BadFeatures, UserError) as error:
        raise BadVideo(str(error)) from None
    if found is None or found.rows.shape[1] != width:
        has = f"rows {found.rows.shape[1]} wide" if found else "no features"
        raise BadVideo(f"it has {has}, and the model needs rows {width} wide. Use the encoder that it was trained with")
    duration = len(found.rows) / fps
    check_length(duration, limits)
    return VideoFeatures(TimedFeatures(found.rows, fps, duration), Ending(duration))
