import hashlib
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from raycipe_models.corpus import EncoderInfo
from raycipe_models.devices import fastest_dtype
from raycipe_models.encoders.frames import FrameEncoder
from raycipe_models.encoders.snapshot import Snapshot
from raycipe_models.errors import UserError

_BATCH = {"cpu": 8, "cuda": 128}
_SENTENCES_PER_FRAME = 4
_BICUBIC = 3


class ClipEncoder(FrameEncoder):
    """A `transformers` model with a text and a picture tower, such as SigLIP or CLIP. Weights load at first use."""

    def __init__(self, snapshot: Snapshot, device: str = "cpu", dtype: torch.dtype | None = None) -> None:
        self.snapshot, self.device, self.dtype = snapshot, device, dtype or fastest_dtype(device)
        self.batch = _BATCH.get(torch.device(device).type, _BATCH["cpu"])
        config, pixels = snapshot.load("AutoConfig"), snapshot.read_json("preprocessor_config.json")
        # SigLIP reads a sentence at the last of a fixed number of positions, and saw only lower case.
        self.is_siglip = config.model_type.startswith("siglip")
        try:
            self.width = getattr(config, "projection_dim", None) or config.vision_config.hidden_size
            self.max_tokens = config.text_config.max_position_embeddings
            size = config.vision_config.image_size
            mean, std = (pixels[key] for key in ("image_mean", "image_std"))
        except (AttributeError, KeyError) as error:
            raise self._unusable(error) from None
        self.mean, self.std = (255 * torch.tensor(values, device=device).view(-1, 1, 1) for values in (mean, std))
        self.info = EncoderInfo(
            name=snapshot.name,
            revision=snapshot.revision or _files_digest(Path(snapshot.name)),
            preprocessing={
                "frame_size": size,
                "frame_fit": "crop" if pixels.get("do_center_crop") else "stretch",
                "frame_resample": pixels.get("resample", _BICUBIC),
                "normalize": True,
                "max_tokens": self.max_tokens,
            },
        )

    @property
    def precision(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    def use_float32(self) -> None:
        if self.dtype != torch.float32:
            self.dtype = torch.float32
            vars(self).pop("model", None)  # its weights were rounded, so they are loaded again

    def _unusable(self, cause: object) -> UserError:
        return UserError(
            f"{self.snapshot.name!r} is not a CLIP-like encoder of text and square pictures, "
            f"and cannot be used: {cause}"
        )

    @cached_property
    def model(self) -> Any:
        model = self.snapshot.load("AutoModel", dtype=self.dtype)
        if not (hasattr(model, "get_text_features") and hasattr(model, "get_image_features")):
            raise self._unusable(f"{type(model).__name__} lacks a text or a picture tower")
        return model.eval().to(self.device)

    @cached_property
    def tokenizer(self) -> Any:
        return self.snapshot.load("AutoTokenizer")

    def _encode(self, sentences: list[str]) -> np.ndarray:
        model, size, vectors = self.model, self.batch * _SENTENCES_PER_FRAME, []
        for first in range(0, len(sentences), size):
            batch = self.tokenizer(
                [sentence.lower() if self.is_siglip else sentence for sentence in sentences[first : first + size]],
                padding="max_length" if self.is_siglip else "longest",
                truncation=True,
                max_length=self.max_tokens,
                return_attention_mask=not self.is_siglip,
                return_token_type_ids=False,
                return_tensors="pt",
            )
            with torch.inference_mode():
                vectors.append(_unit_rows(model.get_text_features(**batch.to(self.device))))
        return np.concatenate(vectors)

    def _encode_frames(self, frames: np.ndarray) -> np.ndarray:
        model, vectors = self.model, []
        for first in range(0, len(frames), self.batch):
            with torch.inference_mode():
                pixels = torch.tensor(frames[first : first + self.batch], device=self.device).permute(0, 3, 1, 2)
                pixels = ((pixels - self.mean) / self.std).to(self.dtype)
                vectors.append(_unit_rows(model.get_image_features(pixel_values=pixels)))
        return np.concatenate(vectors)


def _unit_rows(output: Any) -> np.ndarray:
    return torch.nn.functional.normalize(output.pooler_output.float(), dim=-1).cpu().numpy()


def _files_digest(folder: Path) -> str:
    """A folder has no revision, so its weights stand for one."""
    digest = hashlib.sha256()
    for path in sorted([*folder.glob("*.safetensors"), *folder.glob("*.bin")]):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:40]
