"""Tensor helpers that several models use."""

import torch
from torch import Tensor


def sinusoids(length: int, width: int, device: torch.device | None = None) -> Tensor:
    """`[length, width]` fixed positions: sines in the even dimensions, cosines in the odd."""
    rates = 10000.0 ** (-torch.arange(0, width, 2, dtype=torch.float64) / width)
    angles = torch.arange(length, dtype=torch.float64)[:, None] * rates
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)[:, :width].float().to(device)


def segment_positions(lengths: Tensor) -> tuple[Tensor, Tensor]:
    """For segments laid end to end: each element's segment, and its position within it."""
    segment = torch.repeat_interleave(lengths)
    starts = lengths.cumsum(0) - lengths
    return segment, torch.arange(len(segment), device=lengths.device) - starts[segment]
