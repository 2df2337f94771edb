import shutil

import numpy as np
import pytest
import torch

from raycipe.media.video import SAMPLE_RATE, SoundChunk
from raycipe.media.whisper import Transcriber, VoiceDetector, turned_up
from tests.support.footage import spoken


def kitchen_sounds(seconds):
    time = np.arange(seconds * SAMPLE_RATE) / SAMPLE_RATE
    noise = np.random.default_rng(1).normal(size=len(time))
    pitch = 220 * 2 ** (np.array([0, 4, 7, 9, 7, 4])[(2 * time).astype(int) % 6] / 12)
    sounds = {
        "silence": 0 * time,
        "hiss": 0.002 * noise,
        "frying": 0.03 * noise**3,
        "music": 0.2 * (1 - 2 * time % 1) * (np.sin(2 * np.pi * pitch * time) + np.sin(4 * np.pi * pitch * time) / 3),
    }
    return {name: sound.astype(np.float32) for name, sound in sounds.items()}


def test_noise_and_music_are_no_voice():
    threads, detector = torch.get_num_threads(), VoiceDetector()
    assert [name for name, sound in kitchen_sounds(5).items() if detector.spans(turned_up(sound))] == []
    assert detector.spans(turned_up(np.zeros(0, np.float32))) == []
    assert torch.get_num_threads() == threads


@pytest.fixture(scope="module")
def transcriber():
    return Transcriber()


@pytest.mark.slow
def test_whisper_says_nothing_of_noise_and_music(transcriber):
    assert [cue for sound in kitchen_sounds(20).values() for cue in transcriber.hear(SoundChunk(0, 0, sound))] == []


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng")
@pytest.mark.parametrize(("loudness", "background"), [(1, "frying"), (0.002, "silence")])
def test_speech_is_heard_at_its_time_over_noise_and_when_faint(transcriber, tmp_path, loudness, background):
    speech = spoken("Now put the water in the pot.", tmp_path)
    sound = 0.2 * kitchen_sounds(25)[background]
    sound[8 * SAMPLE_RATE :][: len(speech)] += loudness * speech
    (cue,) = transcriber.hear(SoundChunk(1, 30, sound))
    assert "water" in cue.text
    assert 37.5 < cue.start < cue.end < 41
