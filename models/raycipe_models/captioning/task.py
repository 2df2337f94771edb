"""What SVPC and its baselines share as tasks: vocabulary, collation, the output head and the optimiser."""

import dataclasses
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self, TypeVar

import pyarrow as pa
import torch
from torch import Tensor, nn

from raycipe_models.captioning.batch import (
    CaptionBatch,
    Steps,
    collate_clips,
    collate_labels,
    collate_materials,
    collate_sentences,
    ingredient_orders,
)
from raycipe_models.captioning.blocks import Norm, WordEmbedding
from raycipe_models.captioning.config import CaptionAssets, CaptionerConfig
from raycipe_models.captioning.encoders import MaterialEncoder
from raycipe_models.captioning.layout import Layout
from raycipe_models.captioning.output import Distribution, OutputHead
from raycipe_models.captioning.presets import PRESETS
from raycipe_models.captioning.speech import Listener, TranscriptReader
from raycipe_models.captioning.words import EOS, PAD, caption_words, fill_tables, without_repeats
from raycipe_models.corpus import Corpus, by_frequency
from raycipe_models.errors import UserError
from raycipe_models.schedules import OptimConfig
from raycipe_models.task import Decoding, Generated, Task
from raycipe_models.text.vocabulary import Vocabulary

# The step number given to AdamW's fused kernel. It is so late that the kernel's bias correction is exactly 1.
_LATE_STEP = 1e6

ConfigT = TypeVar("ConfigT", bound=CaptionerConfig)
BatchT = TypeVar("BatchT", bound=CaptionBatch)

_INGREDIENTS_KEPT = 1000
SENTENCE_LOSS_SETTINGS = ("label_smoothing", "min_word_count", "max_words", "max_training_steps")


def decay_groups(model: nn.Module, weight_decay: float) -> list[dict[str, Any]]:
    decayed: list[nn.Parameter] = []
    exempt: list[nn.Parameter] = []
    for module in model.modules():
        for name, parameter in module.named_parameters(recurse=False):
            is_exempt = "bias" in name or (isinstance(module, Norm) and not module.decayed)
            (exempt if is_exempt else decayed).append(parameter)
    return [{"params": decayed, "weight_decay": weight_decay}, {"params": exempt, "weight_decay": 0.0}]


class UncorrectedAdam(torch.optim.Optimizer):
    """Adam with decoupled weight decay and no bias correction, so early steps are larger than AdamW's."""

    def __init__(self, groups: list[dict[str, Any]], lr: float) -> None:
        super().__init__(groups, {"lr": lr, "betas": (0.9, 0.999), "eps": 1e-6, "weight_decay": 0.0})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            weights = [weight for weight in group["params"] if weight.grad is not None]
            if not weights:
                continue
            for weight in weights:
                if not self.state[weight]:
                    self.state[weight].update(exp_avg=torch.zeros_like(weight), exp_avg_sq=torch.zeros_like(weight))
            first, second = group["betas"]
            torch._fused_adamw_(
                weights,
                [weight.grad for weight in weights],
                [self.state[weight]["exp_avg"] for weight in weights],
                [self.state[weight]["exp_avg_sq"] for weight in weights],
                [],
                [torch.full((), _LATE_STEP, device=weights[0].device)] * len(weights),
                lr=group["lr"],
                beta1=first,
                beta2=second,
                weight_decay=group["weight_decay"],
                eps=group["eps"],
                amsgrad=False,
                maximize=False,
            )


