"""Frames at a fixed rate, by their timestamps. This runs in the decoder's own process."""

import io
from collections.abc import Callable, Iterator
from dataclasses import replace
from math import inf
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter
from PIL import Image

from raycipe.media.container import (
    check_size,
    is_transport_stream,
    open_container,
    origin,
    packets,
    picture_stream,
    stated_seconds,
)
from raycipe.media.video import CHUNK_FRAMES, MOST_DAMAGED, BadVideo, Ending, FrameChunk, Limits, Sampling, check_length

_THUMBNAIL_SIDE = 192
_THUMBNAIL_SECONDS = 2
_HDR = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
_FROM_HDR = VideoReformatter()
"""Kept from video to video, as it takes seconds to set up."""


def sample_frames(
    path: str, sampling: Sampling, until: float | None, limits: Limits, reached: Callable[[float], None]
) -> Iterator[FrameChunk]:
    with open_container(path, limits) as container:
        timeline = _Timeline(container, limits, reached)
        scaler = _Scaler(sampling, timeline.stream)
        every = max(1, round(_THUMBNAIL_SECONDS * sampling.fps))
        number = 0
        pixels: list[np.ndarray] = []
        thumbnails: dict[int, bytes] = {}
        for index, frame in enumerate(_on_screen(timeline.frames(until or inf), sampling.fps)):
            if len(pixels) == CHUNK_FRAMES:
                yield FrameChunk(number, np.stack(pixels), thumbnails)
                number, pixels, thumbnails = number + 1, [], {}
            pixels.append(scaler.square(frame))
            if index % every == 0:
                thumbnails[index] = scaler.thumbnail(frame)
        ending = replace(timeline.ending(), unconverted_hdr=scaler.unconverted_hdr)
        yield FrameChunk(number, np.stack(pixels), thumbnails, ending)


def _on_screen(frames: Iterator[tuple[av.VideoFrame, float]], fps: float) -> Iterator[av.VideoFrame]:
    """From frames with the time at which each leaves the screen. The shortest video still gives one."""
    taken, frame = 0, None
    for frame, end in frames:
        while (taken + 0.5) / fps < end - 1e-6:
            taken += 1
            yield frame
    if not taken and frame is not None:
        yield frame


class _Timeline:
    """Every frame in order, and whether they add up to the video that the header promised."""

    def __init__(self, container: InputContainer, limits: Limits, reached: Callable[[float], None]) -> None:
        self.container, self.limits, self.reached = container, limits, reached
        self.stream = picture_stream(container, limits)
        self.origin = origin(container)
        self.usual_gap = 1 / float(self.stream.guessed_rate or 25)
        self.packets = self.damaged = 0
        self.end = self.packets_end = self.longest_gap = 0.0
        self.stopped = self.ends_in_a_packet = False

    def frames(self, until: float) -> Iterator[tuple[av.VideoFrame, float]]:
        shown, since = None, 0.0
        for frame in self._decoded():
            check_size(frame.width, frame.height, self.limits)
            time = since + self.usual_gap * (shown is not None) if frame.pts is None else frame.time - self.origin
            time = max(time, since)
            check_length(time, self.limits)
            self.reached(time)
            if shown is not None:
                self.longest_gap = max(self.longest_gap, time - since)
                self.end = min(time, until)
                yield shown, self.end
                if time >= until:
                    self.stopped = True
                    return
            shown, since = frame, time
        if shown is not None:
            self.end = since + (float((shown.duration or 0) * self.stream.time_base) or self.usual_gap)
            check_length(self.end, self.limits)
            yield shown, self.end

    def _decoded(self) -> Iterator[av.VideoFrame]:
        # All streams, as the stated length is that of the longest.
        for packet in packets(self.container):
            if packet.size:
                self.ends_in_a_packet = packet.is_corrupt and not is_transport_stream(self.container)
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                end = float((stamp + (packet.duration or 0)) * packet.time_base) - self.origin
                self.packets_end = max(self.packets_end, end)
                self.reached(min(end, self.limits.max_seconds))
            # An empty packet with a timestamp is a dropped frame, which the decoder would take for the end.
            if packet.stream.index == self.stream.index and (packet.size or packet.dts is None):
                self.packets += 1
                try:
                    yield from self.stream.decode(packet)
                except av.FFmpegError:
                    self.damaged += 1

    def ending(self) -> Ending:
        stated = stated_seconds(self.container) or 0.0
        slack = 0.25 + 0.01 * stated + self.longest_gap
        if not self.stopped and (self.ends_in_a_packet or self.packets_end < stated - slack):
            raise BadVideo(f"the file is truncated: it ends at {self.packets_end:.1f} of {stated:.1f} seconds")
        if not self.end and not self.stream.width:  # FFmpeg forgets a size that it has refused
            raise BadVideo(f"its picture is damaged, or far over the limit of {self.limits.max_side} pixels a side")
        if not self.end:
            raise BadVideo("cannot be decoded: it has no readable frame")
        if self.damaged > max(1, MOST_DAMAGED * self.packets):
            raise BadVideo(f"cannot be decoded: {self.damaged} of its {self.packets} packets are damaged")
        whole = stated or (self.container.duration or 0) / av.time_base
        return Ending(round(self.end, 3), self.damaged, whole if self.stopped and whole else None)


