"""What is scored, and what it is scored against. A recipe counts as a video."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Prediction:
    id: str
    sentences: list[str]
    samples: list[list[str]] = field(default_factory=list)
    """Each step's sampled candidates; empty if none were drawn."""


@dataclass(frozen=True)
class Reference:
    id: str
    sentences: list[str]
    ingredients: list[str] = field(default_factory=list)
