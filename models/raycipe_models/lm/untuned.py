"""An instruction-tuned language or vision-language model as it is, asked for each step's caption."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn, Self

import pyarrow as pa
import torch
from PIL import Image
from pydantic import field_validator
from torch import nn

from raycipe_models.errors import UserError
from raycipe_models.lm.network import BaseModelFiles
from raycipe_models.pictures import PICTURE_STREAM, picture_of
from raycipe_models.records import Procedure, from_table
from raycipe_models.task import Assets, Batch, Decoding, Generated, ModelConfig, Task
from raycipe_models.text.tokens import tokenize

PROMPT = """\
This is one step of a cooking video.
The recipe's ingredients: {ingredients}
What the cook says: "{speech}"
Write the recipe step as one short instruction that begins with a verb."""

_FIELDS = ("ingredients", "speech", "before", "after", "previous")
_FIELD = re.compile(r"\{(\w+)\}")
_OPENING = re.compile(r"^[\W_]*(?:(?:step\s*)?\d+[.):](?!\d)[\W_]*)?", re.IGNORECASE)
_SPEECH_WORDS = 200
_MAX_TOKENS = 32


class UntunedConfig(ModelConfig):
    base: str
    streams: tuple[str, ...] = ()
    prompt: str = PROMPT

    @field_validator("prompt")
    @classmethod
    def _can_be_filled(cls, prompt: str) -> str:
        if not prompt.strip():
            raise UserError("the prompt is empty: write one, or leave out --prompt")
        if unknown := [name for name in _FIELD.findall(prompt) if name not in _FIELDS]:
            raise UserError(f"the prompt has {{{unknown[0]}}}; it may have: {', '.join(f'{{{n}}}' for n in _FIELDS)}")
        return prompt


class UntunedAssets(Assets):
    revision: str | None
    """The model's commit; None for a folder."""
    files_sha256: str | None
    """Of that folder."""


@dataclass
class Videos(Batch):
    records: list[Procedure]


def filled(prompt: str, values: Mapping[str, str]) -> str:
    """A line is left out if all that it asks for is missing."""
    lines = [(line, _FIELD.findall(line)) for line in prompt.splitlines()]
    kept = (line for line, names in lines if not names or any(values[name] for name in names))
    return _FIELD.sub(lambda field: values[field[1]], "\n".join(kept))


def first_instruction(answer: str) -> str:
    """Chat models announce their answer, number it and go on after it."""
    lines = [line for each in answer.replace("*", "").splitlines() if (line := _OPENING.sub("", each).strip())]
    line = next((line for line in lines if not line.endswith(":")), "")
    return re.split(r"(?<=[.!?])\s", line)[0].rstrip('."')


