"""Small annotation files, and what the readers make of them."""

import json
from collections import Counter

from raycipe.data.options import ReadOptions
from raycipe.data.readers.videos import open_videos
from raycipe.storage.location import locate
from raycipe_models.records import Procedure, Step


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return path


def opened(*paths, **options):
    return open_videos([file for path in paths for file in locate(path).files()], ReadOptions(**options))


def sorted_out(reading):
    """The videos by id, and how often each reason was reported."""
    records = list(reading)
    videos = {record.id: record for record in records if isinstance(record, Procedure)}
    return videos, Counter(record.reason for record in records if not isinstance(record, Procedure))


def read(*paths, **options):
    return sorted_out(opened(*paths, **options)[0].records)


def video(id_, *segments, duration=None):
    return Procedure(id_, [Step("stir", start=start, end=end) for start, end in segments], duration=duration)
