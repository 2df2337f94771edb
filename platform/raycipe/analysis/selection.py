"""Which ingredients and actions the simulator selects at each step, and how often the sentence agrees."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from raycipe.analysis.simulation import SELECTED, SimulatedVideo


@dataclass(frozen=True)
class Choice:
    name: str
    probability: float
    selected: bool
    labelled: bool


@dataclass(frozen=True)
class StepChoices:
    """What is selected, labelled or both, the likeliest first."""

    sentence: str
    ingredients: list[Choice]
    actions: list[Choice]


@dataclass(frozen=True)
class VideoChoices:
    id: str
    steps: list[StepChoices]


@dataclass(frozen=True)
class Agreement:
    """Times 100."""

    precision: float
    recall: float
    f1: float
    chance_f1: float
    """Expected if each video's selections were dealt to its steps at random."""


@dataclass(frozen=True)
class Selection:
    steps: int
    ingredients: Agreement
    actions: Agreement
    videos: list[VideoChoices]


def selection(videos: Sequence[SimulatedVideo]) -> Selection:
    return Selection(
        steps=sum(len(video.sentences) for video in videos),
        ingredients=_agreement([(video.simulated.selection > SELECTED, video.uses) for video in videos]),
        actions=_agreement([(video.simulated.actions > SELECTED, video.performs) for video in videos]),
        videos=[VideoChoices(video.simulated.id, _steps(video)) for video in videos],
    )


def _agreement(videos: Sequence[tuple[np.ndarray, np.ndarray]]) -> Agreement:
    hits = sum(int((chosen & true).sum()) for chosen, true in videos)
    by_chance = sum(float(chosen.sum(0) @ true.sum(0)) / max(1, len(true)) for chosen, true in videos)
    selected = sum(int(chosen.sum()) for chosen, _ in videos)
    labelled = sum(int(true.sum()) for _, true in videos)
    return Agreement(
        precision=100 * hits / max(1, selected),
        recall=100 * hits / max(1, labelled),
        f1=200 * hits / max(1, selected + labelled),
        chance_f1=200 * by_chance / max(1, selected + labelled),
    )


def _steps(video: SimulatedVideo) -> list[StepChoices]:
    simulated = video.simulated
    return [
        StepChoices(
            sentence,
            _choices(simulated.ingredients, simulated.selection[step], video.uses[step]),
            _choices(simulated.verbs, simulated.actions[step], video.performs[step]),
        )
        for step, sentence in enumerate(video.sentences)
    ]


def _choices(names: Sequence[str], probabilities: np.ndarray, labels: np.ndarray) -> list[Choice]:
    selected = probabilities > SELECTED
    shown = sorted(np.flatnonzero(selected | labels).tolist(), key=lambda index: -probabilities[index])
    return [Choice(names[i], float(probabilities[i]), bool(selected[i]), bool(labels[i])) for i in shown]
