"""Every loss is a plain sum over videos, steps and entries."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from raycipe_models.svpc.output import Distribution
from raycipe_models.svpc.words import PAD

_MARGIN = 0.05
_NEGATIVE_FOCUS = 4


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