class _Scaler:
    def __init__(self, sampling: Sampling, stream: Any) -> None:
        self.sampling = sampling
        self.pixel_aspect = float(stream.sample_aspect_ratio or 1)
        self.for_encoder, self.for_thumbnail, self.for_hdr = (VideoReformatter() for _ in range(3))
        self.unconverted_hdr = False

    def square(self, frame: av.VideoFrame) -> np.ndarray:
        size = self.sampling.size
        if self.sampling.fit != "crop":
            return self._upright(self.for_encoder, frame, size, size)
        aspect = min(max(self._aspect(frame), 1 / 16), 16)
        pixels = self._upright(self.for_encoder, frame, round(size * max(aspect, 1)), round(size / min(aspect, 1)))
        top, left = ((side - size) // 2 for side in pixels.shape[:2])
        return pixels[top : top + size, left : left + size]

    def thumbnail(self, frame: av.VideoFrame) -> bytes:
        aspect = self._aspect(frame)
        width, height = (max(2, round(_THUMBNAIL_SIDE * min(share, 1))) for share in (aspect, 1 / aspect))
        jpeg = io.BytesIO()
        Image.fromarray(self._upright(self.for_thumbnail, frame, width, height)).save(jpeg, "JPEG", quality=70)
        return jpeg.getvalue()

    def _aspect(self, frame: av.VideoFrame) -> float:
        return frame.width * self.pixel_aspect / frame.height

    def _upright(self, reformatter: VideoReformatter, frame: av.VideoFrame, width: int, height: int) -> np.ndarray:
        """Phones store the picture as the sensor lay, with the turn that a player must give it."""
        scaled = reformatter.reformat(self._in_sdr(frame), width, height, "rgb24", interpolation="BILINEAR", threads=1)
        return np.rot90(scaled.to_ndarray(), round(frame.rotation / 90)).copy()

    def _in_sdr(self, frame: av.VideoFrame) -> av.VideoFrame:
        if frame.color_trc not in _HDR:
            return frame
        # FFmpeg converts every pixel that it is given, so the picture is made small first.
        side = 2 * max(self.sampling.size, _THUMBNAIL_SIDE)
        small = self.for_hdr.reformat(frame, side, side, "yuv444p10le", threads=1)
        try:
            return _FROM_HDR.reformat(
                small,
                format="rgb24",
                dst_color_trc=ColorTrc.IEC61966_2_1,
                dst_color_primaries=ColorPrimaries.BT709,
                threads=1,
            )
        except av.FFmpegError:
            self.unconverted_hdr = True
            return frame
