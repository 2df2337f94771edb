"""From decoder states to word probabilities, with copying from the ingredient list, and the losses on them."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from raycipe_models.captioning.batch import CaptionBatch
from raycipe_models.captioning.blocks import Norm, full_precision, precise
from raycipe_models.captioning.config import CaptionerConfig
from raycipe_models.captioning.layout import Layout
from raycipe_models.captioning.words import PAD
from raycipe_models.layers import Linear, linear

_HEARD_RANK = 16

_MARGIN = 0.05
_NEGATIVE_FOCUS = 4


@dataclass
class Copyable:
    """One row a step. The last three are those of `Materials`."""

    keys: Tensor
    mask: Tensor
    ids: Tensor
    sources: Tensor
    shares: Tensor


@dataclass
class Lexicon:
    """The words that each step can write."""

    sizes: Tensor
    """Of the video's extended vocabulary."""
    largest: int
    copyable: Copyable | None
    heard: Tensor | None


@dataclass
class Distribution:
    logs: Tensor
    """Log-probabilities, `[tokens, largest extended vocabulary]`."""
    sizes: Tensor

    @property
    def absent(self) -> Tensor:
        """The entries that are only there for another video's sake."""
        return torch.arange(self.logs.shape[1], device=self.logs.device) >= self.sizes[:, None]


class Copier(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.key = Linear(width, width)
        self.gate = Linear(2 * width, 1)

    def forward(self, states: Tensor, layout: Layout, generated: Tensor, source: Copyable) -> Tensor:
        # Mapping each state once costs less than mapping every material at every step.
        scores = layout.pad(linear(states, self.key.weight.T)) @ source.keys.mT
        scores = scores + layout.pad(states @ self.key.bias)[..., None]
        weights = scores.masked_fill(~source.mask[:, None], torch.finfo(scores.dtype).min).softmax(2)
        context = layout.pack(weights @ source.keys)
        gate = self.gate(torch.cat([states, context], 1)).sigmoid()
        gate = torch.where(layout.spread(source.mask.any(1, keepdim=True)), gate, 1.0)
        copied = layout.pack(weights).gather(1, layout.spread(source.sources)) * layout.spread(source.shares)
        return (gate * generated).scatter_add_(1, layout.spread(source.ids), (1 - gate) * copied)


class OutputHead(nn.Module):
    def __init__(self, words: int, config: CaptionerConfig, *, copies: bool) -> None:
        super().__init__()
        self.end_penalty = config.end_penalty
        self.hidden = Linear(config.width, config.width)
        self.norm = Norm(config.width)
        self.words = Linear(config.width, words)
        self.copier = Copier(config.width) if copies else None
        self.heard_bonus = None
        if config.reads_transcripts:
            self.heard_bonus = Linear(config.width, 1 + _HEARD_RANK)
            self.heard_words = Linear(_HEARD_RANK, words, bias=False)

    def lexicon(self, batch: CaptionBatch, keys: Tensor | None) -> Lexicon:
        """`keys` is `[steps, materials, width]`, for a head that copies."""
        steps, materials, size = batch.steps, batch.materials, self.words.out_features
        heard = batch.speech.heard if batch.speech else None
        if materials is None or keys is None:
            return Lexicon(torch.full_like(steps.row, size), size, None, heard)
        per_video = (materials.layout.mask, materials.copy_ids, materials.copy_sources, materials.copy_shares)
        largest = size + max(map(len, materials.extra_words))
        copyable = Copyable(keys, *map(steps.spread, per_video))
        return Lexicon(size + steps.spread(materials.extra_counts), largest, copyable, heard)

    def forward(self, states: Tensor, layout: Layout, lexicon: Lexicon) -> Distribution:
        hidden = self.norm(functional.gelu(self.hidden(states)))
        logits = self.words(hidden)
        if self.heard_bonus is not None and lexicon.heard is not None:
            # One part is common to all words, so that it also serves those too rare to learn their own.
            common, own = self.heard_bonus(hidden).split([1, _HEARD_RANK], 1)
            logits = logits + torch.where(layout.spread(lexicon.heard), common + self.heard_words(own), 0)
        with full_precision(logits):
            probabilities = precise(logits).softmax(1)
            if self.copier is not None and lexicon.copyable is not None:
                probabilities = functional.pad(probabilities, (0, lexicon.largest - logits.shape[1]))
                probabilities = self.copier(precise(states), layout, probabilities, lexicon.copyable)
            return Distribution((probabilities + 1e-12).log(), layout.spread(lexicon.sizes))


def sentence_loss(words: Distribution, targets: Tensor, smoothing: float, *, skip_last: bool) -> Tensor:
    """KL divergence from the smoothed target, over each video's own extended vocabulary.

    With `skip_last` the last entry gets none of the smoothing mass, as in the SVPC authors' code.
    """
    on_target = words.logs.gather(1, targets[:, None])[:, 0]
    others = words.logs.masked_fill(words.absent, 0).sum(1) - on_target
    count = (words.sizes - 1).to(others.dtype)
    share = smoothing / count
    if skip_last:
        last = words.sizes - 1
        skipped = (targets != last).to(others.dtype)
        others = others - skipped * words.logs.gather(1, last[:, None])[:, 0]
        count = count - skipped
    kept = 1 - smoothing
    divergence = kept * (math.log(kept) - on_target) + count * share.xlogy(share) - share * others
    return divergence.masked_fill(targets == PAD, 0).sum()


def material_loss(logits: Tensor, labels: Tensor, mask: Tensor) -> Tensor:
    logs = functional.logsigmoid(torch.where(labels, logits, -logits)).clamp(min=-100)
    return -logs.masked_fill(~mask, 0).sum()


def action_loss(probabilities: Tensor, labels: Tensor) -> Tensor:
    """The asymmetric loss, on the steps that have an action."""
    positive = (1 - probabilities) * probabilities.clamp(min=1e-8).log()
    excess = (probabilities - _MARGIN).clamp(min=0)
    negative = excess**_NEGATIVE_FOCUS * (-excess).log1p()
    return -torch.where(labels, positive, negative).masked_fill(~labels.any(1, keepdim=True), 0).sum()
