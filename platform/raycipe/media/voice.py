"""When someone speaks, by Silero's voice activity detector."""

import warnings

import numpy as np

from raycipe.media.video import SAMPLE_RATE

_USUAL_LEVEL = 0.05
_LOWEST_LEVEL = 2e-4


def turned_up(samples: np.ndarray) -> np.ndarray:
    """The detector misses faint speech and Whisper garbles it, so a quiet recording is brought to a usual level."""
    level = float(samples.std()) if len(samples) else 0
    return samples * (_USUAL_LEVEL / min(max(level, _LOWEST_LEVEL), _USUAL_LEVEL))


class VoiceDetector:
    def __init__(self) -> None:
        import torch

        threads = torch.get_num_threads()
        import silero_vad

        torch.set_num_threads(threads)  # the import sets it to 1
        with warnings.catch_warnings(action="ignore"):  # PyTorch warns of TorchScript, in which the model comes
            self._model = silero_vad.load_silero_vad()

    def spans(self, samples: np.ndarray) -> list[tuple[float, float]]:
        """In seconds."""
        import torch
        from silero_vad import get_speech_timestamps

        if not samples.any():
            return []
        found = get_speech_timestamps(torch.from_numpy(samples), self._model, sampling_rate=SAMPLE_RATE)
        return [(span["start"] / SAMPLE_RATE, span["end"] / SAMPLE_RATE) for span in found]
