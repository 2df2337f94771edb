"""What is said and when, from a video's sound. Silero's detector finds the speech, and Whisper transcribes it."""

import warnings

import numpy as np

from raycipe.errors import UserError
from raycipe.media.video import SAMPLE_RATE, SoundChunk
from raycipe_models.records import Cue

_USUAL_LEVEL = 0.05
_LOWEST_LEVEL = 2e-4

DEFAULT_WHISPER = "openai/whisper-tiny"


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


class Transcriber:
    """A Whisper model of `transformers`, by name or folder."""

    def __init__(self, name: str = DEFAULT_WHISPER, device: str = "cpu") -> None:
        import torch
        import transformers

        transformers.utils.logging.set_verbosity_error()
        transformers.utils.logging.disable_progress_bar()
        try:
            self.processor = transformers.WhisperProcessor.from_pretrained(name)
            model = transformers.WhisperForConditionalGeneration.from_pretrained(name, dtype=torch.float32)
        except (OSError, ValueError, TypeError) as error:
            raise UserError(
                f"cannot load or download the Whisper model {name!r}: {str(error).splitlines()[0]} "
                "Check the name and the connection, or give a folder that holds the model"
            ) from None
        self.model = model.eval().to(device)
        self.detector = VoiceDetector()

    def hear(self, chunk: SoundChunk) -> list[Cue]:
        """Whisper makes words up for noise and music, so only those that fall on a voice are kept."""
        samples = turned_up(chunk.samples)
        if not (voiced := self.detector.spans(samples)):
            return []
        heard = self.processor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt", return_attention_mask=True).to(
            self.model.device
        )
        output = self.model.generate(**heard, return_timestamps=True, return_segments=True)
        cues = []
        for segment in output["segments"][0]:
            text = self.processor.decode(segment["tokens"], skip_special_tokens=True).strip()
            start, end = float(segment["start"]), float(segment["end"])
            spoken = [(max(start, first), min(end, last)) for first, last in voiced if first < end and start < last]
            if text and spoken:
                cues.append(Cue(round(chunk.start + spoken[0][0], 2), round(chunk.start + spoken[-1][1], 2), text))
        return cues
