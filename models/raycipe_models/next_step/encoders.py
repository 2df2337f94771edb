"""From step features and ingredients to the context that predicts each step."""

import copy
from itertools import pairwise

import torch
from torch import Tensor, nn

from raycipe_models.layers import Dropout, Linear, attend, linear, position_table
from raycipe_models.next_step.batch import GepsanBatch


def mlp(*widths: int) -> nn.Sequential:
    layers = [layer for pair in pairwise(widths) for layer in (Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


class Projection(nn.Module):
    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.block = mlp(features, features, features, features)
        self.skip = Linear(features, features, bias=False)
        self.output = Linear(features, width, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        return self.output(self.block(features) + self.skip(features))


class IngredientEncoder(nn.Module):
    """A linear map and BatchNorm whose statistics are those of the global batch.

    Every part of the batch is given all parts' ingredients, which are tiny, and works the statistics out
    itself. Their gradients then add up over workers and accumulation steps with no further communication.
    """

    def __init__(self, ingredients: int, width: int, momentum: float) -> None:
        super().__init__()
        self.linear = Linear(ingredients, width)
        self.norm = nn.BatchNorm1d(width, momentum=momentum)

    @torch.no_grad()
    def track(self, global_batch: Tensor) -> None:
        """Move the running statistics."""
        self.norm(self.linear(global_batch))

    def forward(self, ingredients: Tensor, global_batch: Tensor | None) -> Tensor:
        """Without `global_batch`, the running statistics serve."""
        with torch.autocast(ingredients.device.type, enabled=False):
            variance, mean = self.norm.get_buffer("running_var"), self.norm.get_buffer("running_mean")
            if global_batch is not None:
                variance, mean = torch.var_mean(self.linear(global_batch), dim=0, correction=0)
            scale = self.norm.weight * (variance + self.norm.eps).rsqrt()
            return (self.linear(ingredients) - mean) * scale + self.norm.bias


class ContextEncoder(nn.Module):
    """A causal pre-norm transformer. Only attention sees padding; all else runs on real steps."""

    def __init__(self, width: int, heads: int, feedforward: int, layers: int, dropout: float) -> None:
        super().__init__()
        layer = nn.TransformerEncoderLayer(width, heads, feedforward, dropout, norm_first=True)
        self.layers = nn.ModuleList(copy.deepcopy(layer) for _ in range(layers))
        self.dropout = Dropout(dropout)

    def forward(self, ingredients: Tensor, steps: Tensor, batch: GepsanBatch) -> Tensor:
        """`[steps, width]`, each from the ingredients and the steps before it."""
        inputs = torch.where(batch.follows_features[:, None], steps.roll(1, 0), 0)
        inputs = torch.where(batch.position[:, None] == 0, ingredients.index_select(0, batch.recipe), inputs)
        longest = batch.visible.shape[-1]
        hidden = self.dropout(inputs + position_table(longest, inputs.shape[1], inputs.device)[batch.position])
        slots = batch.recipe * longest + batch.position
        for layer in self.layers:
            assert isinstance(layer, nn.TransformerEncoderLayer)
            attended = self._attend(layer.self_attn, layer.norm1(hidden), slots, batch.visible)
            hidden = hidden + self.dropout(attended)
            inner = self.dropout(_through(layer.linear1, layer.norm2(hidden)).relu())
            hidden = hidden + self.dropout(_through(layer.linear2, inner))
        return hidden

    def _attend(self, maps: nn.MultiheadAttention, hidden: Tensor, slots: Tensor, visible: Tensor) -> Tensor:
        recipes, longest = len(visible), visible.shape[-1]
        packed = linear(hidden, maps.in_proj_weight, maps.in_proj_bias)
        padded = packed.new_zeros(recipes * longest, packed.shape[1]).index_copy(0, slots, packed)
        query, key, value = padded.view(recipes, longest, 3, maps.num_heads, -1).permute(2, 0, 3, 1, 4)
        attended = attend(query, key, value, visible, self.dropout.p if self.training else 0.0)
        return _through(maps.out_proj, attended.transpose(1, 2).reshape(recipes * longest, -1).index_select(0, slots))


def _through(layer: nn.Linear, x: Tensor) -> Tensor:
    return linear(x, layer.weight, layer.bias)
