"""What is said and when, from a video's sound."""

from pathlib import Path

import numpy as np

from raycipe.errors import UserError
from raycipe.media.decoder import Decoder
from raycipe.media.subtitles import Cue
from raycipe.media.video import SAMPLE_RATE, SoundChunk

DEFAULT_WHISPER = "openai/whisper-tiny"
_SILENCE = 1e-3
"""Whisper makes words up for sound that never gets louder than this."""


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

    def hear(self, chunk: SoundChunk) -> list[Cue]:
        if not len(chunk.samples) or np.abs(chunk.samples).max() < _SILENCE:
            return []
        seconds = len(chunk.samples) / SAMPLE_RATE
        heard = self.processor(
            chunk.samples, sampling_rate=SAMPLE_RATE, return_tensors="pt", return_attention_mask=True
        ).to(self.model.device)
        output = self.model.generate(**heard, return_timestamps=True, return_segments=True)
        cues = []
        for segment in output["segments"][0]:
            text = self.processor.decode(segment["tokens"], skip_special_tokens=True).strip()
            start, end = float(segment["start"]), min(float(segment["end"]), seconds)
            if text and start < end:
                cues.append(Cue(round(chunk.start + start, 2), round(chunk.start + end, 2), text))
        return cues

    def transcribe(self, path: Path, decoder: Decoder) -> list[Cue]:
        """Empty for a video without sound."""
        return [cue for chunk in decoder.sound(path) for cue in self.hear(chunk)]
