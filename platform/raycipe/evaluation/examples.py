"""What is scored, and what it is scored against. A recipe counts as a video."""

from dataclasses import dataclass, field

from raycipe.evaluation.pairing import Span, pair_steps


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
    times: list[Span] = field(default_factory=list)
    """Of each step, or of none."""
    others: list["Reference"] = field(default_factory=list)
    """Further annotators' versions of the video, with steps of their own."""

    def __post_init__(self) -> None:
        # A spool gives them back as plain JSON.
        self.others[:] = [Reference(**other) if isinstance(other, dict) else other for other in self.others]

    def step_wordings(self) -> list[list[str]]:
        """Each step's sentence, then those of the other annotators' steps that are paired with it."""
        wordings = [[sentence] for sentence in self.sentences]
        for other in self.others:
            for step, theirs in pair_steps(other.times, self.times).items():
                if other.sentences[theirs].strip():
                    wordings[step].append(other.sentences[theirs])
        return wordings
