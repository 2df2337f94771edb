"""What SVPC's simulator makes of some videos, beside what their sentences say."""

from dataclasses import dataclass

import numpy as np

from raycipe.analysis.subject import Subject
from raycipe.errors import UserError
from raycipe_models.captioning.words import mentioned_actions, mentioned_materials
from raycipe_models.svpc.task import MaterialStates, Svpc
from raycipe_models.task import AnyTask

SELECTED = 0.5
"""The paper counts an ingredient as selected above this probability."""


@dataclass(frozen=True)
class SimulatedVideo:
    simulated: MaterialStates
    sentences: list[str]
    uses: np.ndarray
    """`[steps, ingredients]`: the labels that training would use."""
    performs: np.ndarray
    """`[steps, verbs]`"""


def has_simulator(task: AnyTask) -> bool:
    return isinstance(task, Svpc) and task.simulator is not None


def simulate(subject: Subject) -> list[SimulatedVideo]:
    task = subject.task
    if not (isinstance(task, Svpc) and has_simulator(task)):
        raise UserError(f"{subject.model} has no simulator to look into: use SVPC's variant viv or vivt")
    videos = [
        _labelled(simulated, row)
        for records in subject.batches()
        for simulated, row in zip(
            task.material_states(records),
            records.select(["sentence", "materials", "actions"]).to_pylist(),
            strict=True,
        )
    ]
    if not any(video.simulated.ingredients for video in videos):
        raise UserError("none of these videos has ingredients to simulate: use data with ingredient lists")
    return videos


def _labelled(simulated: MaterialStates, row: dict[str, list]) -> SimulatedVideo:
    uses, performs = np.zeros(simulated.selection.shape, bool), np.zeros(simulated.actions.shape, bool)
    verbs = frozenset(simulated.verbs)
    for step, sentence in enumerate(row["sentence"]):
        materials, actions = row["materials"][step], row["actions"][step]
        uses[step, mentioned_materials(sentence, simulated.ingredients) if materials is None else materials] = True
        named = mentioned_actions(sentence, verbs) if actions is None else map(str.lower, actions)
        performs[step, [simulated.verbs.index(verb) for verb in named if verb in verbs]] = True
    return SimulatedVideo(simulated, row["sentence"], uses, performs)
