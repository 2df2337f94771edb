"""The simulator, which tracks how each step changes each material, and the re-simulator."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from raycipe_models.svpc.blocks import full_precision, precise
from raycipe_models.svpc.config import SvpcConfig
from raycipe_models.svpc.layout import Layout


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
        self.action_hidden = nn.Linear(width, width)
        self.dropout = nn.Dropout(config.action_dropout if config.dropout else 0.0)
        self.action_selector = nn.Linear(width, verbs)
        self.actions = nn.Embedding(verbs, config.word_width)
        self.hidden = nn.Linear(width, width)
        self.query = nn.Linear(width + verbs, width)
        self.choice = nn.Linear(width, 3)
        self.strength = nn.Linear(config.word_width, 1)

    def forward(self, x: Tensor, steps: Layout, raw: Tensor, mask: Tensor, cues: Tensor | None = None) -> Simulation:
        """`x` has a row a step and `raw` a row a video. `cues` are added to the states while selecting."""
        with full_precision(x):
            x = precise(x)
            # Whatever does not depend on the states is computed for all steps at once.
            probabilities = self.action_selector(self.dropout(self.action_hidden(x).relu())).sigmoid()
            action = _normalized(probabilities) @ self.actions.weight
            hidden = self.hidden(x).relu()
            queries = self.query(torch.cat([hidden, probabilities], 1))
            offsets = x.new_zeros(len(x), 1) if cues is None else (cues * queries[:, None]).sum(2)
            per_step = (queries, offsets, self.choice(hidden).softmax(1), self.strength(action))

            states, previous = raw, raw.new_zeros(mask.shape)
            history, logits, materials = [], [], []
            for query, offset, choice, strength in zip(*(steps.pad(t).unbind(1) for t in per_step), strict=True):
                logit = (states * query[:, None]).sum(2) + offset
                selection = logit.sigmoid() * mask
                attention = choice[:, :1] * selection + choice[:, 1:2] * previous
                material = (_normalized(attention)[..., None] * states).sum(1)
                states = states.lerp((strength * material).relu()[:, None], attention[..., None])
                previous = selection
                history.append(states)
                logits.append(logit)
                materials.append(material)
            selection_logits, material = (steps.pack(torch.stack(t, 1)) for t in (logits, materials))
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
