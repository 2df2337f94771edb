"""What is said and when, from a video's sound."""

from raycipe.errors import UserError
from raycipe.media.subtitles import Cue
from raycipe.media.video import SAMPLE_RATE, SoundChunk
from raycipe.media.voice import VoiceDetector, turned_up

DEFAULT_WHISPER = "openai/whisper-tiny"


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
