"""A trained model, loaded from nothing but the store or an exported folder."""

import logging
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import torch

from raycipe.data.dataset import Dataset
from raycipe.data.encoding import encode_text
from raycipe.data.limits import check_limits
from raycipe.data.readers.ingredient_names import ingredient_names
from raycipe.errors import UserError
from raycipe.registry.model_files import task_from_files
from raycipe.registry.registry import Registry
from raycipe.registry.transfer import RECORD, read_exported
from raycipe.registry.version import Version
from raycipe.runtime.location import locate
from raycipe.runtime.store import StoreLike
from raycipe_models.encoders.base import SentenceEncoder
from raycipe_models.encoders.loading import reload_encoder
from raycipe_models.records import Procedure, Step, to_table
from raycipe_models.task import AnyTask, Decoding
from raycipe_models.text.tokens import readable, tokenize

log = logging.getLogger(__name__)

MAX_CANDIDATES = 100
_DRAWS_PER_CANDIDATE = 16


class Model:
    def __init__(self, task: AnyTask, version: Version, ref: str) -> None:
        self.task, self.version, self.ref = task, version, ref

    @property
    def synthetic(self) -> bool:
        return self.version.synthetic

    def check_dataset(self, dataset: Dataset, streams: Sequence[str] | None = None) -> None:
        """Refuse a dataset whose features, under their own names or `streams`, are not the kind trained on."""
        trained = self.task.assets.streams
        own = self.task.config.streams
        if streams and len(streams) != len(own):
            raise UserError(f"{self.ref} reads {len(own)} stream(s) ({', '.join(own)}), not {len(streams)}")
        for name, given in zip(own, streams or own, strict=True):
            offered = dataset.manifest.streams.get(given)
            if offered is None:
                has = ", ".join(dataset.manifest.streams)
                raise UserError(f"{self.ref} needs the stream {given!r}, but the dataset {dataset.name} has: {has}")
            if given == "text" and self.task.predicts == "caption":
                raise UserError("a captioner cannot read the `text` stream: it encodes the very sentence to be written")
            if (offered.width, offered.encoder) != (trained[name].width, trained[name].encoder):
                was, now = (
                    f"{info.width} wide, from "
                    + (f"{info.encoder.name} at {info.encoder.revision}" if info.encoder else "files")
                    for info in (trained[name], offered)
                )
                raise UserError(
                    f"{self.ref} was trained on features {was}, but {given!r} in {dataset.name} is {now}. "
                    "Prepare the data as the model's was"
                )

    @cached_property
    def _encoder(self) -> SentenceEncoder:
        info = self.task.assets.streams[self.task.config.streams[0]].encoder
        if self.task.predicts != "next_step" or info is None:
            raise UserError(
                f"{self.ref} does not propose next steps from text. Use a model from `raycipe pretrain`, "
                "or run this one with `raycipe evaluate`"
            )
        return reload_encoder(info)

    def predict(self, ingredients: Sequence[str], steps: Sequence[str] = (), k: int = 5, seed: int = 0) -> list[str]:
        """`k` candidates for the next step: the central prediction, then the most often drawn others.

        Those that bring in a new ingredient come last. They repeat only if the model offers fewer than `k`.
        """
        if not 1 <= k <= MAX_CANDIDATES:
            raise UserError(f"k must be from 1 to {MAX_CANDIDATES}, not {k}")
        if any(not step.strip() for step in steps):
            raise UserError("a step is empty: leave it out, or give its text")
        procedure = Procedure("query", [*map(Step, steps), Step()], list(ingredients))
        check_limits(procedure)
        encode_text([procedure], self._encoder, joins_names=False)
        procedure.ingredients = self._names(ingredients)
        (stream,) = self.task.config.streams
        for step in procedure.steps[:-1]:
            step.streams = {stream: step.streams["text"]}
        batch = self.task.collate(to_table([procedure], {stream: self._encoder.width})).to(self.task.device)
        decoding = Decoding(samples=_DRAWS_PER_CANDIDATE * (k - 1), seed=seed, allow_unknown=False)
        with torch.inference_mode():
            generated = self.task.generate(batch, decoding)[0][-1]
        drawn = [sample for sample, _ in Counter(generated.samples).most_common()]
        at_hand = set(tokenize(" ".join([*procedure.ingredients, *steps]).lower()))
        drawn.sort(key=lambda sample: self._needs_more_than(sample, at_hand))
        distinct = [text for text in dict.fromkeys([generated.sentence, *drawn]) if text] or [""]
        return [readable(distinct[index % len(distinct)]) for index in range(k)]

    def _needs_more_than(self, sentence: str, at_hand: set[str]) -> bool:
        """Whether it names an ingredient that neither the list nor the steps so far do."""
        new = [word.replace("_", " ") for word in sentence.lower().split() if not at_hand & set(word.split("_"))]
        return len(self.task.unknown_ingredients(new)) < len(new)

    def _names(self, lines: Sequence[str]) -> list[str]:
        """Each ingredient as the model knows it: as given, else without amounts, else in the other number."""
        names = []
        for line in filter(None, (line.strip().lower() for line in lines)):
            for name in ingredient_names(line) or [line] if self.task.unknown_ingredients([line]) else [line]:
                forms = [name, f"{name}s", f"{name}es", name.removesuffix("s"), name.removesuffix("es")]
                names.append(next((form for form in forms if not self.task.unknown_ingredients([form])), name))
        if unknown := self.task.unknown_ingredients(names):
            log.warning("%s does not know these ingredients, and ignores them: %s", self.ref, ", ".join(unknown))
        return names


def load(ref: str, store: StoreLike = None, device: str = "cpu") -> Model:
    """`gepsan:3`, `gepsan@best`, or an exported folder. Every file is checked against its checksum."""
    if "/" in ref or (locate(ref) / RECORD).is_file():
        version, files = read_exported(locate(ref))
        ref = str(locate(ref))
    else:
        registry = Registry(store)
        version = registry.resolve(ref)
        ref, files = version.ref, registry.files(version)
    return Model(task_from_files(files, ref).to(device), version, ref)
