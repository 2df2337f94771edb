"""A tiny model of any task, with random records that it can read. Needs no store and no Ray."""

import dataclasses

import torch

from raycipe.benchmarks.workloads import WORKLOADS
from raycipe_models.catalog import task_type
from raycipe_models.records import Cue, to_table
from raycipe_models.schedules import OptimConfig
from tests.support.tiny_language_models import tiny_base


class Toy:
    def __init__(self, name, **settings):
        kind = task_type(name)
        config = kind.config_type.model_validate({**kind.presets["tiny"]["model"], **tiny_base(name), **settings})
        self.workload = dataclasses.replace(
            WORKLOADS["svpc" if kind.predicts == "caption" else "gepsan"],
            stream=(*config.streams, "video")[0],
            width=24,
            vocabulary_size=60,
            ingredient_count=20,
            verb_count=8,
        )
        self.optim = OptimConfig(**kind.presets["tiny"]["optim"])
        torch.manual_seed(0)
        corpus = dataclasses.replace(self.workload.corpus, transcripts=lambda: self.workload.vocabulary)
        self.task = kind.create(config, corpus)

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
