"""Convolutions over the words, then over slots of time, then a score for every span of slots."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from raycipe_models.finder.config import FinderConfig
from raycipe_models.finder.segments import IMPOSSIBLE
from raycipe_models.finder.timeline import SLOT_FEATURES, WORD_FEATURES, WORD_TARGETS
from raycipe_models.task import Batch

_USUAL_LOG_SLOTS, _USUAL_SCORE = 1.7, -3.0
"""Training starts from steps of about the usual length and number."""
_DILATIONS = 5
"""They double from layer to layer, and start again after this many."""


def word_gap(config: FinderConfig) -> int:
    """The blanks that keep one video's words from the next one's."""
    return 3**config.word_layers


@dataclass
class Speech(Batch):
    """The videos' words are end to end, with blanks between."""

    vocabulary: Tensor
    """The batch's distinct words."""
    words: Tensor
    """Places in that vocabulary."""
    word_features: Tensor
    word_slots: Tensor
    """Counted through all videos' slots; -1 for a blank."""
    slot_features: Tensor
    """`[videos, slots, features]`."""
    slot_mask: Tensor


class Logits(NamedTuple):
    spans: Tensor
    """`[videos, first slot, slots - 1]`."""
    edges: Tensor
    words: Tensor


class _Convolution(nn.Module):
    def __init__(self, width: int, dilation: int, dropout: float) -> None:
        super().__init__()
        self.dilation = dilation
        self.norm, self.mix, self.dropout = nn.LayerNorm(width), nn.Linear(3 * width, width), nn.Dropout(dropout)

    def forward(self, rows: Tensor, mask: Tensor) -> Tensor:
        """As a linear layer, which a CPU runs faster than a dilated `Conv1d`."""
        own, reach = self.norm(rows) * mask, self.dilation
        padded = functional.pad(own, (0, 0, reach, reach))
        around = torch.cat([padded[..., : -2 * reach, :], own, padded[..., 2 * reach :, :]], -1)
        return rows + self.dropout(functional.relu(self.mix(around)))


class SpanScorer(nn.Module):
    def __init__(self, config: FinderConfig) -> None:
        super().__init__()
        width, dropout, narrow = config.width, config.dropout, config.span_width
        self.embed = nn.Linear(config.word_width, width)
        self.word_features = nn.Linear(WORD_FEATURES, width)
        self.word_layers = nn.ModuleList(_Convolution(width, 3**n, 0) for n in range(config.word_layers))
        self.word_head = nn.Linear(width, WORD_TARGETS)
        self.slot_input = nn.Linear(width + WORD_TARGETS + SLOT_FEATURES, width)
        self.whole_video = nn.Linear(width, width)
        self.slot_layers = nn.ModuleList(
            _Convolution(width, 2 ** (n % _DILATIONS), dropout) for n in range(config.slot_layers)
        )
        self.norm, self.dropout = nn.LayerNorm(width), nn.Dropout(dropout)
        self.edge_head = nn.Linear(width, 3)
        self.span_parts = nn.Linear(width, 3 * narrow)
        self.span_sums = nn.Linear(width, 3)
        self.lengths = nn.Linear(2, narrow)
        self.span_head = nn.Linear(narrow, 1)
        self.longest = config.max_step_slots

    def forward(self, speech: Speech, vectors: Tensor) -> Logits:
        is_word, mask = (speech.word_slots >= 0)[:, None], speech.slot_mask[..., None]
        words = functional.embedding(speech.words, self.embed(vectors[speech.vocabulary]))
        words = words + self.word_features(speech.word_features)
        for layer in self.word_layers:
            words = layer(words, is_word)

        tags = self.word_head(words)
        words = torch.cat([functional.relu(words), 4 * tags.sigmoid()], 1)

        places = speech.word_slots.clamp(min=0)
        sums = words.new_zeros(mask.numel(), words.shape[1]).index_add(0, places, words * is_word)
        counts = words.new_zeros(mask.numel(), 1).index_add(0, places, is_word.to(words.dtype))
        pooled = (sums / (counts + 2)).unflatten(0, speech.slot_mask.shape)
        slots = self.slot_input(torch.cat([self.dropout(pooled), speech.slot_features], -1))
        slots = slots + self.whole_video((slots * mask).sum(1, keepdim=True) / mask.sum(1, keepdim=True))
        for layer in self.slot_layers:
            slots = layer(slots, mask)
        slots = self.norm(slots)
        return Logits(self._spans(slots, speech.slot_mask), self.edge_head(slots), tags)

    def _spans(self, slots: Tensor, mask: Tensor) -> Tensor:
        """From a span's first and last slot, the sum of all its slots, and its length."""
        lengths = torch.arange(1, self.longest + 1, device=slots.device)
        logs = lengths.log() - _USUAL_LOG_SLOTS

        def at_last_slot(rows: Tensor) -> Tensor:
            return functional.pad(rows, (0, 0, 0, self.longest - 1)).unfold(1, self.longest, 1).transpose(2, 3)

        def over_spans(parts: Tensor) -> Tensor:
            first, last, each = parts.float().chunk(3, -1)
            sums = each.cumsum(1) / 4
            return (first - sums + each / 4)[:, :, None] + at_last_slot(last + sums)

        hidden = over_spans(self.span_parts(slots)) + self.lengths(torch.stack([logs, logs**2], 1))
        scores = (over_spans(self.span_sums(slots)) + self.span_head(functional.relu(hidden)))[..., 0]
        usual = _USUAL_SCORE - logs**2 - logs
        return (scores + usual).masked_fill(at_last_slot(mask[..., None])[..., 0] == 0, IMPOSSIBLE)
