import os
import select
import signal
import socket
from dataclasses import dataclass

import numpy as np
import pytest

from raycipe.errors import UserError
from raycipe.media import decoder as decoder_module
from raycipe.media.decoder import Decoder, local_video
from raycipe.media.features import TimedFeatures
from raycipe.media.video import CHUNK_FRAMES, BadVideo, Limits, Sampling
from raycipe.storage.disk import DiskLocation
from tests.support.footage import ruin_sound, scene, scenes, tone, write_broadcast, write_hdr, write_video

SAMPLING = Sampling(fps=2, size=12)
KINDS = [".mp4", ".MOV", ".mkv", ".WebM", ".avi"]


@pytest.fixture(scope="module")
def decoder():
    with Decoder() as decoder:
        yield decoder


def seen(decoder, path, sampling=SAMPLING):
    """Which scene each sampled frame shows, and the duration."""
    chunks = list(decoder.frames(path, sampling))
    pixels = np.concatenate([chunk.pixels for chunk in chunks]).astype(float)
    known = np.stack([scene(seed, 12, 12) for seed in range(5)])
    errors = np.abs(pixels[:, None] - known).mean((2, 3, 4))
    assert errors.min(1).max() < 35
    return errors.argmin(1).tolist(), chunks[-1].ending.duration


def noise(seconds):
    generator = np.random.default_rng(0)
    return ((index / 10, generator.integers(0, 256, (48, 64, 3), np.uint8)) for index in range(seconds * 10))


@pytest.mark.parametrize("kind", [*KINDS, ".MTS"])
def test_every_container_gives_the_same_frames(decoder, tmp_path, kind):
    shown, duration = seen(decoder, write_video(tmp_path / f"a{kind}", scenes(1, 2)))
    assert shown == [0, 0, 1, 1, 1, 1]
    assert duration == pytest.approx(3, abs=0.11)


@pytest.mark.parametrize("kind", [".mp4", ".mkv"])
def test_times_count_from_the_start_that_a_player_shows(decoder, tmp_path, kind):
    path = write_video(tmp_path / f"a{kind}", scenes(1, 2), start=20_000, sound=tone(3))
    shown, duration = seen(decoder, path)
    assert shown == [0, 0, 1, 1, 1, 1]
    assert duration == pytest.approx(3, abs=0.2)
    assert next(decoder.sound(path)).start < 0.2


