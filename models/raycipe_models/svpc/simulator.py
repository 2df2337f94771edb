"""The simulator, which tracks how each step changes each material, and the re-simulator."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from raycipe_models.captioning.blocks import full_precision, precise
from raycipe_models.captioning.layout import Layout
from raycipe_models.layers import Dropout, Linear
from raycipe_models.svpc.config import SvpcConfig

_NEVER = -1e9
"""The selection logit of padding."""


@dataclass
class Simulation:
    """All but `history` have one row a step."""

    action_probabilities: Tensor
    action: Tensor
    selection_logits: Tensor
    material: Tensor
    history: list[Tensor]
    """`[videos, materials, width]` after the first step, the second, and so on."""

    def states(self, steps: Layout) -> Tensor:
        return steps.pack(torch.stack(self.history, 1))


def _normalized(weights: Tensor) -> Tensor:
    return weights / weights.sum(-1, keepdim=True).clamp(min=1e-12)


class Simulator(nn.Module):
    def __init__(self, verbs: int, config: SvpcConfig) -> None:
        super().__init__()
        width = config.width
        self.action_hidden = Linear(width, width)
        self.dropout = Dropout(config.action_dropout if config.dropout else 0.0)
        self.action_selector = Linear(width, verbs)
        self.actions = nn.Embedding(verbs, config.word_width)
        self.hidden = Linear(width, width)
        self.query = Linear(width + verbs, width)
        self.choice = Linear(width, 3)
        self.strength = Linear(config.word_width, 1)

    def forward(self, x: Tensor, steps: Layout, raw: Tensor, mask: Tensor, cues: Tensor | None = None) -> Simulation:
        """`x` has a row a step and `raw` a row a video. `cues` are added to the states while selecting."""
        with full_precision(x):
            x = precise(x)
            # Whatever does not depend on the states is computed for all steps at once.
            probabilities = self.action_selector(self.dropout(self.action_hidden(x).relu())).sigmoid()
            action = _normalized(probabilities) @ self.actions.weight
            hidden = self.hidden(x).relu()
            queries = self.query(torch.cat([hidden, probabilities], 1))
            offsets = torch.where(steps.spread(mask), 0.0, _NEVER).to(x.dtype)
            offsets = offsets if cues is None else offsets + (cues * queries[:, None]).sum(2)
            own, carried, _ = self.choice(hidden).softmax(1).split(1, 1)
            # Shaped for the loop, where every operation is a kernel launch at each step.
            per_step = (queries, offsets, own, carried, self.strength(action))
            by_turn = (steps.pad(t)[..., None].unbind(1) for t in per_step)

            states, previous = raw, raw.new_zeros(*mask.shape, 1)
            history, logits, materials = [], [], []
            for query, offset, own_share, carried_share, strength in zip(*by_turn, strict=True):
                logit = torch.baddbmm(offset, states, query)
                selection = logit.sigmoid()
                attention = torch.addcmul(own_share * selection, carried_share, previous)
                material = torch.bmm(_normalized(attention.mT), states)
                states = states.lerp((strength * material).relu(), attention)
                previous = selection
                history.append(states)
                logits.append(logit)
                materials.append(material)
            selection_logits, material = (steps.pack(torch.stack(t, 1)).flatten(1) for t in (logits, materials))
            return Simulation(probabilities, action, selection_logits, material, history)


class Resimulator(nn.Module):
    """Simulates the video again from the written sentences alone."""

    def __init__(self, verbs: int, config: SvpcConfig) -> None:
        super().__init__()
        # Two one-way LSTMs, because packing for a bidirectional one needs the lengths on the host.
        self.forwards = nn.LSTM(config.word_width, config.width, batch_first=True)
        self.backwards = nn.LSTM(config.word_width, config.width, batch_first=True)
        self.simulator = Simulator(verbs, config)

    def forward(self, sentences: Tensor, steps: Layout, raw: Tensor, mask: Tensor) -> Simulation:
        with full_precision(sentences):
            ahead = steps.pack(self.forwards(steps.pad(sentences))[0])
            back = steps.pack(self.backwards(steps.pad(steps.reverse(sentences)))[0])
            return self.simulator(ahead + steps.reverse(back), steps, raw, mask)
