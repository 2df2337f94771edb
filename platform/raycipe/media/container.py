"""Opening a video file with PyAV, and nothing but that file."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition

from raycipe.media.video import BadVideo, Limits, check_length

# FFmpeg goes by content, not by name, and some of its formats are playlists that name other files and URLs.
_CONFINED = {"format_whitelist": "mov,matroska,avi,mpegts,flv", "protocol_whitelist": "none", "enable_drefs": "0"}
_LONGEST_PAUSE = 10
"""Seconds without any packet. FFmpeg's own command takes more for a break in the clock."""


@contextmanager
def open_container(path: str, limits: Limits) -> Iterator[InputContainer]:
    # By descriptor, so that no character of the name means anything to FFmpeg.
    with os.fdopen(os.open(path, os.O_RDONLY), "rb") as file:
        if not file.peek(1):
            raise BadVideo("the file is empty")
        options = _CONFINED | _pixel_cap(limits)
        try:
            container = av.open(file, "r", options=options, metadata_errors="replace")
        except (av.FFmpegError, OSError) as error:
            raise BadVideo(
                f"cannot be decoded: it is truncated, damaged, or not MP4, MOV, MKV, WebM, AVI or MPEG-TS "
                f"({error.strerror})"
            ) from None
        with container:
            check_length(stated_seconds(container) or 0, limits)
            yield container


def picture_stream(container: InputContainer, limits: Limits) -> Any:
    """The largest one that is not cover art."""
    streams = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    if not streams:
        raise BadVideo("the file has sound only, and no picture" if container.streams.audio else "it has no picture")
    if not (known := [stream for stream in streams if stream.codec_context is not None]):
        raise BadVideo("cannot be decoded: its codec is unknown. Convert it to H.264")
    stream = max(known, key=lambda stream: stream.width * stream.height)
    check_size(stream.width, stream.height, limits)
    stream.codec_context.thread_count = 1
    stream.codec_context.options = _pixel_cap(limits)
    return stream


def _pixel_cap(limits: Limits) -> dict[str, str]:
    """Against frames that would fill the memory. It is above the limit, so that the usual refusal can name the size."""
    return {"max_pixels": str(min(4 * limits.max_side**2, 2**31 - 1))}


def origin(container: InputContainer) -> float:
    """The timestamp that a player shows as 0:00."""
    return (container.start_time or 0) / av.time_base


def is_transport_stream(container: InputContainer) -> bool:
    """MPEG-TS states no length, may be cut anywhere, and is joined by putting files end to end."""
    return container.format.name == "mpegts"


def packets(container: InputContainer) -> Iterator[av.Packet]:
    """Of all streams. Where a transport stream's clock starts anew, the timestamps are made to run on."""
    shifts: dict[int, int] = defaultdict(int)
    ends: dict[int, int] = {}
    latest, may_jump = origin(container), is_transport_stream(container)
    for packet in container.demux():
        if may_jump and packet.dts is not None and packet.stream.type in ("video", "audio"):
            index, tick = packet.stream.index, float(packet.time_base)
            stamp = packet.dts + shifts[index]
            if index in ends and not ends[index] * tick - 0.5 < stamp * tick < latest + _LONGEST_PAUSE:
                shifts[index] += ends[index] - stamp
            packet.dts += shifts[index]
            if packet.pts is not None:
                packet.pts += shifts[index]
            ends[index] = packet.dts + (packet.duration or 0)
            latest = max(latest, ends[index] * tick)
        yield packet


def stated_seconds(container: InputContainer) -> float | None:
    """The length that the header promises."""
    name = container.format.name
    if name == "avi" and container.streams.video:
        # FFmpeg shortens the duration of a cut file to fit, but leaves the frame count.
        stream = container.streams.video[0]
        return float(stream.frames * (stream.time_base or 0)) or None
    if not container.duration or is_transport_stream(container):
        return None
    seconds = container.duration / av.time_base
    return seconds - max(origin(container), 0) if name.startswith(("matroska", "flv")) else seconds


def check_size(width: int, height: int, limits: Limits) -> None:
    if max(width, height) > limits.max_side:
        raise BadVideo(
            f"its picture is {width}x{height}, and the limit is {limits.max_side} pixels a side. "
            "Scale it down, or raise the limit (--max-side)"
        )