@pytest.mark.parametrize("kind", [".mp4", ".mkv", ".avi"])
def test_a_variable_frame_rate_goes_by_time(decoder, tmp_path, kind):
    times = [0, 0.1, 0.2, 0.3, 0.4, 0.5, 2.5, 3.0, 3.1, 3.2, 3.3, 3.4]
    frames = [(time, scene(0 if time < 0.5 else 1 if time < 3 else 2)) for time in times]
    assert seen(decoder, write_video(tmp_path / f"a{kind}", frames))[0][:7] == [0, 1, 1, 1, 1, 1, 2]


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_phone_video_is_turned_upright(decoder, tmp_path, rotation):
    lying = [(time, np.rot90(picture, -rotation // 90)) for time, picture in scenes(1, first=3)]
    assert seen(decoder, write_video(tmp_path / "a.mov", lying, rotation=rotation))[0] == [3, 3]


@pytest.mark.parametrize("kind", KINDS)
def test_a_single_frame_is_a_video(decoder, tmp_path, kind):
    shown, duration = seen(decoder, write_video(tmp_path / f"a{kind}", scenes(0.1)))
    assert shown == [0]
    assert 0 < duration < 0.25


def test_cropping_keeps_the_middle(decoder, tmp_path):
    picture = np.zeros((32, 96, 3), np.uint8)
    picture[:, 28:68] = 255
    path = write_video(tmp_path / "a.mp4", [(0, picture)])
    assert next(decoder.frames(path, Sampling(2, 16, "crop"))).pixels.min() > 200
    assert next(decoder.frames(path, Sampling(2, 16))).pixels.min() < 50


def test_a_long_video_comes_in_bounded_chunks_and_can_be_left_early(decoder, tmp_path):
    path = write_video(tmp_path / "a.mp4", scenes(70, rate=1), rate=1)
    chunks = list(decoder.frames(path, SAMPLING))
    assert [len(chunk.pixels) for chunk in chunks[:2]] == [CHUNK_FRAMES, CHUNK_FRAMES]
    assert [chunk.ending is not None for chunk in chunks] == [False, False, True]
    assert chunks[1].thumbnails[CHUNK_FRAMES].startswith(b"\xff\xd8")
    (beginning,) = decoder.frames(path, SAMPLING, until=5)
    assert (len(beginning.pixels), beginning.ending.cut_from) == (10, pytest.approx(70, abs=1))
    next(decoder.frames(path, SAMPLING))
    assert seen(decoder, write_video(tmp_path / "b.mp4", scenes(1, first=2)))[0] == [2, 2]


def test_sound_comes_in_chunks_and_may_outlast_the_picture(decoder, tmp_path):
    path = write_video(tmp_path / "a.mkv", scenes(2), sound=tone(35))
    first, second = decoder.sound(path)
    assert second.start == pytest.approx(30, abs=0.2)
    assert second.ending.duration == pytest.approx(35, abs=0.3)
    assert first.samples.std() == pytest.approx(tone(1).std(), rel=0.1)
    assert seen(decoder, path)[0] == [0] * 4
    (silence,) = decoder.sound(write_video(tmp_path / "b.mp4"))
    assert not len(silence.samples)


@pytest.mark.parametrize("second_start", [102, 100, 5, 40_000])
def test_a_transport_stream_may_change_its_clock_and_its_sounds_layout(decoder, tmp_path, second_start):
    path = write_broadcast(tmp_path / "a.ts", (100, 0, "stereo"), (second_start, 1, "5.1(side)"))
    shown, duration = seen(decoder, path)
    assert (shown, duration) == ([0] * 4 + [1] * 4, pytest.approx(4, abs=0.2))
    (sound,) = decoder.sound(path)
    assert (sound.ending.duration, sound.ending.fault) == (pytest.approx(4, abs=0.2), None)
    assert min(sound.samples[:16_000].std(), sound.samples[-16_000:].std()) > 0.1


def test_a_transport_stream_may_end_anywhere(decoder, tmp_path):
    path = write_broadcast(tmp_path / "a.ts", (1, 0, "stereo"))
    os.truncate(path, int(path.stat().st_size * 0.8))
    assert seen(decoder, path)[0][:2] == [0, 0]


def test_sound_that_cannot_be_decoded_says_so(decoder, tmp_path):
    (chunk,) = decoder.sound(ruin_sound(write_video(tmp_path / "a.mp4", sound=tone(2))))
    assert "packets cannot be decoded" in chunk.ending.fault
    (tmp_path / "empty.mp4").touch()
    assert [chunk.ending.fault for chunk in decoder.sound(tmp_path / "empty.mp4")] == ["the file is empty"]


# BT.2408 puts white at 75% of the HLG signal and at 58% of the PQ signal.
@pytest.mark.parametrize(("transfer", "white"), [(18, 0.75), pytest.param(16, 0.58, marks=pytest.mark.slow)])
def test_hdr_white_comes_out_white(decoder, tmp_path, transfer, white):
    (chunk,) = decoder.frames(write_hdr(tmp_path / "a.mp4", transfer, white), SAMPLING)
    assert (chunk.pixels.mean(), chunk.ending.unconverted_hdr) == (pytest.approx(255, abs=6), False)


def test_hdr_that_cannot_be_converted_is_noted(decoder, tmp_path):
    (chunk,) = decoder.frames(write_hdr(tmp_path / "a.mp4", 16, 0.58, primaries=3), SAMPLING)
    assert (chunk.pixels.mean(), chunk.ending.unconverted_hdr) == (pytest.approx(148, abs=3), True)


@pytest.mark.parametrize("kind", [*KINDS, "-fragmented.mp4"])
@pytest.mark.parametrize("kept", [0.3, 0.8])
def test_a_truncated_file_is_refused(decoder, tmp_path, kind, kept):
    options = {"movflags": "frag_keyframe+empty_moov"} if "fragmented" in kind else {}
    path = write_video(tmp_path / f"a{kind}", noise(5), options=options)
    os.truncate(path, int(path.stat().st_size * kept))
    with pytest.raises(BadVideo, match="truncated"):
        list(decoder.frames(path, SAMPLING))


def test_a_little_damage_is_counted_and_much_is_refused(decoder, tmp_path):
    path = write_video(tmp_path / "a.mp4", noise(5))
    whole, middle = path.read_bytes(), path.stat().st_size // 2
    path.write_bytes(whole[:middle] + bytes(middle // 20) + whole[middle + middle // 20 :])
    (chunk,) = decoder.frames(path, SAMPLING)
    assert (len(chunk.pixels), chunk.ending.damaged_packets > 0) == (10, True)
    path.write_bytes(whole[:middle] + bytes(middle // 2) + whole[middle + middle // 2 :])
    with pytest.raises(BadVideo, match="packets are damaged"):
        list(decoder.frames(path, SAMPLING))


def test_files_without_a_picture_are_refused(decoder, tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "text.mp4").write_text("not a video\n" * 100)
    write_video(tmp_path / "sound.mp4", [], sound=tone(1))
    for name, reason in {"empty": "is empty", "text": "cannot be decoded", "sound": "sound only"}.items():
        with pytest.raises(BadVideo, match=reason):
            list(decoder.frames(tmp_path / f"{name}.mp4", SAMPLING))


def test_limits_refuse_before_any_frame(tmp_path):
    long = write_video(tmp_path / "long.mp4", scenes(100, rate=1), rate=1)
    wide = write_video(tmp_path / "wide.mp4", [(0, scene(0, 1024, 768))])
    with Decoder(Limits(max_seconds=90, max_side=100)) as decoder:
        for path, reason in {long: "the limit is 90", wide: "1024x768, and the limit is 100"}.items():
            with pytest.raises(BadVideo, match=reason):
                next(decoder.frames(path, SAMPLING))


def test_a_playlist_opens_neither_files_nor_urls(decoder, tmp_path):
    other = write_video(tmp_path / "other.mp4")
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        playlists = [f"ffconcat version 1.0\nfile '{target}'\n" for target in (other.name, other, url)]
        playlists += [
            f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:2,\n{target}\n#EXT-X-ENDLIST\n"
            for target in (other, url)
        ]
        for playlist in playlists:
            (tmp_path / "list.mp4").write_text(playlist)
            with pytest.raises(BadVideo, match="not MP4"):
                list(decoder.frames(tmp_path / "list.mp4", SAMPLING))
        assert not select.select([server], [], [], 0)[0]


def test_a_crash_or_a_hang_costs_one_file(tmp_path):
    long = write_video(tmp_path / "long.mp4", scenes(200, rate=1), rate=1)
    os.mkfifo(tmp_path / "endless.mp4")
    with Decoder() as decoder:
        chunks = decoder.frames(long, Sampling(2, 128))
        next(chunks)
        os.kill(decoder.start(), signal.SIGKILL)
        with pytest.raises(BadVideo, match="crashed"):
            list(chunks)
        decoder.limits = Limits(stall_seconds=0.3)
        with pytest.raises(BadVideo, match="hung"):
            list(decoder.frames(tmp_path / "endless.mp4", SAMPLING))
        decoder.limits = Limits()
        assert seen(decoder, write_video(tmp_path / "good.mp4"))[0] == [0] * 4


def test_a_read_that_fails_is_tried_again(tmp_path, monkeypatch):
    @dataclass(frozen=True)
    class Flaky(DiskLocation):
        def local_file(self):
            if faults:
                raise faults.pop()
            return super().local_file()

    monkeypatch.setattr(decoder_module, "READ_PAUSES", (0, 0))
    video = Flaky(str(write_video(tmp_path / "a.mp4")))
    faults = [UserError("connection reset"), OSError("stale handle")]
    with local_video(video) as path:
        assert path == video.path
    faults = [UserError("connection reset")] * 3
    with pytest.raises(BadVideo, match="connection reset"), local_video(video):
        pass


@pytest.mark.parametrize(
    ("start", "end", "rows"),
    [(0, 1, [0, 1]), (1, 2.6, [2, 3, 4]), (1.3, 1.4, [2]), (-5, 0.1, [0]), (2.9, 9, [5]), (3, 4, []), (2, 1, [])],
)
def test_the_rows_of_a_step(start, end, rows):
    assert TimedFeatures(np.arange(6)[:, None], 2, 3.0).step_rows(start, end)[:, 0].tolist() == rows
