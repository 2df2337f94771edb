"""The process in which FFmpeg runs. It answers a request with chunks of frames or sound, signs of life or an error."""

import io
import os
import signal
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain, groupby
from math import inf
from multiprocessing.connection import Connection
from time import monotonic, sleep
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter
from PIL import Image

from raycipe.media.video import (
    CHUNK_FRAMES,
    CHUNK_SECONDS,
    MOST_DAMAGED,
    SAMPLE_RATE,
    BadVideo,
    Ending,
    FrameChunk,
    Limits,
    Sampling,
    SoundChunk,
    SubtitleChunk,
    check_length,
)

# FFmpeg goes by content, not by name, and some of its formats are playlists that name other files and URLs.
_CONFINED = {"format_whitelist": "mov,matroska,avi,mpegts,flv", "protocol_whitelist": "none", "enable_drefs": "0"}
_LONGEST_PAUSE = 10
"""Seconds without any packet. FFmpeg's own command takes more for a break in the clock."""

_THUMBNAIL_SIDE = 192
_THUMBNAIL_SECONDS = 2
_HDR = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
_FROM_HDR = VideoReformatter()
"""Kept from video to video, as it takes seconds to set up."""

_CHUNK_SAMPLES = CHUNK_SECONDS * SAMPLE_RATE
_GAP_SECONDS = 0.5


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
    """FFmpeg's cap against frames that would fill the memory. It is above our limit, whose error can name the size."""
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


def sample_sound(
    path: str, until: float | None, limits: Limits, reached: Callable[[float], None]
) -> Iterator[SoundChunk]:
    """A chunk ends when it is full, or where the timestamps jump."""
    with open_container(path, limits) as container:
        number, start, held = 0, 0.0, 0
        pieces = [np.zeros(0, np.float32)]
        track = _Track(container)
        for time, samples in track.pieces():
            expected = start + held / SAMPLE_RATE
            time = expected if time is None or abs(time - expected) < _GAP_SECONDS else max(time, expected)
            check_length(time, limits)
            reached(time)
            if time >= (until or inf):
                break
            if held and (time > expected or held + len(samples) > _CHUNK_SAMPLES):
                yield SoundChunk(number, start, np.concatenate(pieces))
                number, held, pieces = number + 1, 0, []
            start = start if held else time
            pieces.append(samples)
            held += len(samples)
        yield SoundChunk(number, start, np.concatenate(pieces), track.ending(start + held / SAMPLE_RATE))


class _Track:
    """The first sound stream that has a decoder."""

    def __init__(self, container: InputContainer) -> None:
        self.container = container
        self.packets = self.damaged = 0

    def pieces(self) -> Iterator[tuple[float | None, np.ndarray]]:
        # A broadcast goes from stereo to 5.1 and back, and a resampler takes only what it began with.
        for _, frames in groupby(self._frames(), lambda frame: (frame.format.name, frame.layout.name, frame.rate)):
            resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE)
            for frame in chain(frames, [None]):
                for piece in resampler.resample(frame):
                    yield None if piece.time is None else piece.time - origin(self.container), piece.to_ndarray()[0]

    def _frames(self) -> Iterator[av.AudioFrame]:
        if not (streams := self.container.streams.audio):
            return
        if (stream := next((each for each in streams if each.codec_context is not None), None)) is None:
            raise BadVideo("its sound cannot be decoded: the codec is unknown. Convert it to AAC")
        for packet in packets(self.container):
            if packet.stream.index == stream.index:
                self.packets += 1
                try:
                    yield from stream.decode(packet)
                except av.FFmpegError:  # the timestamps show the gap
                    self.damaged += 1

    def ending(self, duration: float) -> Ending:
        is_ruined = self.damaged > max(1, MOST_DAMAGED * self.packets)
        fault = f"{self.damaged} of its sound's {self.packets} packets cannot be decoded" if is_ruined else None
        return Ending(round(duration, 3), self.damaged, fault=fault)


def read_subtitle_track(path: str, limits: Limits, reached: Callable[[float], None]) -> Iterator[SubtitleChunk]:
    """The English one, else one of no stated language, else the first. A forced one has only a few of the lines."""
    with open_container(path, limits) as container:
        streams = [
            stream
            for stream in container.streams.subtitles
            if stream.codec_context is not None and stream.codec_context.codec.text_sub
            if not stream.disposition & Disposition.forced
        ]
        ranks = {"eng": 0, "en": 0, "und": 1}
        stream = min(streams, key=lambda stream: ranks.get(stream.language or "und", 2), default=None)
        events = []
        for packet in packets(container) if stream else ():
            if packet.pts is None:
                continue
            start = float(packet.pts * packet.time_base) - origin(container)
            reached(min(start, limits.max_seconds))
            if stream and packet.stream.index == stream.index:
                end = start + float((packet.duration or 0) * packet.time_base)
                # FFmpeg gives every kind as a line of ASS, whose ninth field is the text.
                lines = (line.ass.decode(errors="replace").split(",", 8)[-1] for line in packet.decode())
                events += [(max(start, 0), max(end, 0), text) for text in lines]
        yield SubtitleChunk(events, Ending(0))


_READERS: dict[str, Any] = {"frames": sample_frames, "sound": sample_sound, "subtitles": read_subtitle_track}
_PULSE_SECONDS = 0.25


class _Pulse:
    """Signs of life for the parent. They stop when the position stops advancing, so a busy loop counts as a hang."""

    def __init__(self, connection: Connection) -> None:
        self.connection, self.position, self.sent = connection, 0.0, monotonic()

    def __call__(self, position: float) -> None:
        if position > self.position and (now := monotonic()) - self.sent > _PULSE_SECONDS:
            self.position, self.sent = position, now
            self.connection.send(None)


def _serve(connection: Connection) -> None:
    connection.send(None)
    while True:
        kind, arguments = connection.recv()
        try:
            for chunk in _READERS[kind](*arguments, _Pulse(connection)):
                connection.send(chunk)
        except BadVideo as error:
            connection.send(error)
        except Exception as error:  # PyAV raises nearly any kind on a damaged file
            connection.send(BadVideo(f"cannot be decoded: {getattr(error, 'strerror', None) or repr(error)}"))


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        sleep(1)
    os._exit(1)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=[os.getppid()], daemon=True).start()
    with suppress(EOFError, ConnectionError):
        _serve(Connection(int(sys.argv[1])))
