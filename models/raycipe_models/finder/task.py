"""The step finder. It reads a video's duration and timed words, and nothing that is kept by step."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from raycipe_models.corpus import Corpus, by_frequency
from raycipe_models.encoders.loading import load_encoder
from raycipe_models.errors import UserError
from raycipe_models.finder.config import FINETUNING, PRESETS, FinderAssets, FinderConfig
from raycipe_models.finder.network import Logits, SpanScorer, Speech, word_gap
from raycipe_models.finder.segments import best_spans, log_totals, overlap_chances, step_chances
from raycipe_models.finder.timeline import Targets, Timeline, words_of
from raycipe_models.records import from_table
from raycipe_models.schedules import Clock
from raycipe_models.seeds import derive_seed
from raycipe_models.task import Batch, Decoding, Generated, Summary, Task

_UNKNOWN = 0


@dataclass
class FinderBatch(Batch):
    timelines: list[Timeline]
    videos: int
    """Without their copies."""
    speech: Speech
    weights: Tensor
    """Each video's; 0 without words or true steps."""
    word_weights: Tensor
    steps: Tensor
    edges: Tensor
    words: Tensor


class StepFinder(Task[FinderConfig, FinderAssets, FinderBatch]):
    name = "find-steps"
    predicts = "steps"
    config_type = FinderConfig
    assets_type = FinderAssets
    presets = PRESETS
    finetuning = FINETUNING
    validation_loss_names = ("span_nll",)
    vocabulary_settings = ("slots", "min_slot_seconds", "max_slot_seconds", "max_step_slots")
    loss_settings = (*vocabulary_settings, "timed_copies", "untimed_weight", "edge_weight", "word_weight")
    fixed_settings = ("base", "min_word_count", "max_words")
    vectors: Tensor

    def __init__(self, config: FinderConfig, assets: FinderAssets) -> None:
        super().__init__(config, assets)
        self.ids = {word: index for index, word in enumerate(assets.words, _UNKNOWN + 1)}
        self.register_buffer("vectors", torch.zeros(len(assets.words) + 1, config.word_width))
        self.members = nn.ModuleList(SpanScorer(config) for _ in range(config.members))

    @classmethod
    def create(cls, config: FinderConfig, corpus: Corpus) -> Self:
        counts = Counter(word for text in corpus.transcripts() for word in words_of.__wrapped__(text))
        words = by_frequency(counts, config.min_word_count)[: config.max_words]
        if not words:
            raise UserError(
                "a finder learns from whole videos' speech, and this data has none: prepare it with --transcripts"
            )
        task = cls(config, FinderAssets(streams={}, words=words))
        components = _principal_components(load_encoder(config.base).encode(words), config.word_width)
        task.vectors[_UNKNOWN + 1 :, : components.shape[1]] = torch.from_numpy(components)
        return task

    @classmethod
    def scored_tokens(cls, assets: FinderAssets) -> None:
        return None

    @property
    def reads_ingredients(self) -> bool:
        return False

    @property
    def reads_transcripts(self) -> bool:
        return True

    def collate(self, records: pa.Table, *, training: bool = False, seed: int = 0) -> FinderBatch:
        config, videos = self.config, from_table(records)
        if training:
            videos = [video for video in videos for _ in range(1 if video.cues is None else config.timed_copies)]
        rngs = {video.id: np.random.default_rng(derive_seed(seed, video.id)) for video in videos if training}
        lines = [Timeline.of(video, config, rngs.get(video.id)) for video in videos]
        slots, gap = max(line.slots for line in lines), word_gap(config)

        def by_word(rows: Sequence[np.ndarray], blank: int = 0) -> Tensor:
            parts = (part for own in rows for part in (own, np.full((gap, *own.shape[1:]), blank)))
            return torch.from_numpy(np.concatenate(list(parts)))

        def by_slot(rows: Sequence[np.ndarray]) -> Tensor:
            return nn.utils.rnn.pad_sequence([torch.from_numpy(own).float() for own in rows], batch_first=True)

        ids = by_word([np.array([self.ids.get(word, _UNKNOWN) for word in line.words], np.int64) for line in lines])
        vocabulary, words = ids.unique(return_inverse=True)
        speech = Speech(
            vocabulary,
            words,
            by_word([line.word_features() for line in lines]).float(),
            by_word([line.word_slots + index * slots for index, line in enumerate(lines)], -1),
            by_slot([line.slot_features() for line in lines]),
            by_slot([np.ones(line.slots) for line in lines]),
        )
        weights, targets, longest = [], [], config.max_step_slots
        for video, line in zip(videos, lines, strict=True):
            own = Targets.of(video, line, longest)
            weights.append(0.0 if own is None else 1.0 if line.is_timed else config.untimed_weight)
            targets.append(own or Targets.blank(line, longest))
        return FinderBatch(
            lines,
            len(records),
            speech,
            torch.tensor(weights),
            by_word(
                [np.full(len(line.words), own) / len(line.words) for line, own in zip(lines, weights, strict=True)]
            ).float(),
            by_slot([own.steps for own in targets]),
            by_slot([own.edges for own in targets]),
            by_word([own.words for own in targets]).float(),
        )

    def _logits(self, speech: Speech) -> list[Logits]:
        return [member(speech, self.vectors) for member in self.members]

    def summarize(self, batch: FinderBatch) -> Summary:
        return Summary(dict.fromkeys(("spans", "edges", "words"), float(batch.videos * len(self.members))))

    def loss_weights(self, clock: Clock) -> dict[str, float]:
        return {"edges": self.config.edge_weight, "words": self.config.word_weight}

    def losses(self, batch: FinderBatch, clock: Clock, context: Any = None) -> dict[str, Tensor]:
        """Each is a mean within a video, so that a long one counts as much as a short one."""
        speech, members = batch.speech, self._logits(batch.speech)
        slot_weights = speech.slot_mask * (batch.weights / speech.slot_mask.sum(1))[:, None]
        return {
            "spans": _span_loss(members, batch),
            "edges": _loss(torch.stack([each.edges for each in members]), batch.edges, slot_weights),
            "words": _loss(torch.stack([each.words for each in members]), batch.words, batch.word_weights),
        }

    def validation_losses(self, batch: FinderBatch) -> dict[str, tuple[float, float]]:
        total = float(_span_loss(self._logits(batch.speech), batch))
        return {"span_nll": (total / len(self.members), float(batch.weights.sum()))}

    def _confidences(self, speech: Speech) -> Tensor:
        return overlap_chances(torch.stack([step_chances(each.spans) for each in self._logits(speech)]).mean(0))

    def generate(self, batch: FinderBatch, decoding: Decoding) -> list[list[Generated]]:
        found = []
        for line, own in zip(batch.timelines, self._confidences(batch.speech).float().cpu().numpy(), strict=True):
            spans = best_spans(own[: line.slots] - self.config.step_cost) if line.words else []
            seconds = line.slot_seconds
            found.append(
                [
                    Generated(
                        "", span=(round(a * seconds, 3), round(b * seconds, 3)), confidence=float(own[a, b - a - 1])
                    )
                    for a, b in spans
                ]
            )
        return found


def _principal_components(vectors: np.ndarray, width: int) -> np.ndarray:
    centred = vectors - vectors.mean(0)
    components = centred @ np.linalg.svd(centred, full_matrices=False)[2][:width].T
    return components / (components.std() or 1)


def _span_loss(members: Sequence[Logits], batch: FinderBatch) -> Tensor:
    """The negative log-likelihood of the true steps, for each slot."""
    scores = torch.stack([each.spans for each in members])
    totals = log_totals(scores.flatten(0, 1))[:, -1].view(len(members), -1)
    return ((totals - (scores * batch.steps).sum((2, 3))) * batch.weights / batch.speech.slot_mask.sum(1)).sum()


def _loss(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    each = binary_cross_entropy_with_logits(logits.float(), targets.expand_as(logits), reduction="none")
    return (each.mean(-1) * weights).sum()