class Captioner(Task[ConfigT, CaptionAssets, BatchT]):
    assets_type = CaptionAssets
    presets = PRESETS
    finetuning = {preset: {"model": {"text_as_clips": False}} for preset in PRESETS}
    stream_modules = (
        "clips.features",
        "clips.kinds",
        "features",
        "types",
        "listener",
        "head.heard_bonus",
        "head.heard_words",
    )
    predicts = "caption"
    validation_loss_names = ("caption_nll",)
    vocabulary_settings = ("min_word_count", "max_words")
    fixed_settings = ("min_word_count",)
    can_beam_search = True

    def __init__(self, config: ConfigT, assets: CaptionAssets, *, reads_ingredients: bool) -> None:
        super().__init__(config, assets)
        self.vocabulary = Vocabulary(assets.words)
        self.verbs = Vocabulary(assets.verbs)
        self.stream_widths = {name: assets.streams[name].width for name in config.streams}
        words = len(self.vocabulary)
        self.materials = MaterialEncoder(words, config) if reads_ingredients else None
        self.head = OutputHead(words, config, copies=reads_ingredients)
        self.transcripts = TranscriptReader(assets.words) if config.reads_transcripts else None
        self.listener = Listener(words, config, materials=reads_ingredients) if self.transcripts else None

    @classmethod
    def create(cls, config: ConfigT, corpus: Corpus) -> Self:
        assets = CaptionAssets(
            streams={name: corpus.stream(name) for name in config.streams},
            words=caption_words(corpus.counts, config.min_word_count),
            verbs=cls.choose_verbs(config, corpus),
            ingredients=by_frequency(corpus.counts.ingredients)[:_INGREDIENTS_KEPT],
        )
        task = cls(config, assets)  # type: ignore[call-arg]
        fill_tables([m.table for m in task.modules() if isinstance(m, WordEmbedding)], assets.words, corpus)
        return task

    @classmethod
    def choose_verbs(cls, config: ConfigT, corpus: Corpus) -> list[str]:
        return []

    @abstractmethod
    def teacher_forced(self, batch: BatchT) -> Distribution:
        """The next word's distribution after every input token."""

    @abstractmethod
    def write(self, batch: BatchT, beam: int) -> tuple[Tensor, Tensor]:
        """`[steps, tokens]` ids, and each step's mean log-probability."""

    def _collate(self, records: pa.Table, training: bool, seed: int, *, feed_end: bool) -> CaptionBatch:
        config = self.config
        steps = Steps(records, config.max_training_steps if training else None)
        names = materials = speech = labels = None
        if self.materials is not None:
            orders = ingredient_orders(records, config.shuffle_ingredients, seed)
            lists = records["ingredients"].to_pylist()
            names = [[own[index] for index in order] for own, order in zip(lists, orders, strict=True)]
            materials = collate_materials(names, orders, self.vocabulary)
            labels = collate_labels(steps, materials, self.verbs) if self.verbs else None
        if self.transcripts is not None:
            transcripts = steps.column("transcript").fill_null("").to_pylist()
            speech = self.transcripts.collate(transcripts, steps.counts, names)
        statistics = self.assets.streams if config.standardize_features else None
        return CaptionBatch(
            steps=Layout.of_lengths(steps.counts),
            clips=collate_clips(steps, self.stream_widths, config.max_frames, statistics),
            sentences=collate_sentences(steps, self.vocabulary, materials, config.max_words, feed_end=feed_end),
            materials=materials,
            speech=speech,
            labels=labels,
        )

    def _listen(self, batch: CaptionBatch) -> tuple[Tensor | None, Tensor | None]:
        if self.listener is None:
            return None, None
        return self.listener(batch.speech, self.head.words.weight.dtype)

    @torch.no_grad()
    def validation_losses(self, batch: BatchT) -> dict[str, tuple[float, float]]:
        targets = batch.sentences.targets
        logs = self.teacher_forced(batch).logs.gather(1, targets[:, None])[targets != PAD]
        return {"caption_nll": (-logs.sum().item(), float(len(logs)))}

    @torch.no_grad()
    def generate(self, batch: BatchT, decoding: Decoding) -> list[list[Generated]]:
        if decoding.beam < 1:
            raise UserError(f"the beam width must be at least 1, not {decoding.beam}")
        captions: list[list[Generated]] = [[] for _ in range(len(batch.steps.mask))]
        if not batch.steps.size:
            return captions
        if decoding.approximate:
            batch = dataclasses.replace(batch, clips=batch.clips.thinned())
        written, means = self.write(batch, decoding.beam)
        known = self.vocabulary.words
        for video, ids, mean in zip(batch.steps.row.tolist(), written.tolist(), means.tolist(), strict=True):
            extra = batch.materials.extra_words[video] if batch.materials else []
            words = [known[i] if i < len(known) else extra[i - len(known)] for i in ids if i not in (PAD, EOS)]
            words = without_repeats(words) if self.config.collapse_repeats else words
            captions[video].append(Generated(" ".join(words), log_probability=mean))
        return captions

    def as_known(self, tokens: Sequence[str]) -> list[str]:
        return [token.lower() for token in tokens]

    @property
    def reads_ingredients(self) -> bool:
        return self.assets.ingredients != []  # one that never saw an ingredient has not learnt when to copy one

    def known_ingredients(self) -> list[str]:
        return self.assets.ingredients or []

    def unknown_words(self, tokens: Sequence[str]) -> list[str]:
        return [token for token in tokens if token.lower() not in self.vocabulary]

    def make_optimizer(self, optim: OptimConfig) -> torch.optim.Optimizer:
        return UncorrectedAdam(decay_groups(self, optim.weight_decay), optim.lr)
