"""Synthetic whole videos: a cook greets, chats, and says each step of a sample recipe while doing it."""

from random import Random

import pysubs2

from raycipe.data.sample.generator import sample_procedures
from raycipe_models.records import Cue, speaking_seconds
from tests.support.datasets import make_dataset
from tests.support.training import train_tiny

GREETING = "hello everyone and welcome back to my channel"
CHATTER = ("my grandmother loved this on sundays", "please like and subscribe", "thanks so much for watching")


def talks(count):
    for video in sample_procedures(count):
        chance, clock = Random(video.id), 2.0
        video.cues = [Cue(clock, clock + 4, GREETING)]
        clock += chance.uniform(6, 14)
        video.steps = video.steps[:5]
        for step in video.steps:
            step.transcript = f"now {step.sentence} like so"
            step.start, step.end = clock, clock + speaking_seconds(len(step.transcript.split()))
            video.cues.append(Cue(step.start, step.end, step.transcript))
            video.cues.append(Cue(step.end + 2, step.end + 5, chance.choice(CHATTER)))
            clock = step.end + chance.uniform(6, 10)
        video.duration = clock
        yield video


def write_subtitles(file, cues):
    subtitles = pysubs2.SSAFile()
    subtitles.events = [pysubs2.SSAEvent(round(1000 * a), round(1000 * b), text) for a, b, text in cues]
    file.parent.mkdir(parents=True, exist_ok=True)
    subtitles.save(str(file))
    return file


def tiny_finder(store):
    """Registered as `finder`. Returns the dataset."""
    dataset = make_dataset(store, list(talks(40)), "talks")
    train_tiny(store, dataset, "find-steps", register="finder", **{"train.epochs": 20, "validation.every_steps": 80})
    return dataset
