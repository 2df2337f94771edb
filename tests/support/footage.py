"""Small videos, written with PyAV."""

import subprocess
from fractions import Fraction

import av
import numpy as np

CODECS = {".webm": "libvpx", ".avi": "mpeg4"}
FORMATS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".webm": "webm", ".avi": "avi"}
FORMATS |= dict.fromkeys([".ts", ".mts", ".m2ts"], "mpegts")


def scene(seed, width=64, height=48):
    """Coloured blocks, other ones for each seed."""
    blocks = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
    return blocks.repeat(height // 3, 0).repeat(width // 4, 1)


def scenes(*seconds, rate=10, first=0):
    """`(time, picture)` for scenes of these lengths."""
    ends = np.cumsum(seconds)
    for index in range(max(1, round(ends[-1] * rate))):
        yield index / rate, scene(first + int(np.searchsorted(ends, index / rate, "right")))


def write_video(path, frames=None, *, rate=10, start=0, rotation=0, sound=None, options=None):
    """`sound` is mono samples at 16 kHz. With `frames=[]` the file has nothing else."""
    frames = iter(scenes(2) if frames is None else frames)
    kind = path.suffix.lower()
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w+b") as file, av.open(file, "w", FORMATS[kind], container_options=options or {}) as output:
        pending = next(frames, None)
        if pending is not None:
            video = output.add_stream(CODECS.get(kind, "libx264"), rate)
            video.height, video.width = pending[1].shape[:2]
            video.codec_context.time_base = Fraction(1, rate if kind == ".avi" else 1000)
            video.codec_context.thread_count = 1
            if rotation:
                video.set_display_rotation(rotation)
        if sound is not None:
            audio = output.add_stream("libopus" if kind == ".webm" else "aac", 16_000, layout="mono")
            frame = av.AudioFrame.from_ndarray(np.asarray(sound, np.float32)[None], "flt", "mono")
            frame.sample_rate, frame.pts, frame.time_base = 16_000, round(start * 16_000), Fraction(1, 16_000)
            output.mux([*audio.encode(frame), *audio.encode()])
        while pending is not None:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pending[1]), "rgb24")
            frame.time_base = video.codec_context.time_base
            frame.pts = round((start + pending[0]) / frame.time_base)
            output.mux(video.encode(frame))
            if (pending := next(frames, None)) is None:
                output.mux(video.encode())
    return path


def write_broadcast(path, *parts):
    """Transport streams end to end. A part is its first timestamp, its scene and its sound's layout, and lasts 2 s."""
    with path.open("wb") as file:
        for start, seed, layout in parts:
            with av.open(file, "w", "mpegts") as output:
                video, audio = output.add_stream("libx264", 10), output.add_stream("ac3", 32_000, layout=layout)
                video.height, video.width = 48, 64
                samples = np.tile(tone(4).astype(np.float32), (audio.layout.nb_channels, 1))
                sound = av.AudioFrame.from_ndarray(samples, "fltp", layout)
                sound.sample_rate, sound.pts, sound.time_base = 32_000, start * 32_000, Fraction(1, 32_000)
                packets = [*audio.encode(sound), *audio.encode()]
                for index in range(20):
                    frame = av.VideoFrame.from_ndarray(scene(seed), "rgb24")
                    frame.pts, frame.time_base = 10 * start + index, Fraction(1, 10)
                    packets += video.encode(frame)
                output.mux(sorted([*packets, *video.encode()], key=lambda packet: packet.dts * packet.time_base))
    return path


def ruin_sound(path):
    """Overwrite every packet of sound in an MP4 file."""
    data = bytearray(path.read_bytes())
    with av.open(path) as container:
        for packet in container.demux(audio=0):
            if packet.size:
                data[packet.pos : packet.pos + packet.size] = b"\x5a" * packet.size
    path.write_bytes(data)
    return path


def write_hdr(path, transfer, level, primaries=9):
    """Half a second of grey at this signal level from 0 to 1, tagged by FFmpeg's numbers."""
    with av.open(path, "w") as output:
        video = output.add_stream("mpeg4", 2)
        video.height, video.width = 48, 64
        planes = np.vstack([np.full((48, 64), round(16 + 219 * level)), np.full((24, 64), 128)]).astype(np.uint8)
        frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
        for tagged in (frame, video.codec_context):
            tagged.colorspace, tagged.color_range, tagged.color_primaries, tagged.color_trc = 9, 1, primaries, transfer
        output.mux([*video.encode(frame), *video.encode()])
    return path


def tone(seconds):
    return 0.3 * np.sin(np.arange(round(seconds * 16_000)) * 0.2)


def spoken(text, folder):
    """In espeak-ng's voice, at 16 kHz."""
    subprocess.run(["espeak-ng", "-s", "140", "-w", folder / "said.wav", text], check=True)
    with av.open(folder / "said.wav") as file:
        resampler = av.AudioResampler("flt", "mono", 16_000)
        return np.hstack([part.to_ndarray()[0] for frame in file.decode() for part in resampler.resample(frame)])


def join_subtitles(video, subtitles, path):
    """A Matroska file with the subtitles as a track."""
    with av.open(video) as pictures, av.open(subtitles) as words, av.open(path, "w") as output:
        tracks = {source: output.add_stream_from_template(source.streams[0]) for source in (pictures, words)}
        for source, track in tracks.items():
            for packet in source.demux(source.streams[0]):
                if packet.size:
                    packet.stream = track
                    output.mux(packet)