class UntunedCaptioner(Task[UntunedConfig, UntunedAssets, Videos]):
    name = "hf"
    predicts = "caption"
    config_type = UntunedConfig
    assets_type = UntunedAssets
    can_beam_search = True

    def __init__(self, config: UntunedConfig, assets: UntunedAssets) -> None:
        from transformers import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING

        super().__init__(config, assets)
        self.base = BaseModelFiles(config.base, assets.revision)
        self.settings = self.base.load("AutoConfig")
        self.sees = type(self.settings) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
        try:
            self.processor = self.base.load("AutoProcessor" if self.sees else "AutoTokenizer")
        except ImportError as error:
            cause = str(error).strip().partition(". ")[0]
            raise UserError(f"cannot load {config.base}: {cause}. Install Raycipe's `vlm` extra") from None
        self.tokenizer = getattr(self.processor, "tokenizer", self.processor)
        if not (self.processor.chat_template or self.settings.is_encoder_decoder):
            raise UserError(
                f"{config.base} has no chat template, so it would not follow a prompt. "
                "Use its instruction-tuned version, or tune it with `raycipe train --task lm-captions`"
            )
        # The weights load at first use, as a driver could not hold a large model. This empty one records the device.
        self.place = nn.Parameter(torch.empty(0))

    @classmethod
    def named(cls, name: str, prompt: str | None = None) -> Self:
        """`name` is a folder, or a Hugging Face name with an optional `@revision`."""
        name, _, revision = (name, "", "") if Path(name).is_dir() else name.partition("@")
        base = BaseModelFiles.find(name, revision or None)
        config = UntunedConfig(base=base.name, prompt=PROMPT if prompt is None else prompt)
        checksum = None if base.revision else _folder_sha256(Path(base.name))
        return cls(config, UntunedAssets(streams={}, revision=base.revision, files_sha256=checksum))

    @classmethod
    def create(cls, *_: object) -> NoReturn:
        raise UserError("an hf: model is used as it is. To tune one, use `raycipe train --task lm-captions`")

    def losses(self, *_: object, **__: object) -> NoReturn:
        self.create()

    @property
    def reads_features(self) -> bool:
        return False

    @property
    def reads_pictures(self) -> bool:
        return self.sees

    @property
    def reads_transcripts(self) -> bool:
        return not {"speech", "before", "after"}.isdisjoint(_FIELD.findall(self.config.prompt))

    @cached_property
    def _network(self) -> Any:
        writer = "AutoModelForSeq2SeqLM" if self.settings.is_encoder_decoder else "AutoModelForCausalLM"
        dtype = torch.float32 if self.device.type == "cpu" else "auto"
        return self.base.load("AutoModelForImageTextToText" if self.sees else writer, dtype=dtype).to(self.device)

    @cached_property
    def _special_tokens(self) -> re.Pattern[str]:
        added = [token.content for token in self.tokenizer.added_tokens_decoder.values() if token.special]
        return re.compile("|".join(map(re.escape, added)) or "$^")

    def collate(self, records: pa.Table, *, training: bool = False, seed: int = 0) -> Videos:
        return Videos(from_table(records))

    def generate(self, batch: Videos, decoding: Decoding) -> list[list[Generated]]:
        return [self._captions(record, decoding) for record in batch.records]

    def _captions(self, record: Procedure, decoding: Decoding) -> list[Generated]:
        said = ["", *(" ".join((step.transcript or "").split()[:_SPEECH_WORDS]) for step in record.steps), ""]
        written: list[Generated] = []
        for at, step in enumerate(record.steps):
            values = dict(zip(("before", "speech", "after"), said[at : at + 3], strict=True))
            values["ingredients"] = ", ".join(sorted(record.ingredients))
            values["previous"] = written[-1].sentence if written else ""
            # A subtitle's "<image>" must not pass for the model's own mark.
            plain = {name: self._special_tokens.sub(" ", value) for name, value in values.items()}
            row = step.streams.get(PICTURE_STREAM) if self.sees else None
            picture = None if row is None else Image.fromarray(picture_of(row))
            written.append(self._answer(filled(self.config.prompt, plain), picture, decoding))
        return written

    def _inputs(self, text: str, picture: Image.Image | None) -> Any:
        if not self.processor.chat_template:
            return self.processor(text=text, return_tensors="pt", **({"images": picture} if picture else {}))
        parts = [*([{"type": "image"}] if picture else []), {"type": "text", "text": text}]
        turn = {"role": "user", "content": parts if self.sees else text}
        chat = self.processor.apply_chat_template([turn], add_generation_prompt=True, tokenize=False)
        options: dict[str, Any] = {"images": [picture]} if picture else {}
        if picture and hasattr(self.processor.image_processor, "do_image_splitting"):
            options["do_image_splitting"] = False  # it would enlarge the picture, and read 17 tiles of it
        return self.processor(text=[chat], return_tensors="pt", add_special_tokens=False, **options)

    def _answer(self, text: str, picture: Image.Image | None, decoding: Decoding) -> Generated:
        network = self._network
        inputs = self._inputs(text, picture).to(self.device)
        output = network.generate(
            **{name: value.to(network.dtype) if value.is_floating_point() else value for name, value in inputs.items()},
            max_new_tokens=_MAX_TOKENS,
            do_sample=False,
            num_beams=decoding.beam,
            output_scores=True,
            return_dict_in_generate=True,
        )
        beams = output.get("beam_indices")
        scores = network.compute_transition_scores(output.sequences, output.scores, beams, normalize_logits=True)[0]
        start = 1 if self.settings.is_encoder_decoder else inputs["input_ids"].shape[1]
        answer = self.tokenizer.decode(output.sequences[0, start:], skip_special_tokens=True)
        return Generated(" ".join(tokenize(first_instruction(answer))), log_probability=float(scores.mean()))


def _folder_sha256(folder: Path) -> str:
    checksum = hashlib.sha256()
    for file in sorted(file for file in folder.glob("[!.]*") if file.is_file()):
        with file.open("rb") as stream:
            checksum.update(hashlib.file_digest(stream, "sha256").digest())
    return checksum.hexdigest()
