"""A tiny model of any task, with random records that it can read. Needs no store and no Ray."""

import dataclasses

from raycipe.benchmarks.workloads import WORKLOADS, Workload
from raycipe_models.catalog import task_type
from raycipe_models.records import Cue, to_table
from raycipe_models.schedules import OptimConfig
from tests.support.tiny_language_models import tiny_base

_SMALL = {"width": 24, "vocabulary_size": 60, "ingredient_count": 20, "verb_count": 8}


class _WithSpeech(Workload):
    @property
    def corpus(self):
        """A step finder builds its vocabulary from transcripts."""
        return dataclasses.replace(super().corpus, transcripts=lambda: self.vocabulary)


class Toy:
    def __init__(self, name, **settings):
        kind = task_type(name)
        config = kind.config_type.model_validate({**kind.presets["tiny"]["model"], **tiny_base(name), **settings})
        usual = dataclasses.asdict(WORKLOADS["svpc" if kind.predicts == "caption" else "gepsan"])
        self.workload = _WithSpeech(**usual | _SMALL | {"stream": (*config.streams, "video")[0]})
        self.optim = OptimConfig(**kind.presets["tiny"]["optim"])
        self.task = self.workload.model(kind, config)

    def records(self, seed=0):
        procedures = self.workload.procedures(5, seed)
        procedures[0].ingredients = []
        procedures[1].ingredients.append("unheard of")
        procedures[2].steps[-1].streams = {}
        for video in procedures:
            for index, step in enumerate(video.steps):
                step.start, step.end = 10 * index + 2, 10 * index + 9
            video.cues = [Cue(step.start, step.end, step.sentence) for step in video.steps]
        return to_table(procedures, {self.workload.stream: self.workload.width})
