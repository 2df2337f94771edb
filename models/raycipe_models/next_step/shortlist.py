"""Scoring a large vocabulary for decoding without most of its output layer (after Shim et al., NeurIPS 2017)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from raycipe_models.layers import likeliest, linear

FREQUENT = 1024
"""So many of the first words, which are the most frequent, are always scored."""
_GROUPS = 16
_WIDTHS_A_RANK = 8
_BASIS_WORDS = 4096


class Shortlist:
    """Exact logits for the frequent words and a few others, and -inf for the rest.

    The others are dealt into groups, and a low-rank preview of the output layer picks each group's best.
    """

    def __init__(self, layer: nn.Linear) -> None:
        self.weight, self.bias = layer.weight, layer.bias
        with torch.autocast(self.weight.device.type, enabled=False):
            # What all words share changes no ranking.
            rare = self.weight[FREQUENT:] - self.weight[FREQUENT:].mean(0)
            directions = torch.linalg.eigh(rare[:_BASIS_WORDS].T @ rare[:_BASIS_WORDS]).eigenvectors
            self.basis = directions[:, -max(1, layer.in_features // _WIDTHS_A_RANK) :].T.contiguous()
            places = torch.arange(len(rare) + -len(rare) % _GROUPS, device=rare.device).clamp(max=len(rare) - 1)
            self.words = FREQUENT + places.view(-1, _GROUPS).T
            dealt = self.words.flatten()
            self.preview, self.preview_bias = linear(rare, self.basis)[dealt - FREQUENT], self.bias[dealt]

    @staticmethod
    def pays(layer: nn.Linear) -> bool:
        return layer.out_features > 2 * FREQUENT

    def __call__(self, hidden: Tensor) -> Tensor:
        previews = linear(linear(hidden, self.basis), self.preview, self.preview_bias)
        best = likeliest(previews.view(-1, self.words.shape[1])).view(-1, _GROUPS)
        picked = self.words.T.gather(0, best)
        exact = (self.weight[picked] @ hidden[:, :, None])[:, :, 0] + self.bias[picked]
        frequent = linear(hidden, self.weight[:FREQUENT], self.bias[:FREQUENT])
        logits = functional.pad(frequent, (0, len(self.weight) - FREQUENT), value=-torch.inf)
        return logits.scatter_(1, picked, exact.to(logits.dtype))
